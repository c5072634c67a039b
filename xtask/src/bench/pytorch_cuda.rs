//! PyTorch's heaviest CUDA files in a small budget.

use std::process::Command;

use anyhow::{Context, Result};

use super::{Bench, Target, footprint::Footprint};
use crate::{command::output, tools};

const DEPENDENCIES: [&str; 15] = [
    "gcc", "cmake", "ninja", "eigen", "python", "openblas", "sleef", "protobuf", "cuda", "cublas",
    "cufft", "curand", "cusolver", "cusparse", "cudnn",
];
/// Under `aten/src/ATen/native`.
const HEAVIEST: [&str; 3] =
    ["cuda/RowwiseScaledMM.cu", "sparse/cuda/SparseSemiStructuredOps.cu", "cuda/Sort.cu"];
const BUDGET_MIB: f64 = 5120.0;
const SPEC: &str = "specs/pytorch.toml";

pub fn run(bench: &mut Bench) -> Result<()> {
    let upstream = tools::shipped(&bench.gpudist, &DEPENDENCIES)?;
    output(Command::new(&bench.gpudist).arg("init").arg(&bench.dir))?;
    let gpudist = || {
        let mut command = bench.command(&bench.dir.join("specs"), &bench.dir.join("root"));
        command.arg("--upstream").arg(&upstream).args(["--archs=90", "--set=pytorch.python=false"]);
        command
    };
    output(gpudist().args(["fetch", "pytorch"]))?;

    let objects = HEAVIEST
        .map(|file| format!("caffe2/CMakeFiles/torch_cuda.dir/__/aten/src/ATen/native/{file}.o"));
    let spec = fs_err::read_to_string(bench.dir.join(SPEC))?;
    let only_those = format!("targets = {objects:?}\ninstall-targets = []");
    let spec = replace_setting(&spec, "post-install", &only_those)?;
    // The spec's guess is for ordinary files.
    let spec = replace_setting(&spec, "cuda-memory", "cuda-memory = \"3GiB\"")?;
    fs_err::write(bench.dir.join(SPEC), spec)?;

    let mut build = gpudist();
    build.args(["build", "pytorch", "--json", "--keep-build", "--no-compile-cache", "--jobs=4"]);
    let ours = Footprint::of(build.arg(format!("--memory={BUDGET_MIB}MiB")))?;
    println!("  gpudist, no history, in {BUDGET_MIB} MiB: {ours}, {} retries", ours.retries()?);
    // With this variable the shims run the compilers at once, with no grant and no cache.
    let again = "rm \"$@\" && GPUDIST_GRANTED=1 ninja \"$@\"";
    let mut shell = gpudist();
    let plain = Footprint::of(
        shell.args(["shell", "pytorch", "--", "sh", "-c", again, "sh"]).args(objects),
    )?;
    println!("  ninja at its default -j: {plain}");
    bench.judge("ninja's peak over the budget", plain.peak_mib / BUDGET_MIB, Target::AtLeast(1.0));
    bench.judge("our peak over the budget", ours.peak_mib / BUDGET_MIB, Target::AtMost(1.0));
    Ok(())
}

fn replace_setting(spec: &str, key: &str, lines: &str) -> Result<String> {
    let setting = spec.lines().find(|line| line.starts_with(key));
    Ok(spec.replace(setting.with_context(|| format!("the spec has no {key}"))?, lines))
}
