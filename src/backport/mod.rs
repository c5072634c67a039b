//! Brings packages from another branch, with the least else that they need. `docs/backport.md`
//! states the rules.
//!
//! A set of [`BackportStep`]s is tried by making its edits in memory (`apply`) and surveying the stack that
//! results. `search` grows a set until no rule is newly broken, then prunes it. Whatever forbids a
//! step, such as a clash or a frozen version, is only collected on the way, so that a refusal can
//! give all its reasons. Nothing here writes a file.

mod apply;
mod edits;
mod history;
mod left;
mod merge;
mod remedies;
mod report;
mod search;
mod shared;
mod take;
mod trial;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    io,
    rc::Rc,
};

pub use edits::{EditedFiles, Edits};
pub use history::{Commit, RefHistory, Revisions, SpecChange};
pub use left::LeftBehind;
pub use report::{Backport, BackportReport, StepKind, StepReport};

use self::{
    history::Timeline,
    take::TakenChanges,
    trial::{TargetBranch, TrialPlan},
};
use crate::{
    backport::merge::MergeSide,
    model::{Diagnostic, Name, Version},
    plan::{ImportedConflict, PlanRequest},
    spec::{Stack, StackFiles, value_error},
};

/// What the user asks for.
pub struct BackportRequest<'a> {
    /// Each as `PACKAGE` or `PACKAGE@VERSION`.
    pub packages: &'a [String],
    /// Fields that get their value: `flags.NAME`, `gpu.archs` or `PACKAGE.FIELD`.
    pub take: &'a [String],
    /// Fields that keep the branch's value.
    pub keep: &'a [String],
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum BackportStep {
    /// Merges the package as in this state of its timeline.
    Take { package: Name, state: usize },
    /// Adds one patch from that state, and keeps the version.
    Patch { package: Name, state: usize, patch: String },
    /// Copies `TABLE.KEY` of `stack.toml` from a commit.
    Setting { table: &'static str, key: String, commit: String },
}

type BackportSteps = BTreeSet<BackportStep>;

/// All that one backport knows, and what it has worked out so far.
struct Backporter<'a> {
    /// The work tree's files, and its stack.
    files: &'a dyn StackFiles,
    branch: &'a Stack,
    history: &'a RefHistory<'a>,
    planning: PlanRequest<'a>,
    request: &'a BackportRequest<'a>,
    lent: Vec<ImportedConflict>,
    baseline: TargetBranch,
    /// The steps that the user asked for, which are never dropped or replaced.
    named: BackportSteps,
    timelines: RefCell<HashMap<Name, Rc<Timeline>>>,
    taken: RefCell<HashMap<(Name, usize), Rc<TakenChanges>>>,
    trials: RefCell<HashMap<BackportSteps, Rc<TrialPlan>>>,
    /// The arguments of `--take` and `--keep` that decided something.
    used_decisions: RefCell<BTreeSet<String>>,
}

/// `branch` is the stack in `files`. The result is never refused for what the branch had wrong.
pub fn backport(
    files: &dyn StackFiles,
    branch: &Stack,
    history: &RefHistory<'_>,
    planning: &PlanRequest<'_>,
    request: &BackportRequest<'_>,
) -> io::Result<Backport> {
    let planning = PlanRequest { targets: &[], all: true, ..*planning };
    let lent = history.conflicts(branch)?;
    let mut job = Backporter {
        files,
        branch,
        history,
        planning,
        request,
        baseline: TargetBranch::new(branch, &planning, &lent),
        lent,
        named: BackportSteps::new(),
        timelines: RefCell::default(),
        taken: RefCell::default(),
        trials: RefCell::default(),
        used_decisions: RefCell::default(),
    };
    let mut reasons = Vec::new();
    job.named = job.named_steps(&mut reasons);
    let mut steps = job.search(&mut reasons);
    job.share_flags(&mut steps, &mut reasons);
    Ok(job.conclude(&steps, reasons))
}

