//! `check`.

mod requires_dist;

use anyhow::Result;

use crate::{
    model::{Diagnostic, Name, Refused},
    plan::{self, Plan},
    workspace::Context,
};

pub struct Checked {
    /// With the warnings.
    pub plan: Plan,
    /// The Python packages whose own requirements are unknown until they are fetched or built.
    pub unread: Vec<Name>,
}

/// Plans the named specs, or every one, and holds Python packages to their own requirements.
pub fn check(context: &Context, targets: &[String]) -> Result<Checked> {
    let stack = context.stack()?;
    let mut plan = plan::plan(&stack, &context.request(targets, true))?;
    let (problems, unread) = requires_dist::check(context, &stack, &plan)?;
    plan.warnings.splice(0..0, problems);
    if plan.warnings.iter().any(Diagnostic::is_error) {
        Err(Refused(plan.warnings.clone()))?;
    }
    Ok(Checked { plan, unread })
}
