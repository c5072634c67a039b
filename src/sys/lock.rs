//! Locks that end with the process that holds them.

use std::{
    fs::{File, TryLockError},
    io,
    path::Path,
};

use anyhow::Result;

use crate::model::Diagnostic;

/// Locks the file at `path`, which is made if need be and never emptied. If another process has
/// the lock, this calls `on_wait` and waits.
pub fn exclusive(path: &Path, on_wait: impl FnOnce()) -> Result<File> {
    let file = fs_err::OpenOptions::new().create(true).append(true).open(path)?.into_file();
    let locked = match file.try_lock() {
        Ok(()) => Ok(()),
        Err(TryLockError::Error(error)) => Err(error),
        Err(TryLockError::WouldBlock) => {
            on_wait();
            file.lock()
        }
    };
    locked.map_err(|error| cannot_lock(path, &error))?;
    Ok(file)
}

fn cannot_lock(path: &Path, error: &io::Error) -> Diagnostic {
    let problem = Diagnostic::error(format!("cannot lock {}: {error}", path.display()));
    match error.raw_os_error() {
        Some(libc::ENOSYS | libc::ENOLCK | libc::EOPNOTSUPP) => problem
            .note("note", "this file system has no `flock`, which keeps two writers apart")
            .help("have it mounted with locks (Lustre: `-o flock`; NFS: a running lock daemon)")
            .help("or use a directory on another file system"),
        _ => problem,
    }
}
