//! A cluster runs one job per package: which packages get one, and what each asks for.

mod merge;
mod simulate;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use self::{merge::merge, simulate::simulate};
use super::{
    Capacity, Millis,
    workload::{Workload, WorkloadPackage},
};
use crate::{
    config::SlurmSettings,
    model::{ByteSize, Resources},
};

pub const MINUTE: Millis = 60_000;
/// For the build tool, the audit and the margin that a budget leaves.
const OVERHEAD: ByteSize = ByteSize::gib(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    pub cores: usize,
    /// Zero on a cluster that does not share out memory.
    pub memory: ByteSize,
    pub minutes: u64,
}

/// How a job ended, through no fault of its package.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interruption {
    Preempted,
    NodeLost,
    /// Slurm no longer knows it, and it left no whole result.
    Vanished,
    OutOfMemory,
    OutOfTime,
}

impl std::fmt::Display for Interruption {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Preempted => "was preempted",
            Self::NodeLost => "lost its node",
            Self::Vanished => "left no whole result",
            Self::OutOfMemory => "ran out of memory",
            Self::OutOfTime => "ran out of time",
        })
    }
}

impl std::fmt::Display for Allocation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { cores, memory, minutes } = *self;
        let memory = if self.counts_memory() { format!(", {memory}") } else { String::new() };
        write!(f, "{cores} core{}{memory}, {minutes} min", if cores == 1 { "" } else { "s" })
    }
}

impl Allocation {
    /// The most that one job may ask of `node`, in a partition with this time limit.
    pub fn ceiling(settings: &SlurmSettings, node: Capacity, minutes: Option<u64>) -> Self {
        const A_YEAR: u64 = 365 * 24 * 60;
        let minutes = minutes.unwrap_or(A_YEAR);
        Self {
            cores: node.cores.min(settings.max_cores.get().into()),
            // Sites keep some for the system, and sinfo does not say how much.
            memory: settings
                .max_memory
                .unwrap_or(ByteSize(node.memory.0 / 10 * 9))
                .min(node.memory),
            minutes: settings.max_minutes.map_or(minutes, |most| minutes.min(most.get().into())),
        }
    }

    pub fn counts_memory(self) -> bool {
        self.memory > ByteSize(0)
    }

    pub fn within(self, ceiling: Self) -> Self {
        Self {
            cores: self.cores.min(ceiling.cores),
            memory: self.memory.min(ceiling.memory),
            minutes: self.minutes.min(ceiling.minutes),
        }
    }

    pub fn at_least(self, floor: Self) -> Self {
        Self {
            cores: self.cores.max(floor.cores),
            memory: self.memory.max(floor.memory),
            minutes: self.minutes.max(floor.minutes),
        }
    }

    /// For a package with no history.
    pub fn first(settings: &SlurmSettings, resources: &Resources, ceiling: Self) -> Self {
        let cores = ceiling.cores.min(settings.first_cores.get().into());
        let Resources { c_memory, cxx_memory, cuda_memory, link_memory, .. } = *resources;
        let heaviest = [c_memory, cxx_memory, cuda_memory, link_memory].into_iter().flatten().max();
        let usual = settings.first_memory.unwrap_or(ByteSize::gib(2 * cores as u64));
        let memory = usual.max(heaviest.map_or(usual, with_headroom));
        Self { cores, memory, minutes: settings.first_minutes.get().into() }.within(ceiling)
    }

    /// The fewest cores that are nearly as quick as the most, since a small job starts sooner.
    pub fn predicted(package: &WorkloadPackage, ceiling: Self) -> Self {
        let on = |cores| alone(package, Self { cores, ..ceiling });
        let quick_enough = on(ceiling.cores).time / 10 * 11 + 5_000;
        let mut cores = 1;
        while cores < ceiling.cores && on(cores).time > quick_enough {
            cores = (cores * 2).min(ceiling.cores);
        }
        let run = on(cores);
        let minutes = 10 + (run.time * 3).div_ceil(MINUTE);
        Self { cores, memory: with_headroom(run.peak_memory), minutes }.within(ceiling)
    }

    /// What to ask for next, or `None` if nothing would help.
    pub fn after(self, interruption: Interruption, ceiling: Self) -> Option<Self> {
        let larger = match interruption {
            Interruption::OutOfMemory if self.memory >= ceiling.memory => return None,
            Interruption::OutOfMemory => {
                Self { memory: ByteSize(self.memory.0.saturating_mul(2)), ..self }
            }
            // Even at the limit: the compile cache lets the next job go on from here.
            Interruption::OutOfTime => Self { minutes: self.minutes.saturating_mul(4), ..self },
            Interruption::Preempted | Interruption::NodeLost | Interruption::Vanished => self,
        };
        Some(larger.within(ceiling))
    }
}

fn with_headroom(peak: ByteSize) -> ByteSize {
    ByteSize(peak.0.saturating_add(peak.0 / 4).saturating_add(OVERHEAD.0))
}

/// The package's build in a job of this size.
fn alone(package: &WorkloadPackage, allocation: Allocation) -> super::simulate::Simulated {
    let Allocation { cores, memory, .. } = allocation;
    let memory = if allocation.counts_memory() { memory } else { ByteSize::gib(1 << 20) };
    let for_compiles = ByteSize((memory.0.saturating_sub(OVERHEAD.0) / 10 * 9).max(1));
    let workload =
        Workload { packages: vec![WorkloadPackage { needs: Vec::new(), ..package.clone() }] };
    super::simulate::simulate(&workload, Capacity { cores, memory: for_compiles })
}

fn time_on_one_core(package: &WorkloadPackage) -> Millis {
    let delays = package.stages.iter().map(|stage| stage.delay);
    delays.chain(package.jobs().map(|job| job.time)).sum::<Millis>() + package.tail
}

/// Whether a package with a history is too quick to be worth a job.
pub fn is_trivial(package: &WorkloadPackage, settings: &SlurmSettings) -> bool {
    time_on_one_core(package) < Millis::from(settings.local_seconds) * 1000
}
