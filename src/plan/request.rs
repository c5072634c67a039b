use crate::{config::RuleSettings, model::Host};

/// What to plan of a stack, and for which machine.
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
