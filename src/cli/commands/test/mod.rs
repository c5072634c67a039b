mod comment;
mod text;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context as _, Result};

use self::text::{line, summary};
use super::build::{CacheArgs, ExecutorChoice};
use crate::{
    build::BuildOptions,
    cli::{Console, status},
    ops::{
        test,
        test::{TestOptions, junit},
    },
    testing::TestResult,
    workspace::Context,
};

/// Build packages and run their tests
#[derive(clap::Args)]
pub struct Args {
    /// [default: the stack's default, or with --baseline all that differs from it]
    #[arg(value_name = "PKG")]
    packages: Vec<String>,
    /// Also test all that the packages need
    #[arg(long)]
    deps: bool,
    /// Run only the tests whose names hold this
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// Leave out this package and its dependents; may be repeated
    #[arg(long, value_name = "PKG")]
    skip: Vec<String>,
    /// Fail GPU tests where there is no GPU, in place of skipping them
    #[arg(long)]
    require_gpu: bool,
    /// The time limit of tests that state none
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = time_limit)]
    timeout: Duration,
    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print the result as Markdown, for a comment on a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Keep the scratch directories of tests that exit with an error or run out of time
    #[arg(long)]
    keep: bool,
    /// Compare results, metrics and files with this git revision's; only what got worse fails
    #[arg(long, value_name = "REF", conflicts_with = "release")]
    baseline: Option<String>,
    /// How often each side runs a test that has metrics
    #[arg(long, value_name = "N", default_value_t = 5, requires = "baseline")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1000))]
    repeats: u16,
    #[command(flatten)]
    caches: CacheArgs,
    /// Where packages are built and GPU tests run; other tests run here
    #[arg(long, value_enum, default_value_t = ExecutorChoice::Local)]
    executor: ExecutorChoice,
}

fn time_limit(text: &str) -> Result<Duration, String> {
    let limit = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    limit.ok().filter(|limit| !limit.is_zero()).ok_or("give seconds, or a time such as 10m".into())
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let finished = |test: &TestResult| match console.json || args.markdown {
        true => console.say(line(test).trim_end()),
        false => _ = console.copy(line(test).as_bytes()),
    };
    // A job posts what is printed, so there must be a comment even if nothing was tested.
    let explain = |error: &anyhow::Error| {
        if args.markdown {
            let _ = console.result(&(), || comment::of_error(error));
        }
    };
    let binaries = args.caches.open(context).inspect_err(explain)?;
    let options = TestOptions {
        deps: args.deps,
        name: args.name.as_deref(),
        skip: &args.skip,
        require_gpu: args.require_gpu,
        timeout: args.timeout,
        keep: args.keep,
        baseline: args.baseline.as_deref(),
        repeats: args.repeats.into(),
        build: BuildOptions {
            binaries: binaries.as_deref(),
            on_slurm: args.executor == ExecutorChoice::Slurm,
            ..Default::default()
        },
        finished: &finished,
    };
    let report = test::test(context, &args.packages, &options).inspect_err(explain)?;
    // Whoever reads the result, the file is written and the exit status tells of a failure.
    let printed = console.result(&report, || {
        if args.markdown { comment::of_report(&report) } else { summary(&report) }
    });
    if let Some(path) = &args.junit {
        junit::write(&report, path).context("cannot write the JUnit file")?;
    }
    if report.succeeded() {
        printed?;
    }
    Ok(status(report.succeeded()))
}
