//! What a backport leaves on the other branch, although it is near what it takes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{
    history::{ChangedFile, Commit, StackFileRole},
    inputs::BackportInputs,
    picks::{steps_of, uses_source},
    settings::value_at,
    steps::{BackportStep, BackportSteps, PickKind, taken_state},
    trial::Backporter,
};
use crate::{
    model::{Name, Version},
    spec::{Spec, Stack, StackFiles, meaning},
};

#[derive(Clone, Debug, Serialize)]
pub struct LeftBehind {
    /// A package, a field of `stack.toml`, or a file.
    pub name: String,
    pub kind: LeftKind,
    /// For a package: the version that the branch keeps.
    pub kept: Option<Version>,
    /// For a package: the other version that the commit has.
    pub offered: Option<Version>,
    pub revision: String,
    /// For a later edit: the fields and files that it changes, and the command that takes it.
    pub changes: Vec<String>,
    pub command: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LeftKind {
    /// It changed in a commit that a step comes from.
    Unneeded,
    /// It changes a moved package after its version arrived.
    LaterEdit,
    /// A pick changes it, and the branch does not have it.
    Absent,
    /// A pick changes it, and it is the branch's own, or `--keep` names it.
    Kept,
    /// A pick changes it, and it is no file of the stack.
    Outside,
}

impl LeftBehind {
    fn new(name: String, kind: LeftKind, revision: &str) -> Self {
        let (kept, offered, changes, command) = Default::default();
        Self { name, kind, kept, offered, revision: revision.into(), changes, command }
    }
}

/// The commits that made what `step` brings, oldest first. None for a pick that the user named.
pub fn commits_of<'a>(job: &Backporter<'a>, step: &BackportStep) -> Vec<&'a Commit> {
    let history = job.inputs.history;
    let until = |mut commits: Vec<&'a Commit>, position: usize| {
        commits.retain(|commit| history.position(&commit.id) <= position);
        commits
    };
    let only = |position: usize| {
        Vec::from_iter(position.checked_sub(1).and_then(|at| history.log.commits.get(at)))
    };
    match step {
        BackportStep::Take { package, state } => {
            let state = &history.timeline(package).states[*state];
            until(history.changing(state.spec.files()), state.position)
        }
        BackportStep::Patch { package, state, patch } => {
            let state = &history.timeline(package).states[*state];
            let file = state.spec.patch_files.iter().flatten().find(|file| file.name == *patch);
            until(
                history.changing([file.map_or(&state.spec.path, |file| &file.path)]),
                state.position,
            )
        }
        BackportStep::Source { package, state, .. } => {
            only(history.timeline(package).states[*state].position)
        }
        BackportStep::Pick { change, .. } if !job.named.contains(step) => only(change.position),
        BackportStep::Pick { .. } | BackportStep::PickSettings { .. } => Vec::new(),
        BackportStep::Setting { table, key, commit } => {
            let value = value_at(history, commit, table, key);
            let mut spans = history.settings_spans().into_iter();
            let first = spans.find(|span| value_at(history, span.last, table, key) == value);
            Vec::from_iter(first.and_then(|span| span.first))
        }
    }
}

/// The later edits of each moved package that would change it further, oldest first.
pub fn later_edits(job: &Backporter<'_>, steps: &BackportSteps) -> Vec<LeftBehind> {
    let (inputs, history) = (job.inputs, job.inputs.history);
    let mut left = Vec::new();
    for step in steps {
        let BackportStep::Take { package, state } = step else { continue };
        let commits = history.later_edits(package, *state);
        let pick = |commit: &&Commit| BackportStep::Pick {
            change: history.change_of(commit),
            kind: PickKind::Edit,
            package: package.clone(),
        };
        let own = steps.iter().filter(|step| step.package() == Some(package));
        let mut taken: BackportSteps = own.cloned().collect();
        let mut files = job.applier.apply(&taken).edits;
        let kept = job.applier.version_after(&taken, package);
        for commit in &commits {
            taken.insert(pick(commit));
            let applied = job.applier.apply(&taken);
            let does_not_merge = !applied.outcomes[&pick(commit)].obstacles.is_empty();
            if steps.contains(&pick(commit)) || (applied.edits == files && !does_not_merge) {
                continue;
            }
            files = applied.edits;
            let edit = LeftBehind::new(package.to_string(), LeftKind::LaterEdit, &commit.id);
            left.push(LeftBehind {
                kept: kept.clone(),
                changes: changes_to(inputs, package, commit),
                ..edit
            });
        }
    }
    left.sort_by_key(|edit| history.position(&edit.revision));
    left
}

/// The fields of the package's spec that `commit` changes, and its other files that it changes.
fn changes_to(inputs: &BackportInputs<'_>, package: &Name, commit: &Commit) -> Vec<String> {
    let history = inputs.history;
    let (mut changes, spec) = (Vec::new(), history.spec(package, &commit.id));
    for ChangedFile { path, .. } in &commit.changes {
        match history.role(path) {
            StackFileRole::Spec(name) if name == *package => {
                let [old, new] = [&commit.parent, &commit.id]
                    .map(|it| meaning::of_text(&history.text(it, path)));
                changes.extend(meaning::changes(&old, &new).into_iter().map(|change| change.field));
            }
            StackFileRole::Patch(name) if name == *package => changes.push(inputs.files.show(path)),
            _ if spec.iter().any(|spec| uses_source(spec, path)) => {
                changes.push(inputs.files.show(path))
            }
            _ => {}
        }
    }
    changes
}

