//! The state of every package during a build, and the only moves between states.
//!
//! ```text
//! Waiting ─▶ Ready ─▶ Running ─▶ Storing ─▶ Done
//!    │                   └───────────────────▲
//!    └─ installed already, or a fetch failed ┘
//! ```
//!
//! Packages are numbered as in the plan. Nothing here does I/O or starts a thread.

use std::{cmp::Reverse, collections::BinaryHeap};

use crate::model::PackageOutcome;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum WalkState {
    /// The build does not need it, and nothing waits for it.
    Unneeded,
    /// This many of its prerequisites and fetches have not succeeded yet. If one of them fails,
    /// the package stays here.
    Waiting(usize),
    /// All its inputs are there. It is in its executor's queue.
    Ready,
    /// Its job has a thread, and one of its executor's slots.
    Running,
    /// Its steps are over, and its job only audits and stores. It has given its slot back.
    Storing,
    /// It has no thread and no slot. Unless it failed or was skipped, its dependents have been told.
    Done(PackageOutcome),
}

/// What the walk must know of a package that the build needs.
pub(super) struct WalkInput {
    pub prerequisites: Vec<usize>,
    /// How many of its sources are being fetched.
    pub fetches: usize,
    /// `None` if it is installed, and only stands between its prerequisites and its dependents.
    pub executor: Option<usize>,
    /// Of the ready packages, the highest starts first.
    pub priority: u64,
}

struct WalkNode {
    state: WalkState,
    executor: Option<usize>,
    priority: u64,
    dependents: Vec<usize>,
}

struct ExecutorQueue {
    slots: usize,
    ready: BinaryHeap<(u64, Reverse<usize>)>,
    running: usize,
    storing: usize,
}

pub(super) struct WalkStates {
    nodes: Vec<WalkNode>,
    queues: Vec<ExecutorQueue>,
    fetches: usize,
    /// Once set, no package starts.
    is_stopping: bool,
}

impl WalkStates {
    /// `slots` says how many packages each executor runs at once.
    pub fn new(packages: &[Option<WalkInput>], slots: impl IntoIterator<Item = usize>) -> Self {
        let node = |input: &Option<WalkInput>| WalkNode {
            // One more than it waits for, so that all start by the same move below.
            state: input.as_ref().map_or(WalkState::Unneeded, |input| {
                WalkState::Waiting(input.prerequisites.len() + input.fetches + 1)
            }),
            executor: input.as_ref().and_then(|input| input.executor),
            priority: input.as_ref().map_or(0, |input| input.priority),
            dependents: Vec::new(),
        };
        let queue =
            |slots| ExecutorQueue { slots, ready: BinaryHeap::new(), running: 0, storing: 0 };
        let mut states = Self {
            nodes: packages.iter().map(node).collect(),
            queues: slots.into_iter().map(queue).collect(),
            fetches: packages.iter().flatten().map(|input| input.fetches).sum(),
            is_stopping: false,
        };
        for (package, input) in packages.iter().enumerate() {
            for &prerequisite in input.iter().flat_map(|input| &input.prerequisites) {
                states.nodes[prerequisite].dependents.push(package);
            }
        }
        states.input_arrived((0..packages.len()).collect());
        states
    }

    /// Waiting to Ready, or straight to Done for an installed package, once nothing is missing.
    fn input_arrived(&mut self, mut packages: Vec<usize>) {
        while let Some(package) = packages.pop() {
            let node = &mut self.nodes[package];
            node.state = match (node.state, node.executor) {
                (WalkState::Waiting(1), Some(executor)) => {
                    self.queues[executor].ready.push((node.priority, Reverse(package)));
                    WalkState::Ready
                }
                (WalkState::Waiting(1), None) => {
                    packages.append(&mut node.dependents);
                    WalkState::Done(PackageOutcome::Installed)
                }
                (WalkState::Waiting(missing), _) => WalkState::Waiting(missing - 1),
                // It is not needed, or one of its fetches has failed.
                (other, _) => other,
            };
        }
    }

    /// One of the package's fetches has ended. After a failure the caller calls [`Self::finish`].
    pub fn fetch_ended(&mut self, package: usize, succeeded: bool) {
        self.fetches -= 1;
        if succeeded {
            self.input_arrived(vec![package]);
        }
    }

    /// Ready to Running, for the most urgent package of an executor that has a free slot. Returns
    /// the package and its executor.
    pub fn start_next(&mut self) -> Option<(usize, usize)> {
        let can_start =
            |queue: &ExecutorQueue| queue.running < queue.slots && !queue.ready.is_empty();
        let executor = self.queues.iter().position(can_start).filter(|_| !self.is_stopping)?;
        let (_, Reverse(package)) = self.queues[executor].ready.pop()?;
        self.queues[executor].running += 1;
        self.nodes[package].state = WalkState::Running;
        Some((package, executor))
    }

    /// Running to Storing. No more packages store at once than run, or a slow disk would collect a
    /// thread for every package.
    pub fn steps_done(&mut self, package: usize) {
        let node = &mut self.nodes[package];
        if let (WalkState::Running, Some(executor)) = (node.state, node.executor)
            && let queue = &mut self.queues[executor]
            && queue.storing < queue.slots
        {
            queue.running -= 1;
            queue.storing += 1;
            node.state = WalkState::Storing;
        }
    }

