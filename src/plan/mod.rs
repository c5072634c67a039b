//! Stack to Plan: conditions, the graph, compatibility, build systems and hashes. No I/O.
//!
//! `graph` links every spec of the stack, `order` picks and sorts those that are wanted, `recipe`
//! resolves each, and `rules` and `compat` judge them. No stage stops at a fault: all report to
//! one [`PlanFindings`], so that a user sees every problem in one run.

mod build_table;
pub mod compat;
mod condition;
pub mod diff;
mod findings;
mod graph;
mod host_access;
mod names;
mod options;
mod order;
mod planned;
mod platform;
mod providers;
mod recipe;
mod render;
mod request;
mod resolution;
mod resolved;
mod rules;
mod site;
mod sources;
mod steps;
#[cfg(test)]
mod tests;
mod wheels;

pub use findings::{PlanFindings, Rule, Violation};
pub use options::{PackageOptions, option_values};
pub use planned::{OpenReason, Plan, Planned};
pub use platform::Tool;
pub use providers::Providers;
pub use request::PlanRequest;
pub use resolution::{Resolution, resolve_stack};
pub use resolved::ResolvedPackages;
pub use rules::ImportedConflict;

use crate::{model::Refused, spec::Stack};

pub fn plan(stack: &Stack, request: &PlanRequest<'_>) -> Result<Plan, Refused> {
    resolve_stack(stack, request, &[]).into_plan()
}
