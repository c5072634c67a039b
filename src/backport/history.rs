//! The other branch since the merge base: its commits, and the files as they were in each.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    io,
    ops::Bound,
    path::{Path, PathBuf},
    rc::Rc,
};

use super::{
    steps::PickedChange,
    timeline::{SpecRevision, Timeline},
};
use crate::{
    model::{Name, Version},
    spec::{Layer, STACK_FILE, Settings, Spec, StackFiles},
};

pub trait Revisions {
    fn files(&self, commit: &str) -> Box<dyn StackFiles + '_>;
    /// The bytes of each blob, in order.
    fn blobs(&self, ids: &[&str]) -> io::Result<Vec<Rc<[u8]>>>;
}

pub struct Commit {
    pub id: String,
    /// The first one. For a picked range it is the range's start, and for a root the empty tree.
    pub parent: String,
    /// Whether first parents lead here from the tip.
    pub on_main_line: bool,
    /// Since that parent, so a merge has all that it brought.
    pub changes: Vec<ChangedFile>,
}

pub struct ChangedFile {
    pub path: PathBuf,
    /// `None` for a deleted file.
    pub blob: Option<String>,
}

/// What git says of the other branch.
pub struct RefLog {
    /// As the user calls the branch.
    pub name: String,
    pub base: String,
    pub tip: String,
    /// Parents before children.
    pub commits: Vec<Commit>,
    /// What `--pick` names.
    pub picks: Vec<Commit>,
}

pub struct RefHistory<'a> {
    pub log: RefLog,
    /// Those of the work tree's stack, which say what each path is.
    layers: &'a [Layer],
    revisions: &'a dyn Revisions,
    /// For each path, the indices of the commits that change it.
    changing: BTreeMap<PathBuf, Vec<usize>>,
    /// One more than each commit's index; anything older counts as 0.
    positions: HashMap<String, usize>,
    timelines: RefCell<HashMap<Name, Rc<Timeline>>>,
}

/// A run of commits in which some files stayed the same.
pub struct CommitSpan<'a> {
    /// `None` for the run that reaches back to the merge base.
    pub first: Option<&'a Commit>,
    pub last: &'a str,
}

/// What a file is to the stack.
pub enum StackFileRole {
    /// The `stack.toml` of this layer.
    StackFile(usize),
    Spec(Name),
    Patch(Name),
    Other,
}

impl<'a> RefHistory<'a> {
    pub fn new(log: RefLog, layers: &'a [Layer], revisions: &'a dyn Revisions) -> Self {
        let mut by_path = HashMap::<_, Vec<_>>::new();
        for (index, commit) in log.commits.iter().enumerate() {
            for change in &commit.changes {
                by_path.entry(change.path.as_os_str()).or_default().push(index);
            }
        }
        let changing = by_path.into_iter().map(|(path, indices)| (path.into(), indices)).collect();
        let positions = log.commits.iter().map(|commit| commit.id.clone()).zip(1..).collect();
        Self { log, layers, revisions, changing, positions, timelines: RefCell::default() }
    }

