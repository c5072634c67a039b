//! What a set of steps would newly break.

use std::{collections::HashSet, rc::Rc};

use super::{BackportSteps, Backporter, EditedFiles, Edits};
use crate::{
    model::{Diagnostic, Name, Refused},
    plan::{ImportedConflict, Plan, PlanRequest, Resolution, Rule, Violation, resolve_stack},
    spec::Stack,
};

/// What is wrong with the branch alone, which is no backport's business.
pub struct TargetBranch {
    pub plan: Plan,
    written: HashSet<Rule>,
    lent: HashSet<Rule>,
    problems: HashSet<String>,
}

#[derive(Default)]
pub struct TrialPlan {
    /// The rules that are newly broken, absent specs and flag groups first.
    pub needs: Vec<Violation>,
    /// New faults of other kinds.
    pub problems: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

impl TargetBranch {
    pub fn new(branch: &Stack, request: &PlanRequest<'_>, lent: &[ImportedConflict]) -> Self {
        let Resolution { plan, findings, lent } = resolve_stack(branch, request, lent);
        let errors = |violations: &[Violation]| {
            let errors = violations.iter().filter(|violation| violation.diagnostic.is_error());
            errors.map(|violation| violation.rule.clone()).collect()
        };
        let (written, lent) = (errors(&findings.violations), errors(&lent));
        let problems = findings.into_diagnostics().into_iter().map(|found| found.message).collect();
        Self { plan, written, lent, problems }
    }

    pub fn news(&self, resolution: &Resolution) -> TrialPlan {
        let written = resolution
            .findings
            .violations
            .iter()
            .filter(|found| !self.written.contains(&found.rule));
        let is_known = |found: &&Violation| {
            self.written.contains(&found.rule) || self.lent.contains(&found.rule)
        };
        let (mut needs, warnings): (Vec<_>, Vec<_>) = written
            .chain(
                resolution
                    .lent
                    .iter()
                    .filter(|found| !is_known(found) && found.diagnostic.is_error()),
            )
            .cloned()
            .partition(|found| found.diagnostic.is_error());
        needs.sort_by(|a, b| a.rule.cmp(&b.rule));
        needs.dedup_by(|a, b| a.rule == b.rule);
        let others = resolution
            .findings
            .problems
            .iter()
            .cloned()
            .chain(warnings.into_iter().map(|found| found.diagnostic));
        let (problems, warnings) = others
            .filter(|found| !self.problems.contains(&found.message))
            .partition(Diagnostic::is_error);
        TrialPlan { needs, problems, warnings }
    }
}

impl Backporter<'_> {
    pub(super) fn trial(&self, steps: &BackportSteps) -> Rc<TrialPlan> {
        let mut trials = self.trials.borrow_mut();
        let trial = trials.entry(steps.clone()).or_insert_with(|| {
            let mut trial = match self.edited_stack(&self.apply(steps)) {
                Ok(stack) => self.baseline.news(&resolve_stack(&stack, &self.planning, &self.lent)),
                Err(Refused(problems)) => TrialPlan { problems, ..TrialPlan::default() },
            };
            trial.needs.retain(|need| !self.is_reworded(&need.rule));
            Rc::new(trial)
        });
        trial.clone()
    }

    /// Whether a later wording of this conflict has a fix, and is judged in its place.
    fn is_reworded(&self, rule: &Rule) -> bool {
        let Rule::Conflict { owner, when, fixed_by: None } = rule else { return false };
        let same = self
            .lent
            .iter()
            .filter(|lent| lent.owner == *owner && lent.conflict.value.when.to_string() == *when);
        let fixes: Vec<_> = same.map(|lent| lent.conflict.value.fixed_by.is_some()).collect();
        !fixes.is_empty() && !fixes.contains(&false)
    }

    /// The stack after `edits`. It reads again only the specs that they touch.
    pub(super) fn edited_stack(&self, edits: &Edits) -> Result<Stack, Refused> {
        let layers = &self.branch.settings.layers;
        let edited_names: HashSet<_> = edits
            .keys()
            .filter(|path| layers.iter().any(|layer| path.parent() == Some(&layer.dir)))
            .filter_map(|path| path.file_stem()?.to_str())
            .collect();
        let untouched = |name: &Name| {
            let spec =
                self.branch.specs.get(name).filter(|_| !edited_names.contains(name.as_str()))?;
            let mut sources = spec.local_sources.iter().flatten();
            let shares_a_file =
                sources.any(|source| edits.keys().any(|path| path.starts_with(&source.path)));
            let has_new_patch =
                spec.patch_files.iter().flatten().any(|patch| edits.contains_key(&patch.path));
            (!shares_a_file && !has_new_patch).then(|| spec.clone())
        };
        Stack::load_reusing(&EditedFiles { files: self.files, edits }, self.branch.dir(), untouched)
    }
}
