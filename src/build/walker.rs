//! Walks the graph. One thread owns all state, and fetches and jobs send it messages.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        mpsc::{self, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{
    executor::Executor,
    job::PackageJob,
    needs::PackageState,
    planner::JobPlanner,
    report::{BuildReport, PackageResult},
    states::{WalkInput, WalkStates},
};
use crate::{
    grants::GrantServer,
    model::{CompileCounts, Diagnostic, Event, Events, PackageOutcome, Recipe, Source},
    plan::{Plan, Planned},
    slurm::Withdrawn,
    source::{Fetcher, prefetch::Prefetch},
    store::{Installed, RootWriter},
    sys::panics,
    workspace::Selection,
};

pub(super) struct Walker<'a> {
    pub planner: JobPlanner<'a>,
    pub writer: &'a RootWriter,
    /// A package goes to the first that takes it, and the last takes all.
    pub executors: &'a [&'a dyn Executor],
    pub scheduler: &'a GrantServer,
    pub events: &'a Events,
    pub keep_going: bool,
}

/// Each comes with the position of its package in the plan.
enum WalkerMessage {
    Fetched(Result<()>),
    /// The package now mostly waits for the disk.
    StepsDone,
    JobEnded(Box<JobOutput>),
}

struct JobOutput {
    result: Result<(Installed, PackageOutcome)>,
    compiles: CompileCounts,
    elapsed: Duration,
}

/// All that changes during a walk.
struct Walk<'a> {
    selection: &'a mut Selection,
    states: WalkStates,
    errors: HashMap<usize, Diagnostic>,
    compiles: CompileCounts,
}

impl Walker<'_> {
    /// `needs` is in the plan's order.
    pub fn run(
        &self,
        selection: &mut Selection,
        needs: &[Option<PackageState>],
        fetcher: Arc<Fetcher>,
    ) -> BuildReport {
        let missing = missing_sources(&selection.plan, needs, &fetcher);
        let states = self.first_states(&selection.plan, needs, &missing);
        let mut walk =
            Walk { selection, states, errors: HashMap::new(), compiles: CompileCounts::default() };
        let (sender, messages) = mpsc::channel();
        let fetched = sender.clone();
        let _prefetch = Prefetch::start(fetcher, missing, move |at, result| {
            _ = fetched.send((at, WalkerMessage::Fetched(result)))
        });
        thread::scope(|scope| {
            loop {
                while let Some((at, executor)) = walk.states.start_next() {
                    let download = needs[at] == Some(PackageState::Download);
                    let package = &walk.selection.plan.packages()[at];
                    let job = self.planner.job(walk.selection, package, download);
                    let (writer, executor, sender) =
                        (self.writer, self.executors[executor], sender.clone());
                    scope.spawn(move || run_job(job, writer, executor, at, &sender));
                }
                if !walk.states.is_busy() {
                    break;
                }
                let (at, message) = messages.recv().expect("this thread holds a sender");
                self.receive(&mut walk, at, message);
            }
        });
        walk.into_report()
    }

    fn first_states(
        &self,
        plan: &Plan,
        needs: &[Option<PackageState>],
        missing: &[(usize, Source)],
    ) -> WalkStates {
        let input = |(Planned { recipe, .. }, need): (&Planned, &Option<PackageState>)| {
            let need = (*need)?;
            let executor = self.executors.iter().position(|executor| executor.takes(&recipe.name));
            Some(WalkInput {
                prerequisites: self.planner.prerequisites(
                    plan,
                    recipe,
                    need == PackageState::Build,
                ),
                fetches: 0,
                executor: executor.filter(|_| need != PackageState::Installed),
                priority: self.scheduler.priority(&recipe.name),
            })
        };
        let mut inputs: Vec<_> = plan.packages().iter().zip(needs).map(input).collect();
        for (at, _) in missing {
            inputs[*at].iter_mut().for_each(|input| input.fetches += 1);
        }
        WalkStates::new(&inputs, self.executors.iter().map(|executor| executor.slots()))
    }

    fn receive(&self, walk: &mut Walk, at: usize, message: WalkerMessage) {
        match message {
            WalkerMessage::Fetched(result) => {
                walk.states.fetch_ended(at, result.is_ok());
                if let Err(error) = result {
                    self.finish(walk, at, Err(error), Duration::ZERO);
                }
            }
            WalkerMessage::StepsDone => walk.states.steps_done(at),
            WalkerMessage::JobEnded(output) => {
                walk.compiles += output.compiles;
                self.finish(walk, at, output.result, output.elapsed);
            }
        }
    }

    fn finish(
        &self,
        walk: &mut Walk,
        at: usize,
        result: Result<(Installed, PackageOutcome)>,
        elapsed: Duration,
    ) {
        let Recipe { name, version, .. } = &*walk.selection.plan.packages()[at].recipe;
        let (package, version) = (name.clone(), version.clone());
        self.scheduler.skip(&package);
        let outcome = match result {
            Ok((installed, outcome)) => {
                walk.selection.set_installed(at, installed);
                outcome
            }
            Err(error) if error.is::<Withdrawn>() => PackageOutcome::Skipped,
            Err(error) => {
                let problem = Diagnostic::of_package(&package, &error);
                self.events.report(problem.clone());
                walk.errors.entry(at).or_insert(problem);
                if !self.keep_going {
                    walk.states.stop();
                    self.executors.iter().for_each(|executor| executor.stop());
                }
                PackageOutcome::Failed
            }
        };
        if walk.states.finish(at, outcome) {
            self.events.send(Event::Finished { package, version, outcome, elapsed });
        }
    }
}

impl Walk<'_> {
    fn into_report(self) -> BuildReport {
        let Self { selection, states, mut errors, compiles } = self;
        let result = |(at, package)| {
            Some(PackageResult::new(selection, package, states.outcome(at)?, errors.remove(&at)))
        };
        let packages = selection.plan.packages().iter().enumerate().filter_map(result).collect();
        BuildReport { packages, compiles }
    }
}

/// The sources that the cache lacks, each with the position of the package that is built from it.
fn missing_sources(
    plan: &Plan,
    needs: &[Option<PackageState>],
    fetcher: &Fetcher,
) -> Vec<(usize, Source)> {
    let to_build = plan
        .packages()
        .iter()
        .enumerate()
        .filter(|(at, _)| needs[*at] == Some(PackageState::Build));
    to_build
        .flat_map(|(at, package)| package.recipe.sources.iter().map(move |source| (at, source)))
        .filter(|(_, source)| !fetcher.is_cached(source))
        .map(|(at, source)| (at, source.clone()))
        .collect()
}

/// The body of a package's thread.
fn run_job(
    job: Result<PackageJob>,
    writer: &RootWriter,
    executor: &dyn Executor,
    at: usize,
    walker: &Sender<(usize, WalkerMessage)>,
) {
    panics::test_point("package");
    let (started, mut compiles) = (Instant::now(), CompileCounts::default());
    let steps_done = || _ = walker.send((at, WalkerMessage::StepsDone));
    let result = job.and_then(|job| job.run(writer, executor, &mut compiles, &steps_done));
    let output = JobOutput { result, compiles, elapsed: started.elapsed() };
    _ = walker.send((at, WalkerMessage::JobEnded(output.into())));
}
