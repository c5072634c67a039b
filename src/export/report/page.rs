//! The report's page. It holds no script, and loads nothing.

use std::time::{Duration, UNIX_EPOCH};

use super::{
    ReportRow, Summary,
    charts::Charts,
    html::{escape, table, time},
};
use crate::{
    model::ByteSize,
    schedule::{
        Capacity,
        simulate::simulate,
        trace::{AttemptOutcome, Trace},
        workload::Workload,
    },
};

pub fn page(trace: &Trace) -> String {
    let (summary, charts) = (Summary::of(trace), Charts::new(trace));
    let started =
        humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(trace.started));
    let started = started.to_string().replace('T', " ").replace('Z', " UTC");
    let sections = [
        section(
            "Packages",
            "The critical path is outlined. Pale is outside the build step.",
            &charts.packages(),
        ),
        section(
            "Cores",
            "One bar a compile, link or large command. Red was killed, or failed.",
            &charts.slots(),
        ),
        section("Memory", "Dark is resident, and pale is reserved.", &charts.memory()),
        section(
            "Critical path",
            "Each package waited for the one above it.",
            &critical_path(trace),
        ),
        section("Heaviest files", "", &files(&summary.heaviest)),
        section("Longest files", "", &files(&summary.longest)),
        section("Retries", "", &retries(&summary.retries)),
        section(
            "On other machines",
            "Simulated from this build, at 2 GiB a core.",
            &elsewhere(trace),
        ),
    ];
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <title>gpudist build of {started}</title>\n<style>\n{}</style>\n\
         <h1>gpudist build of {started}</h1>\n<p>{}</p>\n{}{}</html>\n",
        include_str!("style.css"),
        escape(&trace.reason),
        figures(&summary),
        sections.concat(),
    )
}

fn section(heading: &str, remark: &str, body: &str) -> String {
    format!("<section>\n<h2>{heading} <small>{remark}</small></h2>\n{body}</section>\n")
}

fn figures(summary: &Summary) -> String {
    let retried = summary.retries.iter().filter(|entry| entry.attempt.was_retried()).count();
    let figures = [
        ("time", time(summary.time_ms)),
        ("packages", summary.packages.to_string()),
        ("jobs", summary.jobs.to_string()),
        ("cores busy", format!("{:.0}%", summary.busy * 100.0)),
        ("peak memory", format!("{} of {}", summary.peak_memory, summary.memory)),
        ("retries", retried.to_string()),
    ];
    let figures =
        figures.map(|(name, value)| format!("<div><dt>{name}</dt><dd>{value}</dd></div>\n"));
    format!("<dl>\n{}</dl>\n", figures.concat())
}

fn critical_path(trace: &Trace) -> String {
    let rows = trace.critical_path().into_iter().map(|run| {
        let longest = run.attempts.iter().max_by_key(|attempt| attempt.time());
        [
            format!("{} {}", run.name, run.version),
            longest.map_or(String::new(), |it| format!("{} ({})", it.file, time(it.time()))),
            time(run.start),
            time(run.time()),
        ]
    });
    table(["Package", "Longest file", ">Started at", ">Took"], rows)
}

fn files(entries: &[ReportRow]) -> String {
    if entries.is_empty() {
        return "<p>No compiler ran.</p>\n".into();
    }
    let row = |&ReportRow { package, attempt }: &ReportRow| {
        [
            package.to_string(),
            attempt.file.clone(),
            attempt.threads.to_string(),
            attempt.reserved.to_string(),
            attempt.peak.to_string(),
            time(attempt.time()),
        ]
    };
    table(["Package", "File", ">Threads", ">Reserved", ">Peak", ">Took"], entries.iter().map(row))
}

fn retries(entries: &[ReportRow]) -> String {
    if entries.is_empty() {
        return "<p>No job was killed.</p>\n".into();
    }
    let row = |&ReportRow { package, attempt }: &ReportRow| {
        let cause = match attempt.outcome {
            AttemptOutcome::Stopped => "stopped near the budget",
            AttemptOutcome::GaveUp => "killed again, alone",
            _ => "killed from outside",
        };
        [
            package.to_string(),
            attempt.file.clone(),
            cause.into(),
            attempt.reserved.to_string(),
            attempt.peak.to_string(),
            time(attempt.end),
            time(attempt.time()),
        ]
    };
    table(
        ["Package", "File", "Cause", ">Reserved", ">Reached", ">At", ">Lost"],
        entries.iter().map(row),
    )
}

fn elsewhere(trace: &Trace) -> String {
    let workload = Workload::replay(trace);
    let row = |cores: usize| {
        let capacity = Capacity { cores, memory: ByteSize::gib(2 * cores as u64) };
        let simulated = simulate(&workload, capacity);
        [
            format!("{cores} cores, {}", capacity.memory),
            simulated.peak_memory.to_string(),
            time(simulated.time),
            time(workload.bounds(capacity).greatest()),
        ]
    };
    table(["Machine", ">Peak memory", ">Time", ">Lower bound"], [4, 16, 64, 256].map(row))
}
