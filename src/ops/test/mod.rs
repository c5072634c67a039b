//! `test`: builds what is missing, runs the tests, and perhaps compares with another revision.

pub mod baseline;
pub mod junit;
mod side;

use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;

use self::{
    baseline::{BaselineComparison, MetricChange},
    side::TestedStack,
};
use crate::{
    build::BuildOptions,
    model::{Diagnostic, Name, Refused},
    plan,
    plan::PlanRequest,
    slurm::GpuTests,
    spec::Stack,
    sys::gpu,
    testing::{GpuAccess, LocalRunner, Suite, TestCase, TestResult, TestVerdict},
    workspace::{Context, Selection, revision::StackRepository},
};

pub struct TestOptions<'a> {
    /// Whether all that the targets need is tested too.
    pub deps: bool,
    /// What the names of the tests to run must hold.
    pub name: Option<&'a str>,
    pub require_gpu: bool,
    /// For tests that state none.
    pub timeout: Duration,
    pub keep: bool,
    pub baseline: Option<&'a str>,
    pub repeats: usize,
    /// Where it builds on Slurm, GPU tests go there too.
    pub build: BuildOptions<'a>,
    /// Gets each of the work tree's results as it comes.
    pub finished: &'a (dyn Fn(&TestResult) + Sync),
}

#[derive(Serialize)]
pub struct TestReport {
    pub tests: Vec<TestResult>,
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<BaselineComparison>,
}

impl TestReport {
    fn new(mut tests: Vec<TestResult>, baseline: Option<BaselineComparison>) -> Self {
        tests.sort_by(|a, b| a.package.cmp(&b.package));
        let count = |verdict| tests.iter().filter(|test| test.result == verdict).count();
        let [passed, failed, skipped] =
            [TestVerdict::Passed, TestVerdict::Failed, TestVerdict::Skipped].map(count);
        Self { tests, passed, failed, skipped, baseline }
    }

    pub fn succeeded(&self) -> bool {
        self.baseline.as_ref().map_or(self.failed == 0, |baseline| !baseline.has_regressed())
    }
}

pub fn test(
    context: &Context,
    targets: &[String],
    options: &TestOptions<'_>,
) -> Result<TestReport> {
    let mut current = TestedStack::new(context.select(targets)?, options.deps);
    check_name(&current, options.name)?;
    // Both are planned before either is built, so that a refusal comes first.
    let scratch = tempfile::tempdir()?;
    let earlier = options.baseline.map(|revision| {
        anyhow::Ok((revision, side_at(context, revision, &current.tested, scratch.path())?))
    });
    let earlier = earlier.transpose()?;
    current.selection.plan.warnings.iter().for_each(|it| context.events.report(it.clone()));
    let cluster = cluster_for(context, &current, options)?;
    current.build(context, options)?;

    let cases = current.cases(options);
    let local = LocalRunner { keep_failed: options.keep };
    let suite = Suite {
        runner: &local,
        jobs: context.budget().cores,
        gpu: match &cluster {
            Some(cluster) => GpuAccess::Through { runner: cluster, at_once: cluster.max_jobs() },
            None => gpu_for(&cases, &local, options),
        },
    };
    let mut results = current.unbuilt();
    results.iter().for_each(options.finished);
    results.extend(suite.run(&cases, options.finished));
    let run = TestRun { context, options, suite, current, cases };
    let compared = earlier.map(|(revision, earlier)| run.compare(revision, earlier, &mut results));
    Ok(TestReport::new(results, compared.transpose()?))
}

/// The work tree's side, once its tests have run.
struct TestRun<'a> {
    context: &'a Context,
    options: &'a TestOptions<'a>,
    suite: Suite<'a>,
    current: TestedStack,
    cases: Vec<TestCase>,
}

