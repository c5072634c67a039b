//! The budget: the least of every limit that binds this process, less a margin.

mod cgroup;
mod slurm;
#[cfg(test)]
mod tests;

use std::{
    fmt,
    path::{Path, PathBuf},
};

use crate::{config::LimitSettings, model::ByteSize, schedule::Capacity};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Budget {
    pub cores: usize,
    pub memory: ByteSize,
    pub cores_from: LimitOrigin,
    /// `None` if the user gave the memory.
    pub memory_from: Option<MemoryLimit>,
}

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

impl Budget {
    pub fn capacity(&self) -> Capacity {
        Capacity { cores: self.cores, memory: self.memory }
    }

    /// One line that says which limits decided.
    pub fn explain(&self) -> String {
        let Self { cores, memory, .. } = self;
        let plural = if *cores == 1 { "" } else { "s" };
        let (cores_reason, memory_reason) = (self.cores_reason(), self.memory_reason());
        format!("{cores} core{plural} ({cores_reason}) and {memory} ({memory_reason})")
    }

    pub fn cores_reason(&self) -> String {
        match &self.cores_from {
            LimitOrigin::Given => "as given by --jobs".into(),
            origin => origin.to_string(),
        }
    }

    pub fn memory_reason(&self) -> String {
        let Some(limit) = &self.memory_from else { return "as given by --memory".into() };
        let in_use = match limit.in_use {
            ByteSize(0) => String::new(),
            in_use => format!("{in_use} in use and "),
        };
        format!("{}: {}, less {in_use}a margin of {}", limit.origin, limit.total, limit.margin())
    }
}

pub fn budget(settings: &LimitSettings) -> Budget {
    LimitSources::this().budget(settings)
}

/// The memory limit with the least room at this moment.
pub fn tightest_memory() -> MemoryLimit {
    LimitSources::this().memory()
}

/// Where limits are read: this machine, or a fixture.
struct LimitSources<'a> {
    root: &'a Path,
    variable: &'a dyn Fn(&str) -> Option<String>,
}

impl LimitSources<'_> {
    fn this() -> Self {
        Self { root: Path::new("/"), variable: &|name| std::env::var(name).ok() }
    }

    /// Empty where the file is absent: most limits are.
    fn read(&self, path: impl AsRef<Path>) -> String {
        let relative = path.as_ref().strip_prefix("/").unwrap_or(path.as_ref());
        let bytes = std::fs::read(self.root.join(relative)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn budget(&self, settings: &LimitSettings) -> Budget {
        let (cores, cores_from) = match settings.jobs {
            Some(jobs) => (jobs.max(1), LimitOrigin::Given),
            None => self.cores(),
        };
        let (memory, memory_from) = match settings.memory {
            Some(memory) => (memory, None),
            None => {
                let limit = self.memory();
                (ByteSize(limit.free().0 - limit.margin().0), Some(limit))
            }
        };
        Budget { cores, memory, cores_from, memory_from }
    }

    fn cores(&self) -> (usize, LimitOrigin) {
        let online = count_cpus(&self.read("/sys/devices/system/cpu/online"));
        let status = self.read("/proc/self/status");
        let allowed = field(&status, "Cpus_allowed_list:").and_then(count_cpus);
        let limits = [(online, LimitOrigin::Machine), (allowed, LimitOrigin::Affinity)];
        (limits.into_iter().filter_map(|(count, origin)| Some((count?, origin))))
            .chain(slurm::cores(self))
            .chain(cgroup::cores(self))
            .min_by_key(|(count, _)| *count)
            .unwrap_or((1, LimitOrigin::Machine))
    }

    fn memory(&self) -> MemoryLimit {
        let meminfo = self.read("/proc/meminfo");
        let bytes = |name| number(&meminfo, name).map(|kib| kib << 10);
        let total = bytes("MemTotal:").unwrap_or(0);
        let available = bytes("MemAvailable:").unwrap_or(total);
        let machine = MemoryLimit {
            origin: LimitOrigin::Machine,
            total: ByteSize(total),
            in_use: ByteSize(total.saturating_sub(available)),
        };
        (slurm::memory(self).into_iter().chain(cgroup::memory(self)))
            .fold(machine, |least, limit| if limit.free() < least.free() { limit } else { least })
    }
}

/// The word after `name`, in lines of `name value`.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next())?
    })
}

fn number(text: &str, name: &str) -> Option<u64> {
    field(text, name)?.parse().ok()
}

/// The size of a list such as `0-3,8`.
fn count_cpus(list: &str) -> Option<usize> {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(last.parse::<usize>().ok()?.checked_sub(first.parse().ok()?)? + 1)
    };
    list.trim().split(',').map(count).sum()
}