impl Backporter<'_> {
    fn named_steps(&self, reasons: &mut Vec<Diagnostic>) -> BackportSteps {
        let mut states = BTreeMap::new();
        for wanted in self.request.packages {
            match self.named_state(wanted) {
                Ok((package, state))
                    if *states.entry(package.clone()).or_insert(state) != state =>
                {
                    let twice = Diagnostic::error(format!("{package} is named with two versions"));
                    reasons.push(twice.help("a branch holds one version of each package"));
                }
                Ok(_) => {}
                Err(reason) => reasons.push(reason),
            }
        }
        for field in self.request.take.iter().filter(|field| self.request.keep.contains(field)) {
            reasons.push(
                Diagnostic::error(format!("`{field}` is both taken and kept")).help("choose one"),
            );
        }
        let mut steps: BackportSteps = states
            .into_iter()
            .map(|(package, state)| BackportStep::Take { package, state })
            .collect();
        if self.decision("gpu.archs") == Some(MergeSide::Theirs) {
            steps.insert(self.archs_step(&steps));
        }
        steps
    }

    fn named_state(&self, wanted: &str) -> Result<(Name, usize), Diagnostic> {
        let (name, version) =
            wanted.split_once('@').map_or((wanted, None), |(name, version)| (name, Some(version)));
        let name: Name = name.parse().map_err(|cause: String| value_error(&cause))?;
        let version =
            version.map(str::parse::<Version>).transpose().map_err(|cause| value_error(&cause))?;
        let timeline = self.timeline(&name);
        let from = &self.history.name;
        let versions =
            || timeline.candidates(None).map(|(_, version)| version.as_str()).collect::<Vec<_>>();
        let state = match &version {
            Some(version) => timeline.last_with(version),
            None => timeline.at_tip,
        };
        let state = state.ok_or_else(|| match (&version, versions().last()) {
            (_, None) => {
                let names = self.history.names_at_tip(self.branch);
                let error = Diagnostic::error(format!("{from} has no package `{name}`"));
                error.suggest(
                    name.as_str(),
                    names.iter().map(String::as_str),
                    "check the name, and --from",
                )
            }
            (None, Some(last)) => Diagnostic::error(format!("{from} no longer has {name}"))
                .help(format!("name a version that it had, such as {name}@{last}")),
            (Some(version), _) => Diagnostic::error(format!(
                "{from} has not had {name} {version} since the merge base"
            ))
            .help(format!("it has had {}", versions().join(", "))),
        })?;
        match (self.branch_version(&name), timeline.states[state].spec.version()) {
            (Some(ours), Some(theirs)) if theirs < ours => {
                Err(Diagnostic::error(format!("{name} would fall from {ours} to {theirs}"))
                    .help("a backport only moves versions up; to go down, use `gpudist bump`"))
            }
            _ => Ok((name, state)),
        }
    }

    fn branch_version(&self, name: &Name) -> Option<&Version> {
        self.branch.spec(name.as_str())?.version()
    }

    fn timeline(&self, name: &Name) -> Rc<Timeline> {
        let mut timelines = self.timelines.borrow_mut();
        let load = || Rc::new(self.history.timeline(self.branch, name));
        timelines.entry(name.clone()).or_insert_with(load).clone()
    }

    fn decision(&self, field: &str) -> Option<MergeSide> {
        let lists = [(self.request.take, MergeSide::Theirs), (self.request.keep, MergeSide::Ours)];
        let (_, side) =
            lists.into_iter().find(|(list, _)| list.iter().any(|given| given == field))?;
        self.used_decisions.borrow_mut().insert(field.into());
        Some(side)
    }
}

/// The state in which `steps` take `package`.
fn taken_state(steps: &BackportSteps, package: &Name) -> Option<usize> {
    steps.iter().find_map(|step| match step {
        BackportStep::Take { package: taken, state } if taken == package => Some(*state),
        _ => None,
    })
}
