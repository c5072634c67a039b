//! The machine: its limits, namespaces, programs, files and network.

pub mod archive;
pub mod child;
mod content;
pub mod files;
pub mod git;
pub mod gpu;
pub mod host;
pub mod host_python;
pub mod http;
pub mod interrupt;
pub mod limits;
pub mod loader;
pub mod lock;
pub mod panics;
pub mod parallel;
pub mod processes;
pub mod retry;
pub mod sandbox;
