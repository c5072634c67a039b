//! The finished backport: its edits, each step with its cause, and every reason against it.

use std::{cmp::Reverse, collections::BTreeSet, path::Path, sync::Arc};

use serde::Serialize;

use super::{
    BackportStep, BackportSteps, Backporter, EditedFiles, Edits, LeftBehind, history::role,
    search::without, shared::value_in,
};
use crate::{
    model::{Diagnostic, Name, Recipe, Refused, Version},
    plan::{
        Plan,
        diff::{DiffSide, diff},
        resolve_stack,
    },
    spec::{FileContent, Spec, Stack, meaning},
};

#[derive(Default)]
pub struct Backport {
    pub report: BackportReport,
    /// Only those that change a file.
    pub edits: Edits,
    /// The recipes whose patches meet sources that they may never have met.
    pub to_verify: Vec<Arc<Recipe>>,
    /// Why it must not be made. Empty if it may.
    pub reasons: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct BackportReport {
    pub steps: Vec<StepReport>,
    /// The conflicts that were copied, since a step relies on them.
    pub rules: Vec<String>,
    pub rebuild: BTreeSet<Name>,
    pub left: Vec<LeftBehind>,
}

#[derive(Clone, Debug, Serialize)]
pub struct StepReport {
    /// A package, or a field of `stack.toml`.
    pub name: String,
    pub kind: StepKind,
    pub from: Option<String>,
    pub to: Option<String>,
    pub patch: Option<String>,
    pub named: bool,
    pub because: Vec<String>,
    /// The last commit that changed what the step brings.
    pub revision: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepKind {
    Move,
    Add,
    /// The same version, with the changes made to its spec since.
    Update,
    Patch,
    Setting,
}

impl Backporter<'_> {
    pub(super) fn conclude(&self, steps: &BackportSteps, reasons: Vec<Diagnostic>) -> Backport {
        let mut done = Backport { reasons, ..Backport::default() };
        if let Err(Refused(problems)) = self.fill(steps, &mut done) {
            done.reasons.extend(problems);
        }
        done
    }

    fn fill(&self, steps: &BackportSteps, done: &mut Backport) -> Result<(), Refused> {
        let was_solved = done.reasons.is_empty();
        let mut edits = self.apply(steps);
        let moved = self.edited_stack(&edits)?;
        let mut relied_on = BTreeSet::new();
        for step in steps {
            let mut needs = Vec::new();
            if !self.named.contains(step) {
                let (with, without) = (self.trial(steps), self.trial(&without(steps, step)));
                needs.extend(
                    without
                        .needs
                        .iter()
                        .filter(|need| with.needs.iter().all(|left| left.rule != need.rule))
                        .cloned(),
                );
            }
            let because: Vec<_> =
                needs.iter().map(|need| need.diagnostic.message.clone()).collect();
            relied_on.extend(needs.into_iter().map(|need| need.rule));
            done.reasons.extend(
                self.forbidden(step).map(|reason| reason.note("because", because.join("\n"))),
            );
            if let BackportStep::Take { package, state } = step {
                done.reasons.extend(self.take(package, *state).obstacles.iter().cloned());
            }
            if self.changes_anything(step) {
                done.report.steps.push(self.step_report(step, because, &moved));
            }
        }
        for lent in self.lent.iter().filter(|lent| relied_on.contains(&lent.rule())) {
            if self.copy_rule(&mut edits, &moved, lent).is_some() {
                let owner = lent.owner.as_ref().map_or("stack.toml", Name::as_str);
                done.report.rules.push(format!("{owner}: {}", lent.conflict.value.when.get()));
            }
        }
        edits.retain(|path, edit| self.differs(path, edit));

        let stack = self.edited_stack(&edits)?;
        let result = resolve_stack(&stack, &self.planning, &[]);
        let news = self.baseline.news(&result);
        done.reasons.extend(news.problems);
        if was_solved {
            done.reasons.extend(news.needs.into_iter().map(|need| need.diagnostic));
        }
        done.warnings = news.warnings;
        self.check_decisions(done);
        if edits.is_empty() {
            done.report = BackportReport::default();
            return Ok(());
        }
        let (before, after) = (&self.baseline.plan, &result.plan);
        let old = DiffSide { stack: self.branch, plan: before };
        done.report.rebuild =
            diff(Some(old), Some(DiffSide { stack: &stack, plan: after })).rebuild;
        done.report.left =
            self.left(steps, &EditedFiles { files: self.files, edits: &edits }, &stack);
        done.report.steps.sort_by_key(|step| {
            let is_move = step.kind < StepKind::Patch;
            let dependents_first = Reverse(after.position(&step.name).filter(|_| is_move));
            (!step.named, !is_move, step.kind == StepKind::Setting, dependents_first)
        });
        done.to_verify = newly_patched(before, after);
        done.edits = edits;
        Ok(())
    }

