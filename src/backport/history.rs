//! The other branch since the merge base: what each package has been, and the rules written there.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io,
    path::{Path, PathBuf},
    rc::Rc,
};

use crate::{
    model::{Name, Version},
    plan::ImportedConflict,
    spec::{Conflict, Placed, STACK_FILE, Settings, Spec, Stack, StackFiles},
};

pub trait Revisions {
    fn files(&self, commit: &str) -> Box<dyn StackFiles + '_>;
    /// The bytes of each blob, in order.
    fn blobs(&self, ids: &[&str]) -> io::Result<Vec<Rc<[u8]>>>;
}

pub struct Commit {
    pub id: String,
    /// The first one.
    pub parent: String,
    /// Whether first parents lead here from the tip.
    pub on_main_line: bool,
    /// Since the first parent, so a merge has all that it brought.
    pub changes: Vec<SpecChange>,
}

pub struct SpecChange {
    pub path: PathBuf,
    /// `None` for a deleted file.
    pub blob: Option<String>,
}

pub struct RefHistory<'a> {
    /// As the user calls the other branch.
    pub name: String,
    pub base: String,
    pub tip: String,
    /// Parents before children.
    commits: Vec<Commit>,
    revisions: &'a dyn Revisions,
    /// For each path, the indices of the commits that change it.
    changing: HashMap<PathBuf, Vec<usize>>,
    /// One more than each commit's index; anything older counts as 0.
    positions: HashMap<String, usize>,
}

/// A run of commits in which some files stayed the same.
pub struct Span<'a> {
    /// `None` for the run that reaches back to the merge base.
    pub first: Option<&'a Commit>,
    pub last: &'a str,
}

/// A package while its spec stayed the same.
pub struct SpecRevision {
    /// As at `commit`.
    pub spec: Spec,
    /// The last one of the run, which has every later fix to its patches.
    pub commit: String,
    pub position: usize,
    on_main_line: bool,
}

pub struct Timeline {
    /// Oldest first.
    pub states: Vec<SpecRevision>,
    pub at_tip: Option<usize>,
    pub at_base: Option<Spec>,
}

impl Timeline {
    /// A sound state comes before a faulty one, and the main line before a merged branch.
    pub fn last_with(&self, version: &Version) -> Option<usize> {
        let states =
            (0..).zip(&self.states).filter(|(_, state)| state.spec.version() == Some(version));
        let best =
            states.max_by_key(|(_, state)| (state.spec.problems.is_empty(), state.on_main_line));
        best.map(|(index, _)| index)
    }

    /// Each version from `floor` up, with its last state.
    pub fn candidates(&self, floor: Option<&Version>) -> impl Iterator<Item = (usize, &Version)> {
        let versions = self.states.iter().filter_map(|state| state.spec.version());
        let versions: BTreeSet<_> = versions.filter(|&version| Some(version) >= floor).collect();
        versions.into_iter().filter_map(|version| Some((self.last_with(version)?, version)))
    }
}

impl<'a> RefHistory<'a> {
    pub fn new(
        name: String,
        base: String,
        tip: String,
        commits: Vec<Commit>,
        revisions: &'a dyn Revisions,
    ) -> Self {
        let mut changing = HashMap::<_, Vec<_>>::new();
        for (index, commit) in commits.iter().enumerate() {
            for change in &commit.changes {
                changing.entry(change.path.clone()).or_default().push(index);
            }
        }
        let positions = commits.iter().map(|commit| commit.id.clone()).zip(1..).collect();
        Self { name, base, tip, commits, revisions, changing, positions }
    }

