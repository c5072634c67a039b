//! Stacks on the disk.

use std::{
    ffi::OsString,
    fs,
    io::{self, Read},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use crate::{
    model::{ContentDigest, path::normalize},
    spec::{FileContent, FileKind, StackFiles},
    sys::files::StagedFile,
};

pub struct DiskFiles;

fn special_file() -> io::Error {
    io::Error::other("it is a pipe, socket or device")
}

/// A plain file and its length. Opening does not wait, as it would for a pipe.
fn open(path: &Path) -> io::Result<(fs::File, u64)> {
    let file = fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    match file.metadata()? {
        metadata if metadata.is_file() => Ok((file, metadata.len())),
        metadata if metadata.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        _ => Err(special_file()),
    }
}

impl StackFiles for DiskFiles {
    fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let (file, len) = open(path)?;
        let mut bytes = Vec::with_capacity(len.min(limit) as usize);
        file.take(len.min(limit)).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn kind(&self, path: &Path, follow_links: bool) -> io::Result<FileKind> {
        let metadata = if follow_links { fs::metadata(path) } else { fs::symlink_metadata(path) }?;
        if metadata.is_dir() {
            Ok(FileKind::Directory)
        } else if metadata.is_file() {
            Ok(FileKind::File { executable: metadata.permissions().mode() & 0o100 != 0 })
        } else if metadata.is_symlink() {
            Ok(FileKind::Link { target: fs::read_link(path)?.to_string_lossy().into() })
        } else {
            Err(special_file())
        }
    }

    fn digest(&self, path: &Path) -> io::Result<ContentDigest> {
        ContentDigest::of_reader(open(path)?.0)
    }

    /// Drops `..` only where no link makes that another place.
    fn join(&self, dir: &Path, relative: &str) -> PathBuf {
        let joined = dir.join(relative);
        let normal = normalize(&joined);
        match fs::canonicalize(&joined) {
            Ok(real) if fs::canonicalize(&normal).ok().as_ref() != Some(&real) => real,
            _ => normal,
        }
    }
}

/// Puts a file or link at `path` in one step, with the directories above it.
pub fn write(path: &Path, content: &FileContent) -> io::Result<()> {
    let dir = path.parent().unwrap_or(Path::new("."));
    fs_err::create_dir_all(dir)?;
    let staged = match &content.kind {
        FileKind::Link { target } => StagedFile::link(dir, target.as_ref()),
        FileKind::File { executable: true } => StagedFile::write(dir, 0o777, &content.bytes[..]),
        _ => StagedFile::write(dir, 0o666, &content.bytes[..]),
    };
    staged?.replace(path)
}
