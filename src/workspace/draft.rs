//! A stack with one spec that is not saved yet.

use std::path::Path;

use super::files::DiskFiles;
use crate::{
    model::Refused,
    spec::{self, EditedFiles, Edits, FileContent, Stack},
};

/// `stack` as it would be with `text` in the file `path` of its own directory.
pub fn load(stack: &Stack, path: &Path, text: &str) -> Result<Stack, Refused> {
    let edits = Edits::from([(path.into(), Some(FileContent::plain(text)))]);
    spec::load(&EditedFiles { files: &DiskFiles, edits: &edits }, stack.dir())
}
