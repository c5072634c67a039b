//! Build directories. Each is named after its package, as a directory of the user's may be too, so
//! a marker file says that gpudist made it.
//!
//! The marker is the first file in and the last one out. Whenever a kill comes, the directory is
//! either marked or empty.

use std::path::Path;

use anyhow::Result;
use walkdir::WalkDir;

use crate::{
    model::{ActionKey, Diagnostic},
    sys::{files, parallel},
};

const MARKER: &str = ".made-by-gpudist";

/// Says which action a kept directory was unpacked for.
pub const UNPACKED: &str = "unpacked";

pub(super) fn is_ours(dir: &Path) -> bool {
    !dir.is_symlink() && (dir.join(MARKER).is_file() || is_from_first_release(dir))
}

/// 0.1.0 wrote no marker. It made four directories, and a stamp once the sources were patched.
fn is_from_first_release(dir: &Path) -> bool {
    let stamp = std::fs::read_to_string(dir.join(UNPACKED)).unwrap_or_default();
    let is_stamped = stamp.split_once(' ').is_some_and(|(key, _)| key.parse::<ActionKey>().is_ok());
    let is_unused = ["build", "tmp", "bin"].iter().all(|name| is_empty(&dir.join(name)));
    let holds_only_ours = || {
        let ours = ["src", "build", "tmp", "bin", "prefix", "grants"];
        let mut entries = dir.read_dir().into_iter().flatten().flatten();
        entries.all(|entry| ours.iter().any(|name| entry.file_name() == *name))
    };
    is_stamped || (is_unused && holds_only_ours())
}

fn is_empty(dir: &Path) -> bool {
    !dir.is_symlink() && files::is_empty_dir(dir)
}

/// Makes `dir` an empty build directory, in the place of an earlier one and of nothing else.
pub fn create(dir: &Path) -> Result<()> {
    make_room(dir)?;
    fs_err::create_dir_all(dir)?;
    files::drop_default_acl(dir);
    Ok(fs_err::write(dir.join(MARKER), "")?)
}

/// Removes an earlier build directory, and fails if something else has its name.
pub fn make_room(dir: &Path) -> Result<()> {
    remove(dir)?;
    if dir.symlink_metadata().is_ok() && !is_empty(dir) {
        let message = format!("{} is in the way, and gpudist did not make it", dir.display());
        Err(Diagnostic::error(message).help("move it elsewhere: builds need that path"))?;
    }
    Ok(())
}

/// Removes `dir` if it is a build directory, and leaves anything else.
pub fn remove(dir: &Path) -> Result<()> {
    if !is_ours(dir) {
        return Ok(());
    }
    // One from 0.1.0 lacks it. On a full disk the removal must still go on.
    let _ = std::fs::write(dir.join(MARKER), "");
    // The stamp goes first, so that no part of the directory is taken for a kept build.
    files::remove(&dir.join(UNPACKED))?;
    remove_most_files(dir);
    for entry in fs_err::read_dir(dir)? {
        let entry = entry?;
        if entry.file_name() != MARKER {
            files::remove(&entry.path())?;
        }
    }
    files::remove(dir)
}

/// A removal may wait for a server, or for a disk that discards. One at a time, those of a large build
/// hold up its dependents for minutes. What fails here is left to the caller, who reports it.
fn remove_most_files(dir: &Path) {
    const BATCH: usize = 500;
    const THREADS: usize = 16;
    let entries = WalkDir::new(dir).into_iter().flatten();
    let files = entries.filter(|it| !it.file_type().is_dir() && it.file_name() != MARKER);
    let paths: Vec<_> = files.map(|it| it.into_path()).collect();
    parallel::map(paths.chunks(BATCH), THREADS, |batch| {
        batch.iter().for_each(|path| _ = std::fs::remove_file(path));
    });
}
