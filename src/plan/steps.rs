//! A recipe's steps and their variables, from its build system and its `[build]` table.

use std::collections::BTreeMap;

use super::render::shell_words;
use crate::{
    model::{FORTRAN, Recipe, Text},
    systems::{self, BuildSystem, BuildTable},
};

const FLAG_VARIABLES: [&str; 4] = ["CFLAGS", "CXXFLAGS", "CUDAFLAGS", "LDFLAGS"];

/// The recipe has its system, sources and archs already.
pub fn add_to(recipe: &mut Recipe, mut table: BuildTable) {
    let system = systems::of_recipe(recipe);
    if system.compiles() {
        recipe.build_env = flag_variables(recipe, system, std::mem::take(&mut table.flags));
    }
    recipe.build_env.append(&mut table.env);
    recipe.subdir = std::mem::take(&mut table.subdir);
    recipe.is_serial = table.is_serial;
    recipe.prefix_length = table.prefix_length;
    recipe.runpath = std::mem::take(&mut table.runpath);
    recipe.expect = system.expectations(&table);
    recipe.steps = systems::steps(recipe, &table);
}

fn flag_variables(
    recipe: &Recipe,
    system: &dyn BuildSystem,
    mut flags: [Vec<Text>; 5],
) -> BTreeMap<String, Text> {
    let mut variables = BTreeMap::new();
    let [c, cxx, _, _, fortran] = &mut flags;
    let has_fortran = !fortran.is_empty()
        || recipe.all_dependencies().any(|name| *name == *FORTRAN)
        || recipe.host_programs.contains_key(FORTRAN);
    for flags in [c, cxx, fortran] {
        flags.splice(0..0, system.default_flags().iter().copied().map(Text::from));
    }
    if has_fortran {
        variables.extend(["FFLAGS", "FCFLAGS"].map(|name| (name.into(), shell_words(&flags[4]))));
    }
    let cuda = &mut flags[2];
    if let Some(archs) = &recipe.archs {
        variables.insert("CUDAARCHS".into(), archs.cmake().into());
        let missing = archs.nvcc().into_iter().map(Text::from).filter(|flag| !cuda.contains(flag));
        let missing: Vec<_> = missing.collect();
        if !system.finds_dependencies() {
            cuda.splice(0..0, missing);
        }
    }
    let words = flags.iter().map(|items| shell_words(items));
    variables.extend(FLAG_VARIABLES.map(String::from).into_iter().zip(words));
    variables
}
