//! Test results as one comment on a pull request.

use super::text::{excerpt, regressions, remarks, shift, totals, transition};
use crate::{
    cli::{
        commands::diff::markdown_sections,
        diagnostics,
        markdown::{self, code},
        table::counted,
    },
    model::{Diagnostic, Refused},
    ops::test::{
        TestReport,
        baseline::{BaselineComparison, TestTransition},
    },
    testing::{TestResult, TestVerdict, samples::MetricShift},
};

/// Of each table.
const SHOWN_ROWS: usize = 100;
/// Of failures with their output. The rest are in the table of tests.
const SHOWN_FAILURES: usize = 10;
/// Of a failure's output, at each end. A build's error is an excerpt already, and fits whole.
const SHOWN_LINES: usize = 30;

/// The verdict comes first, and then the sections in the order of their importance.
pub fn of_report(report: &TestReport) -> String {
    let verdict = if report.succeeded() { "passed" } else { "failed" };
    let mut head = format!("## gpudist test: {verdict}\n\n");
    if let Some(compared) = &report.baseline {
        let (tested, revision) =
            (counted(compared.tested.len(), "package"), code(&compared.revision));
        head += &format!("- {tested} against {revision}: {}\n", regressions(compared));
    }
    head += &format!("- {}\n", markdown::text(&totals(report)));
    let mut sections = vec![head];
    sections.extend(
        remarks(report, &|name| code(name.as_str())).into_iter().map(|it| format!("- {it}\n")),
    );
    sections.push("\n".into());

    let change = |test: &TestResult| {
        let mut changes = report.baseline.iter().flat_map(|it| &it.tests);
        changes.find(|it| it.package == test.package && it.name == test.name).map(|it| it.change)
    };
    let mut failed: Vec<_> = report.tests.iter().filter(|test| test.has_failed()).collect();
    failed.sort_by_key(|test| {
        (change(test) == Some(TestTransition::OldFailure), test.output.is_empty())
    });
    sections.extend(failed.first().map(|_| "### Failures\n\n".into()));
    sections.extend(failed.iter().take(SHOWN_FAILURES).map(|test| failure(test, change(test))));
    sections.push(markdown::and_more(failed.len().saturating_sub(SHOWN_FAILURES)));

    if let Some(compared) = &report.baseline {
        let [packages, fields, rebuilt] = markdown_sections(&compared.diff, SHOWN_ROWS);
        let has_changes = [&packages, &fields, &rebuilt].iter().any(|it| !it.is_empty());
        sections.extend([titled("Metrics", metrics(compared)), titled("Sizes", sizes(compared))]);
        sections.extend(has_changes.then(|| "### Changes\n\n".into()));
        sections.extend([packages, fields, rebuilt]);
    }
    let mut tests: Vec<_> = report.tests.iter().collect();
    tests.sort_by_key(|test| (!test.has_failed(), test.result == TestVerdict::Passed));
    let rows = tests.into_iter().map(|test| test_row(test, change(test)));
    let changes = report.baseline.iter().flat_map(|it| &it.tests);
    let not_run = changes.filter(|it| {
        !report.tests.iter().any(|test| test.package == it.package && test.name == it.name)
    });
    let not_run = not_run.map(|it| {
        vec![code(it.package.as_str()), code(&it.name), transition(it.change).into(), String::new()]
    });
    let table =
        markdown::table(&["Package", "Test", "Result", "Details"], rows.chain(not_run), SHOWN_ROWS);
    sections.push(markdown::folded("All tests", &table));
    markdown::comment(sections)
}

pub fn of_error(error: &anyhow::Error) -> String {
    let problems = match error.downcast_ref::<Refused>() {
        Some(Refused(problems)) => problems.clone(),
        None => vec![Diagnostic::from_error(error)],
    };
    let errors =
        problems.iter().map(|problem| markdown::block("text", &diagnostics::render(problem)));
    markdown::comment(
        ["## gpudist test: failed\n\nNothing was tested.\n\n".into()].into_iter().chain(errors),
    )
}

fn titled(title: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("### {title}\n\n{body}") }
}

fn failure(test: &TestResult, change: Option<TestTransition>) -> String {
    let (package, name) = (code(test.package.as_str()), code(&test.name));
    let mut text = format!("**{}** {package} {name}", change.map_or("failed", transition));
    text.extend(test.reason.iter().map(|reason| format!(": {}", code(reason))));
    let shown = excerpt(&test.output, SHOWN_LINES).into_iter();
    let mut lines: Vec<_> = shown
        .map(|line| line.unwrap_or_else(|hidden| format!("… {} more", counted(hidden, "line"))))
        .collect();
    for advice in &test.advice {
        lines.extend(advice.cause.iter().map(|cause| format!("cause: {}", cause.trim())));
        lines.push(format!("fix: {}", advice.fix.trim()));
    }
    text += "\n\n";
    if lines.is_empty() { text } else { text + &markdown::block("text", &lines.join("\n")) }
}

fn test_row(test: &TestResult, change: Option<TestTransition>) -> Vec<String> {
    let result = match (test.result, change.map(transition)) {
        (TestVerdict::Failed, change) => change.unwrap_or("failed").into(),
        (TestVerdict::Passed, Some(change)) => format!("passed ({change})"),
        (TestVerdict::Passed, None) => "passed".into(),
        (TestVerdict::Skipped, _) => "skipped".into(),
    };
    let metrics = test.metrics.iter().map(|(name, value)| format!("{name}={value}"));
    let details: Vec<_> = test.reason.clone().into_iter().chain(metrics).collect();
    vec![code(test.package.as_str()), code(&test.name), result, code(&details.join("; "))]
}

fn metrics(compared: &BaselineComparison) -> String {
    let mut metrics: Vec<_> = compared.metrics.iter().collect();
    metrics.sort_by_key(|metric| metric.change != MetricShift::Worse);
    let rows = metrics.into_iter().map(|metric| {
        let cells = [metric.package.as_str(), &metric.test, &metric.to_string()].map(code);
        cells.into_iter().chain([shift(metric.change).into()]).collect()
    });
    markdown::table(&["Package", "Test", "Metric", "Change"], rows, SHOWN_ROWS)
}

fn sizes(compared: &BaselineComparison) -> String {
    let rows = compared.files.iter().map(|it| {
        let counts = [&it.added, &it.removed, &it.changed].map(|files| files.len().to_string());
        [code(it.package.as_str()), it.baseline_size.to_string(), it.size.to_string()]
            .into_iter()
            .chain(counts)
            .collect()
    });
    markdown::table(
        &["Package", "Before", "After", "Files added", "Removed", "Changed"],
        rows,
        SHOWN_ROWS,
    )
}
