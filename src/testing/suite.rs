//! What runs when, and what a run means.

use super::{CaseOutput, TestCase, TestResult, TestRunner, TestVerdict, metrics};
use crate::{exec::diagnose, sys::parallel};

/// What becomes of the tests that need a GPU.
pub enum GpuAccess<'a> {
    /// They run there, this many at once.
    Through { runner: &'a dyn TestRunner, at_once: usize },
    /// They are skipped, or fail if one is `required`.
    Absent { reason: String, required: bool },
}

pub struct Suite<'a> {
    pub runner: &'a dyn TestRunner,
    /// How many tests run at once.
    pub jobs: usize,
    pub gpu: GpuAccess<'a>,
}

impl Suite<'_> {
    /// The results, in the order of `cases`. `finished` gets each as it comes.
    /// A test that declares metrics runs alone, so that no other disturbs what it measures.
    pub fn run(
        &self,
        cases: &[TestCase],
        finished: &(dyn Fn(&TestResult) + Sync),
    ) -> Vec<TestResult> {
        let mut results = Vec::new();
        let mut work = |wanted: fn(&TestCase) -> bool, workers: usize| {
            let chosen = cases.iter().enumerate().filter(|(_, case)| wanted(case));
            results.extend(parallel::map(chosen, workers, |(index, case)| {
                let result = self.run_one(case);
                finished(&result);
                (index, result)
            }));
        };
        work(|case| case.metrics.is_empty() && !case.gpu, self.jobs);
        let at_once = match self.gpu {
            GpuAccess::Through { at_once, .. } => at_once,
            GpuAccess::Absent { .. } => 1,
        };
        work(|case| case.metrics.is_empty() && case.gpu, at_once);
        work(|case| !case.metrics.is_empty(), 1);

        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    pub fn run_one(&self, case: &TestCase) -> TestResult {
        let unrun = |verdict, reason| TestResult::unrun(&case.package, &case.name, verdict, reason);
        let runner = match &self.gpu {
            _ if !case.gpu => self.runner,
            GpuAccess::Through { runner, .. } => *runner,
            GpuAccess::Absent { reason, required } => {
                let verdict = if *required { TestVerdict::Failed } else { TestVerdict::Skipped };
                let reason = format!("it needs a GPU: {reason}");
                return TestResult { lacked_gpu: true, ..unrun(verdict, reason) };
            }
        };
        match runner.run(case) {
            Ok(ran) => judge(case, ran),
            Err(error) => unrun(TestVerdict::Failed, format!("it could not be run: {error:#}")),
        }
    }
}

fn judge(case: &TestCase, ran: CaseOutput) -> TestResult {
    let recorded = metrics::parse(&ran.metrics);
    let reason = match (ran.exit_code, &recorded) {
        (None, _) => Some(format!(
            "it reached its time limit of {}",
            humantime::format_duration(case.timeout)
        )),
        (Some(0), Err(fault)) => Some(fault.clone()),
        (Some(0), Ok(recorded)) => {
            let missing = case.metrics.keys().find(|name| !recorded.contains_key(*name));
            missing.map(|name| format!("it did not record its metric `{name}`"))
        }
        (Some(code), _) => Some(format!("it exited with {code}")),
    };
    TestResult {
        package: case.package.clone(),
        name: case.name.clone(),
        result: if reason.is_some() { TestVerdict::Failed } else { TestVerdict::Passed },
        advice: reason.iter().flat_map(|_| diagnose::advice(&case.advice, &ran.output)).collect(),
        reason,
        seconds: ran.seconds,
        metrics: recorded.unwrap_or_default(),
        output: abbreviate(ran.output, case),
        kept: ran.kept,
        lacked_gpu: false,
    }
}

/// Writes each prefix as its variable, `$ZLIB_ROOT`, since a few of them fill a line.
fn abbreviate(output: String, case: &TestCase) -> String {
    let prefixes = case.env.prepend.get("CMAKE_PREFIX_PATH");
    let roots = case.env.set.iter().filter(|(variable, value)| {
        variable.ends_with("_ROOT") && prefixes.is_some_and(|prefixes| prefixes.contains(value))
    });
    roots.fold(output, |output, (variable, prefix)| output.replace(prefix, &format!("${variable}")))
}
