//! `build`: brings a selection into the root.

pub mod caches;
mod job;
pub mod needs;
mod walker;

use std::{cell::OnceCell, collections::BTreeSet, path::PathBuf, sync::Arc};

use anyhow::Result;
use serde::Serialize;

pub use self::job::Executor;
use self::{
    job::LocalExecutor,
    needs::{BinarySource, PackageState, ReusePolicy},
    walker::Walker,
};
use crate::{
    exec::{Ccache, CompileCache, Isolation, PackageBuilder},
    grants::GrantServer,
    model::{
        ByteSize, CompileCounts, Event, Mark, Name, PackageHash, PackageOutcome, TreeDigest,
        Version,
    },
    plan::Planned,
    slurm,
    store::RootWriter,
    sys::{files, host},
    workspace::{Context, Selection},
};

#[derive(Clone, Copy, Default)]
pub struct BuildOptions<'a> {
    pub keep_going: bool,
    pub no_compile_cache: bool,
    /// Whether build directories stay after a success too.
    pub keep_build: bool,
    /// Whether a package that has not changed itself keeps its earlier files.
    pub keep_dependents: bool,
    pub binaries: Option<&'a dyn BinarySource>,
    /// Whether the packages that are worth it are built in Slurm jobs.
    pub on_slurm: bool,
}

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
}

impl BuildReport {
    pub fn count(&self, outcome: PackageOutcome) -> usize {
        self.packages.iter().filter(|package| package.result == outcome).count()
    }

    pub fn succeeded(&self) -> bool {
        self.count(PackageOutcome::Failed) + self.count(PackageOutcome::Skipped) == 0
    }
}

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
        Mark::Dev => false,
    };
    let policy = ReusePolicy {
        tolerates: &tolerates,
        binaries: options.binaries,
        compile_cache: !options.no_compile_cache,
    };
    let is_done = |states: &[Option<PackageState>]| {
        states.iter().flatten().all(|state| *state == PackageState::Installed)
    };
    let as_found = |states: &[Option<PackageState>]| -> Vec<_> {
        states.iter().map(|state| state.map(|_| PackageOutcome::Installed)).collect()
    };

    let states = needs::states(selection, &policy)?;
    needs::check_ahead(selection, &states, &context.machine)?;
    // A root that holds everything may be read-only, as an installed release often is.
    if is_done(&states) && (selection.is_noted()? || selection.root.is_read_only()) {
        return Ok(report(selection, &as_found(&states), CompileCounts::default()));
    }
    let writer = selection.root.lock(&context.events)?;
    selection.refresh()?;
    let states = needs::states_after_downloads(selection, &policy, &writer)?;
    let (outcomes, compiles) = if is_done(&states) {
        (as_found(&states), CompileCounts::default())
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
    Ok(report(selection, &outcomes, compiles))
}

fn work(
    context: &Context,
    selection: &mut Selection,
    writer: &RootWriter,
    states: &[Option<PackageState>],
    isolation: Isolation,
    options: BuildOptions,
) -> Result<(Vec<Option<PackageOutcome>>, CompileCounts)> {
    let (events, budget, fetcher) =
        (&context.events, context.budget(), Arc::new(context.fetcher()));
    let builder =
        PackageBuilder::new(writer, &fetcher, isolation, budget.capacity(), events.clone())?;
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
    let slots = budget.cores;
    let loads = options.on_slurm.then(slurm::NodeLoads::default);
    let scheduler = GrantServer::start(
        budget,
        &context.site.limits,
        &selection.root.state_dir(),
        loads.as_ref().map_or(events.clone(), |loads| loads.adding_to(events.clone())),
    )?;
    scheduler.expect(&to_build);
    let local = LocalExecutor { builder: &builder, scheduler: &scheduler, slots };
    let open_cluster = |loads| {
        let (sources, events) = (fetcher.cache_dir().into(), events.clone());
        let shared =
            slurm::SharedSetup { writer, scheduler: &scheduler, isolation, sources, loads, events };
        let clean = to_build.iter().filter(|recipe| selection.work_tree(&recipe.name).is_none());
        slurm::SlurmExecutor::open(shared, &context.site.slurm, clean.map(|recipe| &**recipe))
    };
    let cluster = loads.filter(|_| !to_build.is_empty()).map(open_cluster).transpose()?;
    let remote = cluster.iter().map(|cluster| cluster as &dyn Executor);
    let executors: Vec<_> = remote.chain([&local as &dyn Executor]).collect();
    let walker = Walker {
        context,
        writer,
        executors: &executors,
        scheduler: &scheduler,
        isolation,
        options,
    };
    let done = walker.run(selection, states, fetcher.clone());
    if let Err(error) = scheduler.finish() {
        events.warn(&error);
    }
    Ok(done)
}

/// The stack's ccache if that is installed, or the host's if the stack uses the host's compiler.
pub(super) fn compile_cache(
    context: &Context,
    selection: &Selection,
) -> Result<Option<CompileCache>> {
    let ccache = match &selection.plan.compile_cache {
        Some(name) => {
            selection.inputs(&[name.clone()].into(), &BTreeSet::new()).ok().map(Ccache::Package)
        }
        None => host::find("ccache").filter(|_| selection.plan.host_toolchain).map(Ccache::Host),
    };
    let Some(ccache) = ccache else { return Ok(None) };
    let settings = &context.site.compile_cache;
    let dir = settings.dir.clone().unwrap_or_else(|| context.cache_dir.join("compiles"));
    fs_err::create_dir_all(&dir)?;
    let max_size = settings.max_size.unwrap_or(ByteSize::gib(20));
    Ok(Some(CompileCache { ccache, dir: files::resolve(&dir)?, max_size }))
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

fn report(
    selection: &Selection,
    outcomes: &[Option<PackageOutcome>],
    compiles: CompileCounts,
) -> BuildReport {
    let result = |(package, outcome): (&Planned, &Option<PackageOutcome>)| {
        let result = (*outcome)?;
        let installed = selection.installed(package.recipe.name.as_str());
        let installed = installed
            .filter(|_| !matches!(result, PackageOutcome::Failed | PackageOutcome::Skipped));
        Some(PackageResult {
            name: package.recipe.name.clone(),
            version: package.recipe.version.clone(),
            hash: package.hash,
            prefix: selection.prefix(package),
            result,
            tree: installed.map(|installed| installed.tree),
            marks: installed.map(|installed| installed.marks.clone()).unwrap_or_default(),
        })
    };
    let packages = selection.plan.packages().iter().zip(outcomes).filter_map(result).collect();
    BuildReport { packages, compiles }
}
