use std::{fmt::Write, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context as _, Result};

use super::build::{CacheArgs, ExecutorChoice};
use crate::{
    build::BuildOptions,
    cli::{
        Console, status,
        table::{counted, duration, table},
    },
    ops::{
        test,
        test::{
            TestOptions, TestReport,
            baseline::{BaselineComparison, FileChanges, MetricChange, TestTransition},
            junit,
        },
    },
    testing::{TestResult, TestVerdict, samples::MetricShift},
    workspace::Context,
};

/// Of a failed test's output, at each end.
const SHOWN_LINES: usize = 12;
const SHOWN_COLUMNS: usize = 400;
const SHOWN_FILES: usize = 10;

/// Build packages and run their tests
#[derive(clap::Args)]
pub struct Args {
    /// [default: the stack's default]
    #[arg(value_name = "PKG")]
    packages: Vec<String>,
    /// Also test all that the packages need
    #[arg(long)]
    deps: bool,
    /// Run only the tests whose names hold this
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// Fail GPU tests where there is no GPU, in place of skipping them
    #[arg(long)]
    require_gpu: bool,
    /// The time limit of tests that state none
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = time_limit)]
    timeout: Duration,
    /// Write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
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
    let finished = |test: &TestResult| match console.json {
        true => console.say(line(test).trim_end()),
        false => _ = console.copy(line(test).as_bytes()),
    };
    let binaries = args.caches.open(context)?;
    let options = TestOptions {
        deps: args.deps,
        name: args.name.as_deref(),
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
    let report = test::test(context, &args.packages, &options)?;
    // Whoever reads the result, the file is written and the exit status tells of a failure.
    let printed = console.result(&report, || summary(&report));
    if let Some(path) = &args.junit {
        junit::write(&report, path).context("cannot write the JUnit file")?;
    }
    if report.succeeded() {
        printed?;
    }
    Ok(status(report.succeeded()))
}

fn line(test: &TestResult) -> String {
    let verdict = match test.result {
        TestVerdict::Passed => "passed",
        TestVerdict::Failed => "failed",
        TestVerdict::Skipped => "skipped",
    };
    let time = (test.seconds > 0.0).then(|| duration(Duration::from_secs_f64(test.seconds)));
    let metrics = test.metrics.iter().map(|(name, value)| format!("{name}={value}"));
    let details: Vec<_> = test.reason.clone().into_iter().chain(time).chain(metrics).collect();
    format!("{verdict:8} {} {} ({})\n", test.package, test.name, details.join("; "))
}

fn summary(report: &TestReport) -> String {
    let TestReport { tests, passed, failed, skipped, baseline } = report;
    let mut text: String = tests.iter().filter(|test| test.has_failed()).map(failure).collect();
    text += &match tests.len() {
        0 => "no tests ran: these packages have no [[test]]\n".into(),
        _ => format!("\n{passed} passed, {failed} failed, {skipped} skipped\n"),
    };
    text + &baseline.as_ref().map_or(String::new(), comparison)
}

fn failure(test: &TestResult) -> String {
    let mut text = String::new();
    let lines: Vec<_> = test.output.lines().collect();
    let hidden = SHOWN_LINES..lines.len().saturating_sub(SHOWN_LINES);
    for (index, line) in lines.iter().enumerate() {
        if !hidden.contains(&index) {
            let _ = writeln!(text, "  | {line:.SHOWN_COLUMNS$}");
        } else if index == hidden.start {
            let _ =
                writeln!(text, "  : {} more, in --json and --junit", counted(hidden.len(), "line"));
        }
    }
    for advice in &test.advice {
        text.extend(advice.cause.iter().map(|cause| format!("  = cause: {}\n", cause.trim())));
        let _ = writeln!(text, "  = fix: {}", advice.fix.trim());
    }
    text.extend(test.kept.iter().map(|dir| format!("  = kept: {dir}\n")));
    if text.is_empty() { text } else { format!("\n{} {} failed:\n{text}", test.package, test.name) }
}

fn comparison(compared: &BaselineComparison) -> String {
    let tests = compared.tests.iter().map(|test| {
        let change = match test.change {
            TestTransition::NewFailure => "new failure",
            TestTransition::OldFailure => "old failure",
            TestTransition::Fixed => "fixed",
            TestTransition::Added => "added",
            TestTransition::Removed => "removed",
        };
        [format!("  {change}"), format!("{} {}", test.package, test.name)]
    });
    let rows = tests
        .chain(compared.metrics.iter().map(metric))
        .chain(compared.files.iter().flat_map(files));
    let new_failures =
        compared.tests.iter().filter(|it| it.change == TestTransition::NewFailure).count();
    let worse = compared.metrics.iter().filter(|it| it.change == MetricShift::Worse).count();
    let (new_failures, worse) = (counted(new_failures, "new failure"), counted(worse, "metric"));
    format!("\nagainst {}: {new_failures}, {worse} worse\n{}", compared.revision, table(rows))
}

fn metric(metric: &MetricChange) -> [String; 2] {
    let change = match metric.change {
        MetricShift::Same => "same",
        MetricShift::Better => "better",
        MetricShift::Worse => "worse",
        MetricShift::Noisy => "noisy",
    };
    [format!("  {change}"), format!("{} {}: {metric}", metric.package, metric.test)]
}

fn files(changes: &FileChanges) -> Vec<[String; 2]> {
    let FileChanges { package, added, removed, changed, baseline_size, size } = changes;
    let counts =
        format!("{} added, {} removed, {} changed", added.len(), removed.len(), changed.len());
    let mut rows =
        vec![["  files".into(), format!("{package}: {counts}; {baseline_size} -> {size}")]];
    for (sign, paths) in [('-', removed), ('+', added)] {
        let shown = paths.iter().take(SHOWN_FILES).map(|path| format!("  {sign} {path}"));
        let more =
            (paths.len() > SHOWN_FILES).then(|| format!("  {sign} (the rest are in --json)"));
        rows.extend(shown.chain(more).map(|text| [String::new(), text]));
    }
    rows
}