    pub(super) fn files(&self, commit: &str) -> Box<dyn StackFiles + '_> {
        self.revisions.files(commit)
    }

    pub(super) fn blob(&self, id: &str) -> Rc<[u8]> {
        self.revisions.blobs(&[id]).ok().and_then(|mut blobs| blobs.pop()).unwrap_or_default()
    }

    pub(super) fn position(&self, commit: &str) -> usize {
        self.positions.get(commit).copied().unwrap_or(0)
    }

    /// The commits that change any of `paths`, oldest first.
    pub(super) fn changing<P: AsRef<Path>>(
        &self,
        paths: impl IntoIterator<Item = P>,
    ) -> Vec<&Commit> {
        let indices = paths.into_iter().filter_map(|path| self.changing.get(path.as_ref()));
        let indices: BTreeSet<_> = indices.flatten().collect();
        indices.into_iter().map(|&index| &self.commits[index]).collect()
    }

    /// Oldest first. A commit off the main line is a run of its own.
    pub(super) fn spans(&self, paths: impl IntoIterator<Item = PathBuf>) -> Vec<Span<'_>> {
        let mut spans = Vec::new();
        let mut first = None;
        for commit in self.changing(paths) {
            if commit.on_main_line {
                spans.push(Span { first: first.replace(commit), last: &commit.parent });
            } else {
                spans.push(Span { first: Some(commit), last: &commit.id });
            }
        }
        spans.push(Span { first, last: &self.tip });
        spans.sort_by_key(|span| self.position(span.last));
        spans
    }

    pub(super) fn settings(&self, branch: &Stack, commit: &str) -> Settings {
        Settings::load(&*self.files(commit), branch.dir(), &mut Vec::new())
    }

    fn spec(&self, branch: &Stack, name: &Name, commit: &str) -> Option<Spec> {
        let (files, layers) = (self.files(commit), self.settings(branch, commit).layers);
        let layer = layers
            .iter()
            .position(|layer| files.kind(&layer.spec_path(name.as_str()), true).is_ok())?;
        Spec::load(&*files, &layers, layer, name.clone()).filter(|_| *name != *"stack")
    }

    pub(super) fn timeline(&self, branch: &Stack, name: &Name) -> Timeline {
        let paths = branch.settings.layers.iter().map(|layer| layer.spec_path(name.as_str()));
        let state = |span: Span<'_>| {
            Some(SpecRevision {
                spec: self.spec(branch, name, span.last)?,
                commit: span.last.into(),
                position: self.position(span.last),
                on_main_line: span.first.is_none_or(|commit| commit.on_main_line),
            })
        };
        let states: Vec<_> = self.spans(paths).into_iter().filter_map(state).collect();
        let at_tip = states.iter().position(|state| state.commit == self.tip);
        Timeline { states, at_tip, at_base: self.spec(branch, name, &self.base) }
    }

    pub(super) fn names_at_tip(&self, branch: &Stack) -> Vec<String> {
        let files = self.files(&self.tip);
        let entries =
            branch.settings.layers.iter().flat_map(|layer| files.list(&layer.dir)).flatten();
        entries.filter_map(|entry| Some(entry.to_str()?.strip_suffix(".toml")?.into())).collect()
    }

    /// Every conflict of the branch and of this history. Where a condition is written more than
    /// once, its last wording counts, so that a `fixed-by` that came later is known.
    pub(super) fn conflicts(&self, branch: &Stack) -> io::Result<Vec<ImportedConflict>> {
        let mut files = vec![of_stack_file(&branch.settings)];
        files.extend(branch.specs.values().map(|spec| of_spec(spec)));

        let changes = self
            .commits
            .iter()
            .flat_map(|commit| commit.changes.iter().map(move |change| (commit, change)));
        let written: Vec<_> = changes
            .filter_map(|(commit, change)| {
                Some((commit, change, role(branch, &change.path)?, change.blob.as_deref()?))
            })
            .collect();
        let blobs =
            self.revisions.blobs(&written.iter().map(|(.., blob)| *blob).collect::<Vec<_>>())?;
        for ((commit, change, role, _), bytes) in written.into_iter().zip(blobs) {
            if memchr::memmem::find(&bytes, b"conflict").is_none() {
                continue;
            }
            let shown = self.files(&commit.id).show(&change.path);
            files.push(match role {
                Role::StackFile => of_stack_file(&Settings::parse(shown, bytes.to_vec())),
                Role::Spec(name) => of_spec(&Spec::parse(name, shown, bytes.to_vec())),
            });
        }

        let mut latest = BTreeMap::<_, Vec<ImportedConflict>>::new();
        for conflicts in files {
            let mut wordings = BTreeMap::<_, Vec<_>>::new();
            for mut lent in conflicts {
                let key = (lent.owner.clone(), lent.conflict.value.when.to_string());
                let before = latest.get(&key).and_then(|before| before[0].newest_owner.clone());
                lent.newest_owner = lent.newest_owner.max(before);
                wordings.entry(key).or_default().push(lent);
            }
            latest.extend(wordings);
        }
        Ok(latest.into_values().flatten().collect())
    }
}

fn of_stack_file(settings: &Settings) -> Vec<ImportedConflict> {
    let lend = |conflict| ImportedConflict { owner: None, conflict, newest_owner: None };
    settings.conflicts.iter().cloned().map(lend).collect()
}

fn of_spec(spec: &Spec) -> Vec<ImportedConflict> {
    let lend = |conflict: &Conflict| {
        let names_owner = conflict.when.packages.iter().any(|(name, _)| **name == spec.name);
        ImportedConflict {
            owner: Some(spec.name.clone()),
            conflict: Placed { place: spec.place(conflict.when.span()), value: conflict.clone() },
            newest_owner: spec.version().filter(|_| !names_owner).cloned(),
        }
    };
    spec.written.conflict.iter().filter(|_| !spec.incomplete).map(lend).collect()
}

pub(super) enum Role {
    StackFile,
    Spec(Name),
}

/// What the file at `path` is to the branch's stack.
pub(super) fn role(branch: &Stack, path: &Path) -> Option<Role> {
    branch.settings.layers.iter().find(|layer| path.parent() == Some(&layer.dir))?;
    match path.file_name()?.to_str()? {
        STACK_FILE => Some(Role::StackFile),
        name => name.strip_suffix(".toml")?.parse().ok().map(Role::Spec),
    }
}
