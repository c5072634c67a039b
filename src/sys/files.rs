//! Writes and removals that leave a file whole or absent, and the reader of versioned files.

use std::{
    fmt::Display,
    fs::{File, FileTimes, Permissions},
    io::{self, Read},
    num::NonZeroU32,
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    },
    path::{Component, Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tempfile::TempPath;

use crate::model::Diagnostic;

/// Removes a file or a directory, even one that a build left read-only. Absence is no error.
pub fn remove(path: &Path) -> Result<()> {
    let removed = match path.symlink_metadata() {
        Ok(found) if found.is_dir() => std::fs::remove_dir_all(path).or_else(|_| {
            open_directories(path);
            std::fs::remove_dir_all(path)
        }),
        Ok(_) => std::fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    };
    removed.with_context(|| format!("cannot remove {}", path.display()))
}

/// False for what is absent, no directory, or unreadable.
pub fn is_empty_dir(dir: &Path) -> bool {
    dir.read_dir().is_ok_and(|mut entries| entries.next().is_none())
}

/// Sets the mtime and the atime, of a link itself too. `nanoseconds` may be `UTIME_NOW`.
pub fn set_time(path: &Path, seconds: i64, nanoseconds: i64) -> Result<()> {
    let time = Timespec { tv_sec: seconds, tv_nsec: nanoseconds };
    let times = Timestamps { last_access: time, last_modification: time };
    rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)
        .with_context(|| format!("cannot set the time of {}", path.display()))
}

/// Sets the mtime. The atime becomes the present, since libfuse 2 ignores an mtime that comes alone.
pub fn set_modified(file: &File, time: SystemTime) -> io::Result<()> {
    file.set_times(FileTimes::new().set_accessed(SystemTime::now()).set_modified(time))
}

/// Lets the owner enter and change every directory under `dir`, as far as we may.
pub fn open_directories(dir: &Path) {
    let mut pending = vec![dir.to_owned()];
    while let Some(dir) = pending.pop() {
        let _ = std::fs::set_permissions(&dir, Permissions::from_mode(0o755));
        let entries = std::fs::read_dir(&dir).into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        pending.extend(inner.map(|entry| entry.path()));
    }
}

/// A complete file or link under a temporary name, from which it moves into place in one step.
/// It is removed if it is dropped before that.
pub struct StagedFile(TempPath);

impl StagedFile {
    /// How the temporary name starts.
    pub const PREFIX: &str = ".tmp-gpudist-";

    /// Puts `content` on the disk, in `dir`. The umask limits `mode`.
    pub fn write(dir: &Path, mode: u32, mut content: impl Read) -> io::Result<Self> {
        let mut names = tempfile::Builder::new();
        names.prefix(Self::PREFIX).permissions(Permissions::from_mode(mode));
        let (mut file, path) = names.tempfile_in(dir)?.into_parts();
        io::copy(&mut content, &mut file)?;
        file.sync_data()?;
        Ok(Self(path))
    }

    pub fn link(dir: &Path, target: &Path) -> io::Result<Self> {
        let link = |path: &Path| std::os::unix::fs::symlink(target, path);
        Ok(Self(tempfile::Builder::new().prefix(Self::PREFIX).make_in(dir, link)?.into_temp_path()))
    }

    /// Takes the place of whatever is at `path`. To outlast a power cut, [`sync`] its directory.
    pub fn replace(self, path: &Path) -> io::Result<()> {
        Ok(self.0.persist(path)?)
    }

    /// As [`Self::replace`], but a file that is at `path` stays.
    pub fn place_if_absent(self, path: &Path) -> io::Result<()> {
        match self.0.persist_noclobber(path) {
            Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => {
                Err(failure.error)
            }
            _ => Ok(()),
        }
    }
}

