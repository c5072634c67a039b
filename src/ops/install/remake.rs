//! Packages that are not ours to redistribute: made here from their pinned sources.

use std::time::Instant;

use anyhow::{Result, bail};

use super::InstallTimes;
use crate::{
    build::package_builder,
    exec::{Isolation, Task, host_tools},
    model::{Diagnostic, Events, Recipe, Record, Refused, TreeDigest},
    plan::Planned,
    remote::ManifestPackage,
    store::{Root, RootWriter},
    sys::{host, parallel},
    workspace::{Context, Selection},
};

fn to_remake<'a>(root: &Root, packages: &[&'a ManifestPackage]) -> Vec<&'a Record> {
    let sources_only = packages.iter().filter(|package| package.archive.is_none());
    sources_only.map(|package| &package.record).filter(|it| root.tree(it.tree).is_none()).collect()
}

pub fn check_ahead(root: &Root, packages: &[&ManifestPackage]) -> Result<(), Refused> {
    let mut is_present = |tool: &str| host::find(tool).is_some();
    let mut problems = std::collections::BTreeMap::new();
    for record in to_remake(root, packages) {
        // The recipe says what the publisher's machine had.
        let mut recipe = Recipe::clone(&record.recipe);
        for (program, digest) in &mut recipe.host_programs {
            digest.take_if(|_| !is_present(program));
        }
        problems.extend(host_tools::lacking(&recipe, &mut is_present));
    }
    if problems.is_empty() { Ok(()) } else { Err(Refused(problems.into_values().collect())) }
}

fn planned<'a>(
    selection: &'a Selection,
    packages: &[&ManifestPackage],
) -> Vec<(&'a Planned, TreeDigest)> {
    let find = |it: &Record| Some((selection.plan.get(it.recipe.name.as_str())?, it.tree));
    to_remake(&selection.root, packages).into_iter().filter_map(find).collect()
}

pub fn fetch_sources(
    context: &Context,
    selection: &Selection,
    packages: &[&ManifestPackage],
) -> Result<()> {
    let fetcher = context.fetcher();
    let recipes = planned(selection, packages).into_iter().map(|(package, _)| &package.recipe);
    let sources: Vec<_> =
        recipes.flat_map(|it| it.sources.iter().map(|source| (&it.name, source))).collect();
    parallel::try_map(&sources, context.transfers(), |(name, source)| {
        fetcher.fetch(source).map(drop).map_err(|error| {
            let note = format!("{name} is not redistributable, so it comes from its makers");
            Diagnostic::of_package(name, &error).note("note", note).into()
        })
    })?;
    Ok(())
}

/// Puts their trees in the root. Their sources, and the trees of all other packages, are there.
pub fn remake(
    context: &Context,
    selection: &Selection,
    packages: &[&ManifestPackage],
    writer: &RootWriter,
) -> Result<InstallTimes> {
    let (root, wanted) = (writer.root(), planned(selection, packages));
    if wanted.is_empty() {
        return Ok(InstallTimes::new());
    }
    // The tree is checked, so a machine without namespaces needs no warning and gives no mark.
    let isolation = Isolation::detect(context.site.sandbox, &Events::ignored())?;
    let builder = package_builder(context, writer, isolation)?;
    let mut times = InstallTimes::new();
    for (package, expected) in wanted {
        let (name, started) = (&package.recipe.name, Instant::now());
        let task = Task::new(selection.action(package)?, root.log(name, package.hash));
        let found =
            builder.make(&task, None).tree.map_err(|error| Diagnostic::of_package(name, &error))?;
        if found != expected {
            let message = format!(
                "{name}, made here from its sources, differs from the one that was released"
            );
            bail!(
                Diagnostic::error(message)
                    .note("expected tree", expected.to_string())
                    .note("found", root.require_tree(found)?.display().to_string())
                    .help(
                        "its steps depend on the machine or the time: tell the release's publisher"
                    )
            );
        }
        times.insert(found, started.elapsed());
    }
    Ok(times)
}
