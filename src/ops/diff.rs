//! `diff`: what differs between two revisions, and what that costs.

use anyhow::Result;
use serde::Serialize;

pub use crate::plan::diff::{Diff, PackageDiff};
use crate::{
    model::{Diagnostic, Refused, Severity},
    plan::{Plan, Resolution, diff, diff::DiffSide, resolve_stack},
    schedule::forecast::Forecast,
    spec::Stack,
    workspace::{Context, revision::StackRepository},
};

#[derive(Serialize)]
pub struct RevisionDiff {
    pub old: String,
    /// `None` for the work tree.
    pub new: Option<String>,
    #[serde(flatten)]
    pub diff: Diff,
    /// For the rebuild set, if any of it has been built before.
    pub estimate: Option<Forecast>,
    /// What `check` would say of the new side, and the faults of the old one.
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
}

pub fn diff(context: &Context, old: &str, new: Option<&str>) -> Result<RevisionDiff> {
    let repository = StackRepository::open(&context.stack_dir()?)?;
    let old_revision = repository.revision(old)?;
    let new_stack = match new {
        Some(new) => repository.revision(new)?.stack()?,
        None => Some(context.stack()?),
    };
    let old_stack = old_revision.stack()?;
    if old_stack.is_none() && new_stack.is_none() {
        return Err(old_revision.no_stack().refuse().into());
    }
    let mut warnings = Vec::new();
    let resolved = |stack: &Stack| resolve_stack(stack, &context.request(&[], true), &[]);
    // Nobody can mend an old revision, so its faults only warn, and its broken rules go unmentioned.
    let old_plan = old_stack.as_ref().map(resolved).map(|Resolution { plan, findings, .. }| {
        warnings.extend(findings.problems.into_iter().filter(Diagnostic::is_error));
        plan
    });
    let new_plan = new_stack.as_ref().map(resolved).map(|Resolution { plan, findings, .. }| {
        let is_faulty = findings.problems.iter().any(Diagnostic::is_error);
        let found = findings.into_diagnostics();
        if is_faulty {
            return Err(Refused(found));
        }
        warnings.extend(found);
        Ok(plan)
    });
    let new_plan = new_plan.transpose()?;
    warnings.iter_mut().for_each(|found| found.severity = Severity::Warning);

    let diff = diff::diff(planned(&old_stack, &old_plan), planned(&new_stack, &new_plan));
    let packages = new_plan.iter().flat_map(Plan::packages).map(|package| &*package.recipe);
    let rebuilt: Vec<_> = packages.filter(|recipe| diff.rebuild.contains(&recipe.name)).collect();
    let budget = context.budget();
    let estimate = context.forecast(&rebuilt, &budget)?;
    Ok(RevisionDiff { old: old.into(), new: new.map(Into::into), diff, estimate, warnings })
}

fn planned<'a>(stack: &'a Option<Stack>, plan: &'a Option<Plan>) -> Option<DiffSide<'a>> {
    Some(DiffSide { stack: stack.as_ref()?, plan: plan.as_ref()? })
}
