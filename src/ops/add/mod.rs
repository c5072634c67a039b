//! `add`: resolves packages of PyPI or conda-forge once, and writes them as ordinary specs.

pub mod conda;
pub mod draft;
pub mod new_spec;
pub mod pypi;

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use crate::{
    model::{Diagnostic, Name, Refused, Registry, Version},
    workspace::Context,
};
use draft::Draft;

pub struct AddOptions<'a> {
    /// Each as `pypi:REQUIREMENT` or `conda:MATCH`.
    pub packages: &'a [String],
    /// Requirements files, pyproject.toml or pylock.toml.
    pub files: &'a [PathBuf],
    /// Whether what the stack holds may move where the new packages need that.
    pub upgrade: bool,
    /// Whether to list what was asked for in `stack.default`.
    pub default: bool,
    pub dry_run: bool,
}

#[derive(Serialize)]
pub struct Added {
    /// The new specs.
    pub added: Vec<Name>,
    /// The specs that the stack held, and that change.
    pub changed: Vec<ChangedSpec>,
    /// The specs of what was asked for, new or not, less those that another of them needs.
    pub requested: Vec<Name>,
    pub written: bool,
    #[serde(skip)]
    pub versions: Vec<Version>,
    /// Whether a bare `build` builds all of `requested`.
    #[serde(skip)]
    pub is_default: bool,
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
}

#[derive(Serialize)]
pub struct ChangedSpec {
    pub name: Name,
    pub from: Version,
    pub to: Version,
}

pub fn add(context: &Context, options: &AddOptions<'_>) -> Result<Added> {
    let packages =
        options.packages.iter().map(|it| Registry::split(it).ok_or_else(|| no_registry(it)));
    let packages = packages.collect::<Result<Vec<_>, _>>()?;
    let of = |registry| packages.iter().filter(move |it| it.0 == registry).map(|it| it.1);
    let wanted = pypi::Wanted::read(of(Registry::Pypi), options.files)?;

    let mut draft = Draft::open(context)?;
    let mut requested = Vec::new();
    if of(Registry::Conda).next().is_some() {
        requested.extend(conda::resolve(
            &mut draft,
            &Vec::from_iter(of(Registry::Conda)),
            options.upgrade,
        )?);
    }
    if of(Registry::Pypi).next().is_some() || !options.files.is_empty() {
        requested.extend(pypi::resolve(&mut draft, &wanted, options.upgrade)?);
    }
    let requested = topmost(&draft, requested);
    if options.default {
        draft.extend_default(&requested)?;
        draft.refresh()?;
    }

    let (mut added, mut changed) = (Vec::new(), Vec::new());
    let mut findings = draft.new_findings();
    for name in draft.changed() {
        let Some(to) = draft.version(name.as_str()).cloned() else { continue };
        match draft.saved.spec(name.as_str()).and_then(|spec| spec.version()).cloned() {
            Some(from) => changed.push(ChangedSpec { name: name.clone(), from, to }),
            None => added.push((name.clone(), to)),
        }
    }
    findings.extend(changed.iter().filter_map(|change| frozen(&draft, change)));
    if findings.iter().any(Diagnostic::is_error) {
        return Err(Refused(findings).into());
    }
    if !options.dry_run {
        draft.write()?;
    }
    added.sort();
    let (added, versions): (Vec<Name>, Vec<Version>) = added.into_iter().unzip();
    let listed = draft.stack.settings.default.as_ref();
    let default = listed.map(|names| draft.plan().build_closure(names.iter().map(|it| &it.value)));
    let is_built =
        |name: &Name| default.iter().all(|all| all.iter().any(|it| it.recipe.name == *name));
    Ok(Added {
        written: !options.dry_run && added.len() + changed.len() > 0,
        is_default: requested.iter().all(is_built),
        added,
        changed,
        requested: requested.clone(),
        versions,
        warnings: findings,
    })
}

fn no_registry(text: &str) -> Refused {
    let problem = Diagnostic::error(format!("{text:?} names no registry"));
    let help = match std::path::Path::new(text).is_file() {
        true => format!("for a file of requirements, write `-r {text}`"),
        false => "write pypi:NAME or conda:NAME, as in pypi:pytest==8.3.3".into(),
    };
    problem.help(help).refuse()
}

/// Those of `names` that none of the others needs to run.
fn topmost(draft: &Draft<'_>, mut names: Vec<Name>) -> Vec<Name> {
    let recipes = names.iter().filter_map(|name| draft.recipe(name.as_str()));
    let needed = draft.plan().run_closure(recipes.flat_map(|recipe| &recipe.dependencies));
    names.retain(|name| needed.iter().all(|package| package.recipe.name != *name));
    names.sort();
    names.dedup();
    names
}

fn frozen(draft: &Draft<'_>, change: &ChangedSpec) -> Option<Diagnostic> {
    let ChangedSpec { name, from, to } = change;
    let entry = draft.saved.settings.frozen.iter().find(|it| it.value == *name && from != to)?;
    let problem =
        Diagnostic::error(format!("{name} would move from {from} to {to}, and it is frozen"));
    Some(problem.at(entry.place.clone()).help(format!("move it with `gpudist bump {name} {to}`")))
}
