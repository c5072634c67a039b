//! What packages share in `stack.toml`: flag groups and the archs.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::{
    BackportStep, BackportSteps, Backporter, apply::setting, history::Span, merge::MergeSide,
    taken_state,
};
use crate::{
    model::{Diagnostic, Name},
    spec::{
        STACK_FILE, Settings, meaning,
        template::{Piece, pieces},
    },
};

pub fn value_in(settings: &Settings, table: &str, key: &str) -> Json {
    setting(settings, table, key).map_or(Json::Null, |(_, item)| meaning::of(&item, "entry"))
}

/// The groups that a spec names, whether or not the conditions around them hold.
fn groups_in(text: &str) -> BTreeSet<&str> {
    let code = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let group = |piece| {
        if let Piece::Name(name) = piece { str::strip_prefix(name, "flags.") } else { None }
    };
    code.flat_map(pieces).filter_map(group).collect()
}

impl Backporter<'_> {
    pub(super) fn stack_file_spans(&self) -> Vec<Span<'_>> {
        self.history
            .spans(self.branch.settings.layers.iter().map(|layer| layer.dir.join(STACK_FILE)))
    }

    pub(super) fn value_at(&self, commit: &str, table: &str, key: &str) -> Json {
        value_in(&self.history.settings(self.branch, commit), table, key)
    }

    fn commit_of(&self, steps: &BackportSteps, package: &Name) -> Option<String> {
        Some(self.timeline(package).states[taken_state(steps, package)?].commit.clone())
    }

    /// The archs that the newest of the packages in `steps` was built for.
    pub(super) fn archs_step(&self, steps: &BackportSteps) -> BackportStep {
        let commits = moved(steps).filter_map(|package| self.commit_of(steps, package));
        let commit = commits.max_by_key(|commit| self.history.position(commit));
        BackportStep::Setting {
            table: "gpu",
            key: "archs".into(),
            commit: commit.unwrap_or_else(|| self.history.tip.clone()),
        }
    }

    /// Adds `group` as `package` knew it, or else as it last was.
    pub(super) fn group_step(
        &self,
        steps: &BackportSteps,
        package: &Name,
        group: &str,
    ) -> Option<BackportStep> {
        let others = self.stack_file_spans().into_iter().rev().map(|span| span.last.to_owned());
        let mut commits = self.commit_of(steps, package).into_iter().chain(others);
        let commit = commits.find(|commit| !self.value_at(commit, "flags", group).is_null())?;
        Some(BackportStep::Setting { table: "flags", key: group.into(), commit })
    }

    /// Brings each changed group that a moved package uses, where no other package would feel it.
    pub(super) fn share_flags(&self, steps: &mut BackportSteps, reasons: &mut Vec<Diagnostic>) {
        let Ok(stack) = self.edited_stack(&self.apply(steps)) else { return };
        let mut newest = BTreeMap::<String, (usize, String, Option<Name>)>::new();
        for package in moved(steps) {
            let (Some(spec), Some(commit)) =
                (stack.spec(package.as_str()), self.commit_of(steps, package))
            else {
                continue;
            };
            let user = (self.history.position(&commit), commit, Some(package.clone()));
            for group in groups_in(&spec.file.text) {
                let known = newest.entry(group.into()).or_insert_with(|| user.clone());
                *known = user.clone().max(known.clone());
            }
        }
        for group in self.request.take.iter().filter_map(|field| field.strip_prefix("flags.")) {
            let tip = &self.history.tip;
            newest
                .entry(group.into())
                .or_insert_with(|| (self.history.position(tip), tip.clone(), None));
        }
        for (group, (position, commit, user)) in newest {
            let theirs = self.value_at(&commit, "flags", &group);
            let ours = value_in(&self.branch.settings, "flags", &group);
            let is_group = |step: &BackportStep| matches!(step, BackportStep::Setting { table: "flags", key, .. } if *key == group);
            if theirs.is_null() {
                continue;
            }
            let side = match self.decision(&format!("flags.{group}")) {
                _ if theirs == ours => MergeSide::Ours,
                _ if ours.is_null() && steps.iter().any(is_group) => MergeSide::Theirs,
                Some(side) => side,
                None if ours.is_null() => MergeSide::Ours,
                None => {
                    let uses = |name: &&Name| {
                        stack
                            .spec(name.as_str())
                            .is_some_and(|spec| groups_in(&spec.file.text).contains(group.as_str()))
                    };
                    let others = stack
                        .names()
                        .filter(uses)
                        .filter(|name| taken_state(steps, name).is_none());
                    let change = GroupChange {
                        group: &group,
                        ours,
                        theirs,
                        position,
                        user,
                        others: others.collect(),
                    };
                    self.decide_group(&change).unwrap_or_else(|reason| {
                        reasons.push(reason);
                        MergeSide::Ours
                    })
                }
            };
            if side == MergeSide::Theirs {
                steps.retain(|step| !is_group(step));
                steps.insert(BackportStep::Setting { table: "flags", key: group, commit });
            }
        }
    }

    fn decide_group(&self, change: &GroupChange<'_>) -> Result<MergeSide, Diagnostic> {
        let GroupChange { group, ours, theirs, position, user, others } = change;
        let base = self.value_at(&self.history.base, "flags", group);
        let mut spans = self.stack_file_spans();
        spans.retain(|span| self.value_at(span.last, "flags", group) == *ours);
        // A value that they came to later is from an earlier backport, and stays.
        if *theirs == base || spans.iter().any(|span| self.history.position(span.last) > *position)
        {
            return Ok(MergeSide::Ours);
        }
        let user = user.as_ref().map(Name::as_str).unwrap_or_default();
        let message = if *ours != base && spans.is_empty() {
            format!("both sides changed the flag group `{group}`, which {user} uses")
        } else if others.is_empty() {
            return Ok(MergeSide::Theirs);
        } else {
            format!(
                "the flag group `{group}` changed, and {user} shares it with packages that do not move"
            )
        };
        let mut reason = Diagnostic::error(message)
            .note("here", meaning::show(ours))
            .note(&format!("on {}", self.history.name), meaning::show(theirs));
        if !others.is_empty() {
            reason = reason.note(
                "also used by",
                others.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(", "),
            );
        }
        Err(reason.help(format!(
            "rebuild all its users with --take flags.{group}, or build {user} with the branch's flags with --keep flags.{group}"
        )))
    }
}

struct GroupChange<'a> {
    group: &'a str,
    ours: Json,
    theirs: Json,
    /// Of the commit that `theirs` is from.
    position: usize,
    user: Option<Name>,
    /// The unmoved packages that use it.
    others: Vec<&'a Name>,
}

fn moved(steps: &BackportSteps) -> impl Iterator<Item = &Name> {
    steps.iter().filter_map(|step| {
        if let BackportStep::Take { package, .. } = step { Some(package) } else { None }
    })
}
