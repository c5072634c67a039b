//! A stack or a recorded build, in the formats of other tools.

mod cmake;
pub mod image;
mod modulefile;
mod purl;
mod quote;
pub mod report;
mod sbom;

use std::path::{Path, PathBuf};

use anyhow::Result;

use self::modulefile::Module;
use crate::{
    model::{Diagnostic, Encoder, Name, PackageHash},
    plan::Planned,
    store::environment::Environment,
    sys::files,
    workspace::{Context, Selection},
};

/// The release's name without any platform.
fn release_name(context: &Context) -> Option<&str> {
    context.options.release.as_deref()?.split('/').next()
}

pub fn sbom(context: &Context, targets: &[String]) -> Result<String> {
    let bom = sbom::cyclonedx(&context.select(targets)?.plan, release_name(context));
    Ok(serde_json::to_string_pretty(&bom)? + "\n")
}

pub fn cmake(context: &Context, targets: &[String]) -> Result<String> {
    cmake::toolchain_file(&context.select(targets)?)
}

/// It writes through a link or into a pipe, as a shell's `>` does.
pub fn save(file: &Path, text: &str) -> Result<()> {
    Ok(fs_err::write(file, text)?)
}

#[derive(Clone, Copy)]
pub enum ModuleDialect {
    Lua,
    Tcl,
}

/// Writes a module for each installed package, and last one that loads all the targets.
/// Returns each module's name and file.
pub fn modules(
    context: &Context,
    targets: &[String],
    dialect: ModuleDialect,
    dir: &Path,
) -> Result<Vec<(String, PathBuf)>> {
    let selection = context.select(targets)?;
    let plan = &selection.plan;
    for package in plan.run_closure(&plan.targets) {
        selection.require(&package.recipe.name)?;
    }
    let mut modules: Vec<_> =
        plan.packages().iter().filter_map(|it| module_of(&selection, it)).collect();
    let mut identity = Encoder::new("stack module");
    plan.targets
        .iter()
        .filter_map(|name| plan.get(name.as_str()))
        .for_each(|it| _ = identity.add(it.hash.0));
    let version =
        release_name(context).map_or_else(|| PackageHash::from(identity).short(), String::from);
    let stem = plan.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    // Loading thousands of modules would take minutes, and leave search paths too long to use.
    let (needs, environment) = match selection.lasting_environment(&context.events)? {
        Some(through_view) => (Vec::new(), through_view),
        None => (module_names(&selection, &plan.targets), Environment::default()),
    };
    modules.push(Module {
        name: format!("{stem}-stack/{version}"),
        description: format!("The stack {}, for {}", plan.name, plan.platform),
        needs,
        environment,
    });
    let render = |module: &Module| match dialect {
        ModuleDialect::Lua => (dir.join(format!("{}.lua", module.name)), module.lua()),
        ModuleDialect::Tcl => (dir.join(&module.name), module.tcl()),
    };
    let rendered: Vec<_> = modules.iter().map(render).collect();
    if let Some((file, _)) = rendered.iter().find(|(file, _)| modulefile::is_foreign(file)) {
        let message = format!("{} exists, and gpudist did not write it", file.display());
        Err(Diagnostic::error(message).help("move it, or give -o another directory").refuse())?;
    }
    let write = |(module, (file, text)): (Module, (PathBuf, String))| {
        files::write_whole(&file, text.as_bytes())?;
        Ok((module.name, file))
    };
    modules.into_iter().zip(rendered).map(write).collect()
}

/// With the hash, so that two releases can share a directory of modules.
fn module_name(Planned { recipe, hash }: &Planned) -> String {
    format!("{}/{}-{}", recipe.name, recipe.version, hash.short())
}

fn module_names<'a>(
    selection: &Selection,
    names: impl IntoIterator<Item = &'a Name>,
) -> Vec<String> {
    names
        .into_iter()
        .filter_map(|name| selection.plan.get(name.as_str()))
        .map(module_name)
        .collect()
}

fn module_of(selection: &Selection, package: &Planned) -> Option<Module> {
    let recipe = &package.recipe;
    let contents = selection.contents(&recipe.name).ok()?;
    let prefix_of =
        |name: &str| selection.prefix_of(name).unwrap_or_default().display().to_string();
    let mut environment = Environment::default();
    environment.add(&recipe.name, &contents, &recipe.env, &prefix_of);
    environment.add_run_path(&prefix_of(recipe.name.as_str()), &contents);
    if !contents.python_sites.is_empty() && !selection.has_hooked_python(&recipe.name) {
        environment.list_sites_in_pythonpath();
    }
    Some(Module {
        name: module_name(package),
        description: recipe.about.description.clone().unwrap_or_else(|| recipe.name.to_string()),
        needs: module_names(selection, &recipe.dependencies),
        environment,
    })
}
