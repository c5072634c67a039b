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
mod names;
mod options;
mod order;
mod planned;
mod recipe;
mod render;
mod resolution;
mod rules;
mod sources;
mod steps;
#[cfg(test)]
mod tests;

pub use findings::{PlanFindings, Rule, Violation};
pub use options::{PackageOptions, option_values};
pub use planned::{Plan, Planned};
pub use resolution::{Resolution, ResolvedPackages, Tool, resolve_stack};
pub use rules::ImportedConflict;

use crate::{
    config::RuleSettings,
    model::{Host, Refused},
    spec::Stack,
};

#[derive(Clone, Copy)]
pub struct PlanRequest<'a> {
    /// None means the stack's default.
    pub targets: &'a [String],
    /// Whether no targets means every spec, whatever the stack's default.
    pub all: bool,
    /// Each as `PACKAGE.OPTION=VALUE`.
    pub sets: &'a [String],
    /// In place of the stack's: `80,90`.
    pub archs: Option<&'a str>,
    pub rules: &'a RuleSettings,
    pub host: &'a dyn Host,
}

pub fn plan(stack: &Stack, request: &PlanRequest<'_>) -> Result<Plan, Refused> {
    resolve_stack(stack, request, &[]).into_plan()
}
