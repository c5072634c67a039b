//! Which spec stands for each name of PyPI and conda-forge.

use std::collections::BTreeMap;

use super::Plan;
use crate::{
    model::{
        CondaFile, FORTRAN, Name, Recipe, Registry, Source, SourceOrigin, System, Version,
        conda_files, conda_version, python::DistributionFile,
    },
    spec::Stack,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provider {
    pub spec: Name,
    /// The version that it has under that name.
    pub version: Version,
}

#[derive(Clone, Debug, Default)]
pub struct Providers(BTreeMap<(Registry, String), Provider>);

impl Providers {
    /// Of the packages of `plan`. Where two provide a name, one that says so wins over one that
    /// only has such a source, and then the first.
    pub fn new(stack: &Stack, plan: &Plan) -> Self {
        let mut all = BTreeMap::new();
        let recipes = || plan.packages().iter().map(|package| &*package.recipe);
        let mut add = |recipe: &Recipe, key, version: Option<Version>| {
            let version = version.unwrap_or_else(|| recipe.version.clone());
            all.entry(key).or_insert(Provider { spec: recipe.name.clone(), version });
        };
        for recipe in recipes() {
            let package =
                stack.spec(recipe.name.as_str()).and_then(|it| it.written.package.as_ref());
            for provided in package.iter().flat_map(|package| &package.provides) {
                if let Some(registry) = provided.registry {
                    let mut files = conda_files(recipe).filter(|_| registry == Registry::Conda);
                    let file = files.find(|file| file.name == provided.name);
                    let version =
                        provided.version.clone().or(file.and_then(|it| conda_version(it.version)));
                    add(recipe, (registry, provided.name.clone()), version);
                }
            }
        }
        for recipe in recipes() {
            for (name, version) in distributions(recipe) {
                add(recipe, (Registry::Pypi, name), version);
            }
            for file in conda_files(recipe).filter(|file| installs(recipe, file)) {
                add(recipe, (Registry::Conda, file.name.into()), conda_version(file.version));
            }
        }
        Self(all)
    }

    /// `name` is normalised.
    pub fn get(&self, registry: Registry, name: &str) -> Option<&Provider> {
        self.0.get(&(registry, name.into()))
    }

    /// Each normalised name of `registry` that the stack holds.
    pub fn of(&self, registry: Registry) -> impl Iterator<Item = (&str, &Provider)> {
        let own = self.0.iter().filter(move |((of, _), _)| *of == registry);
        own.map(|((_, name), provider)| (name.as_str(), provider))
    }
}

/// Whether dependents can use one of `recipe`'s conda packages. An `unpack` spec with a script may
/// have hidden all but those of its own version, unless it is a compiler.
fn installs(recipe: &Recipe, file: &CondaFile<'_>) -> bool {
    let is_compiler =
        recipe.toolchain.is_some() || ["cuda", FORTRAN].contains(&recipe.name.as_str());
    let is_whole = match recipe.system {
        Some(System::Conda) => true,
        Some(System::Unpack) if recipe.as_base.is_none() => {
            is_compiler || recipe.steps.is_empty() || file.version == recipe.version.as_str()
        }
        _ => false,
    };
    is_whole && file.into.is_empty()
}

/// The Python packages that `recipe` installs, going by its sources, and else by its name.
fn distributions(recipe: &Recipe) -> Vec<(String, Option<Version>)> {
    let is_python = recipe.system.is_some_and(System::is_python);
    let is_installed = |source: &&Source| match is_python {
        true => source.into.is_empty(),
        false => recipe.system == Some(System::Unpack) && source.into.ends_with("site-packages"),
    };
    let named = recipe.sources.iter().filter(is_installed).filter_map(|source| {
        let SourceOrigin::Download(download) = &source.origin else { return None };
        let file = DistributionFile::parse(download.file_name())?;
        (download.pypi.is_some() || file.wheel.is_some())
            .then(|| (Registry::Pypi.normalize(file.name), file.version.parse().ok()))
    });
    let mut found: Vec<_> = named.collect();
    if is_python && found.is_empty() {
        let name = recipe.name.as_str();
        found.push((Registry::Pypi.normalize(name.strip_prefix("py-").unwrap_or(name)), None));
    }
    found
}
