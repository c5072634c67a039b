//! `pip install`, with no index, dependencies or build isolation.

use super::{
    commands::{OPTIMISE, step},
    interface::{BuildKey, BuildSystem, BuildTable},
};
use crate::model::{BuildStepKind, Recipe, Step, Text, WorkDir};

pub struct Python;

impl BuildSystem for Python {
    fn keys(&self) -> &'static [BuildKey] {
        &[BuildKey::Args, BuildKey::Flags]
    }

    fn steps(&self, recipe: &Recipe, table: &BuildTable) -> Vec<Step> {
        let pip = [
            "python3",
            "-m",
            "pip",
            "install",
            "--no-deps",
            "--no-build-isolation",
            "--no-index",
            "--no-compile",
            "--ignore-installed",
            "--prefix",
        ];
        let prefix = Text::prefix(&recipe.name);
        let arguments = std::iter::once(prefix).chain(table.args.clone()).chain([".".into()]);
        vec![step(BuildStepKind::Install, WorkDir::Project, &pip, arguments)]
    }

    fn project_files(&self) -> &'static [&'static str] {
        &["pyproject.toml", "setup.py"]
    }

    fn interpreter(&self) -> &'static [&'static str] {
        &["python", "python3"]
    }

    fn default_flags(&self) -> &'static [&'static str] {
        OPTIMISE
    }
}
