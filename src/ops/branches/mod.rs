//! `branches`: which version and which patches of each package each branch has.

mod lacking;
mod read;
mod table;

use std::{collections::HashSet, ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf};

use anyhow::Result;
use serde::Serialize;

use self::read::{Branch, current_branch, read_branches, version_orders};
pub use self::{
    lacking::LackingBranches,
    table::{BranchRow, PatchPresence},
};
use crate::{
    model::{Diagnostic, Name, Refused, Version},
    sys::child,
    workspace::{Context, revision::StackRepository},
};

#[derive(Serialize)]
pub struct BranchTable {
    pub branches: Vec<String>,
    pub packages: Vec<BranchRow>,
    /// The branch that is checked out, if it is among them.
    pub current: Option<String>,
    /// What that branch lacks.
    pub lacks: Vec<Lack>,
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
}

/// A newer version of a package, or one of its patches.
#[derive(Serialize)]
pub struct Lack {
    pub package: Name,
    /// On the current branch.
    pub version: Option<Version>,
    pub newest: Option<Version>,
    pub patch: Option<String>,
    /// The branches that have it.
    pub on: Vec<String>,
}

/// No `names` means every branch. No `packages` means those that differ, or with `all` every one.
pub fn branches(
    context: &Context,
    names: &[String],
    packages: &[String],
    all: bool,
) -> Result<BranchTable> {
    let repository = StackRepository::open(&context.stack_dir()?)?;
    let mut warnings = Vec::new();
    let branches = read_branches(&repository, names, &mut warnings)?;
    let orders = version_orders(&repository, &branches)?;
    let unknown = packages.iter().filter(|name| !orders.contains_key(name.as_str())).map(|name| {
        let error = Diagnostic::error(format!("no branch has a package `{name}`"));
        error.suggest(name, orders.keys().map(Name::as_str), "check the name")
    });
    let problems: Vec<_> = unknown.collect();
    anyhow::ensure!(problems.is_empty(), Refused(problems));

    let named = orders
        .into_iter()
        .filter(|(name, _)| packages.is_empty() || packages.iter().any(|it| *name == **it));
    let rows = named.map(|(name, order)| BranchRow::new(name, order, &branches));
    let rows: Vec<_> = rows.filter(|row| all || !packages.is_empty() || row.differs()).collect();
    let current = current_branch(&repository);
    let at = branches.iter().position(|branch| branch.revision.name == current);
    Ok(BranchTable {
        lacks: at.map_or(Ok(Vec::new()), |at| lacks(&repository, &branches, at, &rows))?,
        current: at.map(|_| current),
        branches: branches.into_iter().map(|branch| branch.revision.name).collect(),
        packages: rows,
        warnings,
    })
}

/// `what` is `PKG@VERSION`, `PKG/PATCH`, `PKG@COMMIT` for a source, or a commit of the repository.
pub fn lacking(context: &Context, names: &[String], what: &str) -> Result<LackingBranches> {
    let repository = StackRepository::open(&context.stack_dir()?)?;
    let mut warnings = Vec::new();
    let branches = read_branches(&repository, names, &mut warnings)?;
    let orders = version_orders(&repository, &branches)?;
    Ok(LackingBranches { warnings, ..lacking::find(&repository, &branches, orders, what)? })
}

/// What the branch at `at` lacks. A spec or a patch that it once had and deleted is not missed.
fn lacks(
    repository: &StackRepository,
    branches: &[Branch<'_>],
    at: usize,
    rows: &[BranchRow],
) -> Result<Vec<Lack>> {
    let on = |has: &dyn Fn(usize) -> bool| {
        (0..branches.len())
            .filter(|&other| has(other))
            .map(|it| branches[it].revision.name.clone())
            .collect()
    };
    let mut lacks = Vec::new();
    for BranchRow { name, versions, newest, patches, .. } in rows {
        let lack = |patch, on| Lack {
            package: name.clone(),
            version: versions[at].clone(),
            newest: newest.clone(),
            patch,
            on,
        };
        if versions[at] != *newest {
            lacks.push(lack(None, on(&|other| versions[other] == *newest)));
        }
        for patch in patches.iter().filter(|patch| patch.states[at] == PatchPresence::Lacks) {
            let has = |other: usize| {
                matches!(patch.states[other], PatchPresence::Has | PatchPresence::Differs)
            };
            lacks.push(lack(Some(patch.name.clone()), on(&has)));
        }
    }
    let layers = &branches[at].stack.settings.layers;
    let paths = |lack: &Lack| -> Vec<PathBuf> {
        let name = lack.package.as_str();
        match (&lack.patch, &lack.version) {
            (Some(patch), _) => {
                layers.iter().map(|layer| layer.patches.join(name).join(patch)).collect()
            }
            (None, None) => layers.iter().map(|layer| layer.spec_path(name)).collect(),
            (None, Some(_)) => Vec::new(),
        }
    };
    if lacks.iter().any(|lack| !paths(lack).is_empty()) {
        let deleted = deleted_files(repository, &branches[at].revision.commit)?;
        lacks.retain(|lack| !paths(lack).iter().any(|path| deleted.contains(path)));
    }
    Ok(lacks)
}

fn deleted_files(repository: &StackRepository, commit: &str) -> Result<HashSet<PathBuf>> {
    let mut log = repository.git.command();
    log.args(["log", "--no-show-signature", "--no-renames", "--diff-filter=D", "--name-only"]);
    let listed = child::output(log.args(["-z", "--format=", commit, "--"]))?;
    let paths = listed.split(|&byte| byte == 0).map(OsStr::from_bytes);
    Ok(paths.map(|path| repository.git.dir().join(path)).collect())
}
