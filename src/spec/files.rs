use std::{
    ffi::OsString,
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::model::{ContentDigest, path::normalize};

/// Where a stack is read from: the disk, or a git revision.
pub trait StackFiles {
    /// At most `limit` bytes from the start of a file. Follows links.
    fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>>;

    /// The names in a directory, in any order. Follows links.
    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>>;

    fn kind(&self, path: &Path, follow_links: bool) -> io::Result<FileKind>;

    fn digest(&self, path: &Path) -> io::Result<ContentDigest> {
        self.read(path, u64::MAX).map(ContentDigest::of)
    }

    /// A file or link, whole; `None` where there is neither.
    fn content(&self, path: &Path, follow_links: bool) -> io::Result<Option<FileContent>> {
        match self.kind(path, follow_links) {
            Ok(kind @ FileKind::File { .. }) => {
                Ok(Some(FileContent { kind, bytes: self.read(path, u64::MAX)? }))
            }
            Ok(kind @ FileKind::Link { .. }) => Ok(Some(FileContent { kind, bytes: Vec::new() })),
            Ok(FileKind::Directory) => Ok(None),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// `relative` as seen from `dir`.
    fn join(&self, dir: &Path, relative: &str) -> PathBuf {
        normalize(&dir.join(relative))
    }

    /// How errors name a file.
    fn show(&self, path: &Path) -> String {
        path.display().to_string()
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileContent {
    pub kind: FileKind,
    pub bytes: Vec<u8>,
}

impl FileContent {
    /// A file that is not executable.
    pub fn plain(bytes: impl Into<Vec<u8>>) -> Self {
        Self { kind: FileKind::File { executable: false }, bytes: bytes.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileKind {
    Directory,
    File { executable: bool },
    Link { target: String },
}
