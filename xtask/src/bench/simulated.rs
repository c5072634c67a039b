//! Real builds' traces on nine simulated machines, against their lower bound and the safe fixed `-j`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use super::{Bench, Target};
use crate::command::{checkout, output};

/// Each is the `last-build.json` of a cold build on two cores.
const TRACES: [&str; 1] = ["shipped-build.json"];

#[derive(Deserialize)]
struct Replay {
    simulated: Run,
    fixed_jobs: Run,
    lower_bounds_ms: BTreeMap<String, u64>,
}

#[derive(Deserialize)]
struct Run {
    cores: usize,
    time_ms: u64,
}

pub fn run(bench: &mut Bench) -> Result<()> {
    for trace in TRACES {
        println!("  {trace}");
        for cores in [16, 64, 256] {
            for gigabytes in [1, 2, 4] {
                replay(bench, trace, cores, cores * gigabytes)?;
            }
        }
    }
    Ok(())
}

fn replay(bench: &mut Bench, trace: &str, cores: u32, gigabytes: u32) -> Result<()> {
    let mut simulate = bench.command(&bench.dir, &bench.dir);
    simulate.args(["simulate", "--json", "--trace"]).arg(checkout().join("xtask/data").join(trace));
    simulate.args([format!("--jobs={cores}"), format!("--memory={gigabytes}GB")]);
    let Replay { simulated, fixed_jobs, lower_bounds_ms } =
        serde_json::from_str(&output(&mut simulate)?)?;
    let (name, bound) =
        lower_bounds_ms.into_iter().max_by_key(|(_, bound)| *bound).unwrap_or_default();
    let what = format!(
        "simulated, {cores} cores and {gigabytes} GB: {} s ({} s at -j{}) over the {name} bound",
        simulated.time_ms / 1000,
        fixed_jobs.time_ms / 1000,
        fixed_jobs.cores,
    );
    bench.judge(&what, simulated.time_ms as f64 / bound as f64, Target::AtMost(1.15));
    Ok(())
}
