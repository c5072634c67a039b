use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;

use crate::{model::Recipe, workspace::Selection};

/// As much of the stack as is installed.
pub struct InstalledStack<'a> {
    pub packages: Vec<(&'a Recipe, PathBuf)>,
    /// What `gpudist run` would add to the environment.
    pub env: BTreeMap<String, String>,
}

impl<'a> InstalledStack<'a> {
    pub fn of(selection: &'a Selection) -> Result<Self> {
        let installed = |recipe: &'a Recipe| {
            Some((recipe, selection.installed(recipe.name.as_str())?.dir.clone()))
        };
        let needed = selection.plan.run_closure(&selection.plan.targets);
        let packages: Vec<_> =
            needed.iter().filter_map(|planned| installed(&planned.recipe)).collect();
        let names: Vec<_> = packages.iter().map(|(recipe, _)| recipe.name.clone()).collect();
        let env = selection.environment(&names)?.apply(|variable| std::env::var(variable).ok());
        Ok(Self {
            packages,
            env: env.into_iter().filter(|(name, _)| name.starts_with("LD_")).collect(),
        })
    }
}
