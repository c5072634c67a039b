//! The steps that may mend a need, and those that may not be made unasked.

use super::{
    history::StackFileRole,
    named::{archs_step, commit_of, patch_step},
    settings::value_at,
    steps::{BackportStep, BackportSteps, PickKind, short_id, taken_state},
    trial::Backporter,
};
use crate::{
    model::{Diagnostic, Name, Range, Version},
    plan::{Rule, Violation},
};

/// Steps on one package or setting, which are tried together.
pub type Remedy = Vec<BackportStep>;
/// Remedies that are tried one after the other, such as a package's versions from the lowest up.
type Alternatives = Vec<Remedy>;

/// In order of preference, the groups of alternatives that compete with each other.
pub fn remedies(
    job: &Backporter<'_>,
    steps: &BackportSteps,
    need: &Violation,
) -> Vec<Vec<Alternatives>> {
    let moves = |package: &Name| moves(job, steps, package, &[&need.rule]);
    let alone = |step: BackportStep| vec![step];
    let mut remedies = match &need.rule {
        Rule::MissingFlags { package, group } => {
            vec![vec![Vec::from_iter(group_step(job, steps, package, group).map(alone))]]
        }
        // A pick may remove a package that an older dependent still needs.
        Rule::MissingSpec { package, dependency }
            if job.inputs.branch_version(dependency).is_some() =>
        {
            vec![vec![moves(package)]]
        }
        Rule::MissingSpec { dependency, .. } => vec![vec![moves(dependency)]],
        Rule::Range { package, dependency, .. } | Rule::Tie { package, dependency, .. } => {
            vec![vec![moves(dependency)], vec![moves(package)]]
        }
        Rule::Conflict { owner, fixed_by: Some(fix), .. } => {
            let owners = if owner.is_some() { owner.as_slice() } else { &need.packages };
            let fixes = owners.iter().filter_map(|package| fix_step(job, steps, package, fix));
            vec![vec![fixes.map(alone).collect()], need.packages.iter().map(moves).collect()]
        }
        Rule::Conflict { .. } | Rule::BuiltIn { .. } => {
            vec![need.packages.iter().map(moves).collect()]
        }
    };
    if matches!(need.rule, Rule::Conflict { .. } | Rule::BuiltIn { .. }) {
        remedies.push(vec![vec![alone(archs_step(job.inputs, &job.named))]]);
    }
    remedies
}

/// The changes to `package` from where `steps` leave it, least first: later edits of its version,
/// and then each newer version, bare and with its later edits. None plainly breaks `rules`.
pub fn moves(
    job: &Backporter<'_>,
    steps: &BackportSteps,
    package: &Name,
    rules: &[&Rule],
) -> Alternatives {
    let timeline = job.inputs.history.timeline(package);
    let current = job.applier.version_after(steps, package);
    let is_named = taken_state(&job.named, package).is_some();
    let mut remedies = Vec::new();
    for (state, version) in timeline.candidates(current.as_ref()) {
        if !rules.iter().all(|rule| may_mend(job, rule, package, version)) {
            continue;
        }
        if Some(version) == current.as_ref() {
            let edits = later_edits(job, package, taken_state(steps, package).unwrap_or(state));
            remedies.splice(0..0, edits);
        } else if !is_named && timeline.states[state].spec.problems.is_empty() {
            let take = BackportStep::Take { package: package.clone(), state };
            let edits = [Vec::new()].into_iter().chain(later_edits(job, package, state));
            remedies.extend(edits.map(|edits| [vec![take.clone()], edits].concat()));
        }
    }
    remedies
}

/// Each later edit of the package's spec alone, and then all of them, of which pruning keeps the least.
fn later_edits(job: &Backporter<'_>, package: &Name, state: usize) -> Alternatives {
    let history = job.inputs.history;
    let mut commits = history.later_edits(package, state);
    commits.retain(|commit| {
        let mut roles = commit.changes.iter().map(|change| history.role(&change.path));
        roles.any(|role| matches!(role, StackFileRole::Spec(name) if name == *package))
    });
    let pick = |commit| BackportStep::Pick {
        change: history.change_of(commit),
        kind: PickKind::Edit,
        package: package.clone(),
    };
    let all: Vec<_> = commits.into_iter().map(pick).collect();
    let alone = all.iter().map(|step| vec![step.clone()]);
    alone.chain((all.len() > 1).then(|| all.clone())).collect()
}

