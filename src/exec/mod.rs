//! Action to Tree.

mod build;
mod builder;
mod cmake;
mod compile_commands;
pub mod diagnose;
mod environment;
pub mod expect;
mod finish;
pub mod host_tools;
mod layout;
mod pipeline;
mod probe;
mod shell;
mod shims;
mod task;

pub use builder::PackageBuilder;
pub use layout::Isolation;
pub use pipeline::BuiltTree;
pub use task::{Ccache, CompileCache, CompileCounts, Task};
