//! The one writer of a root. All that it adds is staged, synced and then renamed into place.

use std::{
    fs::TryLockError,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::{Root, tree};
use crate::{
    model::{ActionKey, Diagnostic, Events, TreeDigest},
    sys::{files, host},
};

/// The root stays locked until this is dropped, or the process ends.
#[derive(Debug)]
pub struct RootWriter {
    root: Root,
    _lock: std::fs::File,
}

/// What a writer empties or overwrites, so a directory that is not yet a root must not have them.
const OWNED: [&str; 10] = [
    "staging",
    "work",
    "trees",
    "actions",
    "lock",
    "logs",
    "downloads",
    "slurm",
    "releases",
    "destination",
];

impl Root {
    /// Waits for the current writer, if any, and names it.
    pub fn lock(&self, events: &Events) -> Result<RootWriter> {
        let dir = self.dir();
        self.claim()?;
        let path = dir.join("lock");
        let mut lock =
            fs_err::OpenOptions::new().create(true).append(true).open(&path)?.into_file();
        let cannot_lock = || format!("cannot lock {}", path.display());
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                let holder = std::fs::read_to_string(&path).unwrap_or_default();
                let holder = holder.lines().next().unwrap_or("another gpudist");
                events.note(format!("waiting for {holder}, which is writing to {}", dir.display()));
                lock.lock().with_context(cannot_lock)?;
            }
            other => other.with_context(cannot_lock)?,
        }
        let command: Vec<_> = std::env::args_os().skip(1).collect();
        let command = command.join(" ".as_ref());
        let (pid, host) = (std::process::id(), host::name());
        // On a full disk `gc` must still get the lock.
        let _ = lock.set_len(0);
        let _ = writeln!(lock, "process {pid} on {host} (gpudist {})", command.display());
        for owned in ["staging", "trees", "actions"] {
            fs_err::create_dir_all(dir.join(owned))?;
        }
        for leftover in fs_err::read_dir(dir.join("staging"))? {
            files::remove(&leftover?.path())?;
        }
        let writer = RootWriter { root: self.clone(), _lock: lock };
        writer.note_destination()?;
        Ok(writer)
    }

    fn claim(&self) -> Result<()> {
        let dir = self.dir();
        // In this order, because another first writer makes `format` before the rest.
        let taken = OWNED.iter().find(|name| dir.join(name).exists());
        if dir.join("format").exists() {
            return Ok(());
        }
        if let Some(name) = taken {
            let message =
                format!("{} is not a root, and its `{name}` is in the way", dir.display());
            Err(Diagnostic::error(message).help("give --root a new or empty directory").refuse())?;
        }
        files::write_whole(&dir.join("format"), format!("{}\n", Self::FORMAT).as_bytes())
            .with_context(|| format!("cannot make a root in {}", dir.display()))
    }
}

impl RootWriter {
    pub fn root(&self) -> &Root {
        &self.root
    }

    /// A new directory on the root's file system, removed when dropped or by the next writer.
    pub fn staging(&self) -> Result<TempDir> {
        let mode = std::fs::Permissions::from_mode(0o755);
        let dir = tempfile::tempdir_in(self.root.dir().join("staging"))?;
        fs_err::set_permissions(dir.path(), mode)?;
        Ok(dir)
    }

    /// Seals `dir`, which is on the root's file system, and moves it into the store.
    pub fn add_tree(&self, dir: &Path) -> Result<TreeDigest> {
        self.add_tree_if(dir, |_| Ok(()))
    }

    /// As [`Self::add_tree`], but stores nothing unless the digest is `expected`.
    pub fn add_expected_tree(&self, dir: &Path, expected: TreeDigest) -> Result<TreeDigest> {
        self.add_tree_if(dir, |found| {
            if found != expected {
                bail!("the files have the tree digest {found}, and {expected} was expected");
            }
            Ok(())
        })
    }

    fn add_tree_if(
        &self,
        dir: &Path,
        accept: impl FnOnce(TreeDigest) -> Result<()>,
    ) -> Result<TreeDigest> {
        let manifest = tree::seal(dir)?;
        let digest = manifest.digest();
        accept(digest)?;
        let home = self.root.dir().join(format!("trees/{digest}"));
        if home.exists() && !manifest.looks_like(&home) {
            self.discard(&home)?;
        }
        if !home.exists() {
            files::sync(&manifest.paths_to_sync(dir, |_| true))?;
            fs_err::write(home.with_extension("json"), serde_json::to_vec(&manifest)?)?;
            match fs_err::rename(dir, &home) {
                Ok(()) => return Ok(digest),
                Err(error) if !home.exists() => return Err(error.into()),
                // Another package has just made the same tree.
                Err(_) => {}
            }
        }
        files::remove(dir)?;
        Ok(digest)
    }

    /// Notes that the action with this key makes `tree`.
    pub fn remember(&self, key: ActionKey, tree: TreeDigest) -> Result<()> {
        let link = self.root.dir().join(format!("actions/{key}"));
        files::remove(&link)?;
        Ok(fs_err::os::unix::fs::symlink(format!("../trees/{tree}"), link)?)
    }

    /// Takes a directory out of the root in one step, and then deletes it.
    pub fn discard(&self, dir: &Path) -> Result<()> {
        let name = crate::model::ContentDigest::of(dir.as_os_str().as_encoded_bytes());
        let doomed: PathBuf = self.root.dir().join(format!("staging/{}", name.short()));
        fs_err::rename(dir, &doomed)?;
        files::remove(&doomed)
    }
}
