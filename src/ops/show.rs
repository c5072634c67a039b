//! `show`: one package, as the stack resolves it and as the root holds it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::Result;
use serde::Serialize;

use crate::{
    build::host_files,
    model::{Diagnostic, Mark, Name, OptionValue, PackageHash, Recipe, Source, System, Version},
    plan::{self, Plan},
    spec::Spec,
    workspace::{Context, Selection},
};

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct ShownPackage {
    pub name: Name,
    pub version: Version,
    pub description: Option<String>,
    pub license: Option<String>,
    pub redistributable: bool,
    /// A release has none.
    pub spec: Option<PathBuf>,
    pub system: Option<System>,
    pub options: BTreeMap<String, OptionValue>,
    #[serde(flatten)]
    pub in_root: RootStatus,
    pub dependencies: BTreeSet<Name>,
    pub build_dependencies: BTreeSet<Name>,
    /// Those that need it directly, to run or to build.
    pub dependents: BTreeSet<Name>,
    /// Those of `dependents` that need it only to build.
    pub build_dependents: BTreeSet<Name>,
    /// Of each of the packages above.
    pub versions: BTreeMap<Name, Version>,
    pub sources: Vec<Source>,
    pub patches: Vec<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct RootStatus {
    pub state: ShownState,
    pub hash: Option<PackageHash>,
    /// Where it is, or else where it will be.
    pub prefix: Option<PathBuf>,
    pub marks: BTreeSet<Mark>,
    pub work_tree: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ShownState {
    Installed,
    Build,
    /// The stack's rules allow no build of it.
    #[default]
    Refused,
}

pub fn show(context: &Context, name: &str) -> Result<ShownPackage> {
    let target = &[name.to_owned()];
    if context.options.release.is_some() {
        let (selection, whole) = (context.select(target)?, context.select(&[])?.plan);
        let plan = if whole.get(name).is_some() { &whole } else { &selection.plan };
        return Ok(describe(&selection.target()?.recipe, None, plan, status(&selection)?));
    }
    let stack = context.stack()?;
    let spec = stack.spec(name).ok_or_else(|| stack.unknown_package(name).refuse())?;
    // A fault of another spec hides nothing of this one.
    let whole = plan::resolve_stack(&stack, &context.request(&[], true), &[]);
    let recipe = whole.recipe_of(spec)?;
    let in_root = match plan::plan(&stack, &context.request(target, false)) {
        Ok(plan) => status(&Selection::of_stack(&stack, plan, context.root()?)?)?,
        Err(refused) => {
            let errors = refused.0.into_iter().filter(Diagnostic::is_error);
            errors.for_each(|error| context.events.report(error));
            RootStatus::default()
        }
    };
    Ok(describe(recipe, Some(spec), &whole.plan, in_root))
}

fn status(selection: &Selection) -> Result<RootStatus> {
    let package = selection.target()?;
    let name = &package.recipe.name;
    let installed = selection.installed(name.as_str());
    let is_usable = installed.is_some() && !host_files::outdated(selection)?.contains_key(name);
    Ok(RootStatus {
        state: if is_usable { ShownState::Installed } else { ShownState::Build },
        hash: Some(package.hash),
        prefix: Some(selection.prefix(package)),
        marks: installed.map(|installed| installed.marks.clone()).unwrap_or_default(),
        work_tree: selection.work_tree(name).map(Into::into),
    })
}

fn describe(
    recipe: &Recipe,
    spec: Option<&Spec>,
    plan: &Plan,
    in_root: RootStatus,
) -> ShownPackage {
    let recipes = || plan.packages().iter().map(|package| &*package.recipe);
    let users = || recipes().filter(|it| it.all_dependencies().any(|name| *name == recipe.name));
    let to_build = users().filter(|it| !it.dependencies.contains(&recipe.name));
    let needed = recipe.all_dependencies().filter_map(|name| plan.get(name.as_str()));
    let related = needed.map(|package| &*package.recipe).chain(users());
    ShownPackage {
        name: recipe.name.clone(),
        version: recipe.version.clone(),
        description: recipe.about.description.clone(),
        license: recipe.about.license.clone(),
        redistributable: recipe.about.redistributable,
        spec: spec.map(|spec| spec.path.clone()),
        system: recipe.system,
        options: recipe.options.clone(),
        in_root,
        dependencies: recipe.dependencies.clone(),
        build_dependencies: recipe.build_dependencies.clone(),
        dependents: users().map(|it| it.name.clone()).collect(),
        build_dependents: to_build.map(|it| it.name.clone()).collect(),
        versions: related.map(|it| (it.name.clone(), it.version.clone())).collect(),
        sources: recipe.sources.clone(),
        patches: recipe.patches.iter().map(|patch| patch.name.clone()).collect(),
    }
}
