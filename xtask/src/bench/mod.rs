//! `cargo xtask bench`. Each figure is a ratio within one run, shown against its target.

mod ample;
mod audit;
mod backport;
mod cache;
mod footprint;
mod graph;
mod handover;
mod idle;
mod image;
mod large;
mod launcher;
mod libraries;
mod measure;
mod memory;
mod nodes;
mod nvcc;
mod pack;
mod peers;
mod plan;
mod python;
mod pytorch_cuda;
mod rebuild;
mod release;
mod scale;
mod shipped;
mod simulated;
mod trace;

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};

use crate::{command, tools};

type Benchmark = (&'static str, fn(&mut Bench) -> Result<()>);

const BENCHMARKS: &[Benchmark] = &[
    // One line each.
    ("plan", plan::run),
    ("release", release::run),
    ("image", image::run),
    ("trimmed", image::trimmed_install),
    ("handover", handover::run),
    ("rebuild", rebuild::run),
    ("backport", backport::run),
    ("audit", audit::run),
    ("memory", memory::run),
    ("nvcc", nvcc::run),
    ("simulated", simulated::run),
    ("launcher", launcher::run),
    ("ample", ample::run),
    ("cache-hit", cache::hit),
    ("cache-abseil", cache::abseil),
    ("peers", peers::run),
    ("scale", scale::run),
    ("libraries", libraries::run),
    ("idle", idle::run),
    ("nodes", nodes::run),
    ("wheels", python::wheels),
    ("python-sources", python::sources),
];

/// These take hours or download gigabytes, so they run only when named.
const LONG: &[Benchmark] = &[
    ("onnxruntime", large::onnxruntime),
    ("magma", large::magma),
    ("pytorch", large::pytorch),
    ("pytorch-cuda", pytorch_cuda::run),
];

pub struct Bench {
    /// A release build, or the program that `GPUDIST` names.
    pub gpudist: PathBuf,
    /// Empty at the start of each benchmark.
    pub dir: PathBuf,
    missed: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Bench {
    /// gpudist on this stack and root, with no site config.
    pub fn command(&self, stack: &Path, root: &Path) -> Command {
        let mut command = Command::new(&self.gpudist);
        command.env("XDG_CONFIG_HOME", &self.dir).env_remove("GPUDIST_CONFIG");
        command.arg("--stack").arg(stack).arg("--root").arg(root);
        command
    }

    /// Prints a figure against its target. A miss fails the run at its end.
    pub fn judge(&mut self, what: &str, value: f64, target: Target) {
        let (met, bound) = match target {
            Target::AtLeast(bound) => (value >= bound, format!("at least {bound}")),
            Target::AtMost(bound) => (value <= bound, format!("at most {bound}")),
        };
        println!("  {what}: {value:.2} ({bound}: {})", if met { "met" } else { "MISSED" });
        if !met {
            self.missed.push(what.into());
        }
    }
}

pub fn run(names: &[String]) -> Result<()> {
    let known: Vec<_> = BENCHMARKS.iter().chain(LONG).map(|(name, _)| *name).collect();
    ensure!(
        names.iter().all(|name| known.contains(&name.as_str())),
        "the benchmarks are: {}",
        known.join(", ")
    );
    let gpudist = command::release_gpudist()?;
    let mut bench = Bench { gpudist, dir: PathBuf::new(), missed: Vec::new() };
    fs_err::create_dir_all(tools::dir())?;
    let is_named = |(name, _): &&Benchmark| names.iter().any(|wanted| wanted == name);
    let usual = BENCHMARKS.iter().filter(|it| names.is_empty() || is_named(it));
    for (name, run) in usual.chain(LONG.iter().filter(is_named)) {
        println!("{name}");
        // On a disk: /tmp may be memory.
        let dir = tempfile::Builder::new().prefix("bench").tempdir_in(tools::dir())?;
        bench.dir = dir.path().into();
        run(&mut bench)?;
    }
    ensure!(bench.missed.is_empty(), "targets missed: {}", bench.missed.join("; "));
    Ok(())
}
