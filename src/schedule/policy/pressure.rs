//! What live samples change: the charge of each job, and who is stopped.

use super::{AdmissionPolicy, RunningJob, usage::Usage};
use crate::{
    model::ByteSize,
    schedule::{Estimate, FASTEST_GROWTH, JobId, JobKind, Millis},
};

/// How far ahead growth is projected: the time to the next sample, and for a kill to free memory.
const LOOKAHEAD: Millis = 60;
/// A job with a guessed estimate that has not grown for this long gives back the rest of it.
const SETTLED: Millis = 750;
/// Between two samples.
const SHORTEST_INTERVAL: Millis = 10;

impl RunningJob {
    pub(super) fn is_settled(&self, now: Millis) -> bool {
        self.usage.peak > 0 && now >= self.usage.grew + SETTLED
    }

    /// The memory that this job may be expected to reach.
    pub(super) fn charge(&self, now: Millis) -> u64 {
        let Usage { peak, resident, .. } = self.usage;
        let is_settled = self.is_settled(now);
        match self.job.demand.memory {
            // A step's peak says nothing of the programs that it runs next.
            _ if self.job.demand.kind == JobKind::Step => resident,
            Estimate::Guessed(_) if !self.holds_cores() => resident,
            _ if peak > self.reserved => peak + if is_settled { 0 } else { peak / 4 },
            Estimate::Guessed(_) if is_settled => self.reserved.min(peak * 2),
            _ => self.reserved,
        }
    }

    fn projected(&self) -> u64 {
        let Usage { resident, growth, .. } = self.usage;
        let growth = if self.holds_cores() { growth } else { 0 };
        let projected = resident + growth * LOOKAHEAD;
        match self.job.demand.memory {
            Estimate::Known(_) if resident <= self.reserved => projected.min(self.reserved),
            _ => projected,
        }
    }
}

impl AdmissionPolicy {
    /// Takes one sample of each job's summed resident memory, and of what else uses the budget.
    /// Returns the jobs to kill. Each keeps its grant until its `end`.
    pub fn observe(
        &mut self,
        resident: impl Fn(JobId) -> Option<ByteSize>,
        overhead: ByteSize,
        now: Millis,
    ) -> Vec<JobId> {
        self.overhead = overhead.0;
        for run in &mut self.running {
            if let Some(resident) = resident(run.id) {
                run.usage.update(resident.0, now);
            }
        }
        self.learn_from_running_commands(now);

        let mut live: Vec<_> = self.running.iter_mut().filter(|run| !run.stopping).collect();
        let mut projected = overhead.0 + live.iter().map(|run| run.projected()).sum::<u64>();
        live.retain(|run| run.job.demand.kind.runs_compiler());
        let mut victims = Vec::new();
        while projected > self.capacity.memory.0
            && let Some(youngest) = live.pop()
            && (!live.is_empty() || youngest.threads > 1)
        {
            projected -= youngest.projected();
            youngest.stopping = true;
            victims.push(youngest.id);
        }
        victims
    }

    /// How long the running jobs would need, at the worst, to fill the budget.
    pub fn next_sample_in(&self, now: Millis) -> Millis {
        if self.running.iter().any(|run| run.is_being_measured(now)) {
            return SHORTEST_INTERVAL;
        }
        let headroom = self.capacity.memory.0.saturating_sub(self.resident() + self.overhead);
        let longest = if self.waiting.is_empty() { 100 } else { 50 };
        (headroom / FASTEST_GROWTH / self.cores_in_use().max(1) as u64)
            .clamp(SHORTEST_INTERVAL, longest)
    }

    /// What the running jobs held when they were last sampled, in bytes.
    pub fn resident(&self) -> u64 {
        self.running.iter().map(|run| run.usage.resident).sum()
    }
}
