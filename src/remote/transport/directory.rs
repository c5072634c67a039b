//! A repository in a directory, which may be on a shared file system.

use std::{
    fs::File,
    io::{ErrorKind, Seek},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};

use super::existing::Existing;
use crate::sys::files::StagedFile;

/// Files are written here, then renamed into place.
const INCOMING: &str = ".incoming";
/// No publisher leaves a file untouched for this long and still finishes it.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

pub struct DirectoryTransport(pub PathBuf);

impl DirectoryTransport {
    pub fn open(&self, path: &str) -> Result<Option<fs_err::File>> {
        match fs_err::File::open(self.0.join(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                ensure!(self.0.is_dir(), "there is no such directory");
                Ok(None)
            }
            opened => Ok(Some(opened?)),
        }
    }

    /// Makes the directory, and clears what killed publishers left in it.
    pub fn prepare(&self) -> Result<()> {
        let incoming = self.0.join(INCOMING);
        fs_err::create_dir_all(&incoming)?;
        for entry in fs_err::read_dir(incoming)?.flatten() {
            let age = entry.metadata().ok().and_then(|file| file.modified().ok()?.elapsed().ok());
            let is_ours = entry.file_name().as_encoded_bytes().starts_with(b".tmp");
            if is_ours && age.is_some_and(|age| age > ABANDONED_AFTER) {
                // Another publisher may own it, or be removing it too.
                let _ = fs_err::remove_file(entry.path());
            }
        }
        Ok(())
    }

    pub fn write(&self, path: &str, mut content: &File, existing: Existing) -> Result<()> {
        let target = self.0.join(path);
        let parent = target.parent().unwrap_or(Path::new("."));
        fs_err::create_dir_all(parent)?;
        content.rewind()?;
        // The umask decides who may read it, as for any file.
        let staged = StagedFile::write(&self.0.join(INCOMING), 0o666, content)?;
        match existing {
            Existing::Replace => staged.replace(&target)?,
            Existing::Keep => staged.place_if_absent(&target)?,
        }
        Ok(fs_err::File::open(parent)?.sync_all()?)
    }
}
