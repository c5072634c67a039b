//! Action to Tree.
//!
//! `builder` is the way in. It gathers what one build needs in a `PackageBuild`, and `pipeline`
//! takes that through `directory` (unpack), `runner` (the steps) and `finish`.

mod autoreconf;
mod build;
mod builder;
mod commands_venv;
mod compile_commands;
mod conda_prefix;
mod configured;
mod debug_info;
mod dev_readers;
mod dev_sources;
pub mod diagnose;
mod directory;
mod environment;
mod file_role;
mod finish;
pub mod host_tools;
mod isolation;
mod launchers;
mod layout;
mod mounts;
mod native;
mod own_program;
mod pipeline;
mod probe;
mod runner;
mod settings;
mod shared;
mod shell;
mod shims;
mod short_paths;
mod step_output;
mod task;

pub use builder::PackageBuilder;
pub use isolation::Isolation;
pub use task::{BuiltTree, CompileCache, Task};
