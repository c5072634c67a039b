//! `./configure`, `make` and `make install`.

use super::{
    commands::{OPTIMISE, build_and_install, step},
    interface::{BuildKey, BuildSystem, BuildTable, StepTool},
};
use crate::model::{BuildStepKind, Recipe, Step, Text, WorkDir};

pub struct Autotools;

impl BuildSystem for Autotools {
    fn keys(&self) -> &'static [BuildKey] {
        &[BuildKey::Defines, BuildKey::Args, BuildKey::Targets, BuildKey::Flags]
    }

    fn steps(&self, recipe: &Recipe, table: &BuildTable) -> Vec<Step> {
        let prefix = Text::from("--prefix=").then(Text::prefix(&recipe.name));
        let arguments = std::iter::once(prefix).chain(table.args.clone());
        let mut configure =
            step(BuildStepKind::Configure, WorkDir::Project, &["./configure"], arguments);
        configure.defines = table.defines.clone();
        std::iter::once(configure)
            .chain(build_and_install("make", WorkDir::Project, &[], table))
            .collect()
    }

    fn project_files(&self) -> &'static [&'static str] {
        &["configure", "configure.ac", "configure.in"]
    }

    /// Only the unpacked and patched sources show whether autoreconf must run.
    fn optional_tools(&self) -> &'static [&'static str] {
        &["autotools"]
    }

    fn needs_compiler(&self) -> bool {
        true
    }

    fn default_flags(&self) -> &'static [&'static str] {
        OPTIMISE
    }

    fn build_tool(&self) -> StepTool {
        StepTool::Make
    }
}
