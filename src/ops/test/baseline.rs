//! The work tree against another revision: results, metrics and installed files.

use std::{collections::BTreeSet, fmt};

use anyhow::Result;
use serde::Serialize;

use super::scope::StackChange;
use crate::{
    model::{Better, ByteSize, Name},
    plan::diff::Diff,
    testing::{
        Suite, TestCase, TestResult, TestVerdict, samples,
        samples::{DEFAULT_TOLERANCE, MetricShift},
    },
    workspace::Selection,
};

/// Where the samples are too noisy to judge, rounds go on up to this many, or three times those asked.
const ENOUGH_ROUNDS: usize = 15;

#[derive(Serialize)]
pub struct BaselineComparison {
    pub revision: String,
    /// What differs between the two stacks.
    pub diff: Diff,
    /// The packages whose tests differ.
    pub changed_tests: BTreeSet<Name>,
    /// The packages that were built and tested.
    pub tested: Vec<Name>,
    /// Those of them that changed, and have no test.
    pub without_tests: Vec<Name>,
    /// The tests that do not pass on both sides.
    pub tests: Vec<TestChange>,
    pub metrics: Vec<MetricChange>,
    pub files: Vec<FileChanges>,
}

#[derive(Serialize)]
pub struct TestChange {
    pub package: Name,
    pub name: String,
    pub change: TestTransition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TestTransition {
    /// It fails now, and passed, was skipped or did not exist before.
    NewFailure,
    /// The package changed, and builds on neither side.
    StillUnbuilt,
    OldFailure,
    Fixed,
    Added,
    Removed,
}

#[derive(Serialize)]
pub struct MetricChange {
    pub package: Name,
    pub test: String,
    pub name: String,
    pub better: Better,
    pub tolerance: f64,
    pub baseline: Samples,
    pub current: Samples,
    pub change: MetricShift,
}

impl fmt::Display for MetricChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (before, after) = (self.baseline.median, self.current.median);
        // A median of two may have many more digits than either.
        let short = |value: f64| format!("{value:.5e}").parse().unwrap_or(value);
        write!(f, "{} {} -> {} (", self.name, short(before), short(after))?;
        if before != 0.0 {
            write!(f, "{:+.1}%, ", (after - before) / before.abs() * 100.0)?;
        }
        write!(
            f,
            "tolerance {}%, {} runs a side)",
            short(self.tolerance * 100.0),
            self.current.samples.len()
        )
    }
}

#[derive(Serialize)]
pub struct Samples {
    pub median: f64,
    pub samples: Vec<f64>,
}

/// For a package whose installed files differ.
#[derive(Serialize)]
pub struct FileChanges {
    pub package: Name,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub changed: Vec<String>,
    pub baseline_size: ByteSize,
    pub size: ByteSize,
}

impl BaselineComparison {
    /// Before any test has run.
    pub(super) fn new(revision: &str, change: StackChange, tested: &[Name]) -> Self {
        let StackChange { diff, changed_tests, plan, .. } = change;
        let (without_tests, tests, metrics, files) = Default::default();
        let (revision, tested) = (revision.into(), tested.to_vec());
        let mut new =
            Self { revision, diff, changed_tests, tested, without_tests, tests, metrics, files };
        let has_no_test =
            |name: &Name| plan.get(name.as_str()).is_some_and(|it| it.recipe.tests.is_empty());
        new.without_tests =
            new.tested.iter().filter(|it| new.changes(it) && has_no_test(it)).cloned().collect();
        new
    }

    /// Whether the package's own recipe or tests differ from the baseline's.
    pub(super) fn changes(&self, package: &Name) -> bool {
        [&self.diff.changed, &self.diff.added, &self.changed_tests]
            .iter()
            .any(|it| it.contains(package))
    }

    /// The failures that the baseline does not excuse.
    pub fn failures(&self) -> impl Iterator<Item = &TestChange> {
        self.tests.iter().filter(|test| test.change < TestTransition::OldFailure)
    }

    pub fn has_regressed(&self) -> bool {
        self.failures().next().is_some()
            || self.metrics.iter().any(|metric| metric.change == MetricShift::Worse)
    }
}

pub fn find<'a>(results: &'a [TestResult], package: &Name, name: &str) -> Option<&'a TestResult> {
    results.iter().find(|it| it.package == *package && it.name == name)
}

