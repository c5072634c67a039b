//! What a build did with each package.

use std::{collections::BTreeSet, path::PathBuf};

use serde::Serialize;

use super::needs::PackageState;
use crate::{
    model::{
        CompileCounts, Diagnostic, Mark, Name, PackageHash, PackageOutcome, TreeDigest, Version,
    },
    plan::Planned,
    workspace::Selection,
};

#[derive(Debug, Default, Serialize)]
pub struct BuildReport {
    pub packages: Vec<PackageResult>,
    pub compiles: CompileCounts,
}

#[derive(Debug, Serialize)]
pub struct PackageResult {
    pub name: Name,
    pub version: Version,
    pub hash: PackageHash,
    pub prefix: PathBuf,
    pub result: PackageOutcome,
    pub tree: Option<TreeDigest>,
    pub marks: BTreeSet<Mark>,
    /// Why it failed. This has been reported as an event already.
    #[serde(skip)]
    pub error: Option<Diagnostic>,
}

impl BuildReport {
    /// The report of a build in which every needed package was installed already.
    pub(super) fn nothing_to_do(selection: &Selection, needs: &[Option<PackageState>]) -> Self {
        let needed = selection.plan.packages().iter().zip(needs).filter(|(_, need)| need.is_some());
        let installed =
            |(package, _)| PackageResult::new(selection, package, PackageOutcome::Installed, None);
        Self { packages: needed.map(installed).collect(), compiles: CompileCounts::default() }
    }

    pub fn count(&self, outcome: PackageOutcome) -> usize {
        self.packages.iter().filter(|package| package.result == outcome).count()
    }

    pub fn succeeded(&self) -> bool {
        self.count(PackageOutcome::Failed) + self.count(PackageOutcome::Skipped) == 0
    }
}

impl PackageResult {
    pub(super) fn new(
        selection: &Selection,
        package: &Planned,
        result: PackageOutcome,
        error: Option<Diagnostic>,
    ) -> Self {
        let installed = selection.installed(package.recipe.name.as_str());
        let installed = installed
            .filter(|_| !matches!(result, PackageOutcome::Failed | PackageOutcome::Skipped));
        Self {
            name: package.recipe.name.clone(),
            version: package.recipe.version.clone(),
            hash: package.hash,
            prefix: selection.prefix(package),
            result,
            tree: installed.map(|installed| installed.tree),
            marks: installed.map(|installed| installed.marks.clone()).unwrap_or_default(),
            error,
        }
    }
}
