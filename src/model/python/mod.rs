//! Python's packaging standards: file names, metadata, requirements and markers.

mod file_name;
mod marker;
mod metadata;
mod requirement;
mod specifiers;

pub use file_name::DistributionFile;
pub use marker::PythonTarget;
pub use metadata::Metadata;
pub use requirement::Requirement;
pub use specifiers::Specifiers;

/// The names that a stack's Python may have, the preferred one first.
pub const INTERPRETER_SPECS: &[&str] = &["python", "python3"];