    pub(super) fn files(&self, commit: &str) -> Box<dyn StackFiles + '_> {
        self.revisions.files(commit)
    }

    pub(super) fn blobs(&self, ids: &[&str]) -> io::Result<Vec<Rc<[u8]>>> {
        self.revisions.blobs(ids)
    }

    /// Empty for a file that is absent.
    pub(super) fn text(&self, commit: &str, path: &Path) -> String {
        String::from_utf8_lossy(&self.files(commit).read(path, u64::MAX).unwrap_or_default()).into()
    }

    pub(super) fn position(&self, commit: &str) -> usize {
        self.positions.get(commit).copied().unwrap_or(0)
    }

    pub(super) fn change_of(&self, commit: &Commit) -> PickedChange {
        let among_picks = || self.log.picks.iter().take_while(|pick| pick.id != commit.id).count();
        let position = self.positions.get(&commit.id).copied();
        PickedChange {
            position: position.unwrap_or_else(|| self.log.commits.len() + 1 + among_picks()),
            parent: commit.parent.clone(),
            commit: commit.id.clone(),
        }
    }

    pub(super) fn role(&self, path: &Path) -> StackFileRole {
        let in_layer = || {
            let layer = self.layers.iter().position(|layer| path.parent() == Some(&layer.dir))?;
            match path.file_name()?.to_str()? {
                STACK_FILE => Some(StackFileRole::StackFile(layer)),
                name => name.strip_suffix(".toml")?.parse().ok().map(StackFileRole::Spec),
            }
        };
        let in_patches = |layer: &Layer| {
            let package = path.strip_prefix(&layer.patches).ok()?.parent()?.iter().next()?;
            package.to_str()?.parse().ok().map(StackFileRole::Patch)
        };
        in_layer()
            .or_else(|| self.layers.iter().find_map(in_patches))
            .unwrap_or(StackFileRole::Other)
    }

    /// The commits that change any of `paths`, or a file below one, oldest first.
    pub(super) fn changing<P: AsRef<Path>>(
        &self,
        paths: impl IntoIterator<Item = P>,
    ) -> Vec<&Commit> {
        let mut indices = BTreeSet::<usize>::new();
        for path in paths {
            let from = (Bound::Included(path.as_ref()), Bound::Unbounded);
            let changed = self.changing.range::<Path, _>(from);
            let below = changed.take_while(|(changed, _)| changed.starts_with(&path));
            indices.extend(below.flat_map(|(_, indices)| indices));
        }
        indices.into_iter().map(|index| &self.log.commits[index]).collect()
    }

    /// Of the stack files, oldest first. A commit off the main line is a span of its own.
    pub(super) fn settings_spans(&self) -> Vec<CommitSpan<'_>> {
        let mut spans = Vec::new();
        let mut first = None;
        for commit in self.changing(self.layers.iter().map(|layer| layer.dir.join(STACK_FILE))) {
            if commit.on_main_line {
                spans.push(CommitSpan { first: first.replace(commit), last: &commit.parent });
            } else {
                spans.push(CommitSpan { first: Some(commit), last: &commit.id });
            }
        }
        spans.push(CommitSpan { first, last: &self.log.tip });
        spans.sort_by_key(|span| self.position(span.last));
        spans
    }

    pub(super) fn settings(&self, commit: &str) -> Settings {
        Settings::load(&*self.files(commit), &self.layers[0].dir, &mut Vec::new())
    }

    pub(super) fn spec(&self, name: &Name, commit: &str) -> Option<Spec> {
        // A root commit may hold specs and no stack file.
        let own = self.settings(commit).layers;
        load_spec(&*self.files(commit), if own.is_empty() { self.layers } else { &own }, name)
    }

    /// Where the package's spec and patches are in each layer.
    fn paths_of(&self, name: &Name) -> impl Iterator<Item = PathBuf> {
        let of =
            |layer: &Layer| [layer.spec_path(name.as_str()), layer.patches.join(name.as_str())];
        self.layers.iter().flat_map(of)
    }

    pub(super) fn timeline(&self, name: &Name) -> Rc<Timeline> {
        let load = || {
            let RefLog { base, tip, .. } = &self.log;
            let changing = self.changing(self.paths_of(name));
            let mut commits = vec![(base, true)];
            commits.extend(changing.iter().map(|commit| (&commit.id, commit.on_main_line)));
            commits.push((tip, true));
            commits.dedup();
            let state = |(commit, on_main_line): (&String, bool)| {
                let spec = self.spec(name, commit)?;
                Some(SpecRevision::new(spec, commit, self.position(commit), on_main_line))
            };
            let states: Vec<_> = commits.into_iter().filter_map(state).collect();
            let at_tip = states.iter().position(|state| state.commit == *tip);
            Rc::new(Timeline { states, at_tip })
        };
        self.timelines.borrow_mut().entry(name.clone()).or_insert_with(load).clone()
    }

    /// The commits after `state` that change the package and leave it at that state's version.
    pub(super) fn later_edits(&self, name: &Name, state: usize) -> Vec<&Commit> {
        let timeline = self.timeline(name);
        let start = &timeline.states[state];
        let same_line = || {
            timeline.states[state..].iter().filter(|other| other.on_main_line == start.on_main_line)
        };
        let version_at = |position: usize| -> Option<&Version> {
            same_line().take_while(|other| other.position <= position).last()?.spec.version()
        };
        let sources = same_line().flat_map(|other| other.spec.local_sources.iter().flatten());
        let sources: BTreeSet<_> = sources.map(|source| source.path.clone()).collect();
        let mut commits = self.changing(self.paths_of(name).chain(sources));
        commits.retain(|commit| {
            let position = self.position(&commit.id);
            let deletes_it = commit
                .changes
                .iter()
                .any(|change| change.blob.is_none() && change.path == start.spec.path);
            position > start.position
                && commit.on_main_line == start.on_main_line
                && !deletes_it
                && [position - 1, position].map(version_at) == [start.spec.version(); 2]
        });
        commits
    }

    pub(super) fn names_at_tip(&self) -> Vec<String> {
        let files = self.files(&self.log.tip);
        let entries = self.layers.iter().flat_map(|layer| files.list(&layer.dir)).flatten();
        entries.filter_map(|entry| Some(entry.to_str()?.strip_suffix(".toml")?.into())).collect()
    }
}

/// The spec of `name` that counts in `files`: that of the first layer which has one.
pub fn load_spec(files: &dyn StackFiles, layers: &[Layer], name: &Name) -> Option<Spec> {
    let has_it = |layer: &Layer| files.kind(&layer.spec_path(name.as_str()), true).is_ok();
    let layer = layers.iter().position(has_it).filter(|_| *name != *"stack")?;
    Spec::load(files, layers, layer, name.clone())
}
