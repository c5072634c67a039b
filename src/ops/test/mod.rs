//! `test`: builds what is missing, runs the tests, and perhaps compares with another revision.

pub mod baseline;
pub mod junit;
mod options;
mod report;
mod scope;
mod tested_stack;

use std::path::Path;

use anyhow::{Result, bail};

use self::{
    baseline::{BaselineComparison, MetricChange},
    scope::{Skipping, StackChange, sets_for},
    tested_stack::TestedStack,
};
pub use self::{options::TestOptions, report::TestReport, scope::LeftOut};
use crate::{
    model::{Diagnostic, Name, Refused},
    plan,
    plan::{Plan, PlanRequest, Planned},
    slurm::GpuTests,
    spec::Stack,
    sys::gpu,
    testing::{GpuAccess, LocalRunner, Suite, TestCase, TestResult, TestVerdict},
    workspace::{
        Context, Selection,
        revision::{Revision, StackRepository},
    },
};

/// With a baseline, no `targets` means all that differs from it.
pub fn test(
    context: &Context,
    targets: &[String],
    options: &TestOptions<'_>,
) -> Result<TestReport> {
    let Some(name) = options.baseline else {
        let (current, left_out) = select(context, targets, options)?;
        check_name(current.planned(), options.name)?;
        return Ok(TestReport::new(run(context, options, current, None)?.0, left_out, None));
    };
    let repository = StackRepository::open(&context.stack_dir()?)?;
    let revision = repository.revision(name)?;
    let change = StackChange::since(context, &revision)?;
    let (mut affected, mut left_out) = (Vec::new(), Vec::new());
    if targets.is_empty() {
        let skipping = Skipping::new(context, &change.plan, options.skip)?;
        change.refuse_new_faults(&skipping)?;
        check_name(change.plan.packages().iter(), options.name)?;
        let mut names = change.affected();
        left_out = skipping.remove_from(&mut names);
        affected.extend(names.iter().map(Name::to_string));
        if affected.is_empty() {
            return Ok(TestReport::new(
                Vec::new(),
                left_out,
                Some(BaselineComparison::new(name, change, &[])),
            ));
        }
        context.events.note(format!("the change reaches {}", affected.join(", ")));
    }
    let (current, more) =
        select(context, if targets.is_empty() { &affected } else { targets }, options)?;
    left_out.extend(more);
    if !targets.is_empty() {
        check_name(current.planned(), options.name)?;
    }
    // Both are planned before either is built, so that a refusal comes first.
    let scratch = tempfile::tempdir()?;
    let compared = match targets {
        [] => sound_in_baseline(context, &revision, &current.tested)?,
        _ => current.tested.clone(),
    };
    let earlier = baseline_stack(context, &revision, &compared, scratch.path())?;
    let comparison = BaselineComparison::new(name, change, &current.tested);
    let (results, comparison) = run(context, options, current, Some((comparison, earlier)))?;
    Ok(TestReport::new(results, left_out, comparison))
}

fn select(
    context: &Context,
    targets: &[String],
    options: &TestOptions<'_>,
) -> Result<(TestedStack, Vec<LeftOut>)> {
    let mut stack = TestedStack::new(context.select(targets)?, options.deps);
    let left_out =
        Skipping::new(context, &stack.selection.plan, options.skip)?.remove_from(&mut stack.tested);
    Ok((stack, left_out))
}

/// Builds and tests `current`, and then fills in the comparison with the baseline's stack.
fn run(
    context: &Context,
    options: &TestOptions<'_>,
    mut current: TestedStack,
    baseline: Option<(BaselineComparison, Option<TestedStack>)>,
) -> Result<(Vec<TestResult>, Option<BaselineComparison>)> {
    current.selection.plan.warnings.iter().for_each(|it| context.events.report(it.clone()));
    let cluster = cluster_for(context, &current, options)?;
    current.build(context, options)?;

    let cases = current.cases(context, options);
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
    let compared =
        baseline.map(|(comparison, earlier)| run.compare(comparison, earlier, &mut results));
    Ok((results, compared.transpose()?))
}

