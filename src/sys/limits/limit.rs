//! One limit, and what set it.

use std::{fmt, path::PathBuf};

use crate::model::ByteSize;

/// What set a limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LimitOrigin {
    Given,
    Machine,
    Affinity,
    /// A control file.
    Cgroup(PathBuf),
    /// A variable.
    Slurm(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryLimit {
    pub origin: LimitOrigin,
    pub total: ByteSize,
    /// What is taken and cannot be reclaimed.
    pub in_use: ByteSize,
}

impl MemoryLimit {
    pub fn free(&self) -> ByteSize {
        ByteSize(self.total.0.saturating_sub(self.in_use.0))
    }

    pub fn usable(&self) -> ByteSize {
        ByteSize(self.free().0 - self.margin().0)
    }

    /// Left for the kernel, and for growth between two samples.
    pub fn margin(&self) -> ByteSize {
        let free = self.free().0;
        ByteSize((free / 10).max(ByteSize::mib(256).0.min(free / 4)))
    }
}

impl fmt::Display for LimitOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Given => f.write_str("as given"),
            Self::Machine => f.write_str("the machine"),
            Self::Affinity => f.write_str("the affinity mask"),
            Self::Cgroup(file) => write!(f, "the cgroup limit {}", file.display()),
            Self::Slurm(variable) => write!(f, "the Slurm allocation, {variable}"),
        }
    }
}

/// A cgroup limit at which the kernel kills all our processes, and not just the largest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupKill {
    /// The `memory.oom.group` that says so.
    pub setting: PathBuf,
    /// As it was when the budget was made.
    pub limit: MemoryLimit,
}