/// Replaces `path` in one step and keeps its mode. Its directory is made if need be.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let dir = path.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(dir)?;
        let old = path.metadata().ok().map(|old| old.permissions());
        let staged = StagedFile::write(dir, old.as_ref().map_or(0o666, |old| old.mode()), bytes)?;
        if let Some(old) = old {
            // The umask must not take a shared file from its group. Some file systems have no modes.
            let _ = std::fs::set_permissions(&staged.0, old);
        }
        staged.replace(path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// As [`write_whole`], and on the disk before anything that is written later.
pub fn write_durably(path: &Path, bytes: &[u8]) -> Result<()> {
    write_whole(path, bytes)?;
    // The directory may be new itself.
    let dirs = path.ancestors().skip(1).take(2).filter(|dir| File::open(dir).is_ok());
    sync(&dirs.map(PathBuf::from).collect::<Vec<_>>())
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_whole(path, &serde_json::to_vec(value)?)
}

/// Reads a file with [`parse_json`]. `None` if it is absent.
pub fn read_json<T: DeserializeOwned>(path: &Path, newest: u32) -> Result<Option<T>> {
    match fs_err::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => parse_json(path.display(), &bytes?, newest).map(Some),
    }
}

/// Reads a stored JSON object, which messages call `name`, of any `format` from 1 to `newest`.
/// A newer one is `Refused`, and any other fault is a plain error.
pub fn parse_json<T: DeserializeOwned>(name: impl Display, bytes: &[u8], newest: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: NonZeroU32,
    }
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let damaged = || format!("{name} is damaged, or another kind of file");
    let Versioned { format } = serde_json::from_slice(json).with_context(damaged)?;
    if format.get() > newest {
        let message = format!("{name} has format {format}, from a newer gpudist");
        let help = format!("upgrade gpudist: this one reads up to format {newest}");
        Err(Diagnostic::error(message).help(help).refuse())?;
    }
    serde_json::from_slice(json).with_context(damaged)
}

/// Has the disk begin on `file`, so that a later [`sync`] waits less.
pub fn start_sync(file: &File) {
    // SAFETY: the descriptor is open. If this hint fails, `sync` still does the work.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

/// Puts these files and directories, all on one file system, on the disk.
pub fn sync(paths: &[PathBuf]) -> Result<()> {
    // Flushing the whole file system also waits for other builds, so it pays only for many files.
    const MANY: usize = 200;
    let sync = || -> io::Result<()> {
        if paths.len() > MANY {
            return Ok(rustix::fs::syncfs(File::open(&paths[0])?)?);
        }
        paths.iter().try_for_each(|path| File::open(path)?.sync_all())
    };
    sync().with_context(|| format!("cannot write {} to the disk", paths[0].display()))
}

/// `path` from the top, with the links and `..` of the part that exists resolved, so that every
/// spelling of a directory gives one path.
pub fn resolve(path: &Path) -> Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        match component {
            Component::ParentDir => _ = resolved.pop(),
            other => resolved.push(other),
        }
        if resolved.is_symlink() {
            resolved = fs_err::canonicalize(&resolved)?;
        }
    }
    Ok(resolved)
}

/// A directory of the user's by the XDG rules: `variable`, or else `fallback` under the home.
pub fn user_dir(variable: &str, fallback: &str) -> Option<PathBuf> {
    let named = std::env::var_os(variable).map(PathBuf::from).filter(|dir| dir.is_absolute());
    Some(named.or_else(|| Some(std::env::home_dir()?.join(fallback)))?.join("gpudist"))
}

/// A directory in `shared`, such as /tmp, that only this user can write. It is the same in each run.
pub fn private_dir_in(shared: &Path) -> Option<PathBuf> {
    let user = rustix::process::getuid().as_raw();
    let is_ours_alone = |dir: &PathBuf| {
        let _ = std::fs::DirBuilder::new().mode(0o700).create(dir);
        let found = dir.symlink_metadata();
        found.is_ok_and(|it| it.is_dir() && it.uid() == user && it.mode() & 0o022 == 0)
    };
    // In rootless containers that share /tmp, every user has the id 0.
    (0..100).map(|index| shared.join(format!("gpudist-{user}-{index}"))).find(is_ours_alone)
}

/// Keeps what is made in `dir` from inheriting an ACL, as on a shared project disk. A sandbox has
/// no number for the groups in one, so `cp -a` fails there; and it overrides the umask.
pub fn drop_default_acl(dir: &Path) {
    // Most directories have none, and some file systems cannot.
    let _ = rustix::fs::removexattr(dir, "system.posix_acl_default");
}
