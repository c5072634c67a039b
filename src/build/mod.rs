//! Brings a selection into the root.
//!
//! `needs` says what each package lacks. `walker` then takes the packages through the state machine
//! in `states`. For each one whose dependencies are there, `planner` chooses between downloading,
//! reusing and building, and `job` does that on a thread, building through an `executor`.

mod ancestry;
pub mod caches;
mod executor;
pub mod host_files;
mod job;
pub mod needs;
mod options;
mod packs;
mod planner;
mod report;
mod setup;
pub mod sources;
mod states;
mod walker;

use std::{cell::OnceCell, collections::BTreeSet};

use anyhow::Result;

use self::{
    executor::{Executor, LocalExecutor},
    host_files::OutdatedBy,
    needs::{PackageState, ReusePolicy},
    planner::JobPlanner,
    walker::Walker,
};
pub use self::{
    options::BuildOptions,
    report::{BuildReport, PackageResult},
    setup::{compile_cache, package_builder},
};
use crate::{
    exec::Isolation,
    model::{Event, Mark, Name},
    plan::Planned,
    slurm,
    store::RootWriter,
    sys::files,
    workspace::{Context, Selection},
};

pub fn build(context: &Context, targets: &[String], options: BuildOptions) -> Result<BuildReport> {
    let mut selection = match options.keep_dependents && !targets.is_empty() {
        true => with_built_dependents(context, targets)?,
        false => context.select(targets)?,
    };
    selection.plan.warnings.iter().for_each(|warning| context.events.report(warning.clone()));
    build_selection(context, &mut selection, options)
}

/// Each package's failure is reported as an event when it happens, and is no `Err`.
pub fn build_selection(
    context: &Context,
    selection: &mut Selection,
    options: BuildOptions,
) -> Result<BuildReport> {
    let detected = OnceCell::new();
    let detect = || Isolation::detect(context.site.sandbox, &context.events);
    let tolerates = |mark| match mark {
        Mark::Unsandboxed => matches!(detected.get_or_init(detect), Ok(Isolation::None)),
        Mark::Kept => options.keep_dependents,
        Mark::Dev | Mark::Trimmed => false,
    };
    let policy = ReusePolicy { tolerates: &tolerates, binaries: options.binaries };
    let is_done = |states: &[Option<PackageState>]| {
        states.iter().flatten().all(|state| *state == PackageState::Installed)
    };

    let states = needs::states(selection, &policy, &host_files::outdated(selection)?)?;
    needs::check_ahead(selection, &states, &context.machine)?;
    sources::check(context, selection, &states)?;
    // A root that holds everything may be read-only, as an installed release often is.
    let is_recorded = || anyhow::Ok(selection.is_noted()? && !selection.lacks_python_view());
    if is_done(&states) && (is_recorded()? || selection.root.is_read_only()) {
        return Ok(BuildReport::nothing_to_do(selection, &states));
    }
    let writer = selection.root.lock(&context.events)?;
    selection.refresh()?;
    let outdated = host_files::outdated(selection)?;
    let states = needs::states_after_downloads(selection, &policy, &outdated, &writer)?;
    let needed = selection.plan.packages().iter().zip(&states).filter(|(_, state)| state.is_some());
    let outdated: Vec<_> =
        needed.filter_map(|(it, _)| Some((it, outdated.get(&it.recipe.name)?))).collect();
    host_files::check_replaceable(selection, &outdated)?;
    for (package, cause) in outdated {
        if let OutdatedBy::HostFile(_) = cause {
            context.events.note(format!("{} is out of date: {cause}", package.recipe.name));
        }
    }
    let report = if is_done(&states) {
        BuildReport::nothing_to_do(selection, &states)
    } else {
        selection.note_started(&writer)?;
        let isolation = match states.contains(&Some(PackageState::Build)) {
            true => detected.into_inner().unwrap_or_else(detect)?,
            false => Isolation::Namespaces,
        };
        work(context, selection, &writer, &states, isolation, options)?
    };
    if let Err(error) = selection.note_built(&writer) {
        context.events.warn(&error);
    }
    selection.write_view(&writer, &context.events);
    Ok(report)
}

fn work(
    context: &Context,
    selection: &mut Selection,
    writer: &RootWriter,
    states: &[Option<PackageState>],
    isolation: Isolation,
    options: BuildOptions,
) -> Result<BuildReport> {
    let (events, builder) = (&context.events, package_builder(context, writer, isolation)?);
    let (budget, fetcher) = (builder.budget(), builder.fetcher());
    let packages = || selection.plan.packages().iter().zip(states);
    let to_build = packages().filter(|(_, state)| **state == Some(PackageState::Build));
    let to_build: Vec<_> = to_build.map(|(package, _)| package.recipe.clone()).collect();
    events.send(Event::Planned {
        packages: states
            .iter()
            .flatten()
            .filter(|state| **state != PackageState::Installed)
            .count(),
    });
    if !to_build.is_empty() {
        events.note(budget.explain());
    }
    let loads = options.on_slurm.then(slurm::NodeLoads::default);
    let scheduler = builder.start_grants(
        &selection.root.state_dir(),
        loads.as_ref().map_or(events.clone(), |loads| loads.adding_to(events.clone())),
    )?;
    scheduler.expect(&to_build);
    let local = LocalExecutor { builder: &builder, scheduler: &scheduler };
    let open_cluster = |loads| {
        let (sources, events) = (fetcher.cache_dir().into(), events.clone());
        let shared = slurm::SharedSetup {
            writer,
            scheduler: &scheduler,
            isolation,
            sources,
            loads,
            max_silent_seconds: context.site.limits.max_silent_seconds,
            events,
        };
        let clean = to_build.iter().filter(|recipe| selection.work_tree(&recipe.name).is_none());
        slurm::SlurmExecutor::open(shared, &context.site.slurm, clean.map(|recipe| &**recipe))
    };
    let cluster = loads.filter(|_| !to_build.is_empty()).map(open_cluster).transpose()?;
    let remote = cluster.iter().map(|cluster| cluster as &dyn Executor);
    let executors: Vec<_> = remote.chain([&local as &dyn Executor]).collect();
    let planner = JobPlanner::new(context, isolation, options);
    let walker = Walker {
        planner,
        writer,
        executors: &executors,
        scheduler: &scheduler,
        events,
        keep_going: options.keep_going,
    };
    let report = walker.run(selection, states, fetcher.clone());
    if let Err(error) = scheduler.finish() {
        events.warn(&error);
    }
    Ok(report)
}

/// `targets`, and what this stack has built on top of them.
fn with_built_dependents(context: &Context, targets: &[String]) -> Result<Selection> {
    let named = context.select(targets)?;
    let stack = context.stack()?;
    let known = named.root.known_stack(&files::resolve(stack.dir())?, &named.plan.platform)?;
    let built = known.iter().flat_map(|known| known.packages.keys());
    let built = built.filter(|name| stack.spec(name.as_str()).is_some()).map(Name::to_string);
    let mut selection =
        context.select(&targets.iter().cloned().chain(built).collect::<Vec<_>>())?;
    let mut wanted: BTreeSet<_> = named.plan.targets.into_iter().collect();
    for Planned { recipe, .. } in selection.plan.packages() {
        if recipe.all_dependencies().any(|name| wanted.contains(name)) {
            wanted.insert(recipe.name.clone());
        }
    }
    selection.plan.targets = wanted.into_iter().collect();
    Ok(selection)
}
