//! Packages that are not ours to redistribute: made here from their pinned sources.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};

use crate::{
    build::package_builder,
    exec::{Isolation, Task, host_tools},
    model::{self, Diagnostic, Event, Events, Name, Recipe, Refused, TreeDigest},
    plan::Planned,
    remake::{Assembly, Format1Package, Remaker},
    remote::{ManifestPackage, Remake},
    source::Fetcher,
    store::{Root, RootWriter},
    sys::{files, host, parallel},
    workspace::{Context, Selection},
};

pub fn to_remake<'a>(root: &Root, packages: &[&'a ManifestPackage]) -> Vec<&'a ManifestPackage> {
    let is_wanted =
        |it: &&ManifestPackage| it.archive.is_none() && root.tree(it.record.tree).is_none();
    packages.iter().copied().filter(is_wanted).collect()
}

/// Refuses if this machine lacks a program that the steps need.
pub fn check_ahead(root: &Root, packages: &[&ManifestPackage]) -> Result<(), Refused> {
    let mut is_present = |tool: &str| host::find(tool).is_some();
    let mut problems = BTreeMap::new();
    for package in to_remake(root, packages) {
        let mut recipe = Recipe::clone(&package.record.recipe);
        match package.remake {
            Some(Remake::Assemble { runs_steps: false, .. }) => continue,
            Some(Remake::Assemble { .. }) => _ = recipe.host_programs.remove("cc"),
            _ => {}
        }
        // The recipe says what the publisher's machine had.
        for (program, digest) in &mut recipe.host_programs {
            digest.take_if(|_| !is_present(program));
        }
        problems.extend(host_tools::lacking(&recipe, &mut is_present));
    }
    if problems.is_empty() { Ok(()) } else { Err(Refused(problems.into_values().collect())) }
}

/// The plan's recipe has the real paths of its patches and local sources.
fn planned<'a>(selection: &'a Selection, name: &Name) -> Result<&'a Planned> {
    selection.plan.get(name.as_str()).with_context(|| format!("the release lacks {name}"))
}

pub fn fetch_sources(
    context: &Context,
    root: &Root,
    packages: &[&ManifestPackage],
) -> Result<Fetcher> {
    let fetcher = context.fetcher();
    let recipes = to_remake(root, packages).into_iter().map(|package| &package.record.recipe);
    let sources: Vec<_> =
        recipes.flat_map(|it| it.sources.iter().map(|source| (&it.name, source))).collect();
    parallel::try_map(&sources, context.transfers(), |(name, source)| {
        fetcher.fetch(source).map_err(|error| {
            let note = format!("{name} is not redistributable, so it comes from its makers");
            Diagnostic::of_package(name, &error).note("note", note).into()
        })
    })?;
    Ok(fetcher)
}

/// Puts their trees in the root, and returns how long each took. Their sources and assemblies, and
/// the trees of all other packages, are there.
pub fn remake(
    context: &Context,
    selection: &Selection,
    packages: &[&ManifestPackage],
    fetcher: &Fetcher,
    writer: &RootWriter,
) -> Result<HashMap<TreeDigest, Duration>> {
    let (root, mut times) = (writer.root(), HashMap::new());
    let wanted = to_remake(root, packages);
    let runs_steps = |package: &&ManifestPackage| {
        !matches!(package.remake, Some(Remake::Assemble { runs_steps: false, .. }))
    };
    // The tree is checked, so a machine without namespaces needs no warning and gives no mark.
    let isolation = match wanted.iter().any(runs_steps) {
        true => Isolation::detect(context.site.sandbox, &Events::ignored())?,
        false => Isolation::None,
    };
    let maker = TreeMaker { context, selection, fetcher, writer, isolation };
    for package in wanted {
        let (name, started) = (&package.record.recipe.name, Instant::now());
        let found = maker.make(package).map_err(|error| Diagnostic::of_package(name, &error))?;
        if found != package.record.tree {
            let found = root.require_tree(found)?.display().to_string();
            Err(differs(package).note("found", found))?;
        }
        times.insert(found, started.elapsed());
    }
    Ok(times)
}

fn differs(ManifestPackage { record, remake, .. }: &ManifestPackage) -> Diagnostic {
    let name = &record.recipe.name;
    let message =
        format!("{name}, made here from its sources, differs from the one that was released");
    let help = match remake {
        Some(Remake::Build { scheme }) if *scheme != model::SCHEME => {
            format!("install it with the publisher's gpudist, which has hash scheme {scheme}")
        }
        _ => "its steps depend on the machine or the time: tell the release's publisher".into(),
    };
    Diagnostic::error(message).note("expected tree", record.tree.to_string()).help(help)
}

struct TreeMaker<'a> {
    context: &'a Context,
    selection: &'a Selection,
    fetcher: &'a Fetcher,
    writer: &'a RootWriter,
    isolation: Isolation,
}

impl TreeMaker<'_> {
    fn make(&self, ManifestPackage { record, remake, .. }: &ManifestPackage) -> Result<TreeDigest> {
        let Self { context, selection, fetcher, writer, isolation } = *self;
        let (name, root) = (&record.recipe.name, writer.root());
        let (own, log) = (planned(selection, name)?, root.log(name, record.hash));
        let capacity = context.budget().capacity();
        let assembly = match remake {
            Some(Remake::Build { .. }) => {
                let builder = package_builder(context, writer, isolation)?;
                return builder.make(&Task::new(selection.action(own)?, log), None).tree;
            }
            Some(Remake::Assemble { tree, .. }) => {
                Some(Assembly::load(&root.require_tree(*tree)?)?)
            }
            None => None,
        };
        context.events.send(Event::Phase { package: name.clone(), phase: "unpack".into() });
        let built = |name: &Name| {
            Ok((planned(selection, name)?.recipe.clone(), selection.require(name)?.tree))
        };
        let package = match &assembly {
            Some(assembly) if !assembly.runs_steps => Format1Package::alone(own.recipe.clone()),
            _ => Format1Package::new(own.recipe.clone(), root, built)?,
        };
        let scratch = writer.staging()?;
        let has_namespaces = isolation != Isolation::None;
        let remaker = Remaker { root, fetcher, has_namespaces, cores: capacity.cores };
        let dir = match &assembly {
            Some(assembly) => remaker.assemble(&package, assembly, scratch.path(), &log)?,
            None => remaker.as_in_format_1(&package, scratch.path(), &log)?,
        };
        let tree = writer.add_tree(&dir)?;
        files::remove(scratch.path())?;
        Ok(tree)
    }
}
