//! `build` with nothing to do, and `run`, on the shipped stack. The first run builds that stack.

use anyhow::Result;

use super::{Bench, Target, measure::medians};
use crate::{command::checkout, tools};

pub fn run(bench: &mut Bench) -> Result<()> {
    let root = tools::shipped(&bench.gpudist, &tools::BENCHMARK_STACK)?;
    let [mut build, mut run] = [(); 2].map(|()| bench.command(&checkout().join("specs"), &root));
    build.arg("build").args(tools::BENCHMARK_STACK);
    run.arg("run").args(tools::BENCHMARK_STACK).args(["--", "true"]);
    let costs = medians(25, [&mut build, &mut run])?;
    for (what, cost) in ["nothing to do, ms", "run, ms"].into_iter().zip(costs) {
        bench.judge(what, cost.seconds * 1e3, Target::AtMost(50.0));
    }
    Ok(())
}