    /// To Done. Returns false if it was there already, as when its second fetch fails too.
    pub fn finish(&mut self, package: usize, outcome: PackageOutcome) -> bool {
        let node = &mut self.nodes[package];
        match (node.state, node.executor) {
            (WalkState::Running, Some(executor)) => self.queues[executor].running -= 1,
            (WalkState::Storing, Some(executor)) => self.queues[executor].storing -= 1,
            (WalkState::Waiting(_), _) => {}
            (WalkState::Done(_), _) => return false,
            (state, _) => unreachable!("a package that is {state:?} has nothing that could end"),
        }
        node.state = WalkState::Done(outcome);
        if !matches!(outcome, PackageOutcome::Failed | PackageOutcome::Skipped) {
            let dependents = std::mem::take(&mut node.dependents);
            self.input_arrived(dependents);
        }
        true
    }

    pub fn stop(&mut self) {
        self.is_stopping = true;
    }

    /// Whether a job or a fetch that matters is still to end. Ask once nothing more can start.
    pub fn is_busy(&self) -> bool {
        self.queues.iter().any(|queue| queue.running + queue.storing > 0)
            || self.fetches > 0 && !self.is_stopping
    }

    /// What became of a package, once the walk is over. `None` if it was not needed.
    pub fn outcome(&self, package: usize) -> Option<PackageOutcome> {
        match (self.nodes[package].state, self.nodes[package].executor) {
            (WalkState::Unneeded, _) => None,
            (WalkState::Done(outcome), _) => Some(outcome),
            (_, None) => Some(PackageOutcome::Installed),
            (_, Some(_)) => Some(PackageOutcome::Skipped),
        }
    }
}

#[cfg(test)]
mod tests {
    use PackageOutcome::{Built, Failed, Installed, Skipped};
    use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

    use super::*;

    #[derive(Clone, Copy, PartialEq)]
    enum Pending {
        Fetch,
        Steps,
        Job,
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        /// Each package: its prerequisites, its fetches, its executor, and whether its fetches or its job fail.
        #[test]
        fn in_any_order_of_events_all_that_can_be_built_is_built_once(
            graph in prop::collection::vec(
                (prop::collection::vec(any::<Index>(), 0..3), 0..3usize, prop::option::weighted(0.8, 0..2usize), 0..12u8),
                1..24,
            ),
            order in prop::collection::vec(any::<Index>(), 100),
            slots in [1..4usize, 1..4usize],
        ) {
            let inputs: Vec<_> = graph.iter().enumerate().map(|(at, (needs, fetches, executor, _))| {
                let prerequisites = needs.iter().filter(|_| at > 0).map(|it| it.index(at)).collect();
                Some(WalkInput { prerequisites, fetches: executor.map_or(0, |_| *fetches), executor: *executor, priority: 0 })
            }).collect();
            let input = |at: usize| inputs[at].as_ref().unwrap();
            let fetch_fails = |at: usize| graph[at].3 == 0 && input(at).fetches > 0;
            let job_outcome = |at: usize| if graph[at].3 == 1 { Failed } else { Built };

            let mut states = WalkStates::new(&inputs, slots);
            let mut pending: Vec<_> =
                (0..graph.len()).flat_map(|at| vec![(at, Pending::Fetch); input(at).fetches]).collect();
            let mut started = Vec::new();
            for choice in order.iter().cycle() {
                while let Some((at, executor)) = states.start_next() {
                    let is_there = |&it: &usize| matches!(states.nodes[it].state, WalkState::Done(Built | Installed));
                    prop_assert!(input(at).prerequisites.iter().all(is_there));
                    prop_assert!(!started.contains(&at) && !pending.contains(&(at, Pending::Fetch)));
                    started.push(at);
                    pending.push((at, Pending::Steps));
                    let count = |wanted: &[Pending]| {
                        pending.iter().filter(|(it, what)| wanted.contains(what) && input(*it).executor == Some(executor)).count()
                    };
                    prop_assert!(count(&[Pending::Steps]) <= slots[executor]);
                    prop_assert!(count(&[Pending::Steps, Pending::Job]) <= 2 * slots[executor]);
                }
                prop_assert_eq!(states.is_busy(), !pending.is_empty());
                if pending.is_empty() {
                    break;
                }
                match pending.swap_remove(choice.index(pending.len())) {
                    (at, Pending::Fetch) => {
                        states.fetch_ended(at, !fetch_fails(at));
                        if fetch_fails(at) {
                            states.finish(at, Failed);
                        }
                    }
                    (at, Pending::Steps) => {
                        states.steps_done(at);
                        pending.push((at, Pending::Job));
                    }
                    (at, Pending::Job) => prop_assert!(states.finish(at, job_outcome(at))),
                }
            }

            let mut is_usable = Vec::new();
            for at in 0..graph.len() {
                let has_inputs = input(at).prerequisites.iter().all(|&it| is_usable[it]);
                let expected = match input(at).executor {
                    None => Installed,
                    Some(_) if fetch_fails(at) => Failed,
                    Some(_) if has_inputs => job_outcome(at),
                    Some(_) => Skipped,
                };
                prop_assert_eq!(states.outcome(at), Some(expected));
                is_usable.push(has_inputs && matches!(expected, Built | Installed));
            }
        }
    }

    #[test]
    fn the_most_urgent_starts_first_and_nothing_after_a_stop() {
        let input = |priority, fetches| {
            Some(WalkInput { prerequisites: Vec::new(), fetches, executor: Some(0), priority })
        };
        let mut states = WalkStates::new(&[input(1, 0), input(9, 0), input(99, 1), None], [1]);
        assert_eq!((states.start_next(), states.start_next()), (Some((1, 0)), None));
        states.finish(1, Failed);
        states.stop();
        assert_eq!((states.start_next(), states.is_busy()), (None, false));
        let outcomes = [0, 1, 2, 3].map(|at| states.outcome(at));
        assert_eq!(outcomes, [Some(Skipped), Some(Failed), Some(Skipped), None]);
    }
}
