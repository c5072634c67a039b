//! `plan`: what a build would do.

use std::{cell::OnceCell, path::PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::{
    build::{
        host_files::{self, OutdatedBy},
        needs,
        needs::{BinarySource, PackageState, ReusePolicy},
        sources,
    },
    exec::Isolation,
    model::{Diagnostic, Events, Mark, Name, PackageHash, Severity, Version},
    plan::OpenReason,
    schedule::forecast::Forecast,
    sys::limits::Budget,
    workspace::{
        Context, Selection,
        previous::{PackageChange, PreviousBuilds},
    },
};

pub struct PlanReport {
    pub selection: Selection,
    pub packages: Vec<PlannedPackage>,
    pub budget: Budget,
    pub forecast: Option<Forecast>,
}

#[derive(Debug, Serialize)]
pub struct PlannedPackage {
    pub name: Name,
    pub version: Version,
    pub hash: PackageHash,
    pub prefix: PathBuf,
    pub state: PackageState,
    /// For what is not installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<PackageChange>,
    /// The fields of a direct change, the dependencies of an inherited one, or the host's file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<String>,
    /// Why its steps see the host, if they do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open: Option<String>,
}

pub fn plan(
    context: &Context,
    selection: Selection,
    binaries: Option<&dyn BinarySource>,
) -> Result<PlanReport> {
    let unsandboxed = OnceCell::new();
    let detect = || {
        matches!(Isolation::detect(context.site.sandbox, &Events::ignored()), Ok(Isolation::None))
    };
    let tolerates = |mark| mark == Mark::Unsandboxed && *unsandboxed.get_or_init(detect);
    let outdated = host_files::outdated(&selection)?;
    let states =
        needs::states(&selection, &ReusePolicy { tolerates: &tolerates, binaries }, &outdated)?;
    // A plan is also made for its hashes, or for another machine, so this is no refusal.
    for problem in
        sources::check(context, &selection, &states).err().into_iter().flat_map(|it| it.0)
    {
        context.events.report(Diagnostic { severity: Severity::Warning, ..problem });
    }
    let baselines = PreviousBuilds::new(&selection)?;
    let mut packages = Vec::with_capacity(states.len());
    let mut to_build = Vec::new();
    for (package, state) in selection.plan.packages().iter().zip(states) {
        let Some(state) = state else { continue };
        to_build.extend((state == PackageState::Build).then_some(&*package.recipe));
        let change = match outdated.get(&package.recipe.name) {
            Some(OutdatedBy::HostFile(path)) => {
                Some((PackageChange::Host, vec![path.display().to_string()]))
            }
            Some(OutdatedBy::Dependency(name)) => {
                Some((PackageChange::Inherited, vec![name.to_string()]))
            }
            Some(OutdatedBy::ReplacedDependency) => {
                Some((PackageChange::Inherited, vec!["a dependency".into()]))
            }
            None if state == PackageState::Installed => None,
            None => Some(baselines.change(package)?),
        };
        let (change, changed) = change.unzip();
        let is_denied = state == PackageState::Build
            && package.recipe.base.is_some()
            && *unsandboxed.get_or_init(detect);
        let open = is_denied.then_some(&OpenReason::NoNamespaces);
        let open = open.or(selection.plan.open.get(&package.recipe.name));
        packages.push(PlannedPackage {
            name: package.recipe.name.clone(),
            version: package.recipe.version.clone(),
            hash: package.hash,
            prefix: selection.prefix(package),
            state,
            change,
            changed: changed.unwrap_or_default(),
            open: open.map(OpenReason::to_string),
        });
    }
    selection.root.check_room(packages.iter().map(|package| &*package.prefix))?;
    let budget = context.budget();
    let forecast = context.forecast(&to_build, &budget)?;
    Ok(PlanReport { selection, packages, budget, forecast })
}
