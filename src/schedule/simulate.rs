//! Runs a workload through the real policy, on a machine of any size.
//!
//! Each job takes one core, and holds its peak memory for its recorded time. As in a real build,
//! at most one package per core is open, and its build tool offers only a queue of its jobs.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{
    Capacity, Demand, Estimate, JobId, Millis,
    policy::AdmissionPolicy,
    workload::{Rank, Workload, WorkloadJob},
};
use crate::model::{ByteSize, JobExit};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Simulated {
    pub time: Millis,
    pub peak_memory: ByteSize,
    pub peak_cores: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum SimulatedEvent {
    JobEnds(JobId),
    /// The serial work before a package's next stage, or after its last, is over.
    DelayEnds(usize),
}

#[derive(Clone, Default)]
struct SimulatedPackage {
    unbuilt_needs: usize,
    dependents: Vec<usize>,
    queue: usize,
    stage: usize,
    /// For each job of that stage.
    inherited: Vec<Millis>,
    offered: usize,
    finished: usize,
}

/// Which of the jobs that could run goes next.
#[derive(Clone, Copy)]
enum QueueOrder {
    /// gpudist's: the build tool offers a queue, and the most urgent job goes first.
    Urgency,
    /// A plain build tool's.
    Offered,
}

struct Simulation<'a> {
    workload: &'a Workload,
    capacity: Capacity,
    order: QueueOrder,
    ranks: Vec<Rank>,
    policy: AdmissionPolicy,
    now: Millis,
    agenda: BinaryHeap<Reverse<(Millis, SimulatedEvent)>>,
    progress: Vec<SimulatedPackage>,
    /// Packages whose dependencies are built, by rank.
    ready: BinaryHeap<(Millis, Reverse<usize>)>,
    open: usize,
    /// By id, each with its package.
    jobs: Vec<(usize, &'a WorkloadJob)>,
    memory: u64,
}

pub fn simulate(workload: &Workload, capacity: Capacity) -> Simulated {
    Simulation::new(workload, capacity, QueueOrder::Urgency).run()
}

/// With no scheduler: all packages share `-j jobs`, and nothing looks at memory.
pub fn simulate_fixed(workload: &Workload, jobs: usize) -> Simulated {
    let capacity = Capacity { cores: jobs, memory: ByteSize(u64::MAX) };
    Simulation::new(workload, capacity, QueueOrder::Offered).run()
}

impl<'a> Simulation<'a> {
    fn new(workload: &'a Workload, capacity: Capacity, order: QueueOrder) -> Self {
        let ranks = workload.ranks(capacity);
        let mut progress = vec![SimulatedPackage::default(); workload.packages.len()];
        let mut ready = BinaryHeap::new();
        for (position, package) in workload.packages.iter().enumerate() {
            progress[position].unbuilt_needs = package.needs.len();
            progress[position].queue = match order {
                QueueOrder::Urgency => package.queue(capacity),
                QueueOrder::Offered => capacity.cores,
            };
            for &need in &package.needs {
                progress[need].dependents.push(position);
            }
            if package.needs.is_empty() {
                ready.push((ranks[position].from_start, Reverse(position)));
            }
        }
        Self {
            workload,
            capacity,
            order,
            ranks,
            policy: AdmissionPolicy::new(capacity),
            now: 0,
            agenda: BinaryHeap::new(),
            progress,
            ready,
            open: 0,
            jobs: Vec::new(),
            memory: 0,
        }
    }

    fn run(mut self) -> Simulated {
        let mut result = Simulated::default();
        loop {
            self.start_what_can();
            result.peak_memory = result.peak_memory.max(ByteSize(self.memory));
            result.peak_cores = result.peak_cores.max(self.policy.cores_in_use());
            if !self.advance() {
                return Simulated { time: self.now, ..result };
            }
        }
    }

    fn start_what_can(&mut self) {
        while self.open < self.capacity.cores
            && let Some((_, Reverse(package))) = self.ready.pop()
        {
            self.open += 1;
            self.begin_delay(package);
        }
        for grant in self.policy.admit(self.now) {
            let (_, job) = self.jobs[grant.job.0];
            self.memory += job.memory.0;
            self.agenda.push(Reverse((self.now + job.time, SimulatedEvent::JobEnds(grant.job))));
        }
    }

    /// Handles all that happens at the next moment. False once nothing is left.
    fn advance(&mut self) -> bool {
        let Some(&Reverse((next, _))) = self.agenda.peek() else { return false };
        self.now = next;
        while let Some(&Reverse((at, happening))) = self.agenda.peek()
            && at == next
        {
            self.agenda.pop();
            match happening {
                SimulatedEvent::DelayEnds(package) => self.offer(package),
                SimulatedEvent::JobEnds(id) => {
                    let (package, job) = self.jobs[id.0];
                    self.policy.end(id, JobExit::Success, job.memory, self.now);
                    self.memory -= job.memory.0;
                    self.progress[package].finished += 1;
                    self.offer(package);
                }
            }
        }
        true
    }

    fn begin_delay(&mut self, position: usize) {
        let package = &self.workload.packages[position];
        let stage = package.stages.get(self.progress[position].stage);
        self.progress[position].inherited =
            stage.map(|stage| stage.inherited_times(self.capacity)).unwrap_or_default();
        let delay = stage.map_or(package.tail, |stage| stage.delay);
        self.agenda.push(Reverse((self.now + delay, SimulatedEvent::DelayEnds(position))));
    }

    /// Does what the package's build tool would do next.
    fn offer(&mut self, package: usize) {
        let progress = &mut self.progress[package];
        let Some(stage) = self.workload.packages[package].stages.get(progress.stage) else {
            return self.close(package);
        };
        if progress.finished == stage.jobs.len() {
            (progress.stage, progress.offered, progress.finished) = (progress.stage + 1, 0, 0);
            return self.begin_delay(package);
        }
        while progress.offered - progress.finished < progress.queue
            && let Some(job) = stage.jobs.get(progress.offered)
        {
            let demand = Demand {
                package,
                kind: job.kind,
                memory: Estimate::measured(job.memory),
                time: Some(job.time),
                priority: match self.order {
                    QueueOrder::Urgency => {
                        job.time
                            + progress.inherited[progress.offered]
                            + self.ranks[package].after_stage[progress.stage]
                    }
                    QueueOrder::Offered => 0,
                },
                max_threads: 1,
                parent: None,
                program: None,
            };
            self.policy.ask(JobId(self.jobs.len()), demand, self.now);
            self.jobs.push((package, job));
            progress.offered += 1;
        }
    }

    fn close(&mut self, package: usize) {
        self.open -= 1;
        for dependent in std::mem::take(&mut self.progress[package].dependents) {
            self.progress[dependent].unbuilt_needs -= 1;
            if self.progress[dependent].unbuilt_needs == 0 {
                self.ready.push((self.ranks[dependent].from_start, Reverse(dependent)));
            }
        }
    }
}
