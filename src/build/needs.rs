//! What each package of a selection needs: nothing, a download or a build.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;

use super::host_files::OutdatedBy;
use crate::{
    exec::host_tools,
    model::{Diagnostic, Host, Mark, Name, Platform, Record, Refused, Severity, UnmetNeed},
    plan::Planned,
    remote::BinaryCaches,
    store::RootWriter,
    sys::host,
    workspace::Selection,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PackageState {
    Installed,
    Build,
    Download,
}

/// Where built packages can be had.
pub trait BinarySource: Sync {
    /// Prepares for [`Self::has`] on any of these, asking for many at once.
    fn look_up(&self, platform: &Platform, packages: &[&Planned]);
    fn has(&self, platform: &Platform, package: &Planned) -> Result<bool>;
    /// Puts the packages' trees in the root. False if it turned out not to have them all.
    fn download(&self, packages: &[&Planned], writer: &RootWriter) -> Result<bool>;
    fn record(&self, package: &Planned) -> Result<Record>;
    /// Where packs are looked for.
    fn caches(&self) -> &BinaryCaches;
}

pub struct ReusePolicy<'a> {
    /// Whether an installed result with this mark will do.
    pub tolerates: &'a dyn Fn(Mark) -> bool,
    pub binaries: Option<&'a dyn BinarySource>,
}

/// In the plan's order. `None` is for what is absent, and was needed only to build what is present.
pub fn states(
    selection: &Selection,
    policy: &ReusePolicy,
    outdated: &BTreeMap<Name, OutdatedBy>,
) -> Result<Vec<Option<PackageState>>> {
    let plan = &selection.plan;
    let must_be_built =
        |name: &Name| selection.on_dev.contains(name) || outdated.contains_key(name);
    let is_settled = |name: &Name| {
        let installed = selection.installed(name.as_str()).filter(|_| !must_be_built(name));
        installed.is_some_and(|installed| {
            selection.signed.contains_key(name)
                || installed.marks.iter().all(|&mark| (policy.tolerates)(mark))
        })
    };
    if let Some(binaries) = policy.binaries.filter(|_| !plan.targets.iter().all(is_settled)) {
        let unsettled = plan.packages().iter().filter(|package| !is_settled(&package.recipe.name));
        binaries.look_up(&plan.platform, &unsettled.collect::<Vec<_>>());
    }
    let mut states = vec![None; plan.packages().len()];
    let mut pending: Vec<_> = plan.targets.iter().collect();
    while let Some(name) = pending.pop() {
        let Some(position) = plan.position(name.as_str()).filter(|&at| states[at].is_none()) else {
            continue;
        };
        let package = &plan.packages()[position];
        let binaries = policy.binaries.filter(|_| !must_be_built(name));
        pending.extend(&package.recipe.dependencies);
        states[position] = Some(if is_settled(name) {
            PackageState::Installed
        } else if binaries.map_or(Ok(false), |binaries| binaries.has(&plan.platform, package))? {
            PackageState::Download
        } else {
            pending.extend(&package.recipe.build_dependencies);
            PackageState::Build
        });
    }
    for (state, package) in states.iter_mut().zip(plan.packages()) {
        if state.is_none() && is_settled(&package.recipe.name) {
            *state = Some(PackageState::Installed);
        }
    }
    Ok(states)
}

/// As [`states`], with the trees of all downloads in the root. One that is lost is built instead.
pub fn states_after_downloads(
    selection: &Selection,
    policy: &ReusePolicy,
    outdated: &BTreeMap<Name, OutdatedBy>,
    writer: &RootWriter,
) -> Result<Vec<Option<PackageState>>> {
    loop {
        let states = states(selection, policy, outdated)?;
        let packages = selection.plan.packages().iter().zip(&states);
        let downloads = packages.filter(|(_, state)| **state == Some(PackageState::Download));
        let downloads: Vec<_> = downloads.map(|(package, _)| package).collect();
        if policy.binaries.map_or(Ok(true), |binaries| binaries.download(&downloads, writer))? {
            return Ok(states);
        }
    }
}

/// Refuses what would fail on this machine or in this root, before anything is fetched.
pub fn check_ahead(
    selection: &Selection,
    states: &[Option<PackageState>],
    machine: &dyn Host,
) -> Result<(), Refused> {
    let packages = || selection.plan.packages().iter().zip(states);
    let in_state = |wanted| {
        packages().filter(move |(_, state)| **state == Some(wanted)).map(|(package, _)| package)
    };
    let new: Vec<_> = in_state(PackageState::Build)
        .chain(in_state(PackageState::Download))
        .map(|package| selection.prefix(package))
        .collect();
    let mut problems = selection
        .root
        .check_room(new.iter().map(|prefix| &**prefix))
        .err()
        .map_or(Vec::new(), |refused| refused.0);

    let mut found = BTreeMap::new();
    let mut is_present =
        |tool: &str| *found.entry(tool.to_owned()).or_insert_with(|| host::find(tool).is_some());
    let mut named = BTreeSet::new();
    for package in in_state(PackageState::Build) {
        let lacking = host_tools::lacking(&package.recipe, &mut is_present);
        problems.extend(
            lacking.into_iter().filter_map(|(tool, problem)| named.insert(tool).then_some(problem)),
        );
    }
    let to_build = in_state(PackageState::Build).map(|package| &*package.recipe);
    let unmet = UnmetNeed::all(to_build, machine);
    problems.extend(unmet.iter().map(|need| need.diagnostic(Severity::Error)));
    let cpu = machine.cpu();
    if let Some(foreign) = in_state(PackageState::Build).find(|package| package.recipe.cpu != cpu) {
        let (platform, wanted) = (&selection.plan.platform, &foreign.recipe.cpu);
        let message = format!("the platform {platform} is for {wanted}, and this machine is {cpu}");
        problems.push(
            Diagnostic::error(message)
                .help("build on such a machine, or change `platform` in stack.toml"),
        );
    }
    for tree in selection.dev_trees.iter().filter(|tree| !tree.dir.is_dir()) {
        let message = format!("the work tree of {}, {}, is gone", tree.name, tree.dir.display());
        problems
            .push(Diagnostic::error(message).help(format!("run `gpudist dev stop {}`", tree.name)));
    }
    if problems.is_empty() { Ok(()) } else { Err(Refused(problems)) }
}
