//! Real builds' traces on nine simulated machines, against their lower bound and the safe fixed `-j`.

use std::{collections::BTreeMap, path::PathBuf, process::Command};

use anyhow::Result;
use serde::Deserialize;

use super::{Bench, Target};
use crate::command::{checkout, output};

/// The `last-build.json` of each build on two cores, and its `history.json` if it was not cold.
const BUILDS: [(&str, Option<&str>); 2] =
    [("shipped-build.json", None), ("pytorch-build.json", Some("pytorch-history.json"))];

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
    for (trace, history) in BUILDS {
        println!("  {trace}");
        let config = bench.dir.join("config.toml");
        if let Some(history) = history {
            fs_err::copy(data(history), bench.dir.join("history.json"))?;
            fs_err::write(&config, "[limits]\nhistory = \"history.json\"\n")?;
        }
        for cores in [16, 64, 256] {
            for gigabytes in [1, 2, 4] {
                let mut simulate = bench.command(&bench.dir, &bench.dir.join("root"));
                simulate.args(["simulate", "--json", "--trace"]).arg(data(trace));
                if history.is_some() {
                    simulate.args(["--cold", "--config"]).arg(&config);
                }
                replay(bench, simulate, cores, cores * gigabytes)?;
            }
        }
    }
    Ok(())
}

fn data(name: &str) -> PathBuf {
    checkout().join("xtask/data").join(name)
}

fn replay(bench: &mut Bench, mut simulate: Command, cores: u32, gigabytes: u32) -> Result<()> {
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