/// The work tree's stack, once its tests have run.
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
        comparison: BaselineComparison,
        mut earlier: Option<TestedStack>,
        results: &mut [TestResult],
    ) -> Result<BaselineComparison> {
        let Self { context, options, suite, current, cases } = self;
        let revision = &comparison.revision;
        context.events.note(format!("building and testing the baseline, {revision}"));
        if let Some(earlier) = &mut earlier {
            earlier.selection.refresh()?;
            earlier.build(context, options)?;
        }
        let old_cases =
            earlier.as_ref().map_or(Vec::new(), |earlier| earlier.cases(context, options));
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
            tests: baseline::test_changes(&old_results, results, &|name| comparison.changes(name)),
            metrics,
            files: earlier.map_or(Ok(Vec::new()), |it| {
                baseline::file_changes(&it.selection, &current.selection)
            })?,
            ..comparison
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
fn check_name<'a>(
    packages: impl Iterator<Item = &'a Planned> + Clone,
    wanted: Option<&str>,
) -> Result<(), Refused> {
    let names = || packages.clone().flat_map(|it| &it.recipe.tests).map(|test| test.name.as_str());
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
    stack: &TestedStack,
    options: &TestOptions,
) -> Result<Option<GpuTests>> {
    let mut tests = stack.recipes().flat_map(|recipe| &recipe.tests);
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

/// Plans those of `names` that the baseline's `stack` has, if it has any.
fn plan_baseline(
    context: &Context,
    stack: &Stack,
    names: &[Name],
) -> Result<Option<Plan>, Refused> {
    let names = names.iter().filter(|name| stack.spec(name.as_str()).is_some());
    let targets: Vec<_> = names.map(Name::to_string).collect();
    let sets = sets_for(context, stack);
    let request = PlanRequest { sets: &sets, ..context.request(&targets, false) };
    (!targets.is_empty()).then(|| plan::plan(stack, &request)).transpose()
}

/// Leaves out the packages that the baseline refuses, so that a change which mends one can pass.
fn sound_in_baseline(
    context: &Context,
    revision: &Revision<'_>,
    tested: &[Name],
) -> Result<Vec<Name>> {
    let Some(stack) = revision.stack()? else { return Ok(Vec::new()) };
    let (mut sound, mut groups) = (Vec::new(), vec![tested]);
    while let Some(group) = groups.pop() {
        match (plan_baseline(context, &stack, group), group) {
            (Ok(_), _) => sound.extend_from_slice(group),
            (Err(_), [name]) => context.events.report(Diagnostic::warning(format!(
                "{name} has a fault at {}, so its tests count as new",
                revision.name
            ))),
            (Err(_), _) => groups.extend(group.chunks(group.len().div_ceil(2)).rev()),
        }
    }
    Ok(sound)
}

/// Those of `tested` that `revision` has, with its stack written out under `dir`.
fn baseline_stack(
    context: &Context,
    revision: &Revision<'_>,
    tested: &[Name],
    dir: &Path,
) -> Result<Option<TestedStack>> {
    let plan = |stack: &Stack| plan_baseline(context, stack, tested);
    // Planned from git first, so that an error names the revision, and no temporary file.
    match revision.stack()?.as_ref().map(plan) {
        None | Some(Ok(None)) => return Ok(None),
        Some(Ok(Some(_))) => {}
        Some(Err(Refused(mut problems))) => {
            problems
                .push(Diagnostic::error(format!("the baseline {} cannot be built", revision.name)));
            bail!(Refused(problems));
        }
    }
    let Some(plan) = plan(&revision.extract(dir)?)? else { return Ok(None) };
    Ok(Some(TestedStack::new(Selection::new(plan, context.root()?)?, false)))
}
