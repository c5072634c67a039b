//! A recorded build as figures, and as one self-contained page.

mod charts;
mod html;
mod page;

use serde::Serialize;

pub use page::page;

use crate::{
    model::{ByteSize, Name},
    schedule::{
        JobKind, Millis,
        trace::{Attempt, AttemptOutcome, PackageRun, Trace},
    },
};

/// How many files a ranking lists.
const RANKED: usize = 10;

#[derive(Serialize)]
pub struct Summary<'a> {
    pub time_ms: Millis,
    pub cores: usize,
    pub memory: ByteSize,
    pub peak_memory: ByteSize,
    /// The share of the cores' time that was granted to jobs.
    pub busy: f64,
    pub packages: usize,
    /// Compiles, links and large commands, once each, probes left out.
    pub jobs: usize,
    pub critical_path: Vec<&'a Name>,
    pub heaviest: Vec<ReportRow<'a>>,
    pub longest: Vec<ReportRow<'a>>,
    /// Every attempt that was killed.
    pub retries: Vec<ReportRow<'a>>,
}

#[derive(Clone, Copy, Serialize)]
pub struct ReportRow<'a> {
    pub package: &'a Name,
    #[serde(flatten)]
    pub attempt: &'a Attempt,
}

impl<'a> Summary<'a> {
    pub fn of(trace: &'a Trace) -> Self {
        let entry = |(run, attempt): (&'a PackageRun, _)| ReportRow { package: &run.name, attempt };
        let entries: Vec<_> = trace.attempts().map(entry).collect();
        let granted: f64 = (entries.iter())
            .map(|entry| entry.attempt.time() as f64 * entry.attempt.threads as f64)
            .sum();
        let mut retries = entries.clone();
        retries
            .retain(|it| it.attempt.was_retried() || it.attempt.outcome == AttemptOutcome::GaveUp);
        retries.sort_by_key(|entry| entry.attempt.end);
        let mut jobs = entries;
        jobs.retain(|entry| !entry.attempt.was_retried() && entry.attempt.kind != JobKind::Probe);
        let ranked = |measure: fn(&Attempt) -> u64| {
            let mut ranked = jobs.clone();
            ranked.sort_by_key(|entry| std::cmp::Reverse(measure(entry.attempt)));
            ranked.truncate(RANKED);
            ranked
        };
        Self {
            time_ms: trace.end(),
            cores: trace.capacity.cores,
            memory: trace.capacity.memory,
            peak_memory: trace.peak(),
            busy: granted / (trace.end() as f64 * trace.capacity.cores as f64).max(1.0),
            packages: trace.packages.len(),
            jobs: jobs.len(),
            critical_path: trace.critical_path().into_iter().map(|run| &run.name).collect(),
            heaviest: ranked(|attempt| attempt.peak.0),
            longest: ranked(Attempt::time),
            retries,
        }
    }
}
