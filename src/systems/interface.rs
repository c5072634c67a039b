//! What planning and building ask of a build system.

use std::collections::BTreeMap;

use crate::model::{Diagnostic, Recipe, Step, Text, WorkDir, placeholder::PrefixLength};

pub trait BuildSystem: Sync {
    /// The keys of `[build]` that it uses, beyond those of every system. The rest are refused.
    fn keys(&self) -> &'static [BuildKey];

    /// What it runs. The executor adds the compilers, the variables and the dependencies' paths.
    fn steps(&self, recipe: &Recipe, table: &BuildTable) -> Vec<Step>;

    /// What it runs after the spec's own steps.
    fn last_step(&self, _table: &BuildTable) -> Option<Step> {
        None
    }

    /// The files by which `new` knows a project of this system, the best first.
    fn project_files(&self) -> &'static [&'static str] {
        &[]
    }

    /// Programs that it needs. Each comes from the spec of that name, or else from the host.
    fn tools(&self) -> &'static [&'static str] {
        &[]
    }

    /// Specs that it is built with where the stack has them.
    fn optional_tools(&self) -> &'static [&'static str] {
        &[]
    }

    /// The names that the spec of its interpreter may have. The last is the host's program.
    fn interpreter(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether the stack's spec of its interpreter is a dependency even where a spec does not say so.
    fn depends_on_interpreter(&self) -> bool {
        false
    }

    /// Whether its steps get the compilers.
    fn compiles(&self) -> bool {
        self.keys().contains(&BuildKey::Flags)
    }

    /// Whether it cannot work without a C compiler.
    fn needs_compiler(&self) -> bool {
        false
    }

    /// Flags that go first in `CFLAGS`, `CXXFLAGS` and `FFLAGS`.
    fn default_flags(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether it finds the dependencies' headers and libraries, and passes nvcc the archs, itself.
    fn finds_dependencies(&self) -> bool {
        false
    }

    /// What joins the items of a list in the define `key`. `None` makes them words for a shell.
    fn list_separator(&self, _key: &str) -> Option<&'static str> {
        None
    }

    /// How a define spells false and true.
    fn booleans(&self) -> [&'static str; 2] {
        ["OFF", "ON"]
    }

    /// What stands before each `KEY=VALUE` on a step's command line.
    fn define_flag(&self) -> &'static str {
        ""
    }

    /// The values that variables must have after configuring.
    fn expectations(&self, _table: &BuildTable) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// The program of its build and install steps.
    fn build_tool(&self) -> StepTool {
        StepTool::Other
    }

    /// The file of the build directory without which it configures anew and keeps its objects.
    /// Only a system that tracks each object's headers and command line may name one.
    fn configuration_cache(&self) -> Option<&'static str> {
        None
    }

    /// Where `gpudist shell` starts.
    fn work_dir(&self) -> WorkDir {
        WorkDir::Project
    }

    /// A file that makes it find the dependencies. Every build gets it, as a script may run it too.
    fn settings(&self, _recipe: &Recipe, _paths: &BuildPaths) -> Option<SettingsFile> {
        None
    }

    /// What is wrong with a build that has been configured. Errors among them fail the package.
    fn check_configured(&self, _build: &ConfiguredBuild<'_>) -> anyhow::Result<Vec<Diagnostic>> {
        Ok(Vec::new())
    }
}

/// A key of `[build]` that only some systems use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuildKey {
    Script,
    Defines,
    Expect,
    Args,
    /// `targets` and `install-targets`.
    Targets,
    /// `cflags` and its kin, and `pre-configure`.
    Flags,
}

/// The program that runs a step, where the executor must know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepTool {
    /// The command's last word is the script.
    Bash,
    Ninja,
    Make,
    Other,
}

/// `[build]` and each `[[build.extra]]` that holds, rendered and merged.
#[derive(Default)]
pub struct BuildTable {
    pub subdir: String,
    pub is_serial: bool,
    pub script: Option<Text>,
    /// For C, C++, CUDA, linking and Fortran.
    pub flags: [Vec<Text>; 5],
    pub pre_configure: Vec<Text>,
    pub drop: Vec<String>,
    pub strip: Vec<String>,
    pub args: Vec<Text>,
    pub targets: Vec<Text>,
    pub install_targets: Option<Vec<Text>>,
    pub runpath: Vec<Text>,
    pub prefix_length: Option<PrefixLength>,
    pub post_install: Vec<Text>,
    pub defines: BTreeMap<String, Text>,
    pub env: BTreeMap<String, Text>,
    pub expect: BTreeMap<String, String>,
}

/// Where a build finds things, as it sees them.
pub struct BuildPaths {
    /// The inputs' prefixes, dependents first.
    pub prefixes: Vec<String>,
    /// Where the C library's files are.
    pub libc_libraries: Vec<String>,
    pub libc_headers: Vec<String>,
    /// CUDA's prefix.
    pub cuda: Option<String>,
    /// Whether it builds a `dev` work tree.
    pub is_dev: bool,
}

pub struct SettingsFile {
    /// In the support directory.
    pub name: &'static str,
    /// The environment variable that names it.
    pub variable: &'static str,
    pub text: String,
}

/// A build whose configure step has succeeded.
pub struct ConfiguredBuild<'a> {
    pub recipe: &'a Recipe,
    /// Reads a file of the build directory.
    pub read: &'a dyn Fn(&str) -> anyhow::Result<String>,
    /// What the steps printed.
    pub printed: &'a str,
    /// The log's path, for messages.
    pub log: &'a str,
    /// Whether a path is of the host's system directories.
    pub is_on_host: &'a dyn Fn(&str) -> bool,
    /// Whether a file name is that of a library of glibc, the compiler or the GPU's driver.
    pub is_system_library: &'a dyn Fn(&str) -> bool,
}
