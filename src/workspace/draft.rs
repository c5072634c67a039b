//! A stack with one spec that is not saved yet.

use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
};

use super::files::DiskFiles;
use crate::{
    model::{ContentDigest, Refused},
    spec::{self, FileKind, Stack, StackFiles},
};

/// `stack` as it would be with `text` in the file `path` of its own directory.
pub fn load(stack: &Stack, path: &Path, text: &str) -> Result<Stack, Refused> {
    spec::load(&Draft { path, text }, stack.dir())
}

struct Draft<'a> {
    path: &'a Path,
    text: &'a str,
}

impl StackFiles for Draft<'_> {
    fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        if path == self.path { Ok(self.text.into()) } else { DiskFiles.read(path, limit) }
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        let mut names = DiskFiles.list(dir)?;
        names.extend(
            self.path.file_name().filter(|name| dir.join(name) == self.path).map(Into::into),
        );
        names.sort();
        names.dedup();
        Ok(names)
    }

    fn kind(&self, path: &Path, follow_links: bool) -> io::Result<FileKind> {
        DiskFiles.kind(path, follow_links)
    }

    fn digest(&self, path: &Path) -> io::Result<ContentDigest> {
        DiskFiles.digest(path)
    }

    fn join(&self, dir: &Path, relative: &str) -> PathBuf {
        DiskFiles.join(dir, relative)
    }
}
