//! PyTorch from source: all of it for the CPU, and its heaviest CUDA files in a small budget.

use std::{
    path::PathBuf,
    process::Command,
    time::{Instant, SystemTime},
};

use anyhow::{Context, Result};

use super::{Bench, Target, footprint::Footprint};
use crate::{
    command::{json, output},
    tools,
};

const FOR_THE_CPU: [&str; 8] =
    ["gcc", "cmake", "ninja", "eigen", "python", "openblas", "sleef", "protobuf"];
const FOR_CUDA: [&str; 7] = ["cuda", "cublas", "cufft", "curand", "cusolver", "cusparse", "cudnn"];
/// Under `aten/src/ATen/native`.
const HEAVIEST: [&str; 3] =
    ["cuda/RowwiseScaledMM.cu", "sparse/cuda/SparseSemiStructuredOps.cu", "cuda/Sort.cu"];
const BUDGET_MIB: f64 = 5120.0;
const WITHOUT_PYTHON: &str = "--set=pytorch.python=false";
const SPEC: &str = "specs/pytorch.toml";

/// It uses the user's own compile cache, so a run that was interrupted goes on where it was.
pub fn cpu(bench: &mut Bench) -> Result<()> {
    let stack = Stack::new(bench, &[], "--set=pytorch.cuda=false")?;
    let gpudist = || stack.gpudist(bench);
    let build = |what: &str| -> Result<f64> {
        let started = Instant::now();
        let report = json(gpudist().args(["build", "pytorch"]))?;
        let seconds = started.elapsed().as_secs_f64();
        let peak = &json(gpudist().arg("simulate"))?["recorded"]["peak_memory"];
        println!("  {what}: {seconds:.0} s, peak memory {peak}, compiles {}", report["compiles"]);
        report["compiles"]["run"].as_f64().context("the report counts no compiles")
    };
    build("the first build, which is cold only if nothing was cached")?;
    print!("{}", output(gpudist().args(["test", "pytorch"]))?);

    // No cache has seen this change.
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
    let file = "aten/src/ATen/native/Cross.cpp";
    fs_err::write(
        bench.dir.join("patches/pytorch/one-file.patch"),
        format!(
            "--- a/{file}\n+++ b/{file}\n@@ -1 +1,2 @@\n+long patched_at = {now};\n \
             #define TORCH_ASSERT_ONLY_METHOD_OPERATORS\n"
        ),
    )?;
    let spec = fs_err::read_to_string(bench.dir.join(SPEC))?;
    fs_err::write(bench.dir.join(SPEC), spec + "[[patch]]\nfile = \"one-file.patch\"\n")?;
    let compiled = build("after a patch to one file")?;
    bench.judge("files compiled after that patch", compiled, Target::AtMost(1.0));
    Ok(())
}

pub fn cuda(bench: &mut Bench) -> Result<()> {
    let stack = Stack::new(bench, &FOR_CUDA, "--archs=90")?;
    let objects = HEAVIEST
        .map(|file| format!("caffe2/CMakeFiles/torch_cuda.dir/__/aten/src/ATen/native/{file}.o"));
    let spec = fs_err::read_to_string(bench.dir.join(SPEC))?;
    let post_install = spec.lines().find(|line| line.starts_with("post-install"));
    let only_those = format!("targets = {objects:?}\ninstall-targets = []");
    let spec = spec.replace(post_install.context("the spec has no post-install")?, &only_those);
    fs_err::write(bench.dir.join(SPEC), spec)?;

    let mut build = stack.gpudist(bench);
    build.args(["build", "pytorch", "--json", "--keep-build", "--no-compile-cache", "--jobs=4"]);
    let ours = Footprint::of(build.arg(format!("--memory={BUDGET_MIB}MiB")))?;
    println!("  gpudist, no history, in {BUDGET_MIB} MiB: {ours}, {} retries", ours.retries()?);
    // With this variable the shims run the compilers at once, with no grant and no cache.
    let again = "rm \"$@\" && GPUDIST_GRANTED=1 ninja \"$@\"";
    let mut shell = stack.gpudist(bench);
    let plain = Footprint::of(
        shell.args(["shell", "pytorch", "--", "sh", "-c", again, "sh"]).args(objects),
    )?;
    println!("  ninja at its default -j: {plain}");
    bench.judge("ninja's peak over the budget", plain.peak_mib / BUDGET_MIB, Target::AtLeast(1.0));
    bench.judge("our peak over the budget", ours.peak_mib / BUDGET_MIB, Target::AtMost(1.0));
    Ok(())
}

/// A copy of the shipped stack, in which only PyTorch is left to build.
struct Stack {
    upstream: PathBuf,
    flag: &'static str,
}

impl Stack {
    fn new(bench: &Bench, more: &[&str], flag: &'static str) -> Result<Self> {
        let upstream = tools::shipped(&bench.gpudist, &[&FOR_THE_CPU, more].concat())?;
        output(Command::new(&bench.gpudist).arg("init").arg(&bench.dir))?;
        let stack = Self { upstream, flag };
        output(stack.gpudist(bench).args(["fetch", "pytorch"]))?;
        Ok(stack)
    }

    fn gpudist(&self, bench: &Bench) -> Command {
        let mut command = bench.command(&bench.dir.join("specs"), &bench.dir.join("root"));
        command.arg("--upstream").arg(&self.upstream).args([self.flag, WITHOUT_PYTHON]);
        command
    }
}
