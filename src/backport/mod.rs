//! Brings packages and single changes from another branch, with the least else that they need.
//! `docs/backport.md` states the rules. Nothing here writes a file.
//!
//! The command line becomes a set of steps (`named`, `picks`). A set is tried by making its edits in
//! memory (`apply`) and resolving the stack that results (`trial`). `search` grows the set until no
//! rule is newly broken, then prunes it. Whatever forbids a step, such as a field that both sides
//! changed or a frozen version, is only collected on the way, so that a refusal can give all its
//! reasons (`report`).

mod apply;
mod conflicts;
mod field;
mod fixes;
mod flags;
mod history;
mod inputs;
mod left;
mod merge;
mod named;
mod named_files;
mod outcome;
mod package;
mod picks;
mod remedies;
mod renames;
mod report;
mod search;
mod sequence;
mod settings;
mod sources;
mod steps;
mod timeline;
mod trial;

use std::{cell::RefCell, io};

pub use history::{ChangedFile, Commit, RefHistory, RefLog, Revisions};
pub use inputs::{BackportRequest, quoted};
pub use left::{LeftBehind, LeftKind};
pub use report::{Backport, BackportReport, StepKind, StepReport};
pub use steps::short_id;

use self::{
    apply::StepApplier,
    inputs::BackportInputs,
    trial::{Backporter, TargetBranch},
};
use crate::{
    plan::PlanRequest,
    spec::{Stack, StackFiles},
};

/// `branch` is the stack in `files`. The result is never refused for what the branch had wrong.
pub fn backport(
    files: &dyn StackFiles,
    branch: &Stack,
    history: &RefHistory<'_>,
    planning: &PlanRequest<'_>,
    request: &BackportRequest<'_>,
) -> io::Result<Backport> {
    let inputs =
        &BackportInputs { files, branch, history, request, used_decisions: RefCell::default() };
    let planning = PlanRequest { targets: &[], all: true, ..*planning };
    let conflicts = conflicts::all_conflicts(branch, history)?;
    let target = TargetBranch::new(branch, &planning, &conflicts);
    let (applier, mut reasons) = (StepApplier::new(inputs), Vec::new());
    let named = named::named_steps(inputs, &applier, &mut reasons);
    let job = Backporter {
        inputs,
        applier,
        planning,
        conflicts,
        target,
        named,
        trials: RefCell::default(),
    };
    let mut steps = search::search(&job, &mut reasons);
    flags::share_flags(&job, &mut steps, &mut reasons);
    Ok(report::conclude(&job, &steps, reasons))
}

/// Whether picking the picks of `history` would change nothing in `branch`, the stack in `files`.
/// `None` if the branch has nothing that they change.
pub fn has_picks(files: &dyn StackFiles, branch: &Stack, history: &RefHistory<'_>) -> Option<bool> {
    let request = &BackportRequest::default();
    let inputs =
        &BackportInputs { files, branch, history, request, used_decisions: RefCell::default() };
    let steps = history.log.picks.iter().flat_map(|pick| picks::steps_of(inputs, pick).steps);
    let applied = StepApplier::new(inputs).apply(&steps.collect());
    let mut has = None;
    for (step, outcome) in &applied.outcomes {
        let is_newer_here = match (step.package(), &outcome.versions) {
            (Some(package), [Some(ours), Some(theirs)]) => {
                history.timeline(package).falls(ours, theirs)
            }
            _ => false,
        };
        let would_change = !outcome.edits.is_empty() || !outcome.obstacles.is_empty();
        if would_change && !is_newer_here {
            return Some(false);
        }
        has = has.or(outcome.withheld.is_empty().then_some(true));
    }
    has
}
