//! The source cache. A file appears under its own checksum by a rename, so readers take no lock.
//!
//! ```text
//! sha256/CHECKSUM            a verified file; this directory can be served as a mirror
//! git-1/COMMIT[+submodules]  the checksum of that commit's files, packed as a tar file
//! partial/KEY/               a fetch under way; only the holder of locks/KEY touches it
//! apt-1/                     apt's private package lists
//! ```

use std::{
    collections::HashSet,
    fs::Permissions,
    io::{self, Seek},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result};
use fs_err::File;

use crate::{
    model::{ContentDigest, Diagnostic, Events},
    sys::lock,
};

pub struct SourceCache {
    dir: PathBuf,
    /// What this process has already read and found intact.
    verified: Mutex<HashSet<ContentDigest>>,
}

/// The sole right to one key, and a directory to work in, which a killed holder leaves to the next.
pub struct EntryLock {
    pub dir: PathBuf,
    _lock: std::fs::File,
}

impl EntryLock {
    /// Gives up the claim, and with it whatever could have been resumed.
    pub fn finish(self) {
        let _ = fs_err::remove_dir_all(&self.dir);
    }
}

impl SourceCache {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, verified: Mutex::default() }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn path(&self, digest: &ContentDigest) -> PathBuf {
        self.dir.join(format!("sha256/{digest}"))
    }

    fn verified(&self) -> MutexGuard<'_, HashSet<ContentDigest>> {
        self.verified.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has(&self, digest: &ContentDigest) -> bool {
        self.path(digest).is_file()
    }

    /// The file with this checksum. A damaged one is reported and dropped.
    pub fn open(
        &self,
        digest: &ContentDigest,
        name: &str,
        events: &Events,
    ) -> Result<Option<File>> {
        let path = self.path(digest);
        let mut file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        if !self.verified().contains(digest) {
            if ContentDigest::of_reader(&mut file)? != *digest {
                let message = format!("the cached copy of {name} is damaged, and is dropped");
                events
                    .report(Diagnostic::warning(message).note("file", path.display().to_string()));
                let _ = fs_err::remove_file(&path);
                return Ok(None);
            }
            self.verified().insert(*digest);
            file.rewind()?;
        }
        Ok(Some(file))
    }

    /// Moves `file`, which is in a claim's directory and has this checksum, into the cache.
    pub fn insert(&self, file: &Path, digest: &ContentDigest) -> Result<File> {
        let opened = File::open(file)?;
        opened.set_permissions(Permissions::from_mode(0o644))?;
        fs_err::create_dir_all(self.dir.join("sha256"))?;
        fs_err::rename(file, self.path(digest))?;
        self.verified().insert(*digest);
        Ok(opened)
    }

    pub fn commit_key(commit: &str, submodules: bool) -> String {
        format!("{}{}", commit.to_ascii_lowercase(), if submodules { "+submodules-2" } else { "" })
    }

    /// The checksum of the tar file that holds this commit.
    pub fn commit(&self, commit: &str, submodules: bool) -> Option<ContentDigest> {
        let path = self.dir.join("git-1").join(Self::commit_key(commit, submodules));
        fs_err::read_to_string(path).ok()?.parse().ok()
    }

    /// The caller holds the claim for this commit. A reader of a half-written entry finds none.
    pub fn set_commit(&self, commit: &str, submodules: bool, digest: &ContentDigest) -> Result<()> {
        let dir = self.dir.join("git-1");
        fs_err::create_dir_all(&dir)?;
        Ok(fs_err::write(dir.join(Self::commit_key(commit, submodules)), digest.to_string())?)
    }

    /// Waits for the sole right to fetch `key`. `on_wait` runs if another has it.
    pub fn claim(&self, key: &str, on_wait: impl FnOnce()) -> Result<EntryLock> {
        self.claim_in("partial", key, on_wait)
    }

    /// Waits for the sole use of one set of apt's lists.
    pub fn claim_apt(&self, key: &str) -> Result<EntryLock> {
        self.claim_in("apt-1", key, || ())
    }

    fn claim_in(&self, area: &str, key: &str, on_wait: impl FnOnce()) -> Result<EntryLock> {
        let claim = || -> Result<EntryLock> {
            let locks = self.dir.join("locks");
            fs_err::create_dir_all(&locks)?;
            let lock = lock::exclusive(&locks.join(key), on_wait)?;
            let dir = std::path::absolute(self.dir.join(area).join(key))?;
            fs_err::create_dir_all(&dir)?;
            Ok(EntryLock { dir, _lock: lock })
        };
        claim().context("cannot write to the source cache (`dir` under [sources] moves it)")
    }
}

/// Makes `dir` an empty directory.
pub fn clear(dir: &Path) -> io::Result<()> {
    if dir.exists() {
        fs_err::remove_dir_all(dir)?;
    }
    fs_err::create_dir(dir)
}
