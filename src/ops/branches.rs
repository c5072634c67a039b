//! `branches`: which version and which patches of each package each branch has.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;

use super::diff::no_stack;
use crate::{
    model::{ContentDigest, Diagnostic, Name, Refused, Version},
    spec::Spec,
    workspace::{Context, revision::StackRepository},
};

#[derive(Serialize)]
pub struct BranchTable {
    pub branches: Vec<String>,
    pub packages: Vec<BranchRow>,
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
}

#[derive(Serialize)]
pub struct BranchRow {
    pub name: Name,
    /// For each branch; `None` where it has no such package.
    pub versions: Vec<Option<Version>>,
    pub newest: Option<Version>,
    pub patches: Vec<PatchRow>,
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

/// What a branch has of one package.
struct BranchPackage {
    version: Version,
    /// No digest for a patch that the source holds.
    patches: BTreeMap<String, Option<ContentDigest>>,
}

/// No `names` means every branch. No `packages` means those that differ, or with `all` every one.
pub fn branches(
    context: &Context,
    names: &[String],
    packages: &[String],
    all: bool,
) -> Result<BranchTable> {
    let repository = StackRepository::open(&context.stack_dir()?)?;
    let mut table =
        BranchTable { branches: Vec::new(), packages: Vec::new(), warnings: Vec::new() };
    let mut held = Vec::<BTreeMap<Name, BranchPackage>>::new();
    for name in if names.is_empty() { every_branch(&repository)? } else { names.into() } {
        let revision = repository.revision(&name)?;
        match revision.stack() {
            Ok(Some(stack)) => {
                let sound = stack
                    .specs
                    .values()
                    .filter_map(|spec| Some((spec.name.clone(), BranchPackage::of(spec)?)));
                held.push(sound.collect());
                let unreadable = stack.specs.values().filter(|spec| spec.version().is_none());
                let warning =
                    |spec: &Spec| Diagnostic::warning(format!("{} cannot be read", spec.file.path));
                table.warnings.extend(unreadable.map(|spec| warning(spec)));
                table.branches.push(name);
            }
            Ok(None) if names.is_empty() => {}
            Ok(None) => return Err(no_stack(&revision).refuse().into()),
            Err(cause) if names.is_empty() => {
                table.warnings.push(Diagnostic::warning(format!("{name} is left out: {cause}")));
            }
            Err(refused) => return Err(refused.into()),
        }
    }
    let known: BTreeSet<_> = held.iter().flat_map(BTreeMap::keys).collect();
    let unknown = packages
        .iter()
        .filter(|name| held.iter().all(|branch| !branch.contains_key(name.as_str())));
    let problems: Vec<_> = unknown
        .map(|name| {
            let error = Diagnostic::error(format!("no branch has a package `{name}`"));
            error.suggest(name, known.iter().map(|known| known.as_str()), "check the name")
        })
        .collect();
    if !problems.is_empty() {
        return Err(Refused(problems).into());
    }
    let is_shown = |row: &BranchRow| match packages {
        [] => all || row.differs(),
        _ => packages.iter().any(|name| row.name == **name),
    };
    table.packages =
        known.into_iter().map(|name| BranchRow::new(name, &held)).filter(is_shown).collect();
    Ok(table)
}

/// The local branches, and the remote ones that have no local branch of their name.
fn every_branch(repository: &StackRepository) -> Result<Vec<String>> {
    let format = "--format=%(if)%(symref)%(then)%(else)%(refname)%(end)";
    let refs = repository.git.text([
        "for-each-ref",
        "--sort=version:refname",
        format,
        "refs/heads",
        "refs/remotes",
    ])?;
    let local: Vec<_> = refs.lines().filter_map(|name| name.strip_prefix("refs/heads/")).collect();
    let remote = refs.lines().filter_map(|name| name.strip_prefix("refs/remotes/"));
    let remote =
        remote.filter(|name| name.split_once('/').is_none_or(|(_, short)| !local.contains(&short)));
    Ok(local.iter().copied().chain(remote).map(String::from).collect())
}

impl BranchPackage {
    fn of(spec: &Spec) -> Option<Self> {
        let ours =
            spec.patch_files.iter().flatten().map(|file| (file.name.clone(), Some(file.sha256)));
        let in_source = spec.written.patch.iter().filter_map(|entry| entry.source_file.as_deref());
        let patches = ours.chain(in_source.map(|name| (name.clone(), None))).collect();
        Some(Self { version: spec.version()?.clone(), patches })
    }
}

impl BranchRow {
    fn new(name: &Name, branches: &[BTreeMap<Name, BranchPackage>]) -> Self {
        let held: Vec<_> = branches.iter().map(|branch| branch.get(name)).collect();
        let versions: Vec<_> =
            held.iter().map(|held| held.map(|held| held.version.clone())).collect();
        let patch_row = |patch: &String| {
            let mut carriers =
                held.iter().flatten().filter(|held| held.patches.contains_key(patch));
            let newest_carrier = carriers.clone().map(|held| &held.version).max();
            let first = carriers.next().map(|held| &held.patches[patch]);
            let state = |held: &Option<&BranchPackage>| match held
                .map(|held| (held.patches.get(patch), &held.version))
            {
                Some((None, version)) if Some(version) <= newest_carrier => PatchPresence::Lacks,
                Some((None, _)) | None => PatchPresence::NotNeeded,
                Some((digest, _)) if digest == first => PatchPresence::Has,
                Some(_) => PatchPresence::Differs,
            };
            PatchRow { name: patch.clone(), states: held.iter().map(state).collect() }
        };
        let patches: BTreeSet<_> =
            held.iter().flatten().flat_map(|held| held.patches.keys()).collect();
        let newest = versions.iter().flatten().max().cloned();
        Self {
            name: name.clone(),
            versions,
            newest,
            patches: patches.into_iter().map(patch_row).collect(),
        }
    }

    fn differs(&self) -> bool {
        let mut states = self.patches.iter().flat_map(|patch| &patch.states);
        self.versions.iter().any(|version| *version != self.newest)
            || states.any(|&state| state != PatchPresence::Has)
    }
}
