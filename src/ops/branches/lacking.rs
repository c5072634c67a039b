//! Which branches lack one version, patch or commit.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;

use super::{
    read::{Branch, past_specs},
    table::{BranchRow, PatchPresence},
};
use crate::{
    backport::{RefHistory, has_picks},
    model::{Diagnostic, Name, Version},
    spec::{Spec, is_source_id, value_error},
    workspace::{log, revision::StackRepository},
};

#[derive(Serialize)]
pub struct LackingBranches {
    /// As the user named it.
    pub what: String,
    pub lack: Vec<LackingBranch>,
    pub have: Vec<String>,
    /// Those without the package that it is for, or with a version that has no use for it.
    pub not_needed: Vec<String>,
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
}

#[derive(Serialize)]
pub struct LackingBranch {
    pub branch: String,
    /// Of the package, where one is named and the branch has it.
    pub version: Option<Version>,
}

/// For each branch: whether it has the thing, or `None` if it does not need it.
type Answers = Vec<Option<bool>>;

pub fn find(
    repository: &StackRepository,
    branches: &[Branch<'_>],
    mut orders: BTreeMap<Name, Vec<Version>>,
    what: &str,
) -> Result<LackingBranches> {
    let (name, rest) = what.split_at(what.find(['@', '/']).unwrap_or(what.len()));
    let known: Vec<_> = orders.keys().map(Name::to_string).collect();
    let row = orders.remove_entry(name).map(|(name, order)| BranchRow::new(name, order, branches));
    let answers = match (&row, rest.strip_prefix('/')) {
        (Some(row), Some(patch)) => with_patch(row, patch)?,
        (Some(row), None) => with_version(repository, branches, row, rest.strip_prefix('@'))?,
        (None, _) if what.contains("..") || repository.revision(what).is_ok() => {
            with_commit(repository, branches, what)?
        }
        (None, _) => {
            let help = "name PKG@VERSION, PKG/PATCH, a commit of this repository, or PKG@COMMIT for one of a source";
            let refusal = Diagnostic::error(format!(
                "`{what}` names no package of any branch, and no commit"
            ));
            return Err(refusal
                .suggest(name, known.iter().map(String::as_str), help)
                .refuse()
                .into());
        }
    };
    let (lack, have, not_needed, warnings) = Default::default();
    let mut found = LackingBranches { what: what.into(), lack, have, not_needed, warnings };
    for (at, (branch, answer)) in branches.iter().zip(answers).enumerate() {
        let branch = branch.revision.name.clone();
        let version = row.as_ref().and_then(|row| row.versions[at].clone());
        match answer {
            Some(false) => found.lack.push(LackingBranch { branch, version }),
            Some(true) => found.have.push(branch),
            None => found.not_needed.push(branch),
        }
    }
    Ok(found)
}

fn with_patch(row: &BranchRow, patch: &str) -> Result<Answers> {
    let Some(found) = row.patches.iter().find(|known| known.name == patch) else {
        let refusal = Diagnostic::error(format!("no branch has a patch {patch} of {}", row.name));
        let help = format!("`gpudist branches --package {}` lists them", row.name);
        return Err(refusal
            .suggest(patch, row.patches.iter().map(|it| it.name.as_str()), help)
            .refuse()
            .into());
    };
    let answer = |state: &PatchPresence| {
        (*state != PatchPresence::NotNeeded).then_some(*state != PatchPresence::Lacks)
    };
    Ok(found.states.iter().map(answer).collect())
}

/// `wanted` is a version, or the commit or checksum of a source. `None` means the newest version.
fn with_version(
    repository: &StackRepository,
    branches: &[Branch<'_>],
    row: &BranchRow,
    wanted: Option<&str>,
) -> Result<Answers> {
    let Some(wanted) = wanted else {
        return Ok(row.versions.iter().map(|it| Some(*it == row.newest)).collect());
    };
    let past =
        past_specs(repository, branches, &[&row.name])?.into_values().next().unwrap_or_default();
    let history = || past.iter().filter_map(Spec::version).chain(&row.order);
    let is_version = history().any(|version| version.as_str() == wanted);
    let holder = past.iter().enumerate().find_map(|(at, spec)| {
        let index = spec.written.source.iter().position(|source| source.is_pinned_to(wanted))?;
        Some((at, index, spec.version()?)).filter(|_| !is_version)
    });
    let version = match holder {
        Some((.., version)) => version.clone(),
        None => wanted.parse().map_err(|cause: String| value_error(&cause).refuse())?,
    };
    let is_comparable = |known: &Version| known.release_order(&version).is_some();
    if holder.is_none()
        && !is_version
        && (is_source_id(wanted) || !row.order.iter().all(is_comparable))
    {
        let refusal = Diagnostic::error(format!("no branch has ever had {} at {wanted}", row.name));
        let help = format!("`gpudist branches --package {}` lists its versions", row.name);
        return Err(refusal.help(help).refuse().into());
    }
    let order = Version::oldest_first(history().chain([&version]));
    let rank = |version: &Version| order.iter().position(|known| *known == version);
    let answer = |branch: &Branch<'_>| {
        let Some((spec, own)) = branch.package(row.name.as_str()) else {
            return holder.is_none().then_some(false);
        };
        Some(match holder {
            // At the same version, the sources that came after the wanted one count as holding it.
            Some((at, index, _)) if *own == version => {
                let pin = |spec: &Spec| spec.written.source.get(index)?.pin().map(String::from);
                let earlier: BTreeSet<_> = past[..at].iter().map(pin).collect();
                pin(spec).is_some() && !earlier.contains(&pin(spec))
            }
            _ => rank(own) >= rank(&version),
        })
    };
    Ok(branches.iter().map(answer).collect())
}

/// A branch has a commit that is in its history, or whose pick would change nothing.
fn with_commit(
    repository: &StackRepository,
    branches: &[Branch<'_>],
    name: &str,
) -> Result<Answers> {
    let pick = log::pick(repository, name)?;
    let commit = pick.id.clone();
    let Some(stack) = repository.at(&commit).stack()? else {
        return Err(repository.at(&commit).no_stack().refuse().into());
    };
    let history =
        RefHistory::new(log::since_pick(repository, pick)?, &stack.settings.layers, repository);
    let answer = |Branch { revision, stack: own }: &Branch<'_>| {
        if log::is_ancestor(&repository.git, &commit, &revision.commit) {
            Some(true)
        } else if own.settings.layers.iter().map(|it| &it.dir).eq(stack
            .settings
            .layers
            .iter()
            .map(|it| &it.dir))
        {
            has_picks(revision, own, &history)
        } else {
            Some(false)
        }
    };
    Ok(branches.iter().map(answer).collect())
}
