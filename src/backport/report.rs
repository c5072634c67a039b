//! The finished backport: its edits, each step with its cause, and every reason against it.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use serde::Serialize;

use super::{
    apply::AppliedSteps,
    fixes::copy_rule,
    inputs::MergeSide,
    left::{self, LeftBehind, LeftKind, commits_of},
    outcome::StepOutcome,
    remedies::forbidden,
    steps::{BackportStep, BackportSteps, short_id},
    trial::Backporter,
};
use crate::{
    model::{Diagnostic, FieldChange, Name, Recipe, Refused, Version},
    plan::{
        Plan, Violation,
        diff::{DiffSide, diff},
        resolve_stack,
    },
    spec::{EditedFiles, Edits, STACK_FILE, Stack},
};

#[derive(Default)]
pub struct Backport {
    pub report: BackportReport,
    /// Only those that change a file.
    pub edits: Edits,
    /// The recipes whose patches meet sources that they may never have met.
    pub to_verify: Vec<Arc<Recipe>>,
    /// Why it must not be made. Empty if it may.
    pub reasons: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct BackportReport {
    pub steps: Vec<StepReport>,
    /// The conflicts that were copied, since a step relies on them.
    pub rules: Vec<String>,
    pub rebuild: BTreeSet<Name>,
    pub left: Vec<LeftBehind>,
}

#[derive(Clone, Debug, Serialize)]
pub struct StepReport {
    /// A package, or a field of `stack.toml`.
    pub name: String,
    pub kind: StepKind,
    pub from: Option<String>,
    pub to: Option<String>,
    pub patch: Option<String>,
    /// The commit or checksum that the package's source moves to, as a `fixed-by` gives it.
    pub source: Option<String>,
    pub named: bool,
    /// Whether it is what one commit or range changed.
    pub picked: bool,
    pub because: Vec<String>,
    /// The last commit that changed what the step brings.
    pub revision: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepKind {
    Move,
    Add,
    Remove,
    /// The same version, with changes to its spec or its files.
    Update,
    Patch,
    Source,
    Setting,
}

pub fn conclude(job: &Backporter<'_>, steps: &BackportSteps, reasons: Vec<Diagnostic>) -> Backport {
    let mut done = Backport { reasons, ..Backport::default() };
    if let Err(Refused(problems)) = fill(job, steps, &mut done) {
        done.reasons.extend(problems);
    }
    done
}

fn fill(job: &Backporter<'_>, steps: &BackportSteps, done: &mut Backport) -> Result<(), Refused> {
    let (inputs, was_solved) = (job.inputs, done.reasons.is_empty());
    let applied = job.applier.apply(steps);
    let mut edits = applied.edits.clone();
    let moved = job.applier.edited_stack(&edits)?;
    let mut relied_on: BTreeSet<_> =
        job.trial(steps).outdated.iter().map(|it| it.rule.clone()).collect();
    for (step, outcome) in &applied.outcomes {
        let needs = needs_mended_by(job, steps, step);
        let because: Vec<_> = needs.iter().map(|need| need.diagnostic.message.clone()).collect();
        relied_on.extend(needs.into_iter().map(|need| need.rule));
        if !outcome.edits.is_empty() {
            let cause = match step.change().filter(|_| because.is_empty()) {
                Some(change) => format!("{} changes it", short_id(&change.commit)),
                None => because.join("\n"),
            };
            done.reasons.extend(
                forbidden(job, step, &outcome.versions).map(|it| it.note("because", cause)),
            );
            done.report.steps.extend(step_reports(job, step, outcome, because));
        }
        done.reasons.extend(outcome.obstacles.iter().cloned());
    }
    done.reasons.extend(picked_falls(job, &applied, &moved));
    for imported in job.conflicts.iter().filter(|imported| relied_on.contains(&imported.rule())) {
        if let Some(copied) =
            copy_rule(&EditedFiles { files: inputs.files, edits: &edits }, &moved, imported)
        {
            edits.extend(copied);
            let owner = imported.owner.as_ref().map_or(STACK_FILE, Name::as_str);
            done.report.rules.push(format!("{owner}: {}", imported.conflict.value.when.get()));
        }
    }
    edits.retain(|path, edit| inputs.changes(inputs.files, path, edit));

    let stack = job.applier.edited_stack(&edits)?;
    let result = resolve_stack(&stack, &job.planning, &[]);
    let faults = job.target.new_faults(&result);
    done.reasons.extend(faults.problems);
    if was_solved {
        done.reasons.extend(faults.needs.into_iter().map(|need| need.diagnostic));
    }
    done.warnings = faults.warnings;
    let mut left = left::left_of_picks(job, steps, &stack);
    done.reasons.extend(picks_of_absent_packages(&applied, &left));
    check_decisions(job, done);
    left.extend(left::later_edits(job, steps));
    if edits.is_empty() {
        done.report = BackportReport { left, ..BackportReport::default() };
        return Ok(());
    }
    let (before, after) = (&job.target.plan, &result.plan);
    let old = DiffSide { stack: inputs.branch, plan: before };
    done.report.rebuild = diff(Some(old), Some(DiffSide { stack: &stack, plan: after })).rebuild;
    let files = EditedFiles { files: inputs.files, edits: &edits };
    done.report.left = [left::left_of_commits(job, steps, &files, &stack), left].concat();
    done.report.steps.sort_by_key(|step| {
        let is_move = step.kind < StepKind::Patch;
        let dependents_first = Reverse(after.position(&step.name).filter(|_| is_move));
        (!step.named, !is_move, step.kind == StepKind::Setting, dependents_first)
    });
    done.to_verify = newly_patched(before, after);
    done.edits = edits;
    Ok(())
}

/// The rules that would be broken without `step`. None for one that is named.
fn needs_mended_by(
    job: &Backporter<'_>,
    steps: &BackportSteps,
    step: &BackportStep,
) -> Vec<Violation> {
    if job.named.contains(step) {
        return Vec::new();
    }
    let (with, without) = (job.trial(steps), job.trial(&job.without(steps, step)));
    let mended =
        without.needs.iter().filter(|need| with.needs.iter().all(|left| left.rule != need.rule));
    mended.cloned().collect()
}

fn step_reports(
    job: &Backporter<'_>,
    step: &BackportStep,
    outcome: &StepOutcome,
    mut because: Vec<String>,
) -> Vec<StepReport> {
    let is_taken = |setting: &FieldChange| job.inputs.request.take.contains(&setting.field);
    let named = job.named.contains(step) || outcome.settings.iter().any(is_taken);
    if because.is_empty() {
        let cause = match step {
            _ if named && step.change().is_some() => "picked",
            _ if named => "named",
            BackportStep::Setting { .. } => "it changed, and only moved packages use it",
            BackportStep::Pick { .. } => "a needed edit builds on it",
            _ => "the stack is faulty without it",
        };
        because.push(cause.into());
    }
    let revision = step.change().map(|change| &change.commit);
    let revision = revision.or_else(|| commits_of(job, step).last().map(|commit| &commit.id));
    let [from, to] = outcome.versions.each_ref().map(|it| it.as_ref().map(Version::to_string));
    let (kind, patch, source) = match step {
        BackportStep::Patch { patch, .. } => (StepKind::Patch, Some(patch.clone()), None),
        BackportStep::Source { id, .. } => (StepKind::Source, None, Some(id.clone())),
        _ if step.package().is_none() => (StepKind::Setting, None, None),
        _ if from.is_none() => (StepKind::Add, None, None),
        _ if to.is_none() => (StepKind::Remove, None, None),
        _ if from == to => (StepKind::Update, None, None),
        _ => (StepKind::Move, None, None),
    };
    let report = |name: String, from, to| StepReport {
        name,
        kind,
        from,
        to,
        patch: patch.clone(),
        source: source.clone(),
        named,
        picked: step.change().is_some(),
        because: because.clone(),
        revision: revision.unwrap_or(&job.inputs.history.log.base).clone(),
    };
    match step.package() {
        Some(package) => vec![report(package.to_string(), from, to)],
        None => {
            outcome.settings.iter().cloned().map(|it| report(it.field, it.old, it.new)).collect()
        }
    }
}

/// A pick of a revert may lower a version, but only if `--take` says so.
fn picked_falls(job: &Backporter<'_>, applied: &AppliedSteps, result: &Stack) -> Vec<Diagnostic> {
    let picks = applied.effective().filter(|(step, _)| step.change().is_some());
    let packages: BTreeSet<_> = picks.filter_map(|(step, _)| step.package()).collect();
    let refusal = |name: &Name| {
        let (from, to) = (job.inputs.branch_version(name)?, result.spec(name.as_str())?.version()?);
        let field = format!("{name}.version");
        let is_refused = job.inputs.history.timeline(name).falls(from, to)
            && job.inputs.decision(&field) != Some(MergeSide::Theirs);
        let refusal = Diagnostic::error(format!("{name} would fall from {from} to {to}"));
        is_refused.then(|| {
            refusal.help(format!("allow it with --take {field}, or leave it with --keep {field}"))
        })
    };
    packages.into_iter().filter_map(refusal).collect()
}

/// A pick may change absent packages among others, but not those alone: it would do nothing.
fn picks_of_absent_packages(applied: &AppliedSteps, left: &[LeftBehind]) -> Vec<Diagnostic> {
    let does_nothing = |absent: &&LeftBehind| {
        let mut own = applied
            .outcomes
            .iter()
            .filter(|(step, _)| step.change().is_some_and(|it| it.commit == absent.revision));
        own.all(|(_, outcome)| outcome.edits.is_empty() && !outcome.withheld.is_empty())
    };
    let absent = left.iter().filter(|left| left.kind == LeftKind::Absent).filter(does_nothing);
    let refusal = |LeftBehind { name, revision, .. }: &LeftBehind| {
        Diagnostic::error(format!(
            "{} changes {name}, which this branch does not have",
            short_id(revision)
        ))
        .help(format!("name {name} to bring it; if it was renamed, pick that commit as well"))
    };
    absent.map(refusal).collect()
}

/// A decision that names nothing is a typing error. One that is merely not needed is harmless,
/// and is what a second run of the same command gives.
fn check_decisions(job: &Backporter<'_>, done: &mut Backport) {
    let (inputs, history) = (job.inputs, job.inputs.history);
    let used = inputs.used_decisions.borrow();
    let at_tip = history.settings(&history.log.tip);
    let groups = inputs.branch.settings.flags.keys().chain(at_tip.flags.keys());
    let groups: Vec<_> = groups.map(|group| format!("flags.{group}")).collect();
    let picks_settings =
        job.named.iter().any(|step| matches!(step, BackportStep::PickSettings { .. }));
    let tables = ["stack.", "gpu.", "options.", "conflict."];
    let decisions = inputs.request.take.iter().chain(inputs.request.keep);
    for field in decisions.filter(|field| !used.contains(*field)) {
        let ends = field.match_indices('.').map(|(dot, _)| dot).chain([field.len()]);
        let is_known = ends.into_iter().any(|end| inputs.branch.spec(&field[..end]).is_some())
            || field.contains('/')
            || groups.contains(field)
            || (picks_settings && tables.iter().any(|table| field.starts_with(table)));
        if is_known {
            done.warnings
                .push(Diagnostic::warning(format!("there was nothing to decide about `{field}`")));
        } else {
            done.reasons.push(
                Diagnostic::error(format!("`{field}` is nothing to take or keep")).suggest(
                    field,
                    groups.iter().map(String::as_str).chain(["gpu.archs"]),
                    "name flags.NAME, gpu.archs, or the field or file that a refusal gave",
                ),
            );
        }
    }
}

fn newly_patched(before: &Plan, after: &Plan) -> Vec<Arc<Recipe>> {
    let recipes = after.packages().iter().map(|package| &package.recipe);
    let is_new = |recipe: &&Arc<Recipe>| {
        before.get(recipe.name.as_str()).is_none_or(|old| {
            let changes = recipe.changes_since(&old.recipe);
            changes.iter().any(|change| {
                change.field.starts_with("source.") || change.field.starts_with("patch.")
            })
        })
    };
    recipes.filter(|recipe| !recipe.patches.is_empty()).filter(is_new).cloned().collect()
}
