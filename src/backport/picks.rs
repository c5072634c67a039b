//! From a picked commit to the steps that make its changes.

use std::{
    cell::LazyCell,
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use similar::{Algorithm, capture_diff_slices, diff_ratio};

use super::{
    history::{Commit, StackFileRole},
    inputs::{BackportInputs, MergeSide},
    steps::{BackportStep, BackportSteps, PickKind},
};
use crate::{
    model::Name,
    spec::{self, Spec},
};

/// How alike a removed and an added spec must be to count as one that is renamed, as in git.
const RENAME_LIKENESS: f32 = 0.5;

#[derive(Default)]
pub struct PickedSteps {
    pub steps: BackportSteps,
    /// The packages that `--keep` leaves out.
    pub kept: Vec<Name>,
    /// The changed files that are no part of the stack.
    pub other_files: Vec<PathBuf>,
}

pub fn steps_of(inputs: &BackportInputs<'_>, pick: &Commit) -> PickedSteps {
    let (history, mut picked) = (inputs.history, PickedSteps::default());
    let change = history.change_of(pick);
    let stacks = LazyCell::new(|| {
        [&pick.parent, &pick.id]
            .map(|commit| spec::load(&*history.files(commit), inputs.branch.dir()))
    });
    let mut packages = BTreeSet::new();
    for file in &pick.changes {
        match history.role(&file.path) {
            StackFileRole::StackFile(layer) => {
                picked.steps.insert(BackportStep::PickSettings { change: change.clone(), layer });
            }
            StackFileRole::Spec(name) | StackFileRole::Patch(name) => _ = packages.insert(name),
            StackFileRole::Other => {
                let specs = stacks.iter().flatten().flat_map(|stack| stack.specs.values());
                let users: Vec<_> = specs.filter(|spec| uses_source(spec, &file.path)).collect();
                packages.extend(users.iter().map(|spec| spec.name.clone()));
                picked.other_files.extend(users.is_empty().then(|| file.path.clone()));
            }
        }
    }
    let (mut added, mut removed, mut kinds) = (Vec::new(), Vec::new(), Vec::new());
    for name in packages {
        match [&pick.parent, &pick.id].map(|commit| history.spec(&name, commit)) {
            _ if inputs.decision(name.as_str()) == Some(MergeSide::Ours) => picked.kept.push(name),
            [None, Some(spec)] => added.push(spec),
            [Some(spec), None] => removed.push(spec),
            [Some(_), Some(_)] => kinds.push((name, PickKind::Edit)),
            [None, None] => {}
        }
    }
    for new in added {
        let likeness = removed.iter().map(|old| likeness(old, &new)).enumerate();
        let best =
            likeness.filter(|(_, it)| *it >= RENAME_LIKENESS).max_by(|a, b| a.1.total_cmp(&b.1));
        match best.map(|(at, _)| removed.remove(at).name) {
            Some(old) => kinds.extend([
                (new.name, PickKind::Rename(old.clone())),
                (old, PickKind::RemoveRenamed),
            ]),
            None => kinds.push((new.name, PickKind::Edit)),
        }
    }
    kinds.extend(removed.into_iter().map(|spec| (spec.name, PickKind::Remove)));
    let step = |(package, kind)| BackportStep::Pick { change: change.clone(), kind, package };
    picked.steps.extend(kinds.into_iter().map(step));
    picked
}

pub fn uses_source(spec: &Spec, path: &Path) -> bool {
    spec.local_sources.iter().flatten().any(|source| path.starts_with(&source.path))
}

/// From 0 to 1. Most of any spec is headers, so two of different versions are not alike at all.
fn likeness(old: &Spec, new: &Spec) -> f32 {
    if old.version() != new.version() {
        return 0.0;
    }
    let [old, new] = [old, new].map(|spec| {
        let lines = spec.file.text.lines().map(str::trim);
        Vec::from_iter(lines.filter(|line| !line.is_empty() && !line.starts_with('[')))
    });
    diff_ratio(&capture_diff_slices(Algorithm::Myers, &old, &new), old.len(), new.len())
}
