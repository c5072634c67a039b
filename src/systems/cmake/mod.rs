//! CMake with ninja.

mod expect;
mod settings;

use std::collections::BTreeMap;

pub use expect::DOWNLOADERS;

use super::{
    commands::{build_and_install, in_source, step},
    interface::{
        BuildKey, BuildPaths, BuildSystem, BuildTable, ConfiguredBuild, SettingsFile, StepTool,
    },
};
use crate::model::{BuildStepKind, Diagnostic, Recipe, Step, Text, Variable, WorkDir};

const SETTINGS_FILE: &str = "init.cmake";

pub struct Cmake;

impl BuildSystem for Cmake {
    fn keys(&self) -> &'static [BuildKey] {
        &[BuildKey::Defines, BuildKey::Expect, BuildKey::Args, BuildKey::Targets, BuildKey::Flags]
    }

    fn steps(&self, recipe: &Recipe, table: &BuildTable) -> Vec<Step> {
        let layout = [
            in_source(&recipe.subdir),
            "-B".into(),
            Variable::Build.into(),
            "-G".into(),
            "Ninja".into(),
            "-C".into(),
            Text::from(Variable::Support).then("/").then(SETTINGS_FILE),
        ];
        let arguments = layout.into_iter().chain(table.args.iter().cloned());
        let mut configure =
            step(BuildStepKind::Configure, WorkDir::Build, &["cmake", "-S"], arguments);
        configure.defines = defines(recipe, table);
        std::iter::once(configure)
            .chain(build_and_install("ninja", WorkDir::Build, &[], table))
            .collect()
    }

    fn project_files(&self) -> &'static [&'static str] {
        &["CMakeLists.txt"]
    }

    fn tools(&self) -> &'static [&'static str] {
        &["cmake", "ninja"]
    }

    fn needs_compiler(&self) -> bool {
        true
    }

    fn finds_dependencies(&self) -> bool {
        true
    }

    /// A shell splits CMake's variables of flags, so those are no lists.
    fn list_separator(&self, key: &str) -> Option<&'static str> {
        (!key.ends_with("FLAGS") && !key.contains("_FLAGS_")).then_some(";")
    }

    fn define_flag(&self) -> &'static str {
        "-D"
    }

    /// Each boolean define must survive configuring, unless `[build.expect]` says otherwise.
    fn expectations(&self, table: &BuildTable) -> BTreeMap<String, String> {
        let booleans =
            table.defines.iter().filter(|(_, value)| ["ON", "OFF"].contains(&value.encoded()));
        let untyped = |key: &str| key.split(':').next().unwrap_or(key).to_owned();
        let mut expected: BTreeMap<_, _> =
            booleans.map(|(key, value)| (untyped(key), value.to_string())).collect();
        expected.extend(table.expect.clone());
        expected.retain(|_, value| value != "*");
        expected
    }

    fn build_tool(&self) -> StepTool {
        StepTool::Ninja
    }

    fn configuration_cache(&self) -> Option<&'static str> {
        Some("CMakeCache.txt")
    }

    fn work_dir(&self) -> WorkDir {
        WorkDir::Build
    }

    fn settings(&self, recipe: &Recipe, paths: &BuildPaths) -> Option<SettingsFile> {
        let text = settings::text(recipe, paths);
        Some(SettingsFile { name: SETTINGS_FILE, variable: "CMAKE_TOOLCHAIN_FILE", text })
    }

    fn check_configured(&self, build: &ConfiguredBuild<'_>) -> anyhow::Result<Vec<Diagnostic>> {
        expect::check(build)
    }
}

fn defines(recipe: &Recipe, table: &BuildTable) -> BTreeMap<String, Text> {
    let mut defaults = vec![
        ("CMAKE_BUILD_TYPE".to_owned(), "Release".into()),
        ("CMAKE_INSTALL_PREFIX".into(), Text::prefix(&recipe.name)),
        ("CMAKE_INSTALL_LIBDIR".into(), "lib".into()),
    ];
    if let Some(archs) = &recipe.archs {
        defaults.push(("CMAKE_CUDA_ARCHITECTURES".into(), archs.cmake().into()));
    }
    for source in &recipe.sources {
        if let Some(name) = &source.fetchcontent {
            let key = format!("FETCHCONTENT_SOURCE_DIR_{}", name.to_ascii_uppercase());
            defaults.push((key, in_source(&source.into)));
        }
    }
    // Defines come last on the command line, where a default would undo a `-D` in `args`.
    let in_args = table.args.iter().filter_map(|arg| arg.encoded().strip_prefix("-D"));
    let given: Vec<_> = in_args.chain(table.defines.keys().map(String::as_str)).collect();
    defaults
        .retain(|(key, _)| !given.iter().any(|given| given.split([':', '=']).next() == Some(key)));
    defaults.into_iter().chain(table.defines.clone()).collect()
}
