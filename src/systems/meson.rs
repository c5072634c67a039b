//! Meson with ninja.

use std::collections::BTreeMap;

use super::{
    commands::{build_and_install, in_source, step},
    interface::{BuildKey, BuildSystem, BuildTable, StepTool},
};
use crate::model::{BuildStepKind, Recipe, Step, Text, Variable, WorkDir};

pub struct Meson;

impl BuildSystem for Meson {
    fn keys(&self) -> &'static [BuildKey] {
        &[BuildKey::Defines, BuildKey::Args, BuildKey::Targets, BuildKey::Flags]
    }

    fn steps(&self, recipe: &Recipe, table: &BuildTable) -> Vec<Step> {
        let dirs = [Variable::Build.into(), in_source(&recipe.subdir)];
        let arguments = dirs.into_iter().chain(table.args.iter().cloned());
        let mut configure =
            step(BuildStepKind::Configure, WorkDir::Build, &["meson", "setup"], arguments);
        configure.defines = defines(recipe, table);
        std::iter::once(configure)
            .chain(build_and_install("ninja", WorkDir::Build, &[], table))
            .collect()
    }

    fn project_files(&self) -> &'static [&'static str] {
        &["meson.build"]
    }

    fn tools(&self) -> &'static [&'static str] {
        &["meson", "ninja"]
    }

    fn needs_compiler(&self) -> bool {
        true
    }

    fn list_separator(&self, _: &str) -> Option<&'static str> {
        Some(",")
    }

    fn booleans(&self) -> [&'static str; 2] {
        ["false", "true"]
    }

    fn define_flag(&self) -> &'static str {
        "-D"
    }

    fn build_tool(&self) -> StepTool {
        StepTool::Ninja
    }

    fn configuration_cache(&self) -> Option<&'static str> {
        Some("meson-private/coredata.dat")
    }

    fn work_dir(&self) -> WorkDir {
        WorkDir::Build
    }
}

fn defines(recipe: &Recipe, table: &BuildTable) -> BTreeMap<String, Text> {
    let defaults = [
        ("prefix", Text::prefix(&recipe.name)),
        ("libdir", "lib".into()),
        ("buildtype", "release".into()),
        ("wrap_mode", "nodownload".into()),
    ];
    // Meson refuses an option that is given both as `--name` and as `-Dname`.
    let name_in = |argument: &Text| {
        let option = argument.encoded().trim_start_matches("-D").trim_start_matches("--");
        option.split('=').next().unwrap_or(option).replace('-', "_")
    };
    let in_args: Vec<_> = table.args.iter().map(name_in).collect();
    let defaults = defaults.map(|(key, value)| (key.to_owned(), value));
    defaults
        .into_iter()
        .filter(|(key, _)| !in_args.contains(key))
        .chain(table.defines.clone())
        .collect()
}