impl TestRun<'_> {
    fn compare(
        &self,
        revision: &str,
        mut earlier: Option<TestedStack>,
        results: &mut [TestResult],
    ) -> Result<BaselineComparison> {
        let Self { context, options, suite, current, cases } = self;
        context.events.note(format!("building and testing the baseline, {revision}"));
        if let Some(earlier) = &mut earlier {
            earlier.selection.refresh()?;
            earlier.build(context, options)?;
        }
        let old_cases = earlier.as_ref().map_or(Vec::new(), |earlier| earlier.cases(options));
        let mut old_results = earlier.as_ref().map_or(Vec::new(), TestedStack::unbuilt);
        // What is the same on both sides has run already.
        let (shared, own): (Vec<_>, Vec<_>) =
            old_cases.into_iter().partition(|old| cases.contains(old));
        let result_of =
            |case: &TestCase| baseline::find(results, &case.package, &case.name).cloned();
        old_results.extend(shared.iter().filter_map(result_of));
        // A test that only the baseline has would tell nothing.
        let (own, removed): (Vec<_>, Vec<_>) =
            own.into_iter().partition(|old| result_of(old).is_some());
        old_results.extend(suite.run(&own, &|_| ()));
        let unrun = |case: &TestCase| {
            TestResult::unrun(&case.package, &case.name, TestVerdict::Skipped, String::new())
        };
        old_results.extend(removed.iter().map(unrun));

        let metrics = self.measure(revision, &own, &mut old_results, results);
        Ok(BaselineComparison {
            revision: revision.into(),
            tests: baseline::test_changes(&old_results, results),
            metrics,
            files: earlier.map_or(Ok(Vec::new()), |it| {
                baseline::file_changes(&it.selection, &current.selection)
            })?,
        })
    }

    /// Repeats the tests with metrics that passed on both sides. A repeat that fails is its result.
    fn measure(
        &self,
        revision: &str,
        old_cases: &[TestCase],
        old_results: &mut [TestResult],
        results: &mut [TestResult],
    ) -> Vec<MetricChange> {
        let Self { context, options, suite, cases, .. } = self;
        let mut metrics = Vec::new();
        for new in cases.iter().filter(|case| !case.metrics.is_empty()) {
            let is_namesake =
                |package: &Name, name: &str| *package == new.package && name == new.name;
            let Some(old) = old_cases.iter().find(|old| is_namesake(&old.package, &old.name))
            else {
                continue;
            };
            let sides = [&mut *old_results, &mut *results].map(|results| {
                results.iter_mut().find(|it| {
                    is_namesake(&it.package, &it.name) && it.result == TestVerdict::Passed
                })
            });
            let [Some(before), Some(after)] = sides else { continue };
            context.events.note(format!("measuring {} {} on both sides", new.package, new.name));
            match baseline::measure(suite, [old, new], options.repeats) {
                Ok(changes) => metrics.extend(changes),
                Err((0, failure)) => {
                    let message =
                        format!("{} {} failed a repeat in {revision}", new.package, new.name);
                    let warning =
                        Diagnostic::warning(message).note("note", "its metrics are not compared");
                    context.events.report(warning);
                    *before = *failure;
                }
                Err((_, failure)) => {
                    (options.finished)(&failure);
                    *after = *failure;
                }
            }
        }
        metrics
    }
}

/// A misspelt `--name` would run nothing, and succeed.
fn check_name(side: &TestedStack, wanted: Option<&str>) -> Result<(), Refused> {
    let names = || side.recipes().flat_map(|recipe| &recipe.tests).map(|test| test.name.as_str());
    match wanted {
        Some(wanted) if !names().any(|name| name.contains(wanted)) => {
            let problem = Diagnostic::error(format!("no test's name holds {wanted:?}"));
            Err(problem.suggest(wanted, names(), "name the package that has the test").refuse())
        }
        _ => Ok(()),
    }
}

fn cluster_for(
    context: &Context,
    side: &TestedStack,
    options: &TestOptions,
) -> Result<Option<GpuTests>> {
    let mut tests = side.recipes().flat_map(|recipe| &recipe.tests);
    let is_wanted = |name: &str| options.name.is_none_or(|part| name.contains(part));
    let is_needed = options.build.on_slurm && tests.any(|test| test.gpu && is_wanted(&test.name));
    let (dir, settings) = (context.cache_dir.join("slurm"), &context.site.slurm);
    is_needed
        .then(|| GpuTests::open(&dir, settings, options.keep, context.events.clone()))
        .transpose()
}

fn gpu_for<'a>(
    cases: &[TestCase],
    local: &'a LocalRunner,
    options: &TestOptions<'a>,
) -> GpuAccess<'a> {
    match cases.iter().any(|case| case.gpu).then(|| gpu::detect().absence).flatten() {
        Some(reason) => GpuAccess::Absent { reason, required: options.require_gpu },
        None => GpuAccess::Through { runner: local, at_once: 1 },
    }
}

/// Those of `tested` that `revision` has, with its stack written out under `dir`.
fn side_at(
    context: &Context,
    revision: &str,
    tested: &[Name],
    dir: &std::path::Path,
) -> Result<Option<TestedStack>> {
    let repository = StackRepository::open(context.stack()?.dir())?;
    let found = repository.revision(revision)?;
    let plan = |stack: &Stack| {
        let names = tested.iter().filter(|name| stack.spec(name.as_str()).is_some());
        let targets: Vec<_> = names.map(Name::to_string).collect();
        let sets: Vec<_> =
            context.options.sets.iter().filter(|set| has_option(stack, set)).cloned().collect();
        let request = PlanRequest { sets: &sets, ..context.request(&targets, false) };
        (!targets.is_empty()).then(|| plan::plan(stack, &request)).transpose()
    };
    // Planned from git first, so that an error names the revision, and no temporary file.
    if let Some(Err(Refused(mut problems))) = found.stack()?.as_ref().map(plan) {
        problems.push(Diagnostic::error(format!("the baseline {revision} cannot be built")));
        bail!(Refused(problems));
    }
    let Some(plan) = plan(&found.extract(dir)?)? else { return Ok(None) };
    Ok(Some(TestedStack::new(Selection::new(plan, context.root()?)?, false)))
}

/// Whether the stack has the option that `PACKAGE.OPTION=VALUE` sets.
fn has_option(stack: &Stack, set: &str) -> bool {
    let named = set.split_once('=').and_then(|(key, _)| key.rsplit_once('.'));
    named.is_some_and(|(package, option)| {
        stack.spec(package).is_some_and(|spec| spec.written.options.contains_key(option))
    })
}
