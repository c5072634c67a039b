//! Results as JUnit XML: a suite for each package, with metrics as a test's properties.

use std::{
    fmt::{self, Write},
    path::Path,
};

use anyhow::Result;

use super::report::TestReport;
use crate::testing::{TestResult, TestVerdict, samples::MetricShift};

pub fn write(report: &TestReport, path: &Path) -> Result<()> {
    let mut results = report.tests.clone();
    let metrics = report.baseline.iter().flat_map(|baseline| &baseline.metrics);
    for worse in metrics.filter(|metric| metric.change == MetricShift::Worse) {
        for test in
            results.iter_mut().filter(|it| it.package == worse.package && it.name == worse.test)
        {
            test.result = TestVerdict::Failed;
            test.reason.get_or_insert_with(|| format!("it got worse: {worse}"));
        }
    }
    let mut xml = String::new();
    write_all(&mut xml, &results)?;
    fs_err::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
    Ok(fs_err::write(path, xml)?)
}

/// `results` has each package's tests together.
fn write_all(xml: &mut String, results: &[TestResult]) -> fmt::Result {
    writeln!(xml, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(xml, r#"<testsuites name="gpudist" {}>"#, totals(results))?;
    for suite in results.chunk_by(|a, b| a.package == b.package) {
        writeln!(xml, r#"  <testsuite name="{}" {}>"#, suite[0].package, totals(suite))?;
        suite.iter().try_for_each(|test| write_test(xml, test))?;
        writeln!(xml, "  </testsuite>")?;
    }
    writeln!(xml, "</testsuites>")
}

fn totals(results: &[TestResult]) -> String {
    let count = |verdict| results.iter().filter(|test| test.result == verdict).count();
    let (tests, failures, skipped) =
        (results.len(), count(TestVerdict::Failed), count(TestVerdict::Skipped));
    let time = results.iter().fold(0.0, |sum, test| sum + test.seconds);
    format!(
        r#"tests="{tests}" failures="{failures}" errors="0" skipped="{skipped}" time="{time:.3}""#
    )
}

fn write_test(xml: &mut String, test: &TestResult) -> fmt::Result {
    let (package, name, time) = (&test.package, escape(&test.name), test.seconds);
    writeln!(xml, r#"    <testcase classname="{package}" name="{name}" time="{time:.3}">"#)?;
    if !test.metrics.is_empty() {
        writeln!(xml, "      <properties>")?;
        for (name, value) in &test.metrics {
            writeln!(xml, r#"        <property name="{}" value="{value}"/>"#, escape(name))?;
        }
        writeln!(xml, "      </properties>")?;
    }
    let reason = escape(test.reason.as_deref().unwrap_or_default());
    match test.result {
        TestVerdict::Passed => {}
        TestVerdict::Skipped => writeln!(xml, r#"      <skipped message="{reason}"/>"#)?,
        TestVerdict::Failed => {
            let advice = test.advice.iter().flat_map(|it| it.cause.iter().chain([&it.fix]));
            let advice = escape(&advice.map(String::as_str).collect::<Vec<_>>().join("\n"));
            writeln!(xml, r#"      <failure message="{reason}">{advice}</failure>"#)?;
        }
    }
    if !test.output.is_empty() {
        writeln!(xml, "      <system-out>{}</system-out>", escape(&test.output))?;
    }
    writeln!(xml, "    </testcase>")
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            '\t' | '\n' | '\r' => escaped.push(c),
            // XML 1.0 has no way to write these.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(c),
        }
    }
    escaped
}