/// What the named picks change and do not bring. `stack` is the result.
pub fn left_of_picks(
    job: &Backporter<'_>,
    steps: &BackportSteps,
    stack: &Stack,
) -> Vec<LeftBehind> {
    let (inputs, applied) = (job.inputs, job.applier.apply(steps));
    let mut left = BTreeMap::new();
    for pick in &inputs.history.log.picks {
        let picked = steps_of(inputs, pick);
        let mut add = |name: String, kind| {
            let kept = stack.spec(&name).and_then(Spec::version).cloned();
            left.insert(name.clone(), LeftBehind { kept, ..LeftBehind::new(name, kind, &pick.id) });
        };
        picked.kept.iter().for_each(|name| add(name.to_string(), LeftKind::Kept));
        picked.other_files.iter().for_each(|path| add(inputs.files.show(path), LeftKind::Outside));
        for (step, outcome) in
            picked.steps.iter().filter_map(|step| applied.outcomes.get_key_value(step))
        {
            for name in &outcome.withheld {
                match name.strip_prefix("flags.") {
                    _ if step.package().is_some() => add(name.clone(), LeftKind::Absent),
                    Some(group) if steps.iter().any(|step| step.sets_flags(group)) => {}
                    Some(group) if !stack.settings.flags.contains_key(group) => {
                        add(name.clone(), LeftKind::Absent)
                    }
                    _ => add(name.clone(), LeftKind::Kept),
                }
            }
        }
    }
    left.into_values().collect()
}

/// What else changed in the commits that `steps` come from. `files` and `stack` are the result.
pub fn left_of_commits(
    job: &Backporter<'_>,
    steps: &BackportSteps,
    files: &dyn StackFiles,
    stack: &Stack,
) -> Vec<LeftBehind> {
    let history = job.inputs.history;
    let mut commits: Vec<_> = steps.iter().flat_map(|step| commits_of(job, step)).collect();
    commits.sort_by_key(|commit| history.position(&commit.id));
    commits.dedup_by_key(|commit| &commit.id);
    let mut left = BTreeMap::<String, LeftBehind>::new();
    for commit in commits {
        let picked =
            steps.iter().filter(|step| step.change().is_some_and(|it| it.commit == commit.id));
        let picked: BTreeSet<_> = picked.filter_map(BackportStep::package).collect();
        let is_taken = |name: &Name| taken_state(steps, name).is_some() || picked.contains(name);
        for change in &commit.changes {
            let there = change.blob.as_deref().and_then(|id| history.blobs(&[id]).ok()?.pop());
            if files.read(&change.path, u64::MAX).ok().as_deref() == there.as_deref() {
                continue;
            }
            let there = there.as_deref().unwrap_or_default();
            for found in left_of_file(job.inputs, commit, change, there, stack, &is_taken) {
                let known = left.entry(found.name.clone()).or_insert_with(|| found.clone());
                if found.offered.is_some() {
                    *known = found;
                }
            }
        }
    }
    left.into_values().collect()
}

fn left_of_file(
    inputs: &BackportInputs<'_>,
    commit: &Commit,
    change: &ChangedFile,
    there: &[u8],
    stack: &Stack,
    is_taken: &dyn Fn(&Name) -> bool,
) -> Vec<LeftBehind> {
    let history = inputs.history;
    let plain = |name: String| LeftBehind::new(name, LeftKind::Unneeded, &commit.id);
    let fields_left = |here: &str| {
        let there = meaning::of_text(&String::from_utf8_lossy(there));
        let before = meaning::of_text(&history.text(&commit.parent, &change.path));
        let differing = meaning::changes(&meaning::of_text(here), &there);
        let mut made = meaning::changes(&before, &there);
        made.retain(|made| differing.iter().any(|other| made.field.starts_with(&other.field)));
        made
    };
    let (package, offered) = match history.role(&change.path) {
        StackFileRole::StackFile(layer) => {
            let fields =
                fields_left(stack.settings.layers.get(layer).map_or("", |it| &it.file.text));
            return fields.into_iter().map(|change| plain(change.field)).collect();
        }
        StackFileRole::Spec(name) if is_taken(&name) => return Vec::new(),
        StackFileRole::Spec(name) => {
            let fields = fields_left(stack.spec(name.as_str()).map_or("", |spec| &spec.file.text));
            if fields.is_empty() {
                return Vec::new();
            }
            let moves = fields.iter().any(|change| change.field == "package.version");
            let theirs = Spec::parse(name.clone(), String::new(), there.into());
            (name, theirs.version().filter(|_| moves).cloned())
        }
        StackFileRole::Patch(name) => (name, None),
        StackFileRole::Other => {
            match stack.specs.values().find(|spec| uses_source(spec, &change.path)) {
                Some(spec) => (spec.name.clone(), None),
                None => return vec![plain(inputs.files.show(&change.path))],
            }
        }
    };
    let kept = stack.spec(package.as_str()).and_then(Spec::version).cloned();
    let is_outdated = kept.as_ref().zip(offered.as_ref()).is_some_and(|(kept, offered)| {
        let order = offered.release_order(kept).map(|order| order.is_lt());
        order.unwrap_or_else(|| history.timeline(&package).falls(kept, offered))
    });
    if is_taken(&package) || is_outdated {
        return Vec::new();
    }
    vec![LeftBehind { kept, offered, ..plain(package.to_string()) }]
}
