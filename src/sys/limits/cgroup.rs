//! The limits of this process's cgroups and all their visible ancestors, in v1 and v2.

use std::path::{Component, Path, PathBuf};

use super::{LimitOrigin, LimitSources, MemoryLimit, number};
use crate::model::ByteSize;

pub(super) fn cores(machine: &LimitSources) -> Vec<(usize, LimitOrigin)> {
    let limit = |file: PathBuf, quota: &str, period: &str| {
        let quota: usize = quota.trim().parse().ok()?;
        let period: usize = period.trim().parse().ok().filter(|&period| period > 0)?;
        Some((quota.div_ceil(period).max(1), LimitOrigin::Cgroup(file)))
    };
    let v2 = directories(machine, "").into_iter().filter_map(|dir| {
        let file = dir.join("cpu.max");
        let text = machine.read(&file);
        let (quota, period) = text.split_once(' ')?;
        limit(file, quota, period)
    });
    let v1 = directories(machine, "cpu").into_iter().filter_map(|dir| {
        let file = dir.join("cpu.cfs_quota_us");
        let quota = machine.read(&file);
        limit(file, &quota, &machine.read(dir.join("cpu.cfs_period_us")))
    });
    v2.chain(v1).collect()
}

/// How one version of cgroups names the memory controller's figures.
struct CgroupFiles {
    controller: &'static str,
    limits: &'static [&'static str],
    usage: &'static str,
    /// The lines of `memory.stat` that the kernel frees before it kills.
    reclaimable: &'static [&'static str],
}

const VERSIONS: [CgroupFiles; 2] = [
    CgroupFiles {
        controller: "",
        limits: &["memory.max", "memory.high"],
        usage: "memory.current",
        reclaimable: &["active_file", "inactive_file", "slab_reclaimable"],
    },
    CgroupFiles {
        controller: "memory",
        limits: &["memory.limit_in_bytes"],
        usage: "memory.usage_in_bytes",
        reclaimable: &["total_active_file", "total_inactive_file"],
    },
];

pub(super) fn memory(machine: &LimitSources) -> Vec<MemoryLimit> {
    let mut limits = Vec::new();
    for names in VERSIONS {
        for dir in directories(machine, names.controller) {
            let value = |file: &str| machine.read(dir.join(file)).trim().parse::<u64>().ok();
            let stat = machine.read(dir.join("memory.stat"));
            let reclaimable = names.reclaimable.iter().filter_map(|name| number(&stat, name)).sum();
            let in_use = ByteSize(value(names.usage).unwrap_or(0).saturating_sub(reclaimable));
            // In v1 this line also shows the limit of ancestors that a container hides.
            let inherited = ("memory.stat", number(&stat, "hierarchical_memory_limit"));
            let own = names.limits.iter().map(|&file| (file, value(file)));
            limits.extend(own.chain([inherited]).filter_map(|(file, total)| {
                let origin = LimitOrigin::Cgroup(dir.join(file));
                Some(MemoryLimit { origin, total: ByteSize(total?), in_use })
            }));
        }
    }
    limits
}

/// This process's group under `controller` (empty for v2), then each ancestor up to the mount.
fn directories(machine: &LimitSources, controller: &str) -> Vec<PathBuf> {
    let lists = |list: &str| list.split(',').any(|item| item == controller);
    let memberships = machine.read("/proc/self/cgroup");
    let group = memberships.lines().find_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        lists(controllers).then_some(Path::new(group))
    });
    let Some(group) = group else { return Vec::new() };

    let mut found = Vec::new();
    for line in machine.read("/proc/self/mountinfo").lines() {
        let Some((mount, filesystem)) = line.split_once(" - ") else { continue };
        let matches = match filesystem.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => controller.is_empty(),
            ["cgroup", _, options] => lists(options),
            _ => false,
        };
        let mut paths = mount.split(' ').skip(3).map(unescape);
        let (true, Some(mounted), Some(point)) = (matches, paths.next(), paths.next()) else {
            continue;
        };
        // A container may see its own group at the mount point, under the host's name for it.
        let below = group.strip_prefix(mounted).unwrap_or(Path::new(""));
        if !below.components().any(|part| part == Component::ParentDir) {
            found.extend(below.ancestors().map(|ancestor| point.join(ancestor)));
        }
    }
    found
}

fn unescape(field: &str) -> PathBuf {
    field.replace("\\040", " ").replace("\\134", "\\").into()
}
