//! Python packages. A project's own backend makes a wheel, and one program installs all wheels.
//!
//! Both programs run on the package's Python, which alone can write its bytecode.

use super::{
    commands::{OPTIMISE, step},
    interface::{BuildKey, BuildSystem, BuildTable},
};
use crate::model::{
    BuildStepKind, Recipe, Step, Text, Variable, WorkDir, python::INTERPRETER_SPECS,
};

/// A file's name and text.
type Program = (&'static str, &'static str);

const BUILDER: Program = ("build_wheel.py", include_str!("build_wheel.py"));
const INSTALLER: Program = ("install_wheel.py", include_str!("install_wheel.py"));

/// A project with a `pyproject.toml` or a `setup.py`.
pub struct Python;

pub struct Wheel;

impl BuildSystem for Python {
    fn keys(&self) -> &'static [BuildKey] {
        &[BuildKey::Args, BuildKey::Flags]
    }

    fn steps(&self, recipe: &Recipe, table: &BuildTable) -> Vec<Step> {
        let arguments = std::iter::once(recipe.version.as_str().into()).chain(table.args.clone());
        let build = run(BuildStepKind::Build, WorkDir::Project, "-u", BUILDER, arguments);
        std::iter::once(build).chain(Wheel.steps(recipe, table)).collect()
    }

    fn last_step(&self, table: &BuildTable) -> Option<Step> {
        Wheel.last_step(table)
    }

    fn project_files(&self) -> &'static [&'static str] {
        &["pyproject.toml", "setup.py"]
    }

    fn interpreter(&self) -> &'static [&'static str] {
        INTERPRETER_SPECS
    }

    fn default_flags(&self) -> &'static [&'static str] {
        OPTIMISE
    }
}

impl BuildSystem for Wheel {
    fn keys(&self) -> &'static [BuildKey] {
        &[]
    }

    fn steps(&self, _: &Recipe, table: &BuildTable) -> Vec<Step> {
        // One step, where it can be, since a sandbox costs more than most wheels do.
        let stages: &[_] = if edits_prefix(table) { &["place"] } else { &["place", "compile"] };
        vec![install(BuildStepKind::Install, stages)]
    }

    fn last_step(&self, table: &BuildTable) -> Option<Step> {
        edits_prefix(table).then(|| install(BuildStepKind::Bytecode, &["compile"]))
    }

    fn interpreter(&self) -> &'static [&'static str] {
        INTERPRETER_SPECS
    }

    fn depends_on_interpreter(&self) -> bool {
        true
    }

    fn work_dir(&self) -> WorkDir {
        WorkDir::Prefix
    }
}

fn edits_prefix(table: &BuildTable) -> bool {
    !table.post_install.is_empty() || !table.drop.is_empty()
}

fn install(kind: BuildStepKind, stages: &[&str]) -> Step {
    run(kind, WorkDir::Prefix, "-SWignore", INSTALLER, stages.iter().copied().map(Text::from))
}

fn run(
    kind: BuildStepKind,
    dir: WorkDir,
    options: &str,
    (file, text): Program,
    arguments: impl Iterator<Item = Text>,
) -> Step {
    let path = Text::from(Variable::Support).then("/").then(file);
    let step = step(kind, dir, &["python3", options], std::iter::once(path).chain(arguments));
    Step { files: [(file.into(), text.into())].into(), ..step }
}
