//! Walks the graph. One thread owns all state; fetches and jobs send it messages.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap},
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};

use super::{
    BuildOptions, Executor, compile_cache,
    job::{Method, PackageJob, earlier_result},
    needs::PackageState,
};
use crate::{
    exec::{Isolation, Task},
    finish::audit,
    grants::GrantServer,
    model::{CompileCounts, Diagnostic, Event, Mark, Name, PackageOutcome},
    plan::{Plan, Planned},
    slurm::Withdrawn,
    source::{Fetcher, prefetch::Prefetch},
    store::{Installed, RootWriter},
    workspace::{Context, Selection, previous::PreviousBuilds},
};

pub(super) struct Walker<'a> {
    pub context: &'a Context,
    pub writer: &'a RootWriter,
    /// A package goes to the first that takes it, and the last takes all.
    pub executors: &'a [&'a dyn Executor],
    pub scheduler: &'a GrantServer,
    pub isolation: Isolation,
    pub options: BuildOptions<'a>,
}

enum WalkerMessage {
    Fetched(usize, Result<()>),
    /// The package now mostly waits for the disk.
    StepsDone(usize),
    Done(usize, Box<Result<(Installed, PackageOutcome)>>, CompileCounts, Duration),
}

/// A package starts when nothing is left for it to wait for.
struct PendingInputs {
    /// For each package: its unfinished dependencies, and its sources not yet fetched.
    left: Vec<usize>,
    /// For each package: who waits for it.
    waiters: Vec<Vec<usize>>,
    priorities: Vec<u64>,
    /// For each package: its executor.
    lanes: Vec<usize>,
    /// For each executor.
    ready: Vec<BinaryHeap<(u64, Reverse<usize>)>>,
    free_slots: Vec<usize>,
}

impl PendingInputs {
    fn release(&mut self, position: usize) {
        self.left[position] -= 1;
        if self.left[position] == 0 {
            self.ready[self.lanes[position]].push((self.priorities[position], Reverse(position)));
        }
    }

    /// The most urgent ready package of an executor that has room.
    fn next(&mut self) -> Option<usize> {
        let open = self.ready.iter_mut().zip(&self.free_slots).filter(|(_, free)| **free > 0);
        open.into_iter().find_map(|(ready, _)| ready.pop()).map(|(_, Reverse(at))| at)
    }

    fn finish(&mut self, position: usize) {
        std::mem::take(&mut self.waiters[position])
            .into_iter()
            .for_each(|waiter| self.release(waiter));
    }
}

