//! All that one package's build needs to know. The other modules act on it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;

use super::{
    dev_sources::DevSources,
    diagnose::FailedStep,
    host_tools::{self, HostTools},
    isolation::Isolation,
    layout::BuildLayout,
    shared::SharedResources,
    task::Task,
};
use crate::{
    model::{
        Compiler, Diagnostic, FORTRAN, Input, Name, Recipe, Step, Toolchain, WorkDir, placeholder,
    },
    store::environment::PrefixContents,
    systems,
};

/// The one directory in a base's tree.
pub(super) const BASE_DIR: &str = "usr";

pub(super) struct PackageBuild<'a> {
    pub shared: &'a SharedResources<'a>,
    pub task: &'a Task,
    pub recipe: &'a Arc<Recipe>,
    pub layout: BuildLayout,
    pub tools: Arc<HostTools>,
    /// Dependencies before dependents.
    pub inputs: Vec<(&'a Input, Arc<PrefixContents>)>,
    /// What stands in the place of `src`. A shell gets a `dev` work tree itself, not its copy.
    pub mounted_source: Option<PathBuf>,
}

impl<'a> PackageBuild<'a> {
    pub fn new(shared: &'a SharedResources<'a>, task: &'a Task) -> Result<Self> {
        let recipe = &task.action.recipe;
        let inputs = task.action.inputs.iter().map(|input| {
            Ok((input, shared.contents(&input.name, input.tree, input.site.as_ref())?))
        });
        let (layout, mut wanted) = (shared.layout(task)?, host_tools::wanted(recipe));
        if let Some((name, tree)) = recipe.base.as_ref().zip(task.action.base) {
            shared.contents(name, tree, None)?;
            if layout.isolation == Isolation::None {
                let usr = shared.writer.root().require_tree(tree)?.join(BASE_DIR);
                wanted.extend(host_tools::in_place_of_base(&usr)?);
            }
        }
        Ok(Self {
            shared,
            task,
            recipe,
            layout,
            tools: shared.tools(&wanted)?,
            inputs: inputs.collect::<Result<_>>()?,
            mounted_source: None,
        })
    }

    pub fn output(&self) -> PathBuf {
        self.layout.output(self.recipe.name.as_str())
    }

    /// For a closed build: the directory that it sees as /usr. A base's own steps run on itself.
    pub fn base_dir(&self) -> Result<Option<PathBuf>> {
        let tree = match self.task.action.base {
            _ if self.layout.isolation == Isolation::None => None,
            Some(tree) => Some(self.shared.writer.root().require_tree(tree)?),
            None => self.recipe.as_base.as_ref().map(|_| self.output()),
        };
        Ok(tree.map(|tree| tree.join(BASE_DIR)))
    }

    /// Where an input's files are on the disk.
    pub fn input_dir(&self, name: &Name) -> PathBuf {
        self.shared.writer.root().input_dir(&self.task.action, name)
    }

    pub fn source_dir(&self) -> PathBuf {
        self.layout.dir.join("src")
    }

    pub fn dev_sources(&self) -> Option<DevSources<'_>> {
        Some(DevSources {
            work_tree: self.task.work_tree.as_deref()?,
            build_dir: &self.layout.dir,
            tool_is_exact: systems::of_recipe(self.recipe).configuration_cache().is_some(),
        })
    }

    pub fn toolchain(&self) -> Option<(&Input, &Toolchain)> {
        let Some(Compiler::Package(name)) = &self.recipe.compiler else { return None };
        let input = self.task.action.input(name.as_str())?;
        Some((input, input.toolchain.as_ref()?))
    }

    /// The `cuda` package, if this build compiles and that has nvcc.
    pub fn cuda(&self) -> Option<&Input> {
        let cuda = self.task.action.input("cuda").filter(|_| self.recipe.compiler.is_some())?;
        self.input_dir(&cuda.name).join("bin/nvcc").symlink_metadata().ok()?;
        Some(cuda)
    }

    pub fn tmp(&self) -> String {
        match self.layout.isolation {
            Isolation::Namespaces => "/tmp".into(),
            Isolation::None => self.layout.inside("tmp"),
        }
    }

    pub fn compilers(&self) -> Vec<(&'static [&'static str], String)> {
        let mut found = match self.toolchain() {
            Some((input, toolchain)) => {
                [Some(&toolchain.cc), Some(&toolchain.cxx), toolchain.fc.as_ref()].map(|path| {
                    Some(format!("{}/{}", self.layout.prefix(input.name.as_str()), path?))
                })
            }
            None => ["cc", "c++", "gfortran"]
                .map(|name| Some(self.tools.found.get(name)?.to_string_lossy().into_owned())),
        };
        if let Some(input) = self.task.action.input(FORTRAN)
            && self.input_dir(&input.name).join("bin").join(FORTRAN).symlink_metadata().is_ok()
        {
            found[2] = Some(format!("{}/bin/{FORTRAN}", self.layout.prefix(FORTRAN)));
        }
        let names: [&[&str]; 3] = [&["cc", "gcc"], &["c++", "g++"], &[FORTRAN, "f95", "f77"]];
        names.into_iter().zip(found).filter_map(|(names, path)| Some((names, path?))).collect()
    }

    pub fn failed(&self) -> FailedStep<'_> {
        let root = self.shared.writer.root();
        let inputs = self.task.action.inputs.iter().filter(|input| input.toolchain.is_none());
        FailedStep {
            recipe: self.recipe,
            log: &self.task.log,
            build_dir: self.layout.dir.join("build"),
            in_parallel: None,
            dependencies: inputs.filter_map(|it| Some((&it.name, root.tree(it.tree)?))).collect(),
        }
    }

    /// Reports the findings, and fails with the last error among them.
    pub fn report(&self, mut findings: Vec<Diagnostic>) -> Result<()> {
        let last = findings.iter().rposition(Diagnostic::is_error).map(|at| findings.remove(at));
        findings.into_iter().for_each(|finding| self.shared.events.report(finding));
        last.map_or(Ok(()), |error| Err(error.into()))
    }

    pub fn work_dir(&self, dir: WorkDir) -> String {
        match dir {
            WorkDir::Project if self.recipe.subdir.is_empty() => self.layout.inside("src"),
            WorkDir::Project => self.layout.inside(&format!("src/{}", self.recipe.subdir)),
            WorkDir::Build => self.layout.inside("build"),
            WorkDir::Prefix => self.layout.prefix(self.recipe.name.as_str()),
        }
    }

    pub fn command_of(&self, step: &Step) -> Vec<String> {
        let flag = systems::of_recipe(self.recipe).define_flag();
        let fill = |text| self.layout.fill(text);
        let defines =
            step.defines.iter().map(|(key, value)| format!("{flag}{key}={}", fill(value)));
        step.command.iter().map(fill).chain(defines).collect()
    }

    /// With each prefix as the variable that holds it, and a work tree's files by their real paths.
    pub fn shorten_paths(&self, text: &[u8]) -> String {
        let variable = |name: &Name| Some(format!("${}", name.root_variable()));
        let short = placeholder::replace_under(&self.layout.parent, text, variable);
        let short = String::from_utf8_lossy(&short);
        match self.task.work_tree.as_deref().and_then(Path::to_str) {
            Some(real) => short.replace(&self.layout.inside("src"), real),
            None => short.into_owned(),
        }
    }
}
