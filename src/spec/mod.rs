//! TOML to [`Stack`], from a directory or a git revision through [`Files`]. No I/O of its own.
//!
//! The serde types in `format`, `build` and `stack_file` are the one statement of the format.
//! The JSON schemas come from them, and so do the errors, which `repair` finds by walking those.

mod at;
mod build;
pub mod edit;
mod files;
mod format;
mod local;
pub mod meaning;
mod package;
mod parse;
mod repair;
mod settings;
mod stack;
mod stack_file;
pub mod template;
mod when;

pub use at::At;
pub use build::{Build, BuildPart, Extra};
pub use files::{Content, FileKind, Files, normalize};
pub use format::{
    Conflict, Dependency, OneOrMany, PatchEntry, SourceEntry, SpecFile, TestEntry, Value,
};
pub use package::{LocalSource, Spec};
pub use parse::{parse_site, schemas, value_error};
pub use settings::{Layer, Placed, Settings};
pub use stack::{STACK_FILE, Stack, load, load_in_parallel};
pub use when::When;
