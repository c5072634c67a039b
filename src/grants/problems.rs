//! What the grant server tells the user when a job goes wrong.

use super::state::RequestedJob;
use crate::{
    model::{ByteSize, Diagnostic, Name},
    schedule::JobKind,
};

pub(super) fn killed_alone(job: &RequestedJob, budget: ByteSize) -> Diagnostic {
    let (tool, remedy) = match job.kind {
        JobKind::Link => ("linker", "link without LTO or debug information"),
        JobKind::Cuda => ("compiler", "build for fewer archs, or split that file with a patch"),
        _ => ("compiler", "lower that file's optimisation or debug level with a patch"),
    };
    let message = format!("the {tool} was killed on {}, and again when it ran alone", job.file);
    Diagnostic::error(message)
        .note("memory", format!("it reached {}; the budget is {budget}", job.reached))
        .note("cause", "the kernel kills a process when the machine or its cgroup is out of memory")
        .help(format!("raise the memory of the machine, container or Slurm job, or {remedy}"))
}

pub(super) fn probe_lost(job: &RequestedJob) -> Diagnostic {
    Diagnostic::error(format!("the probe {} was ended before the compiler answered", job.file))
        .note("note", "the configure step would read that as a missing feature")
        .help("build again; if memory ran out, give a smaller `--memory`")
}

pub(super) fn over_budget(
    package: &Name,
    job: &RequestedJob,
    took: ByteSize,
    budget: ByteSize,
) -> Diagnostic {
    let file = &job.file;
    Diagnostic::warning(format!("{package}: {file} alone took {took}, over the budget of {budget}"))
}
