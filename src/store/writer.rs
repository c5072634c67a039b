//! The one writer of a root. All that it adds is staged, synced and then renamed into place.

use std::{io::Write, os::unix::fs::PermissionsExt, path::Path};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use super::{
    layout::{self, RootPath},
    root::{Root, destination_of},
    stored_file, tree,
};
use crate::{
    model::{ActionKey, Diagnostic, Events, TreeDigest},
    sys::{files, host, lock},
};

/// The root stays locked until this is dropped, or the process ends.
pub struct RootWriter {
    root: Root,
    events: Events,
    _lock: std::fs::File,
}

impl Root {
    /// Waits for the current writer, if any, and names it.
    pub fn lock(&self, events: &Events) -> Result<RootWriter> {
        let (dir, path) = (self.dir(), self.path(RootPath::Lock));
        self.claim()?;
        let mut lock = lock::exclusive(&path, || {
            let holder = std::fs::read_to_string(&path).unwrap_or_default();
            let holder = holder.lines().next().unwrap_or("another gpudist");
            events.note(format!("waiting for {holder}, which is writing to {}", dir.display()));
        })?;
        let command = crate::model::secrets::hide_arguments(std::env::args_os().skip(1));
        let (pid, host) = (std::process::id(), host::name());
        // On a full disk `gc` must still get the lock.
        let _ = lock.set_len(0);
        let _ = writeln!(lock, "process {pid} on {host} (gpudist {command})");
        for needed in [RootPath::Staging, RootPath::Trees, RootPath::Actions] {
            fs_err::create_dir_all(self.path(needed))?;
        }
        let writer = RootWriter { root: self.clone(), events: events.clone(), _lock: lock };
        for left in RootPath::Staging.made_under(dir)? {
            writer.warn_if_left(files::remove(&left));
        }
        self.note_destination()?;
        Ok(writer)
    }

    /// Makes the directory a root, unless it holds something else under one of a root's names.
    pub fn claim(&self) -> Result<()> {
        let dir = self.dir();
        if self.is_read_only() {
            let problem = Diagnostic::error(format!("cannot write to the root {}", dir.display()));
            let help = "give --root a directory of your own; --upstream lets it use another root";
            Err(problem.note("cause", "its place is read-only to this user").help(help).refuse())?;
        }
        // In this order, because another first writer makes `format` before the rest.
        let obstacle = layout::obstacle(dir);
        if self.is_claimed() {
            return Ok(());
        }
        if let Some(name) = obstacle.map(RootPath::name) {
            let message =
                format!("{} is not a root, and its `{name}` is in the way", dir.display());
            Err(Diagnostic::error(message).help("give --root a new or empty directory").refuse())?;
        }
        files::write_whole(&self.path(RootPath::Format), format!("{}\n", Self::FORMAT).as_bytes())
            .with_context(|| format!("cannot make a root in {}", dir.display()))
    }

    /// Makes the root remember the path that its prefixes name, so that all that is added later
    /// agrees, and a copy elsewhere can be recognised.
    fn note_destination(&self) -> Result<()> {
        if destination_of(self.dir()).as_deref() == Some(self.final_dir()) {
            return Ok(());
        }
        let bytes = self.final_dir().as_os_str().as_encoded_bytes();
        files::write_whole(&self.path(RootPath::Destination), bytes)
    }
}

impl RootWriter {
    pub fn root(&self) -> &Root {
        &self.root
    }

    /// A new directory on the root's file system, removed when dropped or by the next writer.
    pub fn staging(&self) -> Result<TempDir> {
        let mode = std::fs::Permissions::from_mode(0o755);
        let dir = tempfile::tempdir_in(self.root.path(RootPath::Staging))?;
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
        let home = self.root.own_tree(digest);
        if home.exists() && !manifest.looks_like(&home) {
            self.remove_tree(digest)?;
        }
        if !home.exists() {
            self.link_equal_files(dir, &manifest);
            files::sync(&manifest.paths_to_sync(dir, |_| true))?;
            fs_err::write(home.with_extension("json"), serde_json::to_vec(&manifest)?)?;
            match fs_err::rename(dir, &home) {
                Ok(()) => {
                    self.add_to_index(digest, &manifest);
                    return Ok(digest);
                }
                Err(error) if !home.exists() => return Err(error.into()),
                // Another package has just made the same tree.
                Err(_) => {}
            }
        }
        files::remove(dir)?;
        Ok(digest)
    }

    /// Removes a tree that no prefix uses, or that is damaged.
    pub fn remove_tree(&self, tree: TreeDigest) -> Result<()> {
        let dir = self.root.own_tree(tree);
        self.discard(&dir)?;
        files::remove(&stored_file::undo_dir(&dir))?;
        files::remove(&dir.with_extension("json"))
    }

    /// Notes that the action with this key makes `tree`.
    pub fn remember(&self, key: ActionKey, tree: TreeDigest) -> Result<()> {
        let link = self.root.path(RootPath::Actions).join(key.to_string());
        files::remove(&link)?;
        Ok(fs_err::os::unix::fs::symlink(format!("../{}/{tree}", RootPath::Trees.name()), link)?)
    }

    /// Takes a directory out of the root in one step, and then deletes it.
    pub fn discard(&self, dir: &Path) -> Result<()> {
        // It makes no directory, which a full disk would refuse.
        let doomed = tempfile::Builder::new()
            .disable_cleanup(true)
            .make_in(self.root.path(RootPath::Staging), |to| fs_err::rename(dir, to))?;
        self.warn_if_left(files::remove(doomed.path()));
        Ok(())
    }

    /// What nothing needs any more stops no command by staying. NFS keeps a file while it is open.
    pub fn warn_if_left(&self, removal: Result<()>) {
        if let Err(error) = removal {
            let help = "end any program that has a file open there, and run `gpudist gc`";
            self.events.report(Diagnostic::warning(format!("{error:#}")).help(help));
        }
    }
}
