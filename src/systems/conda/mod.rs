//! conda packages, installed as conda would. The executor has placed their files, and has linked
//! them with the dependencies' in [`CONDA_PREFIX`](crate::model::CONDA_PREFIX).

use super::{
    commands::step,
    interface::{BuildKey, BuildSystem, BuildTable},
};
use crate::model::{BuildStepKind, Recipe, Step, Text, Variable, WorkDir};

const COMPILER: &str = "compile_missing.py";

pub struct Conda;

impl BuildSystem for Conda {
    fn keys(&self) -> &'static [BuildKey] {
        &[]
    }

    fn steps(&self, _: &Recipe, _: &BuildTable) -> Vec<Step> {
        let arguments = [include_str!("install.sh").into(), "install".into()];
        let compiler = Text::from(Variable::Support).then("/").then(COMPILER);
        let command = ["bash", "-euo", "pipefail", "-c"];
        let arguments = arguments.into_iter().chain([compiler]);
        let step = step(BuildStepKind::Install, WorkDir::Prefix, &command, arguments);
        let files = [(COMPILER.into(), include_str!("compile_missing.py").into())].into();
        vec![Step { files, ..step }]
    }

    fn work_dir(&self) -> WorkDir {
        WorkDir::Prefix
    }
}
