//! The spec's own bash script.

use super::{
    commands::bash,
    interface::{BuildKey, BuildSystem, BuildTable},
};
use crate::model::{BuildStepKind, Recipe, Step, WorkDir};

pub struct Script;

impl BuildSystem for Script {
    fn keys(&self) -> &'static [BuildKey] {
        &[BuildKey::Script, BuildKey::Flags]
    }

    fn steps(&self, _: &Recipe, table: &BuildTable) -> Vec<Step> {
        let script = table.script.clone().unwrap_or_default();
        vec![bash(BuildStepKind::Script, WorkDir::Project, script)]
    }
}
