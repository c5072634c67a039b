//! `simulate`: a recorded build, replayed on a machine of another size.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::report;
use crate::{
    grants::files,
    model::{ByteSize, Diagnostic},
    schedule::{
        Capacity, Millis, cluster, simulate,
        simulate::Simulated,
        trace::{PackageRun, Trace},
        workload::{Bounds, Workload},
    },
    workspace::Context,
};

#[derive(Serialize)]
pub struct Replay {
    pub recorded: SimulatedRun,
    pub simulated: SimulatedRun,
    /// On a cluster, `simulated` gives the size of one node, and the memory that jobs asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<usize>,
    /// The same machine with no scheduler, at the highest safe `-j`, which `cores` gives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fixed_jobs: Option<SimulatedRun>,
    pub lower_bounds_ms: Bounds,
}

#[derive(Serialize)]
pub struct SimulatedRun {
    #[serde(flatten)]
    pub capacity: Capacity,
    pub time_ms: Millis,
    pub peak_memory: ByteSize,
}

impl SimulatedRun {
    fn of(simulated: Simulated, capacity: Capacity) -> Self {
        Self { capacity, time_ms: simulated.time, peak_memory: simulated.peak_memory }
    }
}

/// What `--jobs` and `--memory` leave open is as in the recorded build.
pub fn simulate(context: &Context, trace: Option<&Path>, nodes: Option<usize>) -> Result<Replay> {
    let trace = report::load(context, trace)?;
    Ok(replay(context, &trace, &Workload::replay(&trace), nodes))
}

/// As [`simulate`], with the files that the compile cache served, which only the history has.
pub fn simulate_cold(
    context: &Context,
    trace: Option<&Path>,
    nodes: Option<usize>,
) -> Result<Replay> {
    let trace = report::load(context, trace)?;
    let state_dir = context.root()?.state_dir();
    let history = files::load_history(&state_dir, &context.site.limits, &context.events)?;
    let is_unknown = |run: &&PackageRun| !history.packages.contains_key(&run.name);
    if let Some(run) = trace.packages.iter().find(is_unknown) {
        let error = Diagnostic::error(format!("the history knows nothing of {}", run.name))
            .help("use the root that built it, or name its history.json in `limits.history`");
        return Err(error.refuse().into());
    }
    Ok(replay(context, &trace, &Workload::replay_from(&trace, history), nodes))
}

fn replay(context: &Context, trace: &Trace, workload: &Workload, nodes: Option<usize>) -> Replay {
    let capacity = Capacity {
        cores: context.options.jobs.map_or(trace.capacity.cores, usize::from),
        memory: context.options.memory.unwrap_or(trace.capacity.memory),
    };
    let simulated = match nodes {
        Some(nodes) => cluster::simulate(workload, nodes, capacity, &context.site.slurm),
        None => simulate::simulate(workload, capacity),
    };
    let fixed_jobs = nodes.is_none().then(|| {
        let cores = workload.safe_jobs(capacity);
        SimulatedRun::of(simulate::simulate_fixed(workload, cores), Capacity { cores, ..capacity })
    });
    // The coordinator's machine builds too.
    let machines = nodes.map_or(1, |nodes| nodes + 1);
    let memory = ByteSize(capacity.memory.0.saturating_mul(machines as u64));
    let total = Capacity { cores: capacity.cores.saturating_mul(machines), memory };
    Replay {
        recorded: SimulatedRun {
            capacity: trace.capacity,
            time_ms: trace.end(),
            peak_memory: trace.peak(),
        },
        simulated: SimulatedRun::of(simulated, capacity),
        nodes,
        fixed_jobs,
        lower_bounds_ms: workload.bounds(total),
    }
}
