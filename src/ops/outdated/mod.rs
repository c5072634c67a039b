//! `outdated`: the newer versions of the stack's packages, and what each would mean for the stack.

mod trial;

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde::Serialize;
pub use trial::Refusal;
use trial::VersionTrials;

use super::upstream::{self, Updates, UpstreamKind};
use crate::{
    model::{Diagnostic, Name, Recipe, Refused, Severity, Version},
    plan,
    spec::{Spec, Stack},
    workspace::Context,
};

#[derive(Serialize)]
pub struct OutdatedReport {
    pub packages: Vec<PackageUpdate>,
    /// One for each cause for which a look-up failed.
    #[serde(skip)]
    pub failures: Vec<Diagnostic>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct PackageUpdate {
    pub name: Name,
    pub version: Version,
    pub state: UpdateState,
    pub latest: Option<Version>,
    /// Where `latest` is.
    pub upstream: Option<UpstreamKind>,
    /// What `latest` would rebuild, the package itself included.
    pub rebuild: BTreeSet<Name>,
    pub refused_by: Vec<Refusal>,
    /// The newest of the newer versions that no rule refuses.
    pub allowed: Option<Version>,
    /// The upstreams that could not be asked.
    pub unreachable: Vec<UpstreamKind>,
    /// Why its state is unknown.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum UpdateState {
    Outdated,
    /// Each of its upstreams was asked, and none has a newer version.
    Current,
    /// It has no upstream that lists versions.
    Unknown,
    /// An upstream could not be asked, and no other has a newer version.
    Failed,
}

/// No `packages` means every spec.
pub fn outdated(context: &Context, packages: &[String]) -> Result<OutdatedReport> {
    let stack = &context.stack()?;
    let request = context.request(&[], true);
    let before = &plan::resolve_stack(stack, &request, &[]);
    let specs = select(stack, packages)?;
    let recipes = specs.iter().map(|spec| before.recipe_of(spec));
    let recipes = recipes.collect::<Result<Vec<_>, _>>()?;

    let updates = upstream::look_up(context, &recipes);
    let failures = group_failures(&recipes, &updates);
    let was_any_reached = updates.iter().any(|it| !it.answered.is_empty() || !it.silent.is_empty());
    if context.options.offline && !failures.is_empty() && !was_any_reached {
        let problem = Diagnostic::error("--offline forbids asking for newer versions");
        bail!(problem.help("leave it out: only local repositories and directories work").refuse());
    }
    let trials = VersionTrials { stack, request, before };
    let each = specs.into_iter().zip(recipes).zip(&updates);
    let packages = each.map(|((spec, recipe), updates)| judge(&trials, spec, recipe, updates));
    Ok(OutdatedReport { packages: packages.collect::<Result<_>>()?, failures })
}

fn select<'a>(stack: &'a Stack, packages: &[String]) -> Result<Vec<&'a Spec>, Refused> {
    let unknown = packages.iter().filter(|name| stack.spec(name).is_none());
    let unknown: Vec<_> = unknown.map(|name| stack.unknown_package(name)).collect();
    let is_wanted =
        |spec: &&Spec| packages.is_empty() || packages.iter().any(|it| spec.name == **it);
    match unknown.is_empty() {
        true => Ok(stack.specs.values().map(|spec| &**spec).filter(is_wanted).collect()),
        false => Err(Refused(unknown)),
    }
}

fn judge(
    trials: &VersionTrials<'_>,
    spec: &Spec,
    recipe: &Recipe,
    updates: &Updates,
) -> Result<PackageUpdate> {
    let mut versions = updates.newer.chunk_by(|a, b| a.version == b.version);
    let newest = versions.next();
    let tried = newest.map(|builds| trials.attempt(spec, builds)).transpose()?.unwrap_or_default();
    let latest = newest.map(|builds| builds[0].version.clone());
    let state = match latest {
        Some(_) => UpdateState::Outdated,
        None if !updates.failures.is_empty() => UpdateState::Failed,
        None if updates.answered.is_empty() => UpdateState::Unknown,
        None => UpdateState::Current,
    };
    Ok(PackageUpdate {
        name: spec.name.clone(),
        version: recipe.version.clone(),
        state,
        allowed: match tried.refusals.is_empty() {
            true => latest.clone(),
            false => trials.newest_allowed(spec, &tried, versions)?,
        },
        latest,
        upstream: newest.map(|builds| builds[0].upstream),
        rebuild: tried.rebuild,
        refused_by: tried.refusals,
        unreachable: updates.failures.iter().map(|(upstream, _)| *upstream).collect(),
        reason: (state == UpdateState::Unknown).then(|| updates.why_unknown()),
    })
}

/// A registry that is down fails for all its packages in the same words.
fn group_failures(recipes: &[&Recipe], updates: &[Updates]) -> Vec<Diagnostic> {
    let mut groups = Vec::<(_, Vec<_>)>::new();
    for (recipe, updates) in recipes.iter().zip(updates) {
        for failure in &updates.failures {
            match groups.iter_mut().find(|(known, _)| *known == failure) {
                Some((_, names)) => names.push(recipe.name.as_str()),
                None => groups.push((failure, vec![recipe.name.as_str()])),
            }
        }
    }
    let describe = |((_, cause), names): (&(UpstreamKind, Diagnostic), Vec<&str>)| Diagnostic {
        severity: Severity::Warning,
        message: format!("cannot look up {}: {cause}", names.join(", ")),
        ..cause.clone()
    };
    groups.into_iter().map(describe).collect()
}
