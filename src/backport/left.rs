//! What else changed in the commits that the steps come from.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Serialize;

use super::{
    BackportStep, BackportSteps, Backporter, Commit, EditedFiles, SpecChange,
    history::{Role, role},
    taken_state,
};
use crate::{
    model::{Name, Version},
    spec::{Spec, Stack, StackFiles, meaning},
};

#[derive(Clone, Debug, Serialize)]
pub struct LeftBehind {
    /// A package, a field of `stack.toml`, or a file.
    pub name: String,
    /// For a package: the version that the branch keeps.
    pub kept: Option<Version>,
    /// For a package: the other version that the commit has.
    pub offered: Option<Version>,
    pub revision: String,
}

impl Backporter<'_> {
    /// The commits that made what `step` brings, oldest first.
    pub(super) fn commits_of(&self, step: &BackportStep) -> Vec<&Commit> {
        let (paths, until): (Vec<PathBuf>, _) = match step {
            BackportStep::Take { package, state } => {
                let state = &self.timeline(package).states[*state];
                (state.spec.files().collect(), state.position)
            }
            BackportStep::Patch { package, state, patch } => {
                let state = &self.timeline(package).states[*state];
                let file = state.spec.patch_files.iter().flatten().find(|file| file.name == *patch);
                (vec![file.map_or(&state.spec.path, |file| &file.path).clone()], state.position)
            }
            BackportStep::Setting { table, key, commit } => {
                let value = self.value_at(commit, table, key);
                let mut spans = self.stack_file_spans().into_iter();
                let first = spans.find(|span| self.value_at(span.last, table, key) == value);
                return Vec::from_iter(first.and_then(|span| span.first));
            }
        };
        let mut commits = self.history.changing(paths);
        commits.retain(|commit| self.history.position(&commit.id) <= until);
        commits
    }

    /// `result` is the work tree after `steps`, and `stack` is its stack.
    pub(super) fn left(
        &self,
        steps: &BackportSteps,
        result: &EditedFiles<'_>,
        stack: &Stack,
    ) -> Vec<LeftBehind> {
        let mut commits: Vec<_> = steps.iter().flat_map(|step| self.commits_of(step)).collect();
        commits.sort_by_key(|commit| self.history.position(&commit.id));
        commits.dedup_by_key(|commit| &commit.id);
        let mut left = BTreeMap::<String, LeftBehind>::new();
        for commit in commits {
            for change in &commit.changes {
                let there = change.blob.as_ref().map(|id| self.history.blob(id));
                if result.read(&change.path, u64::MAX).ok().as_deref() == there.as_deref() {
                    continue;
                }
                for found in
                    self.left_of(commit, change, there.as_deref().unwrap_or_default(), steps, stack)
                {
                    let known = left.entry(found.name.clone()).or_insert_with(|| found.clone());
                    if found.offered.is_some() {
                        *known = found;
                    }
                }
            }
        }
        left.into_values().collect()
    }

    fn left_of(
        &self,
        commit: &Commit,
        change: &SpecChange,
        there: &[u8],
        steps: &BackportSteps,
        stack: &Stack,
    ) -> Vec<LeftBehind> {
        let plain = |name: String| LeftBehind {
            name,
            kept: None,
            offered: None,
            revision: commit.id.clone(),
        };
        let of_bytes = |bytes: &[u8]| meaning::of_text(&String::from_utf8_lossy(bytes));
        let fields_left = |here: &[u8]| {
            let before =
                self.history.files(&commit.parent).read(&change.path, u64::MAX).unwrap_or_default();
            let differing = meaning::changes(&of_bytes(here), &of_bytes(there));
            let mut made = meaning::changes(&of_bytes(&before), &of_bytes(there));
            made.retain(|made| differing.iter().any(|other| made.field.starts_with(&other.field)));
            made
        };
        let (package, offered) = match role(self.branch, &change.path) {
            Some(Role::StackFile) => {
                let layer = stack
                    .settings
                    .layers
                    .iter()
                    .find(|layer| change.path.parent() == Some(&layer.dir));
                let fields = fields_left(layer.map_or(&[], |layer| layer.file.text.as_bytes()));
                return fields.into_iter().map(|change| plain(change.field)).collect();
            }
            Some(Role::Spec(name)) if taken_state(steps, &name).is_some() => return Vec::new(),
            Some(Role::Spec(name)) => {
                let here = stack.spec(name.as_str()).map_or("", |spec| &spec.file.text);
                let fields = fields_left(here.as_bytes());
                if fields.is_empty() {
                    return Vec::new();
                }
                let moves = fields.iter().any(|change| change.field == "package.version");
                let offered = Spec::parse(name.clone(), String::new(), there.into())
                    .version()
                    .filter(|_| moves)
                    .cloned();
                (name, offered)
            }
            None => match self.owner_of(change, stack) {
                Some(name) => (name, None),
                None => return vec![plain(self.files.show(&change.path))],
            },
        };
        let kept = stack.spec(package.as_str()).and_then(Spec::version).cloned();
        if taken_state(steps, &package).is_some() || (offered.is_some() && offered < kept) {
            return Vec::new();
        }
        vec![LeftBehind { kept, offered, ..plain(package.to_string()) }]
    }

    /// The package whose patch or local source a file is.
    fn owner_of(&self, change: &SpecChange, stack: &Stack) -> Option<Name> {
        let mut in_patches = stack
            .settings
            .layers
            .iter()
            .filter_map(|layer| change.path.strip_prefix(&layer.patches).ok());
        let by_patch =
            in_patches.find_map(|path| path.parent()?.iter().next()?.to_str()?.parse().ok());
        by_patch.or_else(|| {
            let holds = |spec: &Spec| {
                spec.local_sources
                    .iter()
                    .flatten()
                    .any(|source| change.path.starts_with(&source.path))
            };
            stack.specs.values().find(|spec| holds(spec)).map(|spec| spec.name.clone())
        })
    }
}
