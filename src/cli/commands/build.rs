use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;

use crate::{
    build,
    build::{BuildOptions, BuildReport, needs::BinarySource},
    cli::{Console, status, table::counted},
    model::PackageOutcome,
    workspace::Context,
};

/// Build packages and all that they need
#[derive(clap::Args)]
pub struct Args {
    /// [default: the stack's default]
    #[arg(value_name = "PKG")]
    packages: Vec<String>,
    /// After a failure, go on with all that does not need the failed package
    #[arg(long, short)]
    keep_going: bool,
    /// Compile every file, and store nothing in the compile cache
    #[arg(long)]
    no_compile_cache: bool,
    /// Keep the build directories of packages that succeed, for `shell`
    #[arg(long)]
    keep_build: bool,
    /// Rebuild only what changed itself; its dependents keep their files, marked as not releasable
    #[arg(long)]
    keep_dependents: bool,
    /// Where packages are built
    #[arg(long, value_enum, default_value_t = ExecutorChoice::Local)]
    executor: ExecutorChoice,
    #[command(flatten)]
    caches: CacheArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ExecutorChoice {
    /// On this machine
    Local,
    /// In Slurm jobs, as [slurm] in the config says
    Slurm,
}

#[derive(clap::Args)]
pub struct CacheArgs {
    /// A binary cache to download from; may be repeated [default: the site's]
    #[arg(long, value_name = "URL")]
    cache: Vec<String>,
    /// A public key that may sign the cache's packages; may be repeated [default: the site's]
    #[arg(long, value_name = "FILE.pub")]
    trust: Vec<PathBuf>,
}

impl CacheArgs {
    pub fn open(&self, context: &Context) -> Result<Option<Box<dyn BinarySource>>> {
        crate::build::caches::open(context, &self.cache, &self.trust)
    }
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let Args {
        packages,
        keep_going,
        no_compile_cache,
        keep_build,
        keep_dependents,
        executor,
        caches,
    } = args;
    let binaries = caches.open(context)?;
    let options = BuildOptions {
        keep_going,
        no_compile_cache,
        keep_build,
        keep_dependents,
        binaries: binaries.as_deref(),
        on_slurm: executor == ExecutorChoice::Slurm,
    };
    let report = build::build(context, &packages, options).inspect_err(|_| {
        let _ = console.result(&BuildReport::default(), String::new);
    })?;
    // Whoever reads the result, the exit status must tell of a failure.
    let printed = console.result(&report, || summary(&report));
    if report.succeeded() {
        printed?;
    }
    Ok(status(report.succeeded()))
}

pub(super) fn summary(report: &BuildReport) -> String {
    let installed = report.count(PackageOutcome::Installed);
    if installed == report.packages.len() {
        return format!("nothing to do: {} installed", counted(installed, "package"));
    }
    let parts = [
        (PackageOutcome::Built, "built"),
        (PackageOutcome::Reused, "reused"),
        (PackageOutcome::Downloaded, "downloaded"),
        (PackageOutcome::Installed, "already installed"),
        (PackageOutcome::Failed, "failed"),
        (PackageOutcome::Skipped, "skipped"),
    ];
    let parts =
        parts.iter().filter(|(outcome, _)| report.count(*outcome) > 0).map(|&(outcome, word)| {
            let failed =
                report.packages.iter().filter(|package| package.result == PackageOutcome::Failed);
            let names: Vec<_> = failed.map(|package| package.name.as_str()).collect();
            let names = if outcome == PackageOutcome::Failed {
                format!(" ({})", names.join(", "))
            } else {
                String::new()
            };
            format!("{} {word}{names}", report.count(outcome))
        });
    let mut text = parts.collect::<Vec<_>>().join(", ");
    let compiles = report.compiles;
    if compiles.run + compiles.cached > 0 {
        text += &format!(
            "; compiles: {} run, {} cached, {} retried",
            compiles.run, compiles.cached, compiles.retried
        );
    }
    text
}
