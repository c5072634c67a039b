//! The build systems, one module each behind [`BuildSystem`]. No I/O.
//!
//! A new one is a variant of [`System`], a module here, and a line in each of [`ALL`] and [`of`].

mod autotools;
pub mod cmake;
mod commands;
mod interface;
mod make;
mod python;
mod script;
mod unpack;

pub use interface::{BuildKey, BuildPaths, BuildSystem, BuildTable, ConfiguredBuild, StepTool};

use crate::model::{BuildStepKind, Recipe, Step, System, Text, WorkDir};

/// In the order in which `new` prefers them.
pub const ALL: [System; 6] = [
    System::Cmake,
    System::Autotools,
    System::Python,
    System::Make,
    System::Script,
    System::Unpack,
];

pub fn of(system: System) -> &'static dyn BuildSystem {
    match system {
        System::Cmake => &cmake::Cmake,
        System::Autotools => &autotools::Autotools,
        System::Python => &python::Python,
        System::Make => &make::Make,
        System::Script => &script::Script,
        System::Unpack => &unpack::Unpack,
    }
}

/// A meta package has no system. Like `unpack`, it runs nothing.
pub fn of_recipe(recipe: &Recipe) -> &'static dyn BuildSystem {
    of(recipe.system.unwrap_or(System::Unpack))
}

/// The system's steps, and then `post-install`. The recipe has its sources, `subdir` and archs.
pub fn steps(recipe: &Recipe, table: &BuildTable) -> Vec<Step> {
    let mut steps = of_recipe(recipe).steps(recipe, table);
    if !table.post_install.is_empty() {
        let script = Text::join(&table.post_install, "\n");
        steps.push(commands::bash(BuildStepKind::PostInstall, WorkDir::Prefix, script));
    }
    steps
}

/// The program that runs one of `recipe`'s steps.
pub fn tool_of(recipe: &Recipe, step: &Step) -> StepTool {
    match step.kind {
        BuildStepKind::Script | BuildStepKind::PostInstall => StepTool::Bash,
        BuildStepKind::Configure => StepTool::Other,
        BuildStepKind::Build | BuildStepKind::Install => of_recipe(recipe).build_tool(),
    }
}