impl<'a> Walker<'a> {
    pub fn run(
        &self,
        selection: &mut Selection,
        states: &[Option<PackageState>],
        fetcher: Arc<Fetcher>,
    ) -> (Vec<Option<PackageOutcome>>, CompileCounts) {
        let packages = selection.plan.packages().to_vec();
        let for_cache = needed_by_compile_cache(&selection.plan);
        let mut waits = self.waits(&selection.plan, states, &for_cache);
        let (sender, messages) = mpsc::channel();

        let to_build = (0..packages.len()).filter(|&at| states[at] == Some(PackageState::Build));
        let sources = to_build
            .flat_map(|at| packages[at].recipe.sources.iter().map(move |source| (at, source)));
        let missing: Vec<_> = sources
            .filter(|(_, source)| !fetcher.is_cached(source))
            .map(|(at, source)| (at, source.clone()))
            .collect();
        let mut fetching = missing.len();
        missing.iter().for_each(|(at, _)| waits.left[*at] += 1);
        let fetched = sender.clone();
        let _prefetch = Prefetch::start(fetcher, missing, move |at, result| {
            _ = fetched.send(WalkerMessage::Fetched(at, result))
        });
        (0..packages.len()).filter(|&at| states[at].is_some()).for_each(|at| waits.release(at));

        let as_found = |state| {
            if state == PackageState::Installed {
                PackageOutcome::Installed
            } else {
                PackageOutcome::Skipped
            }
        };
        let mut outcomes: Vec<_> = states.iter().map(|state| state.map(as_found)).collect();
        let (mut compiles, mut running, mut stopping) = (CompileCounts::default(), 0, false);
        // Those that have given their slots back.
        let mut storing = BTreeSet::new();
        std::thread::scope(|scope| {
            loop {
                while !stopping && let Some(at) = waits.next() {
                    if states[at] == Some(PackageState::Installed) {
                        waits.finish(at);
                        continue;
                    }
                    let uses_cache = !self.options.no_compile_cache
                        && !for_cache.contains(&packages[at].recipe.name);
                    let job = self.job(
                        selection,
                        &packages[at],
                        states[at] == Some(PackageState::Download),
                        uses_cache,
                    );
                    let (sender, writer, executor) =
                        (sender.clone(), self.writer, self.executors[waits.lanes[at]]);
                    waits.free_slots[waits.lanes[at]] -= 1;
                    running += 1;
                    scope.spawn(move || {
                        let (started, mut compiles) = (Instant::now(), CompileCounts::default());
                        crate::sys::panics::test_point("package");
                        let result = job.and_then(|job| {
                            job.run(writer, executor, &mut compiles, &|| {
                                _ = sender.send(WalkerMessage::StepsDone(at))
                            })
                        });
                        let _ = sender.send(WalkerMessage::Done(
                            at,
                            result.into(),
                            compiles,
                            started.elapsed(),
                        ));
                    });
                }
                if running == 0 && (stopping || fetching == 0) {
                    break;
                }
                let (at, result, elapsed) = match messages.recv() {
                    Ok(WalkerMessage::Fetched(at, result)) => {
                        fetching -= 1;
                        match result {
                            Ok(()) => {
                                waits.release(at);
                                continue;
                            }
                            Err(error) => (at, Err(error), Duration::ZERO),
                        }
                    }
                    Ok(WalkerMessage::StepsDone(at)) => {
                        let lane = waits.lanes[at];
                        if storing.len() < self.executors[lane].slots() {
                            storing.insert(at);
                            waits.free_slots[lane] += 1;
                        }
                        continue;
                    }
                    Ok(WalkerMessage::Done(at, result, counted, elapsed)) => {
                        running -= 1;
                        waits.free_slots[waits.lanes[at]] += usize::from(!storing.remove(&at));
                        compiles += counted;
                        (at, *result, elapsed)
                    }
                    Err(_) => break,
                };
                let recipe = &packages[at].recipe;
                self.scheduler.skip(&recipe.name);
                let outcome = match result {
                    Ok((installed, outcome)) => {
                        selection.set_installed(at, installed);
                        waits.finish(at);
                        outcome
                    }
                    Err(error) if error.is::<Withdrawn>() => PackageOutcome::Skipped,
                    Err(error) => {
                        self.context.events.report(Diagnostic::of_package(&recipe.name, &error));
                        stopping = !self.options.keep_going;
                        self.executors.iter().filter(|_| stopping).for_each(|it| it.stop());
                        PackageOutcome::Failed
                    }
                };
                if outcomes[at].replace(outcome) != Some(PackageOutcome::Failed) {
                    let (package, version) = (recipe.name.clone(), recipe.version.clone());
                    self.context.events.send(Event::Finished {
                        package,
                        version,
                        outcome,
                        elapsed,
                    });
                }
            }
        });
        (outcomes, compiles)
    }

    /// Each package waits for one thing more than it has to, until `run` releases it.
    fn waits(
        &self,
        plan: &Plan,
        states: &[Option<PackageState>],
        for_cache: &BTreeSet<Name>,
    ) -> PendingInputs {
        let count = states.len();
        let priority = |(package, state): (&Planned, &Option<PackageState>)| match state {
            Some(PackageState::Installed) => u64::MAX,
            _ => self.scheduler.priority(&package.recipe.name),
        };
        let priorities = plan.packages().iter().zip(states).map(priority).collect();
        let lane = |package: &Planned| {
            self.executors.iter().position(|it| it.takes(&package.recipe.name)).unwrap_or(0)
        };
        let mut waits = PendingInputs {
            left: vec![1; count],
            waiters: vec![Vec::new(); count],
            priorities,
            lanes: plan.packages().iter().map(lane).collect(),
            ready: vec![BinaryHeap::new(); self.executors.len()],
            free_slots: self.executors.iter().map(|executor| executor.slots()).collect(),
        };
        for (at, Planned { recipe, .. }) in plan.packages().iter().enumerate() {
            let builds = states[at] == Some(PackageState::Build);
            let uses_cache = recipe.compiler.is_some()
                && !self.options.no_compile_cache
                && !for_cache.contains(&recipe.name);
            let to_build = recipe
                .build_dependencies
                .iter()
                .chain(plan.compile_cache.iter().filter(|_| uses_cache));
            for name in recipe.dependencies.iter().chain(to_build.filter(|_| builds)) {
                if let Some(needed) = plan.position(name.as_str()).filter(|_| states[at].is_some())
                {
                    waits.left[at] += 1;
                    waits.waiters[needed].push(at);
                }
            }
        }
        waits
    }

