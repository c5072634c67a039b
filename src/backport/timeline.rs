//! What one package has been on the other branch.

use std::cell::OnceCell;

use serde_json::Value as Json;

use crate::{
    model::Version,
    spec::{Spec, meaning},
};

/// A package as at one commit.
pub struct SpecRevision {
    pub spec: Spec,
    pub commit: String,
    /// Of the commit in the history.
    pub position: usize,
    pub on_main_line: bool,
    meaning: OnceCell<Json>,
}

impl SpecRevision {
    pub fn new(spec: Spec, commit: &str, position: usize, on_main_line: bool) -> Self {
        Self { spec, commit: commit.into(), position, on_main_line, meaning: OnceCell::new() }
    }

    pub fn meaning(&self) -> &Json {
        self.meaning.get_or_init(|| meaning::of_text(&self.spec.file.text))
    }
}

pub struct Timeline {
    /// Oldest first: at the merge base, after each commit to its spec or patches, and at the tip.
    pub states: Vec<SpecRevision>,
    pub at_tip: Option<usize>,
}

impl Timeline {
    pub fn at_base(&self) -> Option<&Spec> {
        self.states.first().filter(|state| state.position == 0).map(|state| &state.spec)
    }

    fn with_version<'a>(&'a self, version: &'a Version) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.states.len()).filter(move |&at| self.states[at].spec.version() == Some(version))
    }

    /// The state in which `version` arrived. A sound state comes before a faulty one, and the main
    /// line before a merged branch, since a merge has the corrections that its review asked for.
    pub fn arrival(&self, version: &Version) -> Option<usize> {
        self.with_version(version).min_by_key(|&at| {
            (!self.states[at].spec.problems.is_empty(), !self.states[at].on_main_line)
        })
    }

    /// Whether `to` is older than `from`, by their spelling or else by this history.
    pub fn falls(&self, from: &Version, to: &Version) -> bool {
        let by_history = || {
            let ends = self.with_version(to).next_back().zip(self.with_version(from).next());
            ends.is_some_and(|(last_to, first_from)| last_to < first_from)
        };
        to.release_order(from).map_or_else(by_history, |order| order.is_lt())
    }

    /// Each version from `floor` up, oldest first, with the state in which it arrived.
    pub fn candidates(&self, floor: Option<&Version>) -> Vec<(usize, &Version)> {
        let versions = self.states.iter().filter_map(|state| state.spec.version());
        Version::oldest_first(versions)
            .into_iter()
            .filter(|version| floor.is_none_or(|floor| !self.falls(floor, version)))
            .filter_map(|version| Some((self.arrival(version)?, version)))
            .collect()
    }
}
