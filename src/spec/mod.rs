//! TOML to [`Stack`], from a directory or a git revision through [`StackFiles`]. No I/O of its own.
//!
//! The serde types in `format`, `build` and `stack_file` are the one statement of the format.
//! The JSON schemas come from them, and so do the errors, which `repair` finds by walking those.

mod at;
mod build;
pub mod edit;
mod edited;
mod files;
mod format;
mod local;
pub mod meaning;
mod package;
mod parse;
mod repair;
mod secrets;
mod settings;
pub mod shipped;
mod stack;
mod stack_file;
pub mod template;
mod value;
mod when;

pub use at::At;
pub use build::{Build, BuildPart, Extra};
pub use edited::{EditedFiles, Edits};
pub use files::{FileContent, FileKind, StackFiles};
pub use format::{
    Conflict, Dependency, OneOrMany, PatchEntry, SourceEntry, SpecFile, TestEntry, is_source_id,
};
pub use package::{LocalSource, Spec};
pub use parse::{decode, parse_site, value_error};
pub use settings::{CARRIED_BASE, Layer, Placed, STACK_FILE, Settings};
pub use stack::{Stack, load, load_in_parallel};
pub use value::Value;
pub use when::When;

#[test]
fn the_json_schemas_in_the_docs_are_current() {
    use parse::schema_of;
    for (name, schema) in [
        ("spec", schema_of::<SpecFile>()),
        ("stack", schema_of::<stack_file::StackFile>()),
        ("config", schema_of::<crate::config::Site>()),
    ] {
        let path = format!("{}/docs/schema/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let text = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        let stored = snapbox::Data::read_from(path.as_ref(), Some(snapbox::data::DataFormat::Text));
        snapbox::assert_data_eq!(text, stored.raw());
    }
}
