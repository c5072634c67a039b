//! `check`.

use anyhow::Result;

use crate::{
    plan::{self, Plan},
    workspace::Context,
};

/// Plans the named specs, or every one. Warnings are in the plan.
pub fn check(context: &Context, targets: &[String]) -> Result<Plan> {
    Ok(plan::plan(&context.stack()?, &context.request(targets, true))?)
}
