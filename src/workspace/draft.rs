//! A stack with changes that are not saved yet.

use std::path::Path;

use super::files::DiskFiles;
use crate::{
    model::Refused,
    spec::{self, EditedFiles, Edits, FileContent, Spec, Stack},
};

/// `stack` as it would be with `text` in the file `path` of its own directory.
pub fn load(stack: &Stack, path: &Path, text: &str) -> Result<Stack, Refused> {
    load_edited(stack, &Edits::from([(path.into(), Some(FileContent::plain(text)))]))
}

pub fn load_edited(stack: &Stack, edits: &Edits) -> Result<Stack, Refused> {
    spec::load(&EditedFiles { files: &DiskFiles, edits }, stack.dir())
}

/// `spec` as it would be with `text` in its file. It reads no other spec.
pub fn spec(stack: &Stack, spec: &Spec, text: &str) -> Option<Spec> {
    let edits = Edits::from([(spec.path.clone(), Some(FileContent::plain(text)))]);
    let files = EditedFiles { files: &DiskFiles, edits: &edits };
    Spec::load(&files, &stack.settings.layers, spec.layer, spec.name.clone())
}
