use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Result;

use crate::{
    cli::{
        Console,
        table::{counted, duration, table},
    },
    ops::{
        simulate,
        simulate::{Replay, SimulatedRun},
    },
    workspace::Context,
};

/// Replay the last build on a simulated machine of --jobs cores and --memory
#[derive(clap::Args)]
pub struct Args {
    /// A saved copy of a root's last-build.json
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Replay it on an idle Slurm cluster of this many such machines
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    nodes: Option<u16>,
    /// Count the files that the compile cache served too, as the history has them
    #[arg(long)]
    cold: bool,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let simulate = if args.cold { simulate::simulate_cold } else { simulate::simulate };
    let replay = simulate(context, args.trace.as_deref(), args.nodes.map(usize::from))?;
    console.result(&replay, || text(&replay))?;
    Ok(ExitCode::SUCCESS)
}

fn text(replay: &Replay) -> String {
    let time = |millis| duration(Duration::from_millis(millis));
    let row = |name: &str, run: &SimulatedRun| {
        let machine = format!("{}, {}", counted(run.capacity.cores, "core"), run.capacity.memory);
        let peak = (run.peak_memory.0 > 0).then(|| format!("peak {}", run.peak_memory));
        [name.into(), machine, time(run.time_ms), peak.unwrap_or_default()]
    };
    let simulated = replay
        .nodes
        .map_or("simulated".into(), |nodes| format!("simulated, {} of", counted(nodes, "node")));
    let mut rows = vec![row("recorded", &replay.recorded), row(&simulated, &replay.simulated)];
    rows.extend(replay.fixed_jobs.iter().map(|run| row("simulated, safe fixed -j", run)));
    let bounds = replay.lower_bounds_ms;
    format!(
        "{}lower bounds: work {}, memory-time {}, critical path {}",
        table(rows),
        time(bounds.work),
        time(bounds.memory_time),
        time(bounds.critical_path),
    )
}