    fn job(
        &self,
        selection: &Selection,
        package: &Planned,
        download: bool,
        uses_cache: bool,
    ) -> Result<PackageJob<'a>> {
        let (plan, recipe) = (&selection.plan, &package.recipe);
        let direct = || recipe.all_dependencies().filter_map(|name| plan.get(name.as_str()));
        let inherited =
            direct().filter_map(|needed| selection.installed(needed.recipe.name.as_str()));
        let mut marks: BTreeSet<_> =
            inherited.flat_map(|installed| installed.marks.clone()).collect();
        let way = match self.options.binaries.filter(|_| download) {
            Some(binaries) => Method::Download(binaries),
            None => self.way_to_build(selection, package, uses_cache, &mut marks)?,
        };
        let in_reach = plan.run_closure(recipe.all_dependencies());
        Ok(PackageJob {
            package: package.clone(),
            platform: plan.platform.clone(),
            way,
            marks,
            dependencies: direct()
                .map(|needed| (needed.recipe.name.clone(), needed.hash))
                .collect(),
            prefixes: in_reach
                .into_iter()
                .map(|needed| (needed.recipe.name.clone(), selection.prefix(needed)))
                .collect(),
            present: selection.installed(recipe.name.as_str()).cloned(),
        })
    }

    fn way_to_build(
        &self,
        selection: &Selection,
        package: &Planned,
        uses_cache: bool,
        marks: &mut BTreeSet<Mark>,
    ) -> Result<Method<'a>> {
        let (root, recipe) = (&selection.root, &package.recipe);
        let action = selection.action(package)?;
        let key = action.key();
        let work_tree = selection.work_tree(&recipe.name).map(Into::into);
        let mut if_built = marks.clone();
        if_built.extend((self.isolation == Isolation::None).then_some(Mark::Unsandboxed));
        if_built.extend(work_tree.as_ref().map(|_| Mark::Dev));
        if work_tree.is_none() {
            if let Some((tree, is_clean)) = earlier_result(root, key, &if_built)
                && audit::passes(root, tree, &action)?
            {
                if !is_clean {
                    *marks = if_built;
                }
                return Ok(Method::Reuse(tree, key));
            }
            if self.options.keep_dependents
                && let Some(before) = PreviousBuilds::new(selection)?.of(&recipe.name)?
                && recipe.changes_since(&before.recipe).is_empty()
                && root.is_pristine(before.tree)
            {
                marks.extend(before.marks.into_iter().chain([Mark::Kept]));
                return Ok(Method::Reuse(before.tree, before.action));
            }
        }
        *marks = if_built;
        let compile_cache = match uses_cache && recipe.compiler.is_some() {
            true => {
                compile_cache(self.context, selection).context("cannot use the compile cache")?
            }
            false => None,
        };
        let log = root.log(&recipe.name, package.hash);
        let task =
            Task { action, log, compile_cache, work_tree, keep_build: self.options.keep_build };
        Ok(Method::Make(task.into(), key))
    }
}

/// The stack's ccache and all that it is built with, which must do without it.
fn needed_by_compile_cache(plan: &Plan) -> BTreeSet<Name> {
    let mut needed: BTreeSet<_> = plan.compile_cache.iter().cloned().collect();
    for Planned { recipe, .. } in plan.packages().iter().rev() {
        if needed.contains(&recipe.name) {
            needed.extend(recipe.all_dependencies().cloned());
        }
    }
    needed
}
