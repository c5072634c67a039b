//! The limits of this process's cgroups and all their visible ancestors, in v1 and v2.

use std::path::{Component, Path, PathBuf};

use super::{
    limit::{GroupKill, LimitOrigin, MemoryLimit},
    sources::{LimitSources, number},
};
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
    let of_version = |names: &CgroupFiles| -> Vec<_> {
        let dirs = directories(machine, names.controller);
        dirs.iter().flat_map(|dir| limits_in(machine, names, dir)).collect()
    };
    VERSIONS.iter().flat_map(of_version).collect()
}

fn limits_in(machine: &LimitSources, names: &CgroupFiles, dir: &Path) -> Vec<MemoryLimit> {
    let value = |file: &str| machine.read(dir.join(file)).trim().parse::<u64>().ok();
    let stat = machine.read(dir.join("memory.stat"));
    let reclaimable = names.reclaimable.iter().filter_map(|name| number(&stat, name)).sum();
    let in_use = ByteSize(value(names.usage).unwrap_or(0).saturating_sub(reclaimable));
    // In v1 this line also shows the limit of ancestors that a container hides.
    let inherited = ("memory.stat", number(&stat, "hierarchical_memory_limit"));
    let own = names.limits.iter().map(|&file| (file, value(file)));
    let limit = |(file, total): (&str, Option<u64>)| {
        let origin = LimitOrigin::Cgroup(dir.join(file));
        Some(MemoryLimit { origin, total: ByteSize(total?), in_use })
    };
    own.chain([inherited]).filter_map(limit).collect()
}

/// The limit in `dir` at which the kernel kills. At `memory.high` it only slows a group down.
fn hard_limit(machine: &LimitSources, dir: &Path) -> Option<MemoryLimit> {
    let origin = LimitOrigin::Cgroup(dir.join("memory.max"));
    limits_in(machine, &VERSIONS[0], dir).into_iter().find(|limit| limit.origin == origin)
}

/// `memory.oom.group` (v2 only) acts when its own group, or one above it, is out of memory.
pub(super) fn group_kill(machine: &LimitSources) -> Option<GroupKill> {
    const SETTING: &str = "memory.oom.group";
    let dirs = directories(machine, "");
    let lowest = dirs.iter().position(|dir| machine.read(dir.join(SETTING)).trim() == "1")?;
    let limits = dirs[lowest..].iter().filter_map(|dir| hard_limit(machine, dir));
    let limit = limits.min_by_key(MemoryLimit::free)?;
    Some(GroupKill { setting: dirs[lowest].join(SETTING), limit })
}

/// A hard limit, read again. One that has been lifted leaves all the room there is.
pub(super) fn limit_now(machine: &LimitSources, limit: &MemoryLimit) -> MemoryLimit {
    let now = match &limit.origin {
        LimitOrigin::Cgroup(file) => file.parent().and_then(|dir| hard_limit(machine, dir)),
        _ => None,
    };
    now.unwrap_or_else(|| MemoryLimit { total: ByteSize(u64::MAX), ..limit.clone() })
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
