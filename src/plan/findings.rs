//! What is wrong with a stack.

use std::collections::HashSet;

use crate::model::{Diagnostic, Name};

#[derive(Clone, Debug, Default)]
pub struct PlanFindings {
    /// Faults that only an edit mends, and warnings about them.
    pub problems: Vec<Diagnostic>,
    pub violations: Vec<Violation>,
}

/// A broken rule, which another version, patch, spec or flag group may mend.
#[derive(Clone, Debug)]
pub struct Violation {
    pub rule: Rule,
    /// The packages whose versions or options break it.
    pub packages: Vec<Name>,
    pub diagnostic: Diagnostic,
}

/// Which rule is broken. It holds no place, and no package's version, so that it is the same in
/// every revision that breaks it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    MissingSpec {
        package: Name,
        dependency: Name,
    },
    MissingFlags {
        package: Name,
        group: String,
    },
    Range {
        package: Name,
        dependency: Name,
        range: String,
    },
    Tie {
        package: Name,
        dependency: Name,
        option: String,
    },
    /// `owner` is `None` for one of `stack.toml`.
    Conflict {
        owner: Option<Name>,
        when: String,
        fixed_by: Option<String>,
    },
    /// `id` names the rule, and what it is about where one rule can be broken twice.
    BuiltIn {
        id: String,
    },
}

impl PlanFindings {
    pub(super) fn report(&mut self, problem: Diagnostic) {
        self.problems.push(problem);
    }

    pub(super) fn violate(&mut self, rule: Rule, packages: Vec<Name>, diagnostic: Diagnostic) {
        self.violations.push(Violation { rule, packages, diagnostic });
    }

    /// Those that are not among `before`.
    pub fn since(mut self, before: &Self) -> Self {
        let rules: HashSet<_> = before.violations.iter().map(|violation| &violation.rule).collect();
        let messages: HashSet<_> = before.problems.iter().map(|problem| &problem.message).collect();
        self.violations.retain(|violation| !rules.contains(&violation.rule));
        self.problems.retain(|problem| !messages.contains(&problem.message));
        self
    }

    /// Errors before warnings, each kind in the order of files and lines, and none twice.
    pub fn into_diagnostics(self) -> Vec<Diagnostic> {
        let position = |found: &Diagnostic| {
            let place = found.labels.first().map(|label| &label.place);
            (found.severity, place.map(|place| (place.file.path.clone(), place.span.start)))
        };
        let mut all = self.problems;
        all.extend(self.violations.into_iter().map(|violation| violation.diagnostic));
        all.sort_by_cached_key(position);
        let mut reported = HashSet::new();
        all.retain(|found| reported.insert((found.message.clone(), position(found).1)));
        all
    }
}
