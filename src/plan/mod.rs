//! Stack to Plan: conditions, the graph, compatibility, build systems and hashes. No I/O.
//!
//! `network` links every spec of the stack, `order` picks and sorts those that are wanted, `recipe`
//! resolves each, and `rules` and `compat` judge them. No stage stops at a fault: all report to
//! one [`Findings`], so that a user sees every problem in one run.

mod build_table;
pub mod compat;
mod condition;
pub mod diff;
mod findings;
mod graph;
mod names;
mod network;
mod options;
mod order;
mod recipe;
mod render;
mod rules;
mod sources;
mod survey;
mod systems;
#[cfg(test)]
mod tests;

pub use findings::{Findings, Rule, Violation};
pub use graph::{Plan, Planned};
pub use rules::LentConflict;
pub use survey::{Resolved, Survey, Tool, survey};

use crate::{
    config::RuleSettings,
    model::{Host, Refused},
    spec::Stack,
};

#[derive(Clone, Copy)]
pub struct Request<'a> {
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

pub fn plan(stack: &Stack, request: &Request<'_>) -> Result<Plan, Refused> {
    survey(stack, request, &[]).into_plan()
}
