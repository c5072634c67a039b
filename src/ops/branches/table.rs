//! Which version and which patches of one package each branch has.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::read::Branch;
use crate::{
    model::{ContentDigest, Name, Version},
    spec::Spec,
};

#[derive(Serialize)]
pub struct BranchRow {
    pub name: Name,
    /// For each branch; `None` where it has no such package.
    pub versions: Vec<Option<Version>>,
    pub newest: Option<Version>,
    pub patches: Vec<PatchRow>,
    /// The versions that some branch has, oldest first.
    #[serde(skip)]
    pub order: Vec<Version>,
}

#[derive(Serialize)]
pub struct PatchRow {
    pub name: String,
    /// For each branch.
    pub states: Vec<PatchPresence>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PatchPresence {
    Has,
    /// With other bytes than in the first branch that has it.
    Differs,
    Lacks,
    /// The package is absent, or newer than every version that has the patch.
    NotNeeded,
}

/// By name. There is no digest for a patch that the source holds.
fn patches_of(spec: &Spec) -> BTreeMap<&str, Option<ContentDigest>> {
    let ours =
        spec.patch_files.iter().flatten().map(|file| (file.name.as_str(), Some(file.sha256)));
    let in_source = spec.written.patch.iter().filter_map(|entry| entry.source_file.as_deref());
    ours.chain(in_source.map(|name| (name.as_str(), None))).collect()
}

impl BranchRow {
    pub(super) fn new(name: Name, order: Vec<Version>, branches: &[Branch<'_>]) -> Self {
        let packages: Vec<_> =
            branches.iter().map(|branch| branch.package(name.as_str())).collect();
        let rank = |version| order.iter().position(|known| known == version);
        let held: Vec<_> = packages
            .iter()
            .map(|it| it.map(|(spec, version)| (patches_of(spec), rank(version))))
            .collect();
        let patch_row = |patch: &str| {
            let mut carriers = held.iter().flatten().filter(|(all, _)| all.contains_key(patch));
            let newest_carrier = carriers.clone().filter_map(|(_, rank)| *rank).max();
            let first = carriers.next().map(|(all, _)| &all[patch]);
            let states = held.iter().map(|it| {
                match it.as_ref().map(|(all, rank)| (all.get(patch), *rank)) {
                    Some((None, rank)) if rank <= newest_carrier => PatchPresence::Lacks,
                    Some((None, _)) | None => PatchPresence::NotNeeded,
                    Some((digest, _)) if digest == first => PatchPresence::Has,
                    Some(_) => PatchPresence::Differs,
                }
            });
            PatchRow { name: patch.into(), states: states.collect() }
        };
        let patches: BTreeSet<_> =
            held.iter().flatten().flat_map(|(all, _)| all.keys().copied()).collect();
        let patches = patches.into_iter().map(patch_row).collect();
        let versions = packages.iter().map(|it| it.map(|(_, version)| version.clone())).collect();
        Self { name, versions, newest: order.last().cloned(), patches, order }
    }

    pub(super) fn differs(&self) -> bool {
        let mut states = self.patches.iter().flat_map(|patch| &patch.states);
        self.versions.iter().any(|version| *version != self.newest)
            || states.any(|&state| state != PatchPresence::Has)
    }
}
