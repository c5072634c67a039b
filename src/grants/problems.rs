//! What the grant server tells the user when a job goes wrong.

use std::path::Path;

use crate::{
    model::{ByteSize, Diagnostic, Name},
    schedule::JobKind,
};

pub(super) fn killed_alone(
    kind: JobKind,
    file: &str,
    reached: ByteSize,
    budget: ByteSize,
) -> Diagnostic {
    let (tool, remedy) = match kind {
        JobKind::Link => ("linker", "link without LTO or debug information"),
        JobKind::Cuda => ("compiler", "build for fewer archs, or split that file with a patch"),
        _ => ("compiler", "lower that file's optimisation or debug level with a patch"),
    };
    let message = format!("the {tool} was killed on {file}, and again when it ran alone");
    Diagnostic::error(message)
        .note("memory", format!("it reached {reached}; the budget is {budget}"))
        .note("cause", "the kernel kills a process when the machine or its cgroup is out of memory")
        .help(format!("raise the memory of the machine, container or Slurm job, or {remedy}"))
}

pub(super) fn probe_lost(file: &str) -> Diagnostic {
    Diagnostic::error(format!("the probe {file} was ended before the compiler answered"))
        .note("note", "the configure step would read that as a missing feature")
        .help("build again; if memory ran out, give a smaller `--memory`")
}

pub(super) fn over_budget(
    package: &Name,
    file: &str,
    took: ByteSize,
    budget: ByteSize,
) -> Diagnostic {
    Diagnostic::warning(format!("{package}: {file} alone took {took}, over the budget of {budget}"))
}

pub(super) fn killed_before_kernel(
    program: &str,
    held: ByteSize,
    limit: ByteSize,
    setting: &Path,
) -> Diagnostic {
    Diagnostic::warning(format!("killed {program}, which held {held}, since the cgroup had nearly reached its limit of {limit}"))
        .note("cause", format!("at the limit the kernel would kill every process, gpudist too ({})", setting.display()))
        .help("a compile is run again; if the build fails, raise the container's memory limit")
}
