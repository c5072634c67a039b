//! A stack with one spec that is not saved yet.

use std::path::Path;

use super::files::DiskFiles;
use crate::{
    model::Refused,
    spec::{self, EditedFiles, Edits, FileContent, Spec, Stack},
};

/// `stack` as it would be with `text` in the file `path` of its own directory.
pub fn load(stack: &Stack, path: &Path, text: &str) -> Result<Stack, Refused> {
    let edits = Edits::from([(path.into(), Some(FileContent::plain(text)))]);
    spec::load(&EditedFiles { files: &DiskFiles, edits: &edits }, stack.dir())
}

/// `spec` as it would be with `text` in its file. It reads no other spec.
pub fn spec(stack: &Stack, spec: &Spec, text: &str) -> Option<Spec> {
    let edits = Edits::from([(spec.path.clone(), Some(FileContent::plain(text)))]);
    let files = EditedFiles { files: &DiskFiles, edits: &edits };
    Spec::load(&files, &stack.settings.layers, spec.layer, spec.name.clone())
}
