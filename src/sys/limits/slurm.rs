//! A Slurm allocation. Many sites enforce it by polling, so no cgroup shows it.

use super::{
    limit::{LimitOrigin, MemoryLimit},
    sources::LimitSources,
};
use crate::model::ByteSize;

/// A positive count; Slurm writes 0 for "all of the node".
fn count(machine: &LimitSources, variable: &str) -> Option<u64> {
    let text = (machine.variable)(variable)?;
    // SLURM_JOB_CPUS_PER_NODE reads `72(x2),36`, and a batch script runs on the first node.
    let first = text.trim().split(['(', ',']).next()?;
    first.parse::<u32>().ok().filter(|&count| count > 0).map(u64::from)
}

fn node_cpus(machine: &LimitSources) -> Option<(u64, &'static str)> {
    ["SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE", "SLURM_CPUS_PER_TASK"]
        .into_iter()
        .find_map(|variable| Some((count(machine, variable)?, variable)))
}

pub(super) fn cores(machine: &LimitSources) -> Vec<(usize, LimitOrigin)> {
    let per_task = count(machine, "SLURM_CPUS_PER_TASK").map(|cpus| (cpus, "SLURM_CPUS_PER_TASK"));
    (per_task.into_iter().chain(node_cpus(machine)))
        .map(|(cpus, variable)| (cpus as usize, LimitOrigin::Slurm(variable)))
        .collect()
}

pub(super) fn memory(machine: &LimitSources) -> Vec<MemoryLimit> {
    let shares = [
        ("SLURM_MEM_PER_NODE", Some(1)),
        ("SLURM_MEM_PER_CPU", Some(node_cpus(machine).map_or(1, |(cpus, _)| cpus))),
        ("SLURM_MEM_PER_GPU", count(machine, "SLURM_GPUS_ON_NODE")),
    ];
    let limit = |(variable, times): (&'static str, Option<u64>)| {
        // A node whose `RealMemory` was never set has 1 MiB to give, and nothing enforces that.
        let mib = count(machine, variable).filter(|&mib| mib > 1)? * times?;
        let total = ByteSize(mib.saturating_mul(1 << 20));
        Some(MemoryLimit { origin: LimitOrigin::Slurm(variable), total, in_use: ByteSize(0) })
    };
    shares.into_iter().filter_map(limit).collect()
}
