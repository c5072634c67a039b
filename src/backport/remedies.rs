//! The steps that may mend a need, and those that may not be made unasked.

use super::{BackportStep, BackportSteps, Backporter, apply::patch_index, taken_state};
use crate::{
    model::{Diagnostic, Name, Range, Version},
    plan::{Rule, Violation},
};

/// Alternatives that come one after the other, such as a package's versions from the lowest up.
type Alternatives = Vec<BackportStep>;

impl Backporter<'_> {
    /// In order of preference, the groups of remedies that compete with each other.
    pub(super) fn remedies(
        &self,
        steps: &BackportSteps,
        need: &Violation,
    ) -> Vec<Vec<Alternatives>> {
        let moves = |package: &Name| self.moves(steps, package, &[&need.rule]);
        let mut remedies = match &need.rule {
            Rule::MissingFlags { package, group } => {
                vec![vec![Vec::from_iter(self.group_step(steps, package, group))]]
            }
            Rule::MissingSpec { dependency, .. } => vec![vec![moves(dependency)]],
            Rule::Range { package, dependency, .. } | Rule::Tie { package, dependency, .. } => {
                vec![vec![moves(dependency)], vec![moves(package)]]
            }
            Rule::Conflict { owner, fixed_by: Some(patch), .. } => {
                let owners = if owner.is_some() { owner.as_slice() } else { &need.packages };
                let patches =
                    owners.iter().filter_map(|package| self.patch_step(steps, package, patch));
                vec![vec![patches.collect()], need.packages.iter().map(moves).collect()]
            }
            Rule::Conflict { .. } | Rule::BuiltIn { .. } => {
                vec![need.packages.iter().map(moves).collect()]
            }
        };
        if matches!(need.rule, Rule::Conflict { .. } | Rule::BuiltIn { .. }) {
            remedies.push(vec![vec![self.archs_step(&self.named)]]);
        }
        remedies
    }

    pub(super) fn version_after(&self, steps: &BackportSteps, package: &Name) -> Option<Version> {
        match taken_state(steps, package) {
            Some(state) => self.timeline(package).states[state].spec.version().cloned(),
            None => self.branch_version(package).cloned(),
        }
    }

    /// The moves of `package` from where `steps` leave it, less those that plainly break `rules`.
    pub(super) fn moves(
        &self,
        steps: &BackportSteps,
        package: &Name,
        rules: &[&Rule],
    ) -> Alternatives {
        if taken_state(&self.named, package).is_some() {
            return Vec::new();
        }
        let (timeline, floor) = (self.timeline(package), self.version_after(steps, package));
        let sound = timeline
            .candidates(floor.as_ref())
            .filter(|(state, _)| timeline.states[*state].spec.problems.is_empty());
        let hopeful = sound
            .filter(|(_, version)| rules.iter().all(|rule| self.may_mend(rule, package, version)));
        hopeful.map(|(state, _)| BackportStep::Take { package: package.clone(), state }).collect()
    }

    /// False only where it is certain without a trial.
    fn may_mend(&self, rule: &Rule, package: &Name, version: &Version) -> bool {
        match rule {
            Rule::Range { dependency, range, .. } if dependency == package => {
                range.parse::<Range>().is_ok_and(|range| range.contains(version))
            }
            Rule::Conflict { owner, fixed_by: None, .. } if owner.as_ref() != Some(package) => {
                let when = self
                    .lent
                    .iter()
                    .find(|lent| lent.rule() == *rule)
                    .map(|lent| &lent.conflict.value.when);
                let mut ranges = when
                    .filter(|when| when.options.is_empty())
                    .into_iter()
                    .flat_map(|when| &when.packages);
                !ranges.any(|(name, range)| name.get() == package && range.contains(version))
            }
            _ => true,
        }
    }

    /// The patch as it last was for the version that the package has, or else as it first was.
    fn patch_step(
        &self,
        steps: &BackportSteps,
        package: &Name,
        patch: &str,
    ) -> Option<BackportStep> {
        let (timeline, version) = (self.timeline(package), self.version_after(steps, package));
        let spec = |state: usize| &timeline.states[state].spec;
        let mut holding =
            (0..timeline.states.len()).filter(|&state| patch_index(spec(state), patch).is_some());
        let state = holding
            .clone()
            .rfind(|&state| spec(state).version() == version.as_ref())
            .or_else(|| holding.next())?;
        Some(BackportStep::Patch { package: package.clone(), state, patch: patch.into() })
    }

    /// Why `step` may not be made unless the user names it.
    pub(super) fn forbidden(&self, step: &BackportStep) -> Option<Diagnostic> {
        let settings = &self.branch.settings;
        let (what, place, help): (String, _, String) = match step {
            _ if self.named.contains(step) => return None,
            BackportStep::Setting { table: "gpu", .. } => {
                let place = settings.archs.as_ref().map(|archs| &archs.place);
                (
                    "the archs".into(),
                    place,
                    "allow it with --take gpu.archs, or edit them first".into(),
                )
            }
            BackportStep::Take { package, state } => {
                let moves = self.timeline(package).states[*state].spec.version()
                    != self.branch_version(package);
                let toolchain = settings.toolchain.iter().map(|named| ("the toolchain", named));
                let frozen = settings
                    .frozen
                    .iter()
                    .filter(|_| moves)
                    .map(|named| ("the frozen package", named));
                let (role, named) =
                    toolchain.chain(frozen).find(|(_, named)| named.value == *package)?;
                let help = format!("to allow it, name {} as well", self.describe(step));
                (format!("{role} {package}"), Some(&named.place), help)
            }
            _ => return None,
        };
        let error = Diagnostic::error(format!("{what} would move unasked"));
        Some(place.cloned().into_iter().fold(error, Diagnostic::at).help(help))
    }

    /// As the command line would name it.
    pub(super) fn describe(&self, step: &BackportStep) -> String {
        match step {
            BackportStep::Take { package, state } => {
                match self.timeline(package).states[*state].spec.version() {
                    Some(version) => format!("{package}@{version}"),
                    None => package.to_string(),
                }
            }
            BackportStep::Patch { package, patch, .. } => format!("the patch {patch} of {package}"),
            BackportStep::Setting { table, key, .. } => format!("{table}.{key}"),
        }
    }
}
