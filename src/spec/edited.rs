//! Files as they would be after some edits.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    io,
    ops::Bound,
    path::{Path, PathBuf},
};

use super::files::{FileContent, FileKind, StackFiles};
use crate::model::ContentDigest;

/// `None` deletes the file.
pub type Edits = BTreeMap<PathBuf, Option<FileContent>>;

pub struct EditedFiles<'a> {
    pub files: &'a dyn StackFiles,
    pub edits: &'a Edits,
}

impl EditedFiles<'_> {
    fn edited(&self, path: &Path) -> Option<io::Result<&FileContent>> {
        self.edits.get(path).map(|edit| edit.as_ref().ok_or(io::ErrorKind::NotFound.into()))
    }

    /// The files that the edits write below `dir`, relative to it.
    fn written_under<'b>(&'b self, dir: &'b Path) -> impl Iterator<Item = &'b Path> {
        let after = self.edits.range::<Path, _>((Bound::Excluded(dir), Bound::Unbounded));
        let under = after.map_while(move |(path, edit)| Some((path.strip_prefix(dir).ok()?, edit)));
        under.filter(|(_, edit)| edit.is_some()).map(|(path, _)| path)
    }
}

impl StackFiles for EditedFiles<'_> {
    fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let Some(content) = self.edited(path) else { return self.files.read(path, limit) };
        let bytes = &content?.bytes;
        Ok(bytes[..limit.min(bytes.len() as u64) as usize].into())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        let written: BTreeSet<_> =
            self.written_under(dir).filter_map(|path| path.iter().next()).collect();
        let mut names = match self.files.list(dir) {
            Err(_) if !written.is_empty() => Vec::new(),
            listed => listed?,
        };
        let deleted =
            self.edits.iter().filter(|(path, edit)| edit.is_none() && path.parent() == Some(dir));
        let deleted: BTreeSet<_> = deleted.filter_map(|(path, _)| path.file_name()).collect();
        names.retain(|name| {
            !written.contains(name.as_os_str()) && !deleted.contains(name.as_os_str())
        });
        names.extend(written.into_iter().map(OsString::from));
        Ok(names)
    }

    fn kind(&self, path: &Path, follow_links: bool) -> io::Result<FileKind> {
        match self.edited(path) {
            _ if self.written_under(path).next().is_some() => Ok(FileKind::Directory),
            Some(content) => Ok(content?.kind.clone()),
            None => self.files.kind(path, follow_links),
        }
    }

    fn digest(&self, path: &Path) -> io::Result<ContentDigest> {
        match self.edited(path) {
            Some(content) => Ok(ContentDigest::of(&content?.bytes)),
            None => self.files.digest(path),
        }
    }

    fn join(&self, dir: &Path, relative: &str) -> PathBuf {
        self.files.join(dir, relative)
    }

    fn show(&self, path: &Path) -> String {
        self.files.show(path)
    }
}