pub fn test_changes(
    baseline: &[TestResult],
    current: &[TestResult],
    is_changed: &dyn Fn(&Name) -> bool,
) -> Vec<TestChange> {
    let change = |test: &TestResult, change| TestChange {
        package: test.package.clone(),
        name: test.name.clone(),
        change,
    };
    let mut changes = Vec::new();
    for test in current {
        let before = find(baseline, &test.package, &test.name).map(|it| it.result);
        changes.push(change(
            test,
            match (before, test.result) {
                (Some(TestVerdict::Failed), TestVerdict::Failed)
                    if test.is_build() && is_changed(&test.package) =>
                {
                    TestTransition::StillUnbuilt
                }
                // `--require-gpu` is about this machine, so the baseline excuses nothing.
                (Some(TestVerdict::Failed), TestVerdict::Failed) if !test.lacked_gpu => {
                    TestTransition::OldFailure
                }
                (_, TestVerdict::Failed) => TestTransition::NewFailure,
                (Some(TestVerdict::Failed), TestVerdict::Passed) => TestTransition::Fixed,
                (None, _)
                    if !baseline.iter().any(|it| it.package == test.package && it.is_build()) =>
                {
                    TestTransition::Added
                }
                _ => continue,
            },
        ));
    }
    for test in baseline.iter().filter(|it| find(current, &it.package, &it.name).is_none()) {
        if test.is_build() {
            changes.push(change(test, TestTransition::Fixed));
        } else if !current.iter().any(|it| it.package == test.package && it.is_build()) {
            changes.push(change(test, TestTransition::Removed));
        }
    }
    changes.sort_by_key(|test| test.change);
    changes
}

/// Runs the two in turn, each round in the other order, so that a drift of the machine hits both
/// alike. A run that fails comes back as the error, with the index of its side.
pub fn measure(
    suite: &Suite<'_>,
    [old, new]: [&TestCase; 2],
    repeats: usize,
) -> Result<Vec<MetricChange>, (usize, Box<TestResult>)> {
    let mut runs = [Vec::new(), Vec::new()];
    let mut round = 0;
    loop {
        for side in [round % 2, 1 - round % 2] {
            let result = suite.run_one([old, new][side]);
            if result.result != TestVerdict::Passed {
                return Err((side, result.into()));
            }
            runs[side].push(result.metrics);
        }
        round += 1;
        if round % repeats != 0 {
            continue;
        }
        let compare = |(name, metric): (&String, _)| {
            let [baseline, current] = runs.each_ref().map(|runs| {
                let samples: Vec<_> =
                    runs.iter().filter_map(|run| run.get(name).copied()).collect();
                (!samples.is_empty())
                    .then(|| Samples { median: samples::median(&samples), samples })
            });
            let (baseline, current) = (baseline?, current?);
            Some(MetricChange {
                package: new.package.clone(),
                test: new.name.clone(),
                name: name.clone(),
                change: samples::shift(metric, &baseline.samples, &current.samples),
                better: metric.better,
                tolerance: metric.tolerance.unwrap_or(DEFAULT_TOLERANCE),
                baseline,
                current,
            })
        };
        let changes: Vec<_> = new.metrics.iter().filter_map(compare).collect();
        let is_settled = changes.iter().all(|it| it.change != MetricShift::Noisy);
        if is_settled || round >= ENOUGH_ROUNDS.max(3 * repeats) {
            return Ok(changes);
        }
    }
}

pub fn file_changes(baseline: &Selection, current: &Selection) -> Result<Vec<FileChanges>> {
    let mut changes = Vec::new();
    for name in current.plan.packages().iter().map(|package| &package.recipe.name) {
        let trees = [baseline, current].map(|side| Some(side.installed(name.as_str())?.tree));
        let (old, new) = match trees {
            [Some(old), Some(new)] if old != new => {
                (current.root.manifest(old)?, current.root.manifest(new)?)
            }
            _ => continue,
        };
        let (before, after) = (&old.entries, &new.entries);
        let differs = |path: &&String| before.get(*path).is_some_and(|old| *old != after[*path]);
        changes.push(FileChanges {
            package: name.clone(),
            added: after.keys().filter(|path| !before.contains_key(*path)).cloned().collect(),
            removed: before.keys().filter(|path| !after.contains_key(*path)).cloned().collect(),
            changed: after.keys().filter(differs).cloned().collect(),
            baseline_size: ByteSize(old.size()),
            size: ByteSize(new.size()),
        });
    }
    Ok(changes)
}
