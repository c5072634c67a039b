//! What a backport consists of.

use std::collections::BTreeSet;

use crate::model::Name;

/// Steps are applied in the order in which they sort.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BackportStep {
    /// Merges the package as in this state of its timeline, with all that led there.
    Take { package: Name, state: usize },
    /// Makes one change to the package, and none of those before it.
    Pick { change: PickedChange, kind: PickKind, package: Name },
    /// Adds one patch from that state, and keeps the version.
    Patch { package: Name, state: usize, patch: String },
    /// Takes the sources of that state, which has the package's version and is pinned to `id`.
    Source { package: Name, state: usize, id: String },
    /// Makes one change to the `stack.toml` of this layer.
    PickSettings { change: PickedChange, layer: usize },
    /// Copies `TABLE.KEY` of `stack.toml` from a commit.
    Setting { table: &'static str, key: String, commit: String },
}

pub type BackportSteps = BTreeSet<BackportStep>;

/// The difference between two commits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PickedChange {
    /// Of `commit` in the history. One that is not in it comes after all that are.
    pub position: usize,
    pub parent: String,
    pub commit: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PickKind {
    Edit,
    /// The package had this name in the parent.
    Rename(Name),
    Remove,
    /// Removes the old name of a package that is renamed.
    RemoveRenamed,
}

impl BackportStep {
    /// `None` for a step that edits `stack.toml`.
    pub fn package(&self) -> Option<&Name> {
        match self {
            Self::Take { package, .. }
            | Self::Pick { package, .. }
            | Self::Patch { package, .. }
            | Self::Source { package, .. } => Some(package),
            Self::PickSettings { .. } | Self::Setting { .. } => None,
        }
    }

    pub fn change(&self) -> Option<&PickedChange> {
        match self {
            Self::Pick { change, .. } | Self::PickSettings { change, .. } => Some(change),
            _ => None,
        }
    }

    pub fn sets_flags(&self, group: &str) -> bool {
        matches!(self, Self::Setting { table: "flags", key, .. } if key == group)
    }
}

/// The state in which `steps` take `package`.
pub fn taken_state(steps: &BackportSteps, package: &Name) -> Option<usize> {
    steps.iter().find_map(|step| match step {
        BackportStep::Take { package: taken, state } if taken == package => Some(*state),
        _ => None,
    })
}

/// How messages show a commit's id.
pub fn short_id(id: &str) -> &str {
    id.get(..10).unwrap_or(id)
}
