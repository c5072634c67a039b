//! `make` and `make install`, with the prefix as a variable.

use std::collections::BTreeMap;

use super::{
    commands::{OPTIMISE, build_and_install},
    interface::{BuildKey, BuildSystem, BuildTable, StepTool},
};
use crate::model::{Recipe, Step, Text, WorkDir};

pub struct Make;

impl BuildSystem for Make {
    fn keys(&self) -> &'static [BuildKey] {
        &[BuildKey::Defines, BuildKey::Args, BuildKey::Targets, BuildKey::Flags]
    }

    fn steps(&self, recipe: &Recipe, table: &BuildTable) -> Vec<Step> {
        let is_in_args =
            |key: &&str| table.args.iter().any(|arg| arg.encoded().starts_with(&format!("{key}=")));
        let defaults = ["PREFIX", "prefix"].into_iter().filter(|key| !is_in_args(key));
        let defaults = defaults.map(|key| (key.to_owned(), Text::prefix(&recipe.name)));
        let defines: BTreeMap<_, _> = defaults.chain(table.defines.clone()).collect();
        let steps = build_and_install("make", WorkDir::Project, &table.args, table);
        steps.into_iter().map(|step| Step { defines: defines.clone(), ..step }).collect()
    }

    fn project_files(&self) -> &'static [&'static str] {
        &["GNUmakefile", "Makefile", "makefile"]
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
