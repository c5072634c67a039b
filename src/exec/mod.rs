//! Action to Tree.

mod build;
mod cmake;
mod compile_commands;
pub mod diagnose;
mod environment;
pub mod expect;
mod finish;
pub mod host_tools;
mod layout;
mod make;
mod probe;
mod shell;
mod shims;
mod task;
mod workshop;

pub use layout::Isolation;
pub use make::Made;
pub use task::{Ccache, CompileCache, CompileCounts, Task};
pub use workshop::Workshop;
