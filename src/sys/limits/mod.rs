//! The budget: the least of every limit that binds this process, less a margin.

mod cgroup;
mod limit;
mod slurm;
mod sources;
#[cfg(test)]
mod tests;

pub use self::limit::{GroupKill, LimitOrigin, MemoryLimit};
use self::sources::{LimitSources, field, number};
use crate::{
    config::LimitSettings,
    model::{ByteSize, Capacity},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Budget {
    pub cores: usize,
    pub memory: ByteSize,
    pub cores_from: LimitOrigin,
    /// `None` if the user gave the memory.
    pub memory_from: Option<MemoryLimit>,
    pub group_kill: Option<GroupKill>,
}

impl GroupKill {
    /// How much more may be taken now, before gpudist must kill in the kernel's place.
    pub fn room(&self) -> ByteSize {
        LimitSources::this().room_before(self)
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
        let line = format!("{cores} core{plural} ({cores_reason}) and {memory} ({memory_reason})");
        let Some(GroupKill { setting, limit }) = &self.group_kill else { return line };
        format!(
            "{line}; at {} the kernel would kill the whole build ({}), so gpudist kills its \
             largest process first",
            limit.total,
            setting.display()
        )
    }

    pub fn cores_reason(&self) -> String {
        match &self.cores_from {
            LimitOrigin::Given => "--jobs or limits.jobs".into(),
            origin => origin.to_string(),
        }
    }

    pub fn memory_reason(&self) -> String {
        let Some(limit) = &self.memory_from else { return "--memory or limits.memory".into() };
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

impl LimitSources<'_> {
    fn budget(&self, settings: &LimitSettings) -> Budget {
        let (cores, cores_from) = match settings.jobs {
            Some(jobs) => (jobs.max(1), LimitOrigin::Given),
            None => self.cores(),
        };
        let group_kill = cgroup::group_kill(self);
        // Elsewhere too large a budget costs a retry. Here it would cost the build.
        let fits =
            |given: &ByteSize| group_kill.as_ref().is_none_or(|it| *given <= it.limit.usable());
        let (memory, memory_from) = match settings.memory.filter(fits) {
            Some(memory) => (memory, None),
            None => {
                let limit = self.memory();
                (limit.usable(), Some(limit))
            }
        };
        Budget { cores, memory, cores_from, memory_from, group_kill }
    }

    fn room_before(&self, kill: &GroupKill) -> ByteSize {
        // Less than the budget's margin, so that a build within its budget is left alone.
        let reserve = ByteSize(kill.limit.margin().0 / 2).min(ByteSize::gib(1));
        let free = cgroup::limit_now(self, &kill.limit).free();
        ByteSize(free.0.saturating_sub(reserve.0))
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

/// The size of a list such as `0-3,8`.
fn count_cpus(list: &str) -> Option<usize> {
    let count = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(last.parse::<usize>().ok()?.checked_sub(first.parse().ok()?)? + 1)
    };
    list.trim().split(',').map(count).sum()
}
