//! Flag groups, which a moved package may share with packages that stay.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::{
    inputs::{BackportInputs, MergeSide},
    named::picks_setting,
    settings::{value_at, value_in},
    steps::{BackportStep, BackportSteps, short_id, taken_state},
    trial::Backporter,
};
use crate::{
    model::{Diagnostic, Name},
    spec::{
        Stack, meaning,
        template::{Piece, pieces},
    },
};

/// The groups that a spec names, whether or not the conditions around them hold.
fn groups_in(text: &str) -> BTreeSet<&str> {
    let code = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let group = |piece| {
        if let Piece::Name(name) = piece { str::strip_prefix(name, "flags.") } else { None }
    };
    code.flat_map(pieces).filter_map(group).collect()
}

fn users_of<'a>(stack: &'a Stack, group: &str) -> Vec<&'a Name> {
    let users = stack.specs.values().filter(|spec| groups_in(&spec.file.text).contains(group));
    users.map(|spec| &spec.name).collect()
}

/// Brings each changed group that a moved package uses, where no other package would feel it.
pub fn share_flags(job: &Backporter<'_>, steps: &mut BackportSteps, reasons: &mut Vec<Diagnostic>) {
    let (inputs, history) = (job.inputs, job.inputs.history);
    let Ok(stack) = job.applier.edited_stack(&job.applier.apply(steps).edits) else { return };
    reasons.extend(shared_by_picks(job, steps, &stack));
    // For each group: the newest commit that one of its users comes from, and that user.
    let mut newest = BTreeMap::<String, (usize, String, Option<Name>)>::new();
    for step in &*steps {
        let BackportStep::Take { package, state } = step else { continue };
        let state = &history.timeline(package).states[*state];
        let user = (state.position, state.commit.clone(), Some(package.clone()));
        for group in
            stack.spec(package.as_str()).into_iter().flat_map(|it| groups_in(&it.file.text))
        {
            let known = newest.entry(group.into()).or_insert_with(|| user.clone());
            *known = user.clone().max(known.clone());
        }
    }
    for group in inputs.request.take.iter().filter_map(|field| field.strip_prefix("flags.")) {
        let tip = &history.log.tip;
        newest.entry(group.into()).or_insert_with(|| (history.position(tip), tip.clone(), None));
    }
    for (group, (position, commit, user)) in newest {
        let theirs = value_at(history, &commit, "flags", &group);
        let ours = value_in(&inputs.branch.settings, "flags", &group);
        let is_named = |step| {
            BackportStep::sets_flags(step, &group) || picks_setting(inputs, step, "flags", &group)
        };
        if theirs.is_null() || job.named.iter().any(is_named) {
            continue;
        }
        let side = match inputs.decision(&format!("flags.{group}")) {
            _ if theirs == ours => MergeSide::Ours,
            _ if ours.is_null() && steps.iter().any(|step| step.sets_flags(&group)) => {
                MergeSide::Theirs
            }
            Some(side) => side,
            None if ours.is_null() => MergeSide::Ours,
            None => {
                let mut others = users_of(&stack, &group);
                others.retain(|name| taken_state(steps, name).is_none());
                let change =
                    GroupChange { group: &group, ours, theirs, user: user.as_ref(), others };
                change.decide(inputs, position).unwrap_or_else(|reason| {
                    reasons.push(reason);
                    MergeSide::Ours
                })
            }
        };
        if side == MergeSide::Theirs {
            steps.retain(|step| !step.sets_flags(&group));
            steps.insert(BackportStep::Setting { table: "flags", key: group, commit });
        }
    }
}

/// A pick that changes a group and none of its users is about the group, and brings it. One that
/// changes some of its users may be about those alone, so the user decides.
fn shared_by_picks(job: &Backporter<'_>, steps: &BackportSteps, stack: &Stack) -> Vec<Diagnostic> {
    let (inputs, applied) = (job.inputs, job.applier.apply(steps));
    let mut reasons = Vec::new();
    for (step, outcome) in applied.effective() {
        let BackportStep::PickSettings { change, .. } = step else { continue };
        for setting in outcome.settings.iter().filter(|setting| setting.old.is_some()) {
            let Some(group) = setting.field.strip_prefix("flags.") else { continue };
            let steps_on = |name: &Name| {
                Vec::from_iter(
                    applied.effective().map(|(it, _)| it).filter(|it| it.package() == Some(name)),
                )
            };
            let users = users_of(stack, group);
            let is_picked =
                |name: &&Name| steps_on(name).iter().any(|it| it.change() == Some(change));
            let user = users.iter().copied().find(is_picked);
            let others: Vec<_> =
                users.into_iter().filter(|name| steps_on(name).is_empty()).collect();
            if user.is_some() && !others.is_empty() && inputs.decision(&setting.field).is_none() {
                let [ours, theirs] = [&inputs.branch.settings, &stack.settings]
                    .map(|it| value_in(it, "flags", group));
                reasons.push(
                    GroupChange { group, ours, theirs, user, others }
                        .shared(short_id(&change.commit)),
                );
            }
        }
    }
    reasons
}

struct GroupChange<'a> {
    group: &'a str,
    ours: Json,
    theirs: Json,
    /// A moved package that uses it.
    user: Option<&'a Name>,
    /// The unmoved packages that use it.
    others: Vec<&'a Name>,
}

impl GroupChange<'_> {
    /// `position` is that of the commit that `theirs` is from.
    fn decide(
        &self,
        inputs: &BackportInputs<'_>,
        position: usize,
    ) -> Result<MergeSide, Diagnostic> {
        let (Self { group, ours, theirs, .. }, history) = (self, inputs.history);
        let base = value_at(history, &history.log.base, "flags", group);
        let mut spans = history.settings_spans();
        spans.retain(|span| value_at(history, span.last, "flags", group) == *ours);
        // A value that they came to later is from an earlier backport, and stays.
        if *theirs == base || spans.iter().any(|span| history.position(span.last) > position) {
            Ok(MergeSide::Ours)
        } else if *ours != base && spans.is_empty() {
            let message =
                format!("both sides changed the flag group `{group}`, which {} uses", self.user());
            Err(self.refusal(message, inputs.from()))
        } else if self.others.is_empty() {
            Ok(MergeSide::Theirs)
        } else {
            Err(self.shared(inputs.from()))
        }
    }

    fn user(&self) -> &str {
        self.user.map(Name::as_str).unwrap_or_default()
    }

    fn shared(&self, from: &str) -> Diagnostic {
        let (group, user) = (self.group, self.user());
        let message = format!(
            "the flag group `{group}` changed, and {user} shares it with packages that do not move"
        );
        self.refusal(message, from)
    }

    fn refusal(&self, message: String, from: &str) -> Diagnostic {
        let (group, user) = (self.group, self.user());
        let mut reason = Diagnostic::error(message)
            .note("here", meaning::show(&self.ours))
            .note(&format!("on {from}"), meaning::show(&self.theirs));
        if !self.others.is_empty() {
            let others: Vec<_> = self.others.iter().map(|name| name.as_str()).collect();
            reason = reason.note("also used by", others.join(", "));
        }
        reason.help(format!(
            "rebuild all its users with --take flags.{group}, or build {user} with the branch's flags with --keep flags.{group}"
        ))
    }
}
