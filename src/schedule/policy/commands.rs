//! Jobs that are not compiles. They can start other jobs and wait for one another, and they are
//! never stopped, so a wrong estimate cannot be taken back.

use super::{AdmissionPolicy, Grant, PolicyJob, RunningJob};
use crate::{
    model::ByteSize,
    schedule::{Estimate, JobId, JobKind, Millis},
};

/// Programs that nobody has measured start side by side only if each can have this much.
const UNMEASURED_MEMORY: ByteSize = ByteSize::gib(2);
/// A program that still grows after this long counts as measured all the same.
const MEASURING_TIME: Millis = 3000;
/// The least that a measured program reserves, since a short one ends before its first sample.
const LEAST_MEMORY: ByteSize = ByteSize::mib(8);
/// A package whose running jobs have all been idle for this long may be waiting for one that has
/// not started, as through a named pipe. One more then starts without a core.
pub(super) const STALL: Millis = 10_000;
/// After this long, it starts without memory too.
pub(super) const LONG_STALL: Millis = 30_000;

impl RunningJob {
    /// False for a command whose children are waiting or running.
    pub(super) fn holds_cores(&self) -> bool {
        self.threads > 0
    }

    /// Whether it is among the first of its program, and has not shown yet what that takes.
    pub(super) fn is_being_measured(&self, now: Millis) -> bool {
        self.job.demand.kind == JobKind::Command
            && matches!(self.job.demand.memory, Estimate::Guessed(_))
            && self.holds_cores()
            && !self.is_settled(now)
            && now < self.started + MEASURING_TIME
    }
}

impl AdmissionPolicy {
    /// Whether the job is running, and is not a command that has lent its core to its children.
    pub fn holds_cores(&self, id: JobId) -> bool {
        self.running.iter().any(|run| run.id == id && run.holds_cores())
    }

    /// Says for how long a running job has used next to no CPU time.
    pub fn note_idle(&mut self, id: JobId, time: Millis) {
        if let Some(run) = self.running_mut(id) {
            run.idle = time;
        }
    }

    /// Takes the core from a command whose child has asked. Returns that child's depth.
    pub(super) fn lend_core(&mut self, parent: Option<JobId>) -> u64 {
        let Some(parent) = parent.and_then(|id| self.running_mut(id)) else { return 0 };
        (parent.threads, parent.children) = (0, parent.children + 1);
        parent.job.depth + 1
    }

    /// Gives the core of a command's last child back to it. False if the core is free.
    pub(super) fn return_core(&mut self, parent: Option<JobId>) -> bool {
        let Some(parent) = parent.and_then(|id| self.running_mut(id)) else { return false };
        parent.children -= 1;
        (parent.threads, parent.idle) = (usize::from(parent.children == 0), 0);
        parent.holds_cores()
    }

    /// What to reserve for a command with no history of its own, if its program has been measured.
    pub(super) fn program_estimate(&self, job: &PolicyJob) -> Option<u64> {
        let is_guessed = matches!(job.demand.memory, Estimate::Guessed(_));
        let peak = self.programs.get(&job.demand.program.filter(|_| is_guessed)?)?;
        Some((peak + peak / 8).max(LEAST_MEMORY.0))
    }

    pub(super) fn is_unmeasured(&self, job: &PolicyJob) -> bool {
        job.demand.kind == JobKind::Command
            && matches!(job.demand.memory, Estimate::Guessed(_))
            && self.program_estimate(job).is_none()
    }

    /// How many unmeasured commands may start into `free` bytes.
    pub(super) fn unmeasured_allowance(&self, free: u64, now: Millis) -> u64 {
        let started = self.running.iter().filter(|run| run.is_being_measured(now)).count();
        (free / UNMEASURED_MEMORY.0).max(1).saturating_sub(started as u64)
    }

    /// A program's other commands need not wait for the end of the first to learn from it.
    pub(super) fn learn_from_running_commands(&mut self, now: Millis) {
        for run in self.running.iter().filter(|it| it.usage.peak > 0 && !it.is_being_measured(now))
        {
            if let Some(program) = run.job.demand.program {
                let known = self.programs.entry(program).or_default();
                *known = run.usage.peak.max(*known);
            }
        }
    }

    /// The estimate rises at once, and falls slowly.
    pub(super) fn learn_program(&mut self, program: u64, peak: u64) {
        let known = self.programs.entry(program).or_default();
        *known = peak.max(*known - *known / 8 + peak / 8);
    }

    /// The first waiter of a package that stands still, with `free` bytes left in the budget.
    pub(super) fn grant_after_stall(&self, free: u64) -> Option<Grant> {
        self.running.iter().find(|run| run.idle >= STALL)?;
        self.waiters().find_map(|(id, job)| {
            let mut holders = (self.running.iter())
                .filter(|run| run.holds_cores() && run.job.demand.package == job.demand.package);
            let (idle, need) = (holders.clone().map(|run| run.idle).min()?, self.need(job));
            // One compile never waits for another.
            let may_wait_for_it = !job.demand.kind.runs_compiler()
                || holders.any(|run| !run.job.demand.kind.runs_compiler());
            let is_due = idle >= if need <= free { STALL } else { LONG_STALL };
            let grant = Grant { job: id, threads: 1, memory: ByteSize(need) };
            (may_wait_for_it && is_due).then_some(grant)
        })
    }

    fn running_mut(&mut self, id: JobId) -> Option<&mut RunningJob> {
        self.running.iter_mut().find(|run| run.id == id)
    }
}