    fn differs(&self, path: &Path, edit: &Option<FileContent>) -> bool {
        let is_spec = role(self.branch, path).is_some();
        match edit {
            Some(content) if is_spec => {
                self.files.read(path, u64::MAX).ok().as_ref() != Some(&content.bytes)
            }
            _ => self.files.content(path, false).ok().flatten() != *edit,
        }
    }

    fn changes_anything(&self, step: &BackportStep) -> bool {
        !matches!(step, BackportStep::Take { .. } | BackportStep::Setting { .. })
            || self
                .apply(&BackportSteps::from([step.clone()]))
                .iter()
                .any(|(path, edit)| self.differs(path, edit))
    }

    fn step_report(
        &self,
        step: &BackportStep,
        mut because: Vec<String>,
        result: &Stack,
    ) -> StepReport {
        let version = |stack: &Stack, name: &Name| {
            stack.spec(name.as_str()).and_then(Spec::version).map(Version::to_string)
        };
        let mut named = self.named.contains(step);
        let (name, kind, from, to, patch) = match step {
            BackportStep::Take { package, .. } => {
                let (from, to) = (version(self.branch, package), version(result, package));
                let kind = match &from {
                    None => StepKind::Add,
                    _ if from == to => StepKind::Update,
                    _ => StepKind::Move,
                };
                (package.to_string(), kind, from, to, None)
            }
            BackportStep::Patch { package, patch, .. } => {
                let version = version(result, package);
                (
                    package.to_string(),
                    StepKind::Patch,
                    version.clone(),
                    version,
                    Some(patch.clone()),
                )
            }
            BackportStep::Setting { table, key, .. } => {
                let field = format!("{table}.{key}");
                named = self.request.take.contains(&field);
                let value = |stack: &Stack| {
                    Some(value_in(&stack.settings, table, key)).filter(|value| !value.is_null())
                };
                let [from, to] =
                    [self.branch, result].map(|stack| value(stack).as_ref().map(meaning::show));
                (field, StepKind::Setting, from, to, None)
            }
        };
        if because.is_empty() {
            let unforced = if kind == StepKind::Setting {
                "it changed, and only moved packages use it"
            } else {
                "the stack is faulty without it"
            };
            because.push(if named { "named" } else { unforced }.into());
        }
        let revision =
            self.commits_of(step).last().map_or(&self.history.base, |commit| &commit.id).clone();
        StepReport { name, kind, from, to, patch, named, because, revision }
    }

    /// A decision that names nothing is a typing error. One that is merely not needed is harmless,
    /// and is what a second run of the same command gives.
    fn check_decisions(&self, done: &mut Backport) {
        let used = self.used_decisions.borrow();
        let at_tip = self.history.settings(self.branch, &self.history.tip);
        let groups = self.branch.settings.flags.keys().chain(at_tip.flags.keys());
        let groups: Vec<_> = groups.map(|group| format!("flags.{group}")).collect();
        for field in
            self.request.take.iter().chain(self.request.keep).filter(|field| !used.contains(*field))
        {
            let is_of_package =
                field.match_indices('.').any(|(dot, _)| self.branch.spec(&field[..dot]).is_some());
            if is_of_package || field.contains('/') || groups.contains(field) {
                done.warnings.push(Diagnostic::warning(format!(
                    "there was nothing to decide about `{field}`"
                )));
            } else {
                done.reasons.push(
                    Diagnostic::error(format!("`{field}` is nothing to take or keep")).suggest(
                        field,
                        groups.iter().map(String::as_str).chain(["gpu.archs"]),
                        "name flags.NAME, gpu.archs, or the field or file that a refusal gave",
                    ),
                );
            }
        }
    }
}

fn newly_patched(before: &Plan, after: &Plan) -> Vec<Arc<Recipe>> {
    let recipes = after.packages().iter().map(|package| &package.recipe);
    let is_new = |recipe: &&Arc<Recipe>| {
        before.get(recipe.name.as_str()).is_none_or(|old| {
            let changes = recipe.changes_since(&old.recipe);
            changes.iter().any(|change| {
                change.field.starts_with("source.") || change.field.starts_with("patch.")
            })
        })
    };
    recipes.filter(|recipe| !recipe.patches.is_empty()).filter(is_new).cloned().collect()
}