/// False only where it is certain without a trial.
fn may_mend(job: &Backporter<'_>, rule: &Rule, package: &Name, version: &Version) -> bool {
    match rule {
        Rule::Range { dependency, range, .. } if dependency == package => {
            range.parse::<Range>().is_ok_and(|range| range.contains(version))
        }
        Rule::Conflict { owner, fixed_by: None, .. } if owner.as_ref() != Some(package) => {
            let imported = job.conflicts.iter().find(|imported| imported.rule() == *rule);
            let when = imported.map(|imported| &imported.conflict.value.when);
            let mut ranges = when
                .filter(|when| when.options.is_empty())
                .into_iter()
                .flat_map(|when| &when.packages);
            !ranges.any(|(name, range)| name.get() == package && range.contains(version))
        }
        _ => true,
    }
}

/// The patch or the source that a `fixed-by` names. A source fits only the version that it is of.
fn fix_step(
    job: &Backporter<'_>,
    steps: &BackportSteps,
    package: &Name,
    fix: &str,
) -> Option<BackportStep> {
    let version = job.applier.version_after(steps, package);
    patch_step(job.inputs, package, version.as_ref(), fix).or_else(|| {
        let state = job.inputs.history.timeline(package).states.iter().position(|state| {
            state.spec.version() == version.as_ref()
                && state.spec.written.source.iter().any(|source| source.is_pinned_to(fix))
        })?;
        Some(BackportStep::Source { package: package.clone(), state, id: fix.into() })
    })
}

/// Adds `group` as `package` knew it, or else as it last was.
fn group_step(
    job: &Backporter<'_>,
    steps: &BackportSteps,
    package: &Name,
    group: &str,
) -> Option<BackportStep> {
    let history = job.inputs.history;
    let own = commit_of(job.inputs, steps, package).map(|(_, commit)| commit);
    let others = history.settings_spans().into_iter().rev().map(|span| span.last.to_owned());
    let commit = own
        .into_iter()
        .chain(others)
        .find(|it| !value_at(history, it, "flags", group).is_null())?;
    Some(BackportStep::Setting { table: "flags", key: group.into(), commit })
}

/// Why `step` may not be made unless the user names what it moves. `versions` are those of its
/// package, before and after it.
pub fn forbidden(
    job: &Backporter<'_>,
    step: &BackportStep,
    versions: &[Option<Version>; 2],
) -> Option<Diagnostic> {
    let settings = &job.inputs.branch.settings;
    let (what, place, help): (String, _, String) = match step {
        BackportStep::Setting { table: "gpu", .. } if !job.named.contains(step) => {
            let place = settings.archs.as_ref().map(|archs| &archs.place);
            ("the archs".into(), place, "allow it with --take gpu.archs, or edit them first".into())
        }
        BackportStep::Take { package, .. } | BackportStep::Pick { package, .. }
            if taken_state(&job.named, package).is_none() =>
        {
            let toolchain = settings.toolchain.iter().map(|named| ("the toolchain", named));
            let frozen = settings.frozen.iter().filter(|_| versions[0] != versions[1]);
            let frozen = frozen.map(|named| ("the frozen package", named));
            let (role, named) =
                toolchain.chain(frozen).find(|(_, named)| named.value == *package)?;
            let version =
                versions[1].as_ref().map_or(String::new(), |version| format!("@{version}"));
            let mut help = format!("to allow it, name {package}{version} as well");
            if job.named.contains(step) {
                help += &format!("; to leave it out, give --keep {package}");
            }
            (format!("{role} {package}"), Some(&named.place), help)
        }
        _ => return None,
    };
    let error = Diagnostic::error(format!("{what} would move unasked"));
    Some(place.cloned().into_iter().fold(error, Diagnostic::at).help(help))
}

/// As the command line would name it.
pub fn describe(job: &Backporter<'_>, step: &BackportStep) -> String {
    match step {
        BackportStep::Take { package, state } => {
            match job.inputs.history.timeline(package).states[*state].spec.version() {
                Some(version) => format!("{package}@{version}"),
                None => package.to_string(),
            }
        }
        BackportStep::Pick { change, .. } | BackportStep::PickSettings { change, .. } => {
            format!("--pick {}", short_id(&change.commit))
        }
        BackportStep::Source { package, state, .. } => {
            format!(
                "--pick {}",
                short_id(&job.inputs.history.timeline(package).states[*state].commit)
            )
        }
        BackportStep::Patch { package, patch, .. } => format!("{package}/{patch}"),
        BackportStep::Setting { table, key, .. } => format!("{table}.{key}"),
    }
}
