//! What a job asks for, and what there is.

use serde::{Deserialize, Serialize};

use crate::model::{ByteSize, Capacity, Resources};

/// A length of time, or a moment counted from the start of the build.
pub type Millis = u64;

/// About the fastest that a process touches new pages, in bytes a millisecond.
pub const FASTEST_GROWTH: u64 = 2 << 20;

/// A stored history or trace with larger figures than these is damaged.
pub(super) const MAX_TIME: Millis = 365 * 24 * 3600 * 1000;
pub(super) const MAX_JOB_MEMORY: ByteSize = ByteSize::gib(64 << 10);
pub(super) const MAX_THREADS: usize = 1024;

/// Ids rise in the order of asking.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub usize);

impl Capacity {
    /// How many commands a build tool should offer at once, so that the policy has a choice.
    /// Each waiter is a few processes, and users' limits on those start at 4,096.
    /// On one core no order is faster than another, and the tool's own is the one that cannot race.
    pub fn queue(self) -> usize {
        match self.cores {
            1 => 1,
            cores => cores.saturating_add(cores.saturating_mul(3).min(256)),
        }
    }

    /// The most that a package may offer. A waiter takes a few MiB, so this costs about 5%.
    pub fn deepest_queue(self) -> usize {
        if self.cores == 1 {
            return self.queue();
        }
        let affordable = (self.memory.0 / ByteSize::mib(64).0) as usize;
        affordable.min(self.cores.saturating_add(512)).max(self.queue())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobKind {
    /// A configure step's question to the compiler.
    Probe,
    C,
    Fortran,
    Cxx,
    Cuda,
    Link,
    /// Any other command of a build tool or a script, such as a code generator.
    Command,
    /// A step that is not a build tool, such as configuring.
    Step,
}

impl JobKind {
    /// Such a job has no side effects, so it can be stopped and run again.
    pub fn runs_compiler(self) -> bool {
        !matches!(self, Self::Command | Self::Step)
    }

    /// The estimate for a file with no history.
    pub fn first_estimate(self, resources: &Resources) -> Estimate {
        let (stated, default_mib) = match self {
            Self::Probe => (None, 64),
            Self::C => (resources.c_memory, 128),
            Self::Fortran => (resources.c_memory, 256),
            Self::Cxx => (resources.cxx_memory, 512),
            Self::Cuda => (resources.cuda_memory, 1024),
            Self::Link => (resources.link_memory, 256),
            Self::Command => (None, 128),
            Self::Step => (None, 0),
        };
        stated.map_or(Estimate::Guessed(ByteSize::mib(default_mib)), Estimate::Known)
    }
}

/// The peak memory of a job on one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Estimate {
    /// From history, the spec or a killed attempt. It is reserved for as long as the job runs.
    Known(ByteSize),
    /// A default. The policy corrects it by what the package's other files take.
    Guessed(ByteSize),
}

impl Estimate {
    /// From a measured peak, with room for the next compile to differ a little.
    pub fn measured(peak: ByteSize) -> Self {
        Self::Known(ByteSize(peak.0.saturating_add(peak.0 / 20)))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub package: usize,
    pub kind: JobKind,
    pub memory: Estimate,
    pub time: Option<Millis>,
    /// The least time from this job's start to the end of the build. The highest goes first.
    pub priority: Millis,
    /// How many cores it can use: nvcc takes one per arch.
    pub max_threads: usize,
    /// The running command that started it.
    pub parent: Option<JobId>,
    /// For a command: the same number for all that run the same programs, in any package.
    pub program: Option<u64>,
}
