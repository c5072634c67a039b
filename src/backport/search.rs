//! Finds the least steps that mend every need.
//!
//! The search is depth-first: it mends the first need with the first remedy after which all the
//! rest can be mended too. It tries another version only for a failure that its own choice brought
//! about, so needs that have nothing to do with each other add to its time, and do not multiply it.

use std::collections::BTreeSet;

use super::{
    remedies::{Remedy, describe, forbidden, moves, remedies},
    steps::{BackportStep, BackportSteps, taken_state},
    trial::Backporter,
};
use crate::{
    model::Diagnostic,
    plan::{Rule, Violation},
};

/// Each trial resolves the whole stack.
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

/// A need that nothing mends is added to `reasons` and set aside, so that the rest are found too.
pub fn search(job: &Backporter<'_>, reasons: &mut Vec<Diagnostic>) -> BackportSteps {
    let mut waived = BTreeSet::new();
    loop {
        match solve(job, &job.named, &waived) {
            Ok(Solution { steps, ties }) => {
                reasons.extend(ties);
                return prune(job, steps, &waived);
            }
            Err(_) if job.trials.borrow().len() >= MAX_TRIALS => {
                let message =
                    format!("no way was found among {MAX_TRIALS} combinations of versions");
                reasons.push(
                    Diagnostic::error(message).help("name more of the packages that must move"),
                );
                return job.named.clone();
            }
            Err(failure) => {
                waived.insert(failure.rule);
                reasons.push(failure.reason);
            }
        }
    }
}

fn solve(
    job: &Backporter<'_>,
    steps: &BackportSteps,
    waived: &BTreeSet<Rule>,
) -> Result<Solution, Box<SearchFailure>> {
    let trial = job.trial(steps);
    let Some(need) = trial.needs.iter().find(|need| !waived.contains(&need.rule)) else {
        return Ok(Solution { steps: steps.clone(), ties: Vec::new() });
    };
    let mut dead_end = None;
    for rivals in remedies(job, steps, need) {
        let mut solutions = Vec::new();
        for alternatives in rivals {
            for (at, remedy) in alternatives.iter().enumerate() {
                let next = job.with(steps, remedy);
                if remedy.iter().all(|step| steps.contains(step))
                    || job.trials.borrow().len() >= MAX_TRIALS
                    || needs_other_edits(job, &next, remedy, &alternatives[at + 1..])
                    || job.trial(&next).needs.iter().any(|it| is_same_need(&it.rule, &need.rule))
                {
                    continue;
                }
                match solve(job, &next, waived) {
                    Ok(solution) => {
                        solutions.push((remedy[0].clone(), solution));
                        break;
                    }
                    Err(failure) if trial.needs.iter().any(|old| old.rule == failure.rule) => {
                        return Err(failure);
                    }
                    Err(failure) => _ = dead_end.get_or_insert((remedy[0].clone(), failure)),
                }
            }
        }
        if let Some(best) = least(job, need, solutions) {
            return Ok(best);
        }
    }
    Err(Box::new(SearchFailure {
        rule: need.rule.clone(),
        reason: unmendable(job, need, dead_end),
    }))
}

/// Whether `remedy` ends in an edit that does not merge alone, and one of `rest` has it with others.
fn needs_other_edits(
    job: &Backporter<'_>,
    next: &BackportSteps,
    remedy: &Remedy,
    rest: &[Remedy],
) -> bool {
    remedy.last().is_some_and(|edit| {
        edit.change().is_some()
            && rest.iter().any(|other| other.contains(edit))
            && !job.applier.apply(next).outcomes[edit].obstacles.is_empty()
    })
}

/// The solution with the fewest forbidden steps, then the fewest packages, then the fewest steps.
fn least(
    job: &Backporter<'_>,
    need: &Violation,
    mut solutions: Vec<(BackportStep, Solution)>,
) -> Option<Solution> {
    let cost = |Solution { steps, .. }: &Solution| {
        let applied = job.applier.apply(steps);
        let refusals =
            applied.effective().filter_map(|(step, it)| forbidden(job, step, &it.versions));
        let packages: BTreeSet<_> = steps.iter().map(BackportStep::package).collect();
        (refusals.count(), packages.len(), steps.len())
    };
    if solutions.len() > 1 {
        let lowest = solutions.iter().map(|(_, solution)| cost(solution)).min();
        solutions.retain(|(_, solution)| Some(cost(solution)) == lowest);
    }
    let is_tie = solutions.iter().any(|(_, other)| other.steps != solutions[0].1.steps);
    let choices: Vec<_> = solutions.iter().map(|(step, _)| describe(job, step)).collect();
    let (_, mut best) = solutions.into_iter().next()?;
    if is_tie {
        let mut tie = need.diagnostic.clone();
        tie.message = format!("remedies tie for: {}", tie.message);
        tie.notes.retain(|(kind, _)| kind != "help");
        best.ties.push(tie.help(format!("name the one to move as well: {}", choices.join(" or "))));
    }
    Some(best)
}

fn unmendable(
    job: &Backporter<'_>,
    need: &Violation,
    dead_end: Option<(BackportStep, Box<SearchFailure>)>,
) -> Diagnostic {
    let mut reason = need.diagnostic.clone();
    reason.message =
        format!("no revision of {} satisfies a rule: {}", job.inputs.from(), reason.message);
    if let Some((step, failure)) = dead_end {
        reason = reason
            .note("tried", format!("{}, but {}", describe(job, &step), failure.reason.message));
    }
    for package in need.packages.iter().filter(|package| taken_state(&job.named, package).is_none())
    {
        if let Some((_, newest)) = job.inputs.history.timeline(package).candidates(None).last() {
            reason = reason.note("note", format!("the newest {package} there is {newest}"));
        }
    }
    reason
}

/// Drops each unnamed step that nothing needs, and lowers each move as far as it will go.
fn prune(job: &Backporter<'_>, mut steps: BackportSteps, waived: &BTreeSet<Rule>) -> BackportSteps {
    // An edit that no rule needs stays if a needed one does not merge without it.
    let unmerged_picks = |steps: &BackportSteps| {
        let outcomes = job.applier.apply(steps).outcomes.into_iter();
        outcomes.filter(|(step, it)| step.change().is_some() && !it.obstacles.is_empty()).count()
    };
    loop {
        let (faults, unmerged) = (job.trial(&steps).problems.len(), unmerged_picks(&steps));
        let is_sound = |smaller: &BackportSteps| {
            let trial = job.trial(smaller);
            trial.needs.iter().all(|need| waived.contains(&need.rule))
                && trial.problems.len() <= faults
        };
        let smaller = steps.difference(&job.named).find_map(|step| {
            let rest = job.without(&steps, step);
            if is_sound(&rest) && (step.change().is_none() || unmerged_picks(&rest) <= unmerged) {
                return Some(rest);
            }
            let BackportStep::Take { package, .. } = step else { return None };
            let trial = job.trial(&rest);
            let rules = trial.needs.iter().map(|need| &need.rule);
            let rules: Vec<_> = rules.filter(|rule| !waived.contains(rule)).collect();
            let remedies = moves(job, &rest, package, &rules);
            let lower = &remedies[..remedies.iter().position(|remedy| remedy[0] == *step)?];
            let mut lower = lower.iter().map(|remedy| job.with(&rest, remedy));
            lower.find(|lower| is_sound(lower) && unmerged_picks(lower) <= unmerged)
        });
        match smaller {
            Some(smaller) => steps = smaller,
            None => return steps,
        }
    }
}
