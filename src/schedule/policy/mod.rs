//! The admission policy: a state machine over the jobs of all packages.
//!
//! A job waits, then runs, then is done or waits again. Two rules guarantee progress: with nothing
//! running the first waiter starts whatever it needs, and the oldest running job is never stopped
//! unless it can run on fewer threads.

mod admission;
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

/// A configure step asks its questions one by one. It keeps its core for this long between two,
/// or each of them would wait for another package's compile to end.
const PROBE_GAP: Millis = 150;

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
    threads: usize,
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
    /// Oldest first.
    running: Vec<RunningJob>,
    /// A moving mean of the peaks of each package's jobs of each kind.
    typical: HashMap<(usize, JobKind), u64>,
    /// Until when each configuring package keeps its core.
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
            running: Vec::new(),
            typical: HashMap::new(),
            held_cores: BTreeMap::new(),
            overtaken: 0,
            last_asked: 0,
            overhead: 0,
        }
    }

    pub fn ask(&mut self, id: JobId, demand: Demand, now: Millis) {
        self.held_cores.remove(&demand.package);
        self.last_asked = now;
        self.enqueue(id, PolicyJob { demand, asked: now, is_retry: false, kills: 0 });
    }

    /// Ends the attempt of a running job, whose processes took `peak` together.
    pub fn end(&mut self, id: JobId, exit: JobExit, peak: ByteSize, now: Millis) -> RetryDecision {
        let Some(position) = self.running.iter().position(|run| run.id == id) else {
            return RetryDecision::Done;
        };
        let RunningJob { mut job, threads, reserved, had_company, stopping, .. } =
            self.running.remove(position);
        let peak = peak.0 / threads as u64;
        let verdict = match exit {
            JobExit::Success => RetryDecision::Done,
            _ if stopping => RetryDecision::Stopped,
            JobExit::Error => RetryDecision::Done,
            JobExit::Killed if job.is_retry && !had_company => return RetryDecision::GiveUp,
            JobExit::Killed => RetryDecision::Killed,
        };
        if verdict == RetryDecision::Done {
            if exit == JobExit::Success {
                self.learn(&job.demand, peak);
            }
            if job.demand.kind == JobKind::Probe {
                self.held_cores.insert(job.demand.package, now + PROBE_GAP);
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
        self.dequeue(id);
        self.running.retain(|run| run.id != id);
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
        self.waiting.insert(id, job);
    }

    fn dequeue(&mut self, id: JobId) -> Option<PolicyJob> {
        let job = self.waiting.remove(&id)?;
        self.by_priority.remove(&(Reverse(job.demand.priority), id));
        Some(job)
    }

    fn learn(&mut self, demand: &Demand, peak: u64) {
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
        need.max(1)
    }
}
