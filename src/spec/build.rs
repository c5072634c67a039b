//! `[build]` as it is written. The doc comments are the descriptions in the JSON schema.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{At, When, value::ValueTable};
use crate::model::{System, placeholder::PrefixLength};

/// `[build]` holds all that `[[build.extra]]` does, and serde cannot both flatten a table and refuse
/// its unknown keys.
macro_rules! build_table {
    ($(#[$doc:meta])* $name:ident { $($own:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Deserialize, JsonSchema)]
        #[serde(rename_all = "kebab-case", deny_unknown_fields)]
        pub struct $name {
            $($own)*
            pub system: Option<System>,
            /// Where the project is, in the source directory.
            pub subdir: Option<At<String>>,
            /// `false` for a project that is not safe to build in parallel. It gets one job.
            pub parallel: Option<bool>,
            /// For the system `script`: run by `bash -euo pipefail` in the source directory.
            pub script: Option<At<String>>,
            /// A bash script that runs in the patched sources, before any other step.
            pub pre_configure: Option<At<String>>,
            #[serde(default)]
            pub cflags: Vec<At<String>>,
            #[serde(default)]
            pub cxxflags: Vec<At<String>>,
            #[serde(default)]
            pub cudaflags: Vec<At<String>>,
            #[serde(default)]
            pub ldflags: Vec<At<String>>,
            #[serde(default)]
            pub fflags: Vec<At<String>>,
            /// For cmake, meson, configure, make or pip.
            #[serde(default)]
            pub args: Vec<At<String>>,
            /// What to build, in place of the default target.
            #[serde(default)]
            pub targets: Vec<At<String>>,
            /// In place of `install`. An empty list installs nothing.
            pub install_targets: Option<Vec<At<String>>>,
            /// More directories for the run path.
            #[serde(default)]
            pub runpath: Vec<At<String>>,
            /// The most bytes that `$PREFIX` may have while building, from 160 to 320.
            pub prefix_length: Option<PrefixLength>,
            /// Host programs that the steps may run, beyond the stack's.
            #[serde(default)]
            pub host_tools: Vec<At<String>>,
            /// A bash script that runs in the prefix, after installing.
            pub post_install: Option<At<String>>,
            /// Glob patterns of what is then removed from the prefix.
            #[serde(default)]
            pub drop: Vec<At<String>>,
            /// Glob patterns of files and directories whose programs and libraries are stripped, last.
            #[serde(default)]
            pub strip: Vec<At<String>>,
            /// Variables for the build system. True and false become ON and OFF, except for Meson.
            #[serde(default)]
            pub defines: ValueTable,
            /// The environment of every step.
            #[serde(default)]
            pub env: ValueTable,
            /// What CMake's cache must hold after configuring. `*` waives the check of a define.
            #[serde(default)]
            pub expect: ValueTable,
        }

        impl $name {
            pub fn part(&self) -> BuildPart<'_> {
                BuildPart {
                    system: self.system,
                    subdir: self.subdir.as_ref(),
                    parallel: self.parallel,
                    script: self.script.as_ref(),
                    flags: [&self.cflags, &self.cxxflags, &self.cudaflags, &self.ldflags, &self.fflags],
                    pre_configure: self.pre_configure.as_ref(),
                    drop: &self.drop,
                    strip: &self.strip,
                    args: &self.args,
                    targets: &self.targets,
                    install_targets: self.install_targets.as_deref(),
                    runpath: &self.runpath,
                    prefix_length: self.prefix_length,
                    host_tools: &self.host_tools,
                    post_install: self.post_install.as_ref(),
                    defines: &self.defines,
                    env: &self.env,
                    expect: &self.expect,
                }
            }
        }
    };
}

/// The keys that `[build]` and `[[build.extra]]` share.
pub struct BuildPart<'a> {
    pub system: Option<System>,
    pub subdir: Option<&'a At<String>>,
    pub parallel: Option<bool>,
    pub script: Option<&'a At<String>>,
    /// For C, C++, CUDA, linking and Fortran.
    pub flags: [&'a [At<String>]; 5],
    pub pre_configure: Option<&'a At<String>>,
    pub drop: &'a [At<String>],
    pub strip: &'a [At<String>],
    pub args: &'a [At<String>],
    pub targets: &'a [At<String>],
    pub install_targets: Option<&'a [At<String>]>,
    pub runpath: &'a [At<String>],
    pub prefix_length: Option<PrefixLength>,
    pub host_tools: &'a [At<String>],
    pub post_install: Option<&'a At<String>>,
    pub defines: &'a ValueTable,
    pub env: &'a ValueTable,
    pub expect: &'a ValueTable,
}

build_table! {
    Build {
        #[serde(default)]
        pub extra: Vec<Extra>,
        /// Whether to compile with debug information. By default as the stack says.
        pub debug: Option<bool>,
    }
}

build_table! {
    /// Where its condition holds, lists are appended, and the rest overrides. One that names a
    /// `system` replaces [build] and the extras before it.
    Extra {
        pub when: Option<At<When>>,
    }
}
