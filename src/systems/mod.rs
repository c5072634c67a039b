//! The build systems, one module each behind [`BuildSystem`]. No I/O.
//!
//! A new one is a variant of [`System`], a module here, and a line in each of [`ALL`] and [`of`].

mod autotools;
pub mod cmake;
mod commands;
mod conda;
mod interface;
mod make;
mod meson;
mod python;
mod script;
mod trim;
mod unpack;

pub use interface::{BuildKey, BuildPaths, BuildSystem, BuildTable, ConfiguredBuild, StepTool};

use crate::model::{BuildStepKind, Recipe, Step, System, Text, WorkDir};

/// In the order in which `new` prefers them.
pub const ALL: [System; 9] = [
    System::Cmake,
    System::Meson,
    System::Autotools,
    System::Python,
    System::Make,
    System::Script,
    System::Wheel,
    System::Conda,
    System::Unpack,
];

pub fn of(system: System) -> &'static dyn BuildSystem {
    match system {
        System::Cmake => &cmake::Cmake,
        System::Meson => &meson::Meson,
        System::Autotools => &autotools::Autotools,
        System::Python => &python::Python,
        System::Wheel => &python::Wheel,
        System::Make => &make::Make,
        System::Script => &script::Script,
        System::Conda => &conda::Conda,
        System::Unpack => &unpack::Unpack,
    }
}

/// A meta package has no system. Like `unpack`, it runs nothing.
pub fn of_recipe(recipe: &Recipe) -> &'static dyn BuildSystem {
    of(recipe.system.unwrap_or(System::Unpack))
}

/// The system's steps, with the spec's own around them. The recipe has its sources, `subdir` and archs.
pub fn steps(recipe: &Recipe, table: &BuildTable) -> Vec<Step> {
    let script = |kind, dir, parts: &[Text]| {
        (!parts.is_empty()).then(|| commands::bash(kind, dir, Text::join(parts, "\n")))
    };
    let before = script(BuildStepKind::PreConfigure, WorkDir::Project, &table.pre_configure);
    let after = script(BuildStepKind::PostInstall, WorkDir::Prefix, &table.post_install);
    let own = before.into_iter().chain(of_recipe(recipe).steps(recipe, table)).chain(after);
    let last = of_recipe(recipe).last_step(table);
    own.chain(trim::steps(&table.drop, &table.strip)).chain(last).collect()
}

/// The program that runs one of `recipe`'s steps.
pub fn tool_of(recipe: &Recipe, step: &Step) -> StepTool {
    use BuildStepKind::*;
    match step.kind {
        PreConfigure | Script | PostInstall => StepTool::Bash,
        Autoreconf | Configure | Drop | Strip | Bytecode => StepTool::Other,
        Build | Install => of_recipe(recipe).build_tool(),
    }
}
