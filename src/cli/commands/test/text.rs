//! Test results for a terminal.

use std::{fmt::Write, time::Duration};

use crate::{
    cli::table::{counted, duration, table},
    model::Name,
    ops::test::{
        LeftOut, TestReport,
        baseline::{BaselineComparison, FileChanges, MetricChange, TestTransition},
    },
    testing::{TestResult, TestVerdict, samples::MetricShift},
};

/// Of a failed test's output, at each end.
const SHOWN_LINES: usize = 12;
const SHOWN_COLUMNS: usize = 400;
const SHOWN_FILES: usize = 10;

pub fn line(test: &TestResult) -> String {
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

pub fn summary(report: &TestReport) -> String {
    // A build's error was shown when it happened.
    let failed = report.tests.iter().filter(|test| test.has_failed() && !test.is_build());
    let mut text: String = failed.map(failure).collect();
    if !report.tests.is_empty() {
        text.push('\n');
    }
    let _ = writeln!(text, "{}", totals(report));
    text.extend(remarks(report, &|name| name.to_string()).into_iter().map(|remark| remark + "\n"));
    text + &report.baseline.as_ref().map_or(String::new(), comparison)
}

pub fn totals(report: &TestReport) -> String {
    let TestReport { tests, passed, failed, skipped, left_out, baseline } = report;
    let nothing_differs = |it: &BaselineComparison| it.tested.is_empty();
    match baseline {
        _ if !tests.is_empty() => format!("{passed} passed, {failed} failed, {skipped} skipped"),
        _ if !left_out.is_empty() => "no tests ran".into(),
        Some(it) if nothing_differs(it) => {
            "no tests ran: nothing rebuilds, and no test changed".into()
        }
        _ => "no tests ran: these packages have no [[test]]".into(),
    }
}

/// What the results do not cover.
pub fn remarks(report: &TestReport, show: &dyn Fn(&Name) -> String) -> Vec<String> {
    let left_out =
        report.left_out.iter().map(|LeftOut { package, skipped }| match package == skipped {
            true => show(package),
            false => format!("{} (needs {})", show(package), show(skipped)),
        });
    let without_tests = report.baseline.iter().flat_map(|it| &it.without_tests).map(show);
    let lists: [(_, Vec<_>); 2] = [
        ("changed, and without a test", without_tests.collect()),
        ("left out by --skip", left_out.collect()),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    lists.map(|(what, names)| format!("{what}: {}", names.join(", "))).collect()
}

/// The lines at both ends of `output`, and in between them `Err` with how many are left out.
pub fn excerpt(output: &str, at_each_end: usize) -> Vec<Result<String, usize>> {
    let lines = output.lines().map(|line| Ok(format!("{line:.SHOWN_COLUMNS$}")));
    let mut lines: Vec<_> = lines.collect();
    let hidden = at_each_end..lines.len().saturating_sub(at_each_end);
    if !hidden.is_empty() {
        lines.splice(hidden.clone(), [Err(hidden.len())]);
    }
    lines
}

fn failure(test: &TestResult) -> String {
    let mut text = String::new();
    for line in excerpt(&test.output, SHOWN_LINES) {
        let _ = match line {
            Ok(line) => writeln!(text, "  | {line}"),
            Err(hidden) => {
                writeln!(text, "  : {} more, in --json and --junit", counted(hidden, "line"))
            }
        };
    }
    for advice in &test.advice {
        text.extend(advice.cause.iter().map(|cause| format!("  = cause: {}\n", cause.trim())));
        let _ = writeln!(text, "  = fix: {}", advice.fix.trim());
    }
    text.extend(test.kept.iter().map(|dir| format!("  = kept: {dir}\n")));
    if text.is_empty() { text } else { format!("\n{} {} failed:\n{text}", test.package, test.name) }
}

pub fn transition(change: TestTransition) -> &'static str {
    match change {
        TestTransition::NewFailure => "new failure",
        TestTransition::StillUnbuilt => "changed, and still fails",
        TestTransition::OldFailure => "old failure",
        TestTransition::Fixed => "fixed",
        TestTransition::Added => "added",
        TestTransition::Removed => "removed",
    }
}

pub fn shift(change: MetricShift) -> &'static str {
    match change {
        MetricShift::Same => "same",
        MetricShift::Better => "better",
        MetricShift::Worse => "worse",
        MetricShift::Noisy => "noisy",
    }
}

/// What fails the comparison, counted.
pub fn regressions(compared: &BaselineComparison) -> String {
    let worse = compared.metrics.iter().filter(|it| it.change == MetricShift::Worse).count();
    format!(
        "{}, {} worse",
        counted(compared.failures().count(), "new failure"),
        counted(worse, "metric")
    )
}

fn comparison(compared: &BaselineComparison) -> String {
    let tests = compared.tests.iter().map(|test| {
        [format!("  {}", transition(test.change)), format!("{} {}", test.package, test.name)]
    });
    let rows = tests
        .chain(compared.metrics.iter().map(metric))
        .chain(compared.files.iter().flat_map(files));
    let tested = counted(compared.tested.len(), "package");
    format!("\n{tested} against {}: {}\n{}", compared.revision, regressions(compared), table(rows))
}

fn metric(metric: &MetricChange) -> [String; 2] {
    [format!("  {}", shift(metric.change)), format!("{} {}: {metric}", metric.package, metric.test)]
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
