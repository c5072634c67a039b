//! The record of one build: every package, every attempt at a job, and memory over time.

use serde::{Deserialize, Serialize};

use super::{Capacity, JobKind, MAX_JOB_MEMORY, MAX_THREADS, MAX_TIME, Millis};
use crate::model::{ByteSize, Name, Version};

/// Past this many samples, neighbours are merged.
const MAX_SAMPLES: usize = 4096;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trace {
    pub format: u32,
    /// In milliseconds since 1970. Every other moment counts from it.
    pub started: u64,
    pub capacity: Capacity,
    /// Which limits decided the capacity.
    pub reason: String,
    /// In the order of starting, so dependencies come first.
    pub packages: Vec<PackageRun>,
    pub samples: Vec<Sample>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PackageRun {
    pub name: Name,
    pub version: Version,
    /// Its direct dependencies, of both kinds.
    pub needs: Vec<Name>,
    /// How many GPU archs it was built for.
    pub archs: usize,
    pub start: Millis,
    pub end: Millis,
    /// Each with its start.
    pub phases: Vec<(String, Millis)>,
    /// In the order of ending.
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attempt {
    /// The source, a link's output, or a command's name.
    pub file: String,
    pub kind: JobKind,
    /// When the job first asked.
    pub asked: Millis,
    pub start: Millis,
    pub end: Millis,
    pub threads: usize,
    pub reserved: ByteSize,
    pub peak: ByteSize,
    pub outcome: AttemptOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AttemptOutcome {
    Succeeded,
    Failed,
    /// By gpudist, near the budget, and queued again.
    Stopped,
    /// By the kernel, and queued again.
    Killed,
    /// Killed on a retry that ran alone.
    GaveUp,
}

/// The most that was seen since the sample before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    pub at: Millis,
    /// Jobs, and the build tools around them.
    pub used: ByteSize,
    pub reserved: ByteSize,
}

impl PackageRun {
    pub fn time(&self) -> Millis {
        self.end.saturating_sub(self.start)
    }
}

impl Attempt {
    pub fn time(&self) -> Millis {
        self.end.saturating_sub(self.start)
    }

    pub fn was_retried(&self) -> bool {
        matches!(self.outcome, AttemptOutcome::Stopped | AttemptOutcome::Killed)
    }
}

impl Sample {
    fn absorb(&mut self, other: &Self) {
        self.used = self.used.max(other.used);
        self.reserved = self.reserved.max(other.reserved);
    }
}

impl Trace {
    pub const FORMAT: u32 = 1;

    pub fn new(started: u64, capacity: Capacity, reason: String) -> Self {
        let (packages, samples) = (Vec::new(), Vec::new());
        Self { format: Self::FORMAT, started, capacity, reason, packages, samples }
    }

    /// Whether its figures could be those of a build. Sums over such a trace cannot overflow.
    pub fn is_plausible(&self) -> bool {
        let is_sane = |(run, it): (&PackageRun, &Attempt)| {
            [run.start, it.asked, it.start, it.end, run.end].is_sorted()
                && (1..=MAX_THREADS).contains(&it.threads)
                && it.peak <= MAX_JOB_MEMORY
        };
        const YEAR_9000: u64 = 222_000_000_000_000;
        self.started < YEAR_9000
            && self.capacity.cores > 0
            && self.end() <= MAX_TIME
            && self.attempts().all(is_sane)
    }

    pub fn end(&self) -> Millis {
        self.packages.iter().map(|package| package.end).max().unwrap_or(0)
    }

    pub fn attempts(&self) -> impl Iterator<Item = (&PackageRun, &Attempt)> {
        self.packages.iter().flat_map(|run| run.attempts.iter().map(move |attempt| (run, attempt)))
    }

    pub fn peak(&self) -> ByteSize {
        let sampled = self.samples.iter().map(|sample| sample.used);
        sampled.chain(self.attempts().map(|(_, attempt)| attempt.peak)).max().unwrap_or_default()
    }

    /// Adds a sample. However long the build, their number is bounded and no peak is lost.
    pub fn sample(&mut self, sample: Sample) {
        self.samples.push(sample);
        if self.samples.len() > MAX_SAMPLES {
            let width = sample.at / (MAX_SAMPLES as u64 / 2) + 1;
            self.samples.dedup_by(|later, earlier| {
                let is_same_moment = later.at / width == earlier.at / width;
                if is_same_moment {
                    earlier.absorb(later);
                }
                is_same_moment
            });
        }
    }

    /// The chain of packages that ended last, each waiting for the one before.
    pub fn critical_path(&self) -> Vec<&PackageRun> {
        let mut path = Vec::new();
        let mut earlier = &self.packages[..];
        let mut needs: Option<&[Name]> = None;
        while let Some((position, run)) = (earlier.iter().enumerate())
            .filter(|(_, run)| needs.is_none_or(|needs| needs.contains(&run.name)))
            .max_by_key(|(_, run)| run.end)
        {
            path.push(run);
            (earlier, needs) = (&earlier[..position], Some(&run.needs[..]));
        }
        path.reverse();
        path
    }
}
