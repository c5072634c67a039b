//! What live samples change: the charge of each job, and who is stopped.

use super::{AdmissionPolicy, RunningJob, usage::Usage};
use crate::{
    model::ByteSize,
    schedule::{Estimate, FASTEST_GROWTH, JobId, Millis},
};

/// How far ahead growth is projected: the time to the next sample, and for a kill to free memory.
const LOOKAHEAD: Millis = 60;
/// A job with a guessed estimate that has not grown for this long gives back the rest of it.
const SETTLED: Millis = 750;

impl RunningJob {
    /// The memory that this job may be expected to reach.
    pub(super) fn charge(&self, now: Millis) -> u64 {
        let Usage { peak, grew, .. } = self.usage;
        let is_settled = peak > 0 && now >= grew + SETTLED;
        match self.job.demand.memory {
            _ if peak > self.reserved => peak + if is_settled { 0 } else { peak / 4 },
            Estimate::Guessed(_) if is_settled => self.reserved.min(peak * 2),
            _ => self.reserved,
        }
    }

    fn projected(&self) -> u64 {
        let Usage { resident, growth, .. } = self.usage;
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

        let mut live: Vec<_> = self.running.iter_mut().filter(|run| !run.stopping).collect();
        let mut projected = overhead.0 + live.iter().map(|run| run.projected()).sum::<u64>();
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
    pub fn next_sample_in(&self) -> Millis {
        let headroom = self.capacity.memory.0.saturating_sub(self.resident() + self.overhead);
        let longest = if self.waiting.is_empty() { 100 } else { 50 };
        (headroom / FASTEST_GROWTH / self.cores_in_use().max(1) as u64).clamp(10, longest)
    }

    pub(super) fn resident(&self) -> u64 {
        self.running.iter().map(|run| run.usage.resident).sum()
    }
}
