//! Finds the least steps that mend every need.
//!
//! The search is depth-first: it mends the first need with the first remedy after which all the
//! rest can be mended too. It tries another version only for a failure that its own choice brought
//! about, so needs that have nothing to do with each other add to its time, and do not multiply it.

use std::collections::BTreeSet;

use super::{BackportStep, BackportSteps, Backporter, taken_state};
use crate::{
    model::Diagnostic,
    plan::{Rule, Violation},
};

/// Each trial surveys the whole stack.
const MAX_TRIALS: usize = 4000;

struct Solution {
    steps: BackportSteps,
    ties: Vec<Diagnostic>,
}

struct SearchFailure {
    /// The need that could not be mended.
    rule: Rule,
    reason: Diagnostic,
}

/// Whether a need is still there, although a moved package may word its range anew.
fn is_same_need(a: &Rule, b: &Rule) -> bool {
    match (a, b) {
        (
            Rule::Range { package, dependency, .. },
            Rule::Range { package: other, dependency: its, .. },
        ) => package == other && dependency == its,
        _ => a == b,
    }
}

/// `steps` with `step`, which replaces an earlier move of the same package.
fn with(steps: &BackportSteps, step: &BackportStep) -> BackportSteps {
    let is_replaced = |old: &&BackportStep| matches!((old, step), (BackportStep::Take { package: a, .. }, BackportStep::Take { package: b, .. }) if a == b);
    steps.iter().filter(|old| !is_replaced(old)).chain([step]).cloned().collect()
}

pub fn without(steps: &BackportSteps, step: &BackportStep) -> BackportSteps {
    steps.iter().filter(|other| *other != step).cloned().collect()
}

impl Backporter<'_> {
    /// A need that nothing mends is added to `reasons` and set aside, so that the rest are found too.
    pub(super) fn search(&self, reasons: &mut Vec<Diagnostic>) -> BackportSteps {
        let mut waived = BTreeSet::new();
        loop {
            match self.solve(&self.named, &waived) {
                Ok(Solution { steps, ties }) => {
                    reasons.extend(ties);
                    return self.prune(steps, &waived);
                }
                Err(_) if self.trials.borrow().len() >= MAX_TRIALS => {
                    let message =
                        format!("no way was found among {MAX_TRIALS} combinations of versions");
                    reasons.push(
                        Diagnostic::error(message).help("name more of the packages that must move"),
                    );
                    return self.named.clone();
                }
                Err(failure) => {
                    waived.insert(failure.rule);
                    reasons.push(failure.reason);
                }
            }
        }
    }

    fn solve(
        &self,
        steps: &BackportSteps,
        waived: &BTreeSet<Rule>,
    ) -> Result<Solution, Box<SearchFailure>> {
        let trial = self.trial(steps);
        let Some(need) = trial.needs.iter().find(|need| !waived.contains(&need.rule)) else {
            return Ok(Solution { steps: steps.clone(), ties: Vec::new() });
        };
        let mut dead_end = None;
        for rivals in self.remedies(steps, need) {
            let mut solutions = Vec::new();
            for alternatives in rivals {
                for step in alternatives.into_iter().filter(|step| !steps.contains(step)) {
                    let next = with(steps, &step);
                    if self.trials.borrow().len() >= MAX_TRIALS
                        || self
                            .trial(&next)
                            .needs
                            .iter()
                            .any(|left| is_same_need(&left.rule, &need.rule))
                    {
                        continue;
                    }
                    match self.solve(&next, waived) {
                        Ok(solution) => {
                            solutions.push((step, solution));
                            break;
                        }
                        Err(failure) if trial.needs.iter().any(|old| old.rule == failure.rule) => {
                            return Err(failure);
                        }
                        Err(failure) => _ = dead_end.get_or_insert((step, failure)),
                    }
                }
            }
            if let Some(best) = self.least(need, solutions) {
                return Ok(best);
            }
        }
        Err(Box::new(SearchFailure {
            rule: need.rule.clone(),
            reason: self.unmendable(need, dead_end),
        }))
    }

    /// The solution with the fewest forbidden steps, and then the fewest steps.
    fn least(
        &self,
        need: &Violation,
        mut solutions: Vec<(BackportStep, Solution)>,
    ) -> Option<Solution> {
        let cost = |solution: &Solution| {
            (
                solution.steps.iter().filter(|step| self.forbidden(step).is_some()).count(),
                solution.steps.len(),
            )
        };
        let lowest = solutions.iter().map(|(_, solution)| cost(solution)).min()?;
        solutions.retain(|(_, solution)| cost(solution) == lowest);
        let is_tie = solutions.iter().any(|(_, other)| other.steps != solutions[0].1.steps);
        let choices: Vec<_> = solutions.iter().map(|(step, _)| self.describe(step)).collect();
        let (_, mut best) = solutions.swap_remove(0);
        if is_tie {
            let mut tie = need.diagnostic.clone();
            tie.message = format!("remedies tie for: {}", tie.message);
            tie.notes.retain(|(kind, _)| kind != "help");
            best.ties
                .push(tie.help(format!("name the one to move as well: {}", choices.join(" or "))));
        }
        Some(best)
    }

    fn unmendable(
        &self,
        need: &Violation,
        dead_end: Option<(BackportStep, Box<SearchFailure>)>,
    ) -> Diagnostic {
        let mut reason = need.diagnostic.clone();
        reason.message =
            format!("no revision of {} satisfies a rule: {}", self.history.name, reason.message);
        if let Some((step, failure)) = dead_end {
            reason = reason
                .note("tried", format!("{}, but {}", self.describe(&step), failure.reason.message));
        }
        for package in
            need.packages.iter().filter(|package| taken_state(&self.named, package).is_none())
        {
            let timeline = self.timeline(package);
            if let Some((_, newest)) = timeline.candidates(None).last() {
                reason = reason.note("note", format!("the newest {package} there is {newest}"));
            }
        }
        reason
    }

    /// Drops each unnamed step that nothing needs, and lowers each move as far as it will go.
    fn prune(&self, mut steps: BackportSteps, waived: &BTreeSet<Rule>) -> BackportSteps {
        loop {
            let faults = self.trial(&steps).problems.len();
            let is_sound = |smaller: &BackportSteps| {
                let trial = self.trial(smaller);
                trial.needs.iter().all(|need| waived.contains(&need.rule))
                    && trial.problems.len() <= faults
            };
            let smaller = steps.difference(&self.named).find_map(|step| {
                let rest = without(&steps, step);
                if is_sound(&rest) {
                    return Some(rest);
                }
                let BackportStep::Take { package, .. } = step else { return None };
                let trial = self.trial(&rest);
                let rules: Vec<_> = trial
                    .needs
                    .iter()
                    .map(|need| &need.rule)
                    .filter(|rule| !waived.contains(rule))
                    .collect();
                let version = self.version_after(&steps, package);
                let lower =
                    self.moves(&rest, package, &rules).into_iter().map(|lower| with(&rest, &lower));
                lower
                    .take_while(|lower| self.version_after(lower, package) < version)
                    .find(is_sound)
            });
            match smaller {
                Some(smaller) => steps = smaller,
                None => return steps,
            }
        }
    }
}
