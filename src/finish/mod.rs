//! What is done to a build's output before it is stored: run paths, scripts' first lines, static
//! libraries, Python's files, and the audit.

pub mod audit;
pub mod binary;
pub mod conda;
pub mod debug_files;
pub mod python;
pub mod runpath;
pub mod shebang;
pub mod static_library;
