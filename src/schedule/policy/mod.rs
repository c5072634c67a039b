//! The admission policy: a state machine over the jobs of all packages.
//!
//! A job waits, then runs, then is done or waits again. Three rules guarantee progress. A command
//! holds no core while a job that it started waits or runs. With no core in use, a waiter starts
//! whatever it needs. The oldest running compile is never stopped unless it can run on fewer threads.

mod admission;
mod commands;
mod pressure;
#[cfg(test)]
mod tests;
mod usage;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use super::{Capacity, Demand, Estimate, JobId, JobKind, Millis};
use crate::model::{ByteSize, JobExit};

/// Steps, probes and an install's commands come one by one. Their package keeps its core for this
/// long between two, or each of them would wait for another package's compile to end.
const SERIAL_GAP: Millis = 150;
/// Commands go before compiles: most are short, and make what compiles wait for or turn into one.
/// Above this, the more deeply nested go first, which ends the commands around them.
const COMMAND_PRIORITY: Millis = Millis::MAX / 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant {
    pub job: JobId,
    pub threads: usize,
    pub memory: ByteSize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryDecision {
    /// The attempt's result stands.
    Done,
    /// The policy stopped it, and it waits again.
    Stopped,
    /// Something else killed it, and it waits again.
    Killed,
    /// It was killed on a retry with nothing else running.
    GiveUp,
}

#[derive(Debug)]
struct PolicyJob {
    demand: Demand,
    asked: Millis,
    is_retry: bool,
    /// How often something other than the policy killed it.
    kills: u32,
    /// How many commands it runs inside.
    depth: u64,
}

impl PolicyJob {
    fn must_run_alone(&self) -> bool {
        self.kills >= 2
    }
}

#[derive(Debug)]
struct RunningJob {
    id: JobId,
    job: PolicyJob,
    started: Millis,
    /// None for a command while it has children.
    threads: usize,
    /// The jobs that it started and that have not ended.
    children: usize,
    /// For how long it has used next to no CPU time.
    idle: Millis,
    reserved: u64,
    usage: usage::Usage,
    had_company: bool,
    stopping: bool,
}

#[derive(Debug)]
pub struct AdmissionPolicy {
    capacity: Capacity,
    waiting: BTreeMap<JobId, PolicyJob>,
    by_priority: BTreeSet<(Reverse<Millis>, JobId)>,
    /// The known time of each package's waiters.
    backlogs: HashMap<usize, Millis>,
    /// Oldest first.
    running: Vec<RunningJob>,
    /// A moving mean of the peaks of each package's jobs of each kind.
    typical: HashMap<(usize, JobKind), u64>,
    /// The recent peak of each program that commands run.
    programs: HashMap<u64, u64>,
    /// Until when each package keeps the core of its serial work.
    held_cores: BTreeMap<usize, Millis>,
    /// Grants since the longest waiter last got one.
    overtaken: usize,
    last_asked: Millis,
    /// The part of the budget that is taken by something other than jobs.
    overhead: u64,
}

impl AdmissionPolicy {
    pub fn new(capacity: Capacity) -> Self {
        Self {
            capacity,
            waiting: BTreeMap::new(),
            by_priority: BTreeSet::new(),
            backlogs: HashMap::new(),
            running: Vec::new(),
            typical: HashMap::new(),
            programs: HashMap::new(),
            held_cores: BTreeMap::new(),
            overtaken: 0,
            last_asked: 0,
            overhead: 0,
        }
    }

    pub fn ask(&mut self, id: JobId, mut demand: Demand, now: Millis) {
        self.held_cores.remove(&demand.package);
        self.last_asked = now;
        let depth = self.lend_core(demand.parent);
        if !demand.kind.runs_compiler() {
            demand.priority = COMMAND_PRIORITY + depth;
        }
        self.enqueue(id, PolicyJob { demand, asked: now, is_retry: false, kills: 0, depth });
    }

    /// Ends the attempt of a running job, whose processes took `peak` together.
    pub fn end(&mut self, id: JobId, exit: JobExit, peak: ByteSize, now: Millis) -> RetryDecision {
        let Some(position) = self.running.iter().position(|run| run.id == id) else {
            return RetryDecision::Done;
        };
        let RunningJob { mut job, threads, reserved, had_company, stopping, .. } =
            self.running.remove(position);
        let peak = peak.0 / threads.max(1) as u64;
        let verdict = match exit {
            JobExit::Success => RetryDecision::Done,
            _ if stopping => RetryDecision::Stopped,
            JobExit::Error => RetryDecision::Done,
            JobExit::Killed if job.is_retry && !had_company => RetryDecision::GiveUp,
            JobExit::Killed => RetryDecision::Killed,
        };
        if matches!(verdict, RetryDecision::Done | RetryDecision::GiveUp) {
            if exit == JobExit::Success {
                self.learn(&job.demand, peak);
            }
            if !self.return_core(job.demand.parent) && self.is_serial_work(&job.demand) {
                self.held_cores.insert(job.demand.package, now + SERIAL_GAP);
            }
            return verdict;
        }

        // Each estimate is larger than the last, so a job that is stopped often ends up alone.
        let before = reserved / threads as u64;
        let larger = (peak + peak / 2).max(before.saturating_add(before / 4 + 1));
        job.demand.memory = Estimate::Known(ByteSize(larger));
        job.demand.max_threads = 1;
        job.is_retry = true;
        job.kills += u32::from(verdict == RetryDecision::Killed);
        self.enqueue(id, job);
        verdict
    }

    /// Forgets a job whose launcher is gone.
    pub fn withdraw(&mut self, id: JobId) {
        let running = self.running.extract_if(.., |run| run.id == id).next().map(|run| run.job);
        if let Some(job) = running.or_else(|| self.dequeue(id)) {
            self.return_core(job.demand.parent);
        }
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    pub fn cores_in_use(&self) -> usize {
        self.running.iter().map(|run| run.threads).sum()
    }

    /// The memory that running jobs may be expected to reach.
    pub fn reserved(&self, now: Millis) -> ByteSize {
        ByteSize(self.running.iter().map(|run| run.charge(now)).fold(0, u64::saturating_add))
    }

    fn enqueue(&mut self, id: JobId, job: PolicyJob) {
        self.by_priority.insert((Reverse(job.demand.priority), id));
        *self.backlogs.entry(job.demand.package).or_default() += job.demand.time.unwrap_or(0);
        self.waiting.insert(id, job);
    }

    fn dequeue(&mut self, id: JobId) -> Option<PolicyJob> {
        let job = self.waiting.remove(&id)?;
        self.by_priority.remove(&(Reverse(job.demand.priority), id));
        *self.backlogs.entry(job.demand.package).or_default() -= job.demand.time.unwrap_or(0);
        Some(job)
    }

    /// Whether the package of a job that has ended is likely to ask again at once.
    fn is_serial_work(&self, ended: &Demand) -> bool {
        (ended.kind == JobKind::Probe || !ended.kind.runs_compiler())
            && self.waiting.values().all(|job| job.demand.package != ended.package)
    }

    fn learn(&mut self, demand: &Demand, peak: u64) {
        if let Some(program) = demand.program {
            self.learn_program(program, peak);
        }
        if !demand.kind.runs_compiler() {
            return;
        }
        let (Estimate::Known(first) | Estimate::Guessed(first)) = demand.memory;
        let typical = self.typical.entry((demand.package, demand.kind)).or_insert(first.0);
        *typical = *typical - *typical / 4 + peak / 4;
    }

    /// What to reserve for each thread of `job`.
    fn need(&self, job: &PolicyJob) -> u64 {
        let need = match job.demand.memory {
            Estimate::Known(memory) => memory.0,
            Estimate::Guessed(default) => {
                (self.typical.get(&(job.demand.package, job.demand.kind)))
                    .map_or(default.0, |typical| typical.saturating_add(typical / 4))
            }
        };
        self.program_estimate(job).unwrap_or(need).max(1)
    }
}
