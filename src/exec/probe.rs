//! One file, compiled before the first CUDA package: it finds the clashes that no table knows.

use std::{
    io::Write,
    sync::{Mutex, PoisonError},
};

use anyhow::Result;

use super::{build::PackageBuild, diagnose, runner::CommandRunner, step_output::RunningStep};
use crate::{
    launcher::protocol::GRANTED_VARIABLE,
    model::{ContentDigest, Diagnostic, Encoder, Event, Input, WorkDir},
    store::RootPath,
};

const STEP: &str = "nvcc-probe";
/// It changes what nvcc accepts, so a package that passes it is probed with it.
const OVERRIDE: &str = "-allow-unsupported-compiler";
const SOURCE: &str = "\
#include <math.h>
// nvcc's front end reads these in the host pass; each arch need not read them again.
#ifndef __CUDA_ARCH__
#include <chrono>
#include <functional>
#include <string>
#endif
__global__ void probe(float* x) { x[threadIdx.x] = rsqrtf(x[threadIdx.x]); }
";

/// Packages that start together wait for one probe.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub fn check_nvcc(runner: &CommandRunner<'_>, log: &mut impl Write) -> Result<()> {
    let build = runner.build;
    let PackageBuild { recipe, layout, .. } = build;
    let is_direct = recipe.all_dependencies().any(|name| *name == *"cuda");
    let cxx = build.compilers().into_iter().find(|(names, _)| names.contains(&"c++"));
    let (Some(cuda), Some((_, cxx)), true) = (build.cuda(), cxx, is_direct) else {
        return Ok(());
    };
    let mut flags = recipe.archs.as_ref().map(|archs| archs.nvcc()).unwrap_or_default();
    let is_overridden = runner.env.get("CUDAFLAGS").is_some_and(|it| it.contains(OVERRIDE));
    flags.extend(is_overridden.then(|| OVERRIDE.into()));

    let passed = build.shared.writer.root().path(RootPath::Probes);
    let mark = passed.join(probe_key(build, cuda, &flags).to_string());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    if mark.exists() {
        return Ok(());
    }
    build.shared.events.send(Event::Phase { package: recipe.name.clone(), phase: STEP.into() });
    let dir = layout.dir.join("probe");
    fs_err::create_dir_all(&dir)?;
    fs_err::write(dir.join("probe.cu"), SOURCE)?;
    let nvcc = format!("{}/bin/nvcc", layout.prefix("cuda"));
    let files =
        ["-c".into(), layout.inside("probe/probe.cu"), "-o".into(), layout.inside("probe/probe.o")];
    let command = [vec![nvcc, "-ccbin".into(), cxx], flags, files.into()].concat();
    writeln!(
        log,
        "{}{STEP} {}",
        diagnose::STEP_MARK,
        build.shorten_paths(command.join(" ").as_bytes())
    )?;
    let step = RunningStep { name: STEP, session: None, stops_at_errors: false };
    let mut job = runner.command(command, WorkDir::Build);
    // So that it is neither cached nor counted among the package's compiles.
    job.env.insert(GRANTED_VARIABLE.into(), "1".into());
    if runner.run(&job, step, log)? == 0 {
        fs_err::create_dir_all(passed)?;
        return Ok(fs_err::write(mark, "")?);
    }
    let toolchain =
        build.toolchain().map_or("the host's compiler", |(input, _)| input.name.as_str());
    let failed = Diagnostic::error(format!(
        "nvcc cannot compile a one-file probe with {toolchain}, so {} was not started",
        recipe.name
    ));
    let told = diagnose::explain(failed, &build.failed(), STEP);
    Err(told.note("log", build.task.log.display().to_string()).help(
        "change cuda, the toolchain or the archs; a [[rules.conflict]] in the site's settings \
             makes `check` refuse this combination from then on",
    ))?
}

fn probe_key(build: &PackageBuild<'_>, cuda: &Input, flags: &[String]) -> ContentDigest {
    let mut key = Encoder::new("nvcc probe");
    key.add(SOURCE).add(cuda.tree.0).add(flags.join(" "));
    if let Some((toolchain, _)) = build.toolchain() {
        key.add(toolchain.tree.0);
    }
    if let Some(Some(compiler)) = build.recipe.host_programs.get("c++") {
        key.add(compiler.0);
    }
    key.add(build.task.action.glibc.as_ref().map_or("", |glibc| glibc.as_str()));
    key.into()
}
