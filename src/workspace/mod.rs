//! What a command works on: its settings, its stack on disk or in git, and that stack in a root.

pub mod checked_out;
mod context;
pub mod draft;
pub mod files;
pub mod log;
mod options;
pub mod previous;
pub mod python;
pub mod release;
pub mod remote;
pub mod revision;
mod selection;
mod usage;
pub mod views;
pub mod work_tree;

pub use context::Context;
pub use options::GlobalOptions;
pub use selection::Selection;
