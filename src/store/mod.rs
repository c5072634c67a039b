//! A root on disk: trees, prefixes and their relocation. `layout.rs` has the table of its paths.

pub mod build_dir;
mod change_times;
mod compiled;
mod dev;
pub mod environment;
pub mod gc;
mod install;
mod layout;
pub mod merge;
pub mod python_view;
pub mod relocate;
mod root;
mod runtime;
mod sharing;
mod stacks;
pub mod stored_file;
pub mod tree;
pub mod verify;
pub mod view;
mod writer;

pub use dev::DevTree;
pub use layout::{RootPath, is_in_prefix};
pub use root::{Installed, Root};
pub use writer::RootWriter;
