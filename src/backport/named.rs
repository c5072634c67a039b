//! The steps that the command line asks for.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    apply::StepApplier,
    fixes::patch_index,
    inputs::{BackportInputs, MergeSide, with_choice},
    picks,
    settings::{value_at, value_in},
    steps::{BackportStep, BackportSteps, taken_state},
};
use crate::{
    model::{Diagnostic, Name, Version},
    spec::{meaning, value_error},
};

/// What cannot be understood is added to `reasons`.
pub fn named_steps(
    inputs: &BackportInputs<'_>,
    applier: &StepApplier<'_>,
    reasons: &mut Vec<Diagnostic>,
) -> BackportSteps {
    let request = inputs.request;
    let (mut states, mut patches, mut steps) = (BTreeMap::new(), Vec::new(), BackportSteps::new());
    for wanted in request.names {
        let group = wanted.strip_prefix("flags.").filter(|_| !is_package(inputs, wanted));
        if let Some(patch) = wanted.split_once('/') {
            patches.push(patch);
        } else if let Some(group) = group {
            match named_group(inputs, group) {
                Ok(step) => steps.extend(step),
                Err(reason) => reasons.push(reason),
            }
        } else {
            match named_state(inputs, wanted) {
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
    }
    for field in request.take.iter().filter(|field| request.keep.contains(field)) {
        reasons.push(
            Diagnostic::error(format!("`{field}` is both taken and kept")).help("choose one"),
        );
    }
    steps.extend(states.into_iter().map(|(package, state)| BackportStep::Take { package, state }));
    steps.extend(
        inputs.history.log.picks.iter().flat_map(|pick| picks::steps_of(inputs, pick).steps),
    );
    for (package, patch) in patches {
        match named_patch(inputs, applier, &steps, package, patch) {
            Ok(step) => _ = steps.insert(step),
            Err(reason) => reasons.push(reason),
        }
    }
    let picks_archs = || steps.iter().any(|step| picks_setting(inputs, step, "gpu", "archs"));
    if inputs.decision("gpu.archs") == Some(MergeSide::Theirs) && !picks_archs() {
        steps.insert(archs_step(inputs, &steps));
    }
    steps
}

/// Whether `step` is a pick of a commit that changes `TABLE.KEY`.
pub fn picks_setting(
    inputs: &BackportInputs<'_>,
    step: &BackportStep,
    table: &str,
    key: &str,
) -> bool {
    let BackportStep::PickSettings { change, .. } = step else { return false };
    let value = |commit| value_at(inputs.history, commit, table, key);
    value(&change.parent) != value(&change.commit)
}

/// The newest commit that `steps` take `package` from, with its position.
pub fn commit_of(
    inputs: &BackportInputs<'_>,
    steps: &BackportSteps,
    package: &Name,
) -> Option<(usize, String)> {
    let taken = taken_state(steps, package).map(|state| {
        let state = &inputs.history.timeline(package).states[state];
        (state.position, state.commit.clone())
    });
    let picks = steps
        .iter()
        .filter(|step| step.package() == Some(package))
        .filter_map(BackportStep::change);
    picks.map(|change| (change.position, change.commit.clone())).chain(taken).max()
}

/// The archs that the newest of the packages in `steps` was built for.
pub fn archs_step(inputs: &BackportInputs<'_>, steps: &BackportSteps) -> BackportStep {
    let commits = steps.iter().filter_map(|step| commit_of(inputs, steps, step.package()?));
    let commit = commits.max().map_or_else(|| inputs.history.log.tip.clone(), |(_, commit)| commit);
    BackportStep::Setting { table: "gpu", key: "archs".into(), commit }
}

/// The patch as it last was for `version`, or else as it first was.
pub fn patch_step(
    inputs: &BackportInputs<'_>,
    package: &Name,
    version: Option<&Version>,
    patch: &str,
) -> Option<BackportStep> {
    let timeline = inputs.history.timeline(package);
    let spec = |state: usize| &timeline.states[state].spec;
    let holding =
        (0..timeline.states.len()).filter(|&state| patch_index(spec(state), patch).is_some());
    let last_for = |version| holding.clone().rfind(|&state| spec(state).version() == version);
    let state = last_for(version).or_else(|| last_for(spec(holding.clone().next()?).version()))?;
    Some(BackportStep::Patch { package: package.clone(), state, patch: patch.into() })
}

fn is_package(inputs: &BackportInputs<'_>, wanted: &str) -> bool {
    let name = wanted.split('@').next().and_then(|name| name.parse().ok());
    name.is_some_and(|name| !inputs.history.timeline(&name).states.is_empty())
}

fn unknown_package(inputs: &BackportInputs<'_>, name: &Name) -> Diagnostic {
    let names = inputs.history.names_at_tip();
    Diagnostic::error(format!("{} has no package `{name}`", inputs.from())).suggest(
        name.as_str(),
        names.iter().map(String::as_str),
        "check the name, and --from; a commit is named with --pick",
    )
}

fn named_state(inputs: &BackportInputs<'_>, wanted: &str) -> Result<(Name, usize), Diagnostic> {
    let (name, version) =
        wanted.split_once('@').map_or((wanted, None), |(name, version)| (name, Some(version)));
    let name: Name = name.parse().map_err(|cause: String| value_error(&cause))?;
    let version =
        version.map(str::parse::<Version>).transpose().map_err(|cause| value_error(&cause))?;
    let (timeline, from) = (inputs.history.timeline(&name), inputs.from());
    let state = version.as_ref().map_or(timeline.at_tip, |version| timeline.arrival(version));
    let state = state.ok_or_else(|| {
        let versions: Vec<_> =
            timeline.candidates(None).iter().map(|(_, it)| it.as_str()).collect();
        match (&version, versions.last()) {
            (_, None) => unknown_package(inputs, &name),
            (None, Some(last)) => Diagnostic::error(format!("{from} no longer has {name}"))
                .help(format!("name a version that it had, such as {name}@{last}")),
            (Some(version), _) => Diagnostic::error(format!(
                "{from} has not had {name} {version} since the merge base"
            ))
            .help(format!("it has had {}", versions.join(", "))),
        }
    })?;
    match (inputs.branch_version(&name), timeline.states[state].spec.version()) {
        (Some(ours), Some(theirs)) if timeline.falls(ours, theirs) => {
            Err(Diagnostic::error(format!("{name} would fall from {ours} to {theirs}"))
                .help("a backport only moves versions up; to go down, use `gpudist bump`"))
        }
        _ => Ok((name, state)),
    }
}

fn named_patch(
    inputs: &BackportInputs<'_>,
    applier: &StepApplier<'_>,
    steps: &BackportSteps,
    package: &str,
    patch: &str,
) -> Result<BackportStep, Diagnostic> {
    let as_path = patch.split_once('/').filter(|_| !is_package(inputs, package));
    if let Some((package, patch)) = as_path.filter(|(package, _)| is_package(inputs, package)) {
        return named_patch(inputs, applier, steps, package, patch);
    }
    let package: Name = package.parse().map_err(|cause: String| value_error(&cause))?;
    let timeline = inputs.history.timeline(&package);
    if timeline.states.is_empty() {
        return Err(unknown_package(inputs, &package));
    }
    let Some(version) = applier.version_after(steps, &package) else {
        let refusal = Diagnostic::error(format!("this branch has no {package} to patch"));
        return Err(refusal.help(format!("name {package}, which comes with its patches")));
    };
    patch_step(inputs, &package, Some(&version), patch).ok_or_else(|| {
        let files =
            timeline.states.iter().flat_map(|state| state.spec.patch_files.iter().flatten());
        let names: BTreeSet<_> = files.map(|file| file.name.as_str()).collect();
        let help = match Vec::from_iter(names.iter().copied()).join(", ") {
            all if all.is_empty() => "it has had no patch since the merge base".into(),
            all => format!("it has had {all}"),
        };
        Diagnostic::error(format!("{package} has no patch {patch} on {}", inputs.from()))
            .suggest(patch, names, help)
    })
}

/// The group as it last was. `None` if `--keep` decides against it.
fn named_group(
    inputs: &BackportInputs<'_>,
    group: &str,
) -> Result<Option<BackportStep>, Diagnostic> {
    let (history, field) = (inputs.history, format!("flags.{group}"));
    let spans = history.settings_spans();
    let commits = [history.log.base.as_str()].into_iter().chain(spans.iter().map(|span| span.last));
    let values: Vec<_> = commits.map(|it| (it, value_at(history, it, "flags", group))).collect();
    let Some((commit, theirs)) = values.iter().rfind(|(_, value)| !value.is_null()) else {
        let groups = history.settings(&history.log.tip).flags;
        let names: Vec<_> = groups.keys().map(|group| format!("flags.{group}")).collect();
        let refusal = Diagnostic::error(format!("{} has no flag group `{group}`", inputs.from()));
        return Err(refusal.suggest(
            &field,
            names.iter().map(String::as_str),
            "check the name, and --from",
        ));
    };
    let ours = value_in(&inputs.branch.settings, "flags", group);
    let is_own = !ours.is_null() && values.iter().all(|(_, value)| *value != ours);
    match inputs.decision(&field) {
        Some(MergeSide::Ours) => Ok(None),
        None if is_own && *theirs == values[0].1 => Ok(None),
        None if is_own => {
            let refusal = Diagnostic::error(format!("both sides changed the flag group `{group}`"))
                .note("here", meaning::show(&ours))
                .note(&format!("on {}", inputs.from()), meaning::show(theirs));
            Err(with_choice(refusal, &field))
        }
        _ => Ok(Some(BackportStep::Setting {
            table: "flags",
            key: group.into(),
            commit: (*commit).into(),
        })),
    }
}
