//! A workload on a simulated cluster that no one else uses.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap},
};

use super::{Allocation, alone, is_trivial, time_on_one_core};
use crate::{
    config::SlurmSettings,
    model::ByteSize,
    schedule::{Capacity, Millis, simulate::Simulated, workload::Workload},
};

/// What a job costs beside its build: Slurm's scheduling, its start, and copying its tree.
const JOB_COST: Millis = 10_000;

/// Jobs are sized as real ones, and the most urgent that fits starts on the first node with room.
/// Trivial packages take one core each of the coordinator, which is one more machine.
pub fn simulate(
    workload: &Workload,
    nodes: usize,
    node: Capacity,
    settings: &SlurmSettings,
) -> Simulated {
    let (packages, ceiling) = (&workload.packages, Allocation::ceiling(settings, node, None));
    let ranks = workload.ranks(node);
    // Each package's needs, the machines that may take it, and its time.
    let jobs: Vec<_> = (packages.iter())
        .map(|package| match is_trivial(package, settings) {
            true => {
                (Allocation { cores: 1, ..Default::default() }, 0..1, time_on_one_core(package))
            }
            false => {
                let size = Allocation::predicted(package, ceiling);
                (size, 1..nodes + 1, alone(package, size).time + JOB_COST)
            }
        })
        .collect();
    let mut unbuilt: Vec<_> = packages.iter().map(|package| package.needs.len()).collect();
    let mut dependents = vec![Vec::new(); packages.len()];
    for (at, package) in packages.iter().enumerate() {
        package.needs.iter().for_each(|&need| dependents[need].push(at));
    }
    let by_urgency = |at: usize| (Reverse(ranks[at].from_start), at);
    let mut ready: BTreeSet<_> =
        (0..packages.len()).filter(|&at| unbuilt[at] == 0).map(by_urgency).collect();

    let mut free = vec![node; nodes + 1];
    let (mut agenda, mut result) = (BinaryHeap::new(), Simulated::default());
    let (mut submitted, mut cores, mut memory) = (0, 0, 0);
    loop {
        ready.retain(|&(_, at)| {
            let (size, machines, time) = &jobs[at];
            let has_room = |&machine: &usize| {
                let Capacity { cores, memory } = free[machine];
                cores >= size.cores && memory >= size.memory
            };
            if machines.start > 0 && submitted == settings.max_jobs.get() {
                return true;
            }
            let Some(machine) = machines.clone().find(has_room) else { return true };
            free[machine].cores -= size.cores;
            free[machine].memory.0 -= size.memory.0;
            (cores, memory) = (cores + size.cores, memory + size.memory.0);
            submitted += u16::from(machine > 0);
            agenda.push(Reverse((result.time + time, at, machine)));
            false
        });
        result.peak_cores = result.peak_cores.max(cores);
        result.peak_memory = result.peak_memory.max(ByteSize(memory));
        let Some(Reverse((now, at, machine))) = agenda.pop() else { return result };
        let size = jobs[at].0;
        free[machine].cores += size.cores;
        free[machine].memory.0 += size.memory.0;
        (cores, memory) = (cores - size.cores, memory - size.memory.0);
        submitted -= u16::from(machine > 0);
        result.time = now;
        for &dependent in &dependents[at] {
            unbuilt[dependent] -= 1;
            if unbuilt[dependent] == 0 {
                ready.insert(by_urgency(dependent));
            }
        }
    }
}
