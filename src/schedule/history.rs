//! What earlier builds took. It is keyed by package name and file, so it outlives hashes and
//! versions.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{
    JobKind, MAX_JOB_MEMORY, MAX_THREADS, MAX_TIME, Millis,
    trace::{Attempt, AttemptOutcome, PackageRun, Trace},
};
use crate::model::{ByteSize, Name};

/// A file is forgotten once this many full builds of its package have not compiled it.
const FORGOTTEN_AFTER: u32 = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct History {
    pub format: u32,
    pub packages: BTreeMap<Name, PackageHistory>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PackageHistory {
    pub files: BTreeMap<String, FileHistory>,
    /// Of the last full build.
    pub shape: Option<Shape>,
    /// Whether any build has run to its end with most of its compiles measured.
    #[serde(default)]
    pub is_complete: bool,
}

/// What one file takes on one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileHistory {
    pub kind: JobKind,
    pub memory: ByteSize,
    pub time: Millis,
    /// How many GPU archs it was compiled for.
    pub archs: usize,
    /// Full builds of its package since then.
    pub age: u32,
}

/// The order in a package's build. The build tool's own graph is not visible, so it is inferred:
/// a stage's jobs can run side by side, once the stage before has ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub stages: Vec<StageHistory>,
    /// From the last job to the package's end.
    pub tail: Millis,
    /// How many GPU archs the package was built for.
    pub archs: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageHistory {
    /// The serial work before it, such as configuring.
    pub delay: Millis,
    /// In the order that the build tool offered them.
    pub files: Vec<String>,
}

impl Default for History {
    fn default() -> Self {
        Self { format: Self::FORMAT, packages: BTreeMap::new() }
    }
}

impl History {
    pub const FORMAT: u32 = 1;

    /// What the build in `trace` alone teaches.
    pub fn of(trace: &Trace) -> Self {
        let mut history = Self::default();
        for run in &trace.packages {
            let package = history.packages.entry(run.name.clone()).or_default();
            for attempt in run.attempts.iter().filter(|attempt| is_work(attempt)) {
                let threads = attempt.threads.max(1) as u64;
                let file = FileHistory {
                    kind: attempt.kind,
                    memory: ByteSize(attempt.peak.0 / threads),
                    time: attempt.time().saturating_mul(threads),
                    archs: if attempt.kind == JobKind::Cuda { run.archs } else { 1 },
                    age: 0,
                };
                package.record(&attempt.file, file, true);
            }
            package.shape = Some(Shape::of(run));
        }
        history
    }

    /// Whether its figures could be measured ones. Sums over such a history cannot overflow.
    pub fn is_plausible(&self) -> bool {
        let mut files = self.packages.values().flat_map(|package| package.files.values());
        let shapes = self.packages.values().filter_map(|package| package.shape.as_ref());
        let mut delays = shapes.flat_map(|it| it.stages.iter().map(|it| it.delay).chain([it.tail]));
        files
            .all(|it| it.time <= MAX_TIME && it.memory <= MAX_JOB_MEMORY && it.archs <= MAX_THREADS)
            && delays.all(|delay| delay <= MAX_TIME)
    }

    /// Adds what `other` knows and this does not.
    pub fn fill_from(&mut self, other: Self) {
        for (name, theirs) in other.packages {
            let ours = self.packages.entry(name).or_default();
            for (file, usage) in theirs.files {
                ours.files.entry(file).or_insert(usage);
            }
            if ours.shape.is_none() {
                ours.is_complete = theirs.is_complete;
            }
            ours.shape = ours.shape.take().or(theirs.shape);
        }
    }
}

impl PackageHistory {
    /// A source that one build compiles several times, `again`, counts as the heaviest of them.
    pub fn record(&mut self, file: &str, mut usage: FileHistory, again: bool) {
        if again && let Some(before) = self.files.get(file) {
            usage.memory = usage.memory.max(before.memory);
            usage.time = usage.time.max(before.time);
        }
        self.files.insert(file.into(), usage);
    }

    /// Takes the shape of `run`, unless the compile cache or an error cut it short.
    pub fn finish(&mut self, run: &PackageRun) {
        let shape = Shape::of(run);
        if self.shape.as_ref().is_some_and(|old| shape.files().count() * 2 < old.files().count()) {
            return;
        }
        let compiled: HashSet<&String> = shape.files().collect();
        self.files.retain(|file, usage| {
            usage.age = if compiled.contains(file) { 0 } else { usage.age.saturating_add(1) };
            usage.age < FORGOTTEN_AFTER
        });
        self.shape = Some(shape);
    }
}

impl FileHistory {
    /// For another number of archs. nvcc compiles them one after another, so time grows in
    /// proportion, and memory only by the device code that it keeps.
    pub fn for_archs(self, archs: usize) -> Self {
        if self.kind != JobKind::Cuda {
            return self;
        }
        let (before, after) = (self.archs.max(1) as u64, archs.max(1) as u64);
        let kept = (self.memory.0 / 20).saturating_mul(after.saturating_sub(before));
        let memory = ByteSize(self.memory.0.saturating_add(kept));
        Self { memory, time: self.time.saturating_mul(after) / before, archs, ..self }
    }
}

fn is_work(attempt: &Attempt) -> bool {
    attempt.kind != JobKind::Probe && attempt.outcome == AttemptOutcome::Succeeded
}

impl Shape {
    pub fn files(&self) -> impl Iterator<Item = &String> {
        self.stages.iter().flat_map(|stage| &stage.files)
    }

    /// Wherever the build had no job out, what came next waited for all before it. Between two
    /// such moments, compiles come first, then libraries, then programs.
    pub fn of(run: &PackageRun) -> Self {
        let mut attempts: Vec<_> = run.attempts.iter().filter(|it| !it.was_retried()).collect();
        attempts.sort_by_key(|attempt| attempt.asked);

        let mut stages = Vec::new();
        let mut burst: Vec<&Attempt> = Vec::new();
        let (mut busy_until, mut delay) = (run.start, 0);
        for attempt in attempts {
            if attempt.asked >= busy_until {
                close_burst(&mut burst, &mut delay, &mut stages);
                delay += attempt.asked - busy_until;
                // Probes are serial work. Their wait for a core belongs to that build alone.
                delay += if is_work(attempt) { 0 } else { attempt.time() };
            }
            burst.extend(Some(attempt).filter(|attempt| is_work(attempt)));
            busy_until = busy_until.max(attempt.end);
        }
        close_burst(&mut burst, &mut delay, &mut stages);
        Self { stages, tail: delay + run.end.saturating_sub(busy_until), archs: run.archs }
    }
}

fn close_burst(burst: &mut Vec<&Attempt>, delay: &mut Millis, stages: &mut Vec<StageHistory>) {
    let tier = |attempt: &Attempt| match attempt.kind {
        JobKind::Link if attempt.file.ends_with(".so") => 1,
        JobKind::Link => 2,
        _ => 0,
    };
    burst.sort_by_key(|attempt| tier(attempt));
    for attempts in burst.chunk_by(|a, b| tier(a) == tier(b)) {
        let files = attempts.iter().map(|attempt| attempt.file.clone()).collect();
        stages.push(StageHistory { delay: std::mem::take(delay), files });
    }
    burst.clear();
}
