//! What a set of steps would newly break.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    rc::Rc,
};

use super::{
    apply::StepApplier,
    fixes::later_fix_in,
    inputs::BackportInputs,
    steps::{BackportStep, BackportSteps},
};
use crate::{
    model::{Diagnostic, Refused},
    plan::{ImportedConflict, Plan, PlanRequest, Resolution, Rule, Violation, resolve_stack},
    spec::{Stack, is_source_id},
};

/// One backport under way: what it was asked for, and the sets of steps that it has tried.
pub struct Backporter<'a> {
    pub inputs: &'a BackportInputs<'a>,
    pub applier: StepApplier<'a>,
    pub planning: PlanRequest<'a>,
    pub conflicts: Vec<ImportedConflict>,
    pub target: TargetBranch,
    /// The steps that the user asked for, which are never dropped or replaced.
    pub named: BackportSteps,
    pub trials: RefCell<HashMap<BackportSteps, Rc<Trial>>>,
}

/// What is wrong with the branch alone, which is no backport's business.
pub struct TargetBranch {
    pub plan: Plan,
    /// The rules that it breaks: those written in it, and those of the other branch.
    written: HashSet<Rule>,
    imported: HashSet<Rule>,
    problems: HashSet<String>,
}

#[derive(Default)]
pub struct Trial {
    /// The rules that are newly broken, absent specs and flag groups first.
    pub needs: Vec<Violation>,
    /// The conflicts whose `fixed-by` must follow a source that has moved on.
    pub outdated: Vec<Violation>,
    /// New faults of other kinds.
    pub problems: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

impl TargetBranch {
    pub fn new(branch: &Stack, request: &PlanRequest<'_>, conflicts: &[ImportedConflict]) -> Self {
        let Resolution { plan, findings, imported } = resolve_stack(branch, request, conflicts);
        let errors = |violations: &[Violation]| {
            let errors = violations.iter().filter(|violation| violation.diagnostic.is_error());
            errors.map(|violation| violation.rule.clone()).collect()
        };
        let (written, imported) = (errors(&findings.violations), errors(&imported));
        let problems = findings.into_diagnostics().into_iter().map(|found| found.message).collect();
        Self { plan, written, imported, problems }
    }

    /// What `resolution` has wrong, and this branch has not.
    pub fn new_faults(&self, resolution: &Resolution) -> Trial {
        let is_new = |found: &&Violation| !self.written.contains(&found.rule);
        let imported = resolution.imported.iter().filter(|found| {
            is_new(found) && !self.imported.contains(&found.rule) && found.diagnostic.is_error()
        });
        let (mut needs, warnings): (Vec<_>, Vec<_>) = (resolution.findings.violations.iter())
            .filter(is_new)
            .chain(imported)
            .cloned()
            .partition(|found| found.diagnostic.is_error());
        needs.sort_by(|a, b| a.rule.cmp(&b.rule));
        needs.dedup_by(|a, b| a.rule == b.rule);
        let (problems, warnings) = (resolution.findings.problems.iter().cloned())
            .chain(warnings.into_iter().map(|found| found.diagnostic))
            .filter(|found| !self.problems.contains(&found.message))
            .partition(Diagnostic::is_error);
        Trial { needs, outdated: Vec::new(), problems, warnings }
    }
}

impl Backporter<'_> {
    pub fn trial(&self, steps: &BackportSteps) -> Rc<Trial> {
        let mut trials = self.trials.borrow_mut();
        let trial = trials.entry(steps.clone()).or_insert_with(|| {
            let stack = match self.applier.edited_stack(&self.applier.apply(steps).edits) {
                Ok(stack) => stack,
                Err(Refused(problems)) => return Rc::new(Trial { problems, ..Trial::default() }),
            };
            let mut trial =
                self.target.new_faults(&resolve_stack(&stack, &self.planning, &self.conflicts));
            let (outdated, needs) = trial.needs.into_iter().partition(|need| {
                let mut fixed =
                    self.conflicts.iter().filter(|it| later_fix_in(&stack, it).is_some());
                fixed.any(|imported| imported.rule() == need.rule)
            });
            (trial.outdated, trial.needs) = (outdated, needs);
            trial.needs.retain(|need| !self.is_reworded(&need.rule));
            Rc::new(trial)
        });
        trial.clone()
    }

    /// Whether a later wording of this conflict has another fix, and is judged in its place.
    fn is_reworded(&self, rule: &Rule) -> bool {
        let Rule::Conflict { owner, when, fixed_by } = rule else { return false };
        let same = self.conflicts.iter().filter(|imported| {
            imported.owner == *owner && imported.conflict.value.when.to_string() == *when
        });
        let fixes: Vec<_> = same.map(|imported| &imported.conflict.value.fixed_by).collect();
        fixed_by.as_deref().is_none_or(is_source_id)
            && !fixes.is_empty()
            && fixes.iter().all(|fix| fix.is_some() && *fix != fixed_by)
    }

    /// `steps` less `step`. A move takes along what was chosen for the version that it brought.
    pub fn without(&self, steps: &BackportSteps, step: &BackportStep) -> BackportSteps {
        let is_move = matches!(step, BackportStep::Take { .. });
        let goes_with_it = |other: &BackportStep| {
            is_move
                && other.package() == step.package()
                && !matches!(other, BackportStep::Patch { .. })
                && !self.named.contains(other)
        };
        steps.iter().filter(|other| *other != step && !goes_with_it(other)).cloned().collect()
    }

    /// `steps` and `more`, in which a move replaces an earlier move of the same package.
    pub fn with(&self, steps: &BackportSteps, more: &[BackportStep]) -> BackportSteps {
        let mut steps = match more.first() {
            Some(step @ BackportStep::Take { .. }) => self.without(steps, step),
            _ => steps.clone(),
        };
        steps.extend(more.iter().cloned());
        steps
    }
}
