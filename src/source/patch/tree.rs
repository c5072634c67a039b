//! A directory with changes that are not written yet.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    io::Write,
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::PermissionsExt,
    },
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

use super::{
    PatchError, PatchErrorKind, hunks,
    parse::{FileDiff, FileMode, Relation},
};
use crate::{source::merge, sys::archive};

#[derive(Clone)]
pub struct PatchedFile {
    /// For a link, its target.
    content: Vec<u8>,
    mode: FileMode,
}

/// By real path. `None` is a deleted file.
pub type PatchedFiles = BTreeMap<PathBuf, Option<PatchedFile>>;

pub struct PatchedTree<'a> {
    /// Canonical.
    root: &'a Path,
    /// What earlier patches of a series changed.
    below: Option<&'a PatchedFiles>,
    changes: PatchedFiles,
}

impl<'a> PatchedTree<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, below: None, changes: PatchedFiles::new() }
    }

    /// A tree for trying more changes, which this one may then absorb.
    pub fn layer(&self) -> PatchedTree<'_> {
        PatchedTree { root: self.root, below: Some(&self.changes), changes: PatchedFiles::new() }
    }

    pub fn into_changes(self) -> PatchedFiles {
        self.changes
    }

    pub fn absorb(&mut self, changes: PatchedFiles) {
        self.changes.extend(changes);
    }

    fn pending(&self, path: &Path) -> Option<&Option<PatchedFile>> {
        self.changes.get(path).or_else(|| self.below?.get(path))
    }

    /// The real path of `name`, and what is there.
    fn read(&self, name: &Path) -> Result<(PathBuf, Option<PatchedFile>)> {
        let path = merge::locate_entry(self.root, name)?;
        for parent in path.ancestors().skip(1).take_while(|&parent| parent != self.root) {
            if self.pending(parent).map_or_else(|| parent.is_file(), Option::is_some) {
                bail!("{name:?} is below a file or a new link");
            }
        }
        if let Some(entry) = self.pending(&path) {
            return Ok((path, entry.clone()));
        }
        let entry = match path.symlink_metadata() {
            Err(_) => None,
            Ok(meta) if meta.is_symlink() => {
                let content = fs_err::read_link(&path)?.into_os_string().into_vec();
                Some(PatchedFile { content, mode: FileMode::Link })
            }
            Ok(meta) => {
                let is_program = meta.permissions().mode() & 0o100 != 0;
                let mode = if is_program { FileMode::Program } else { FileMode::File };
                Some(PatchedFile { content: fs_err::read(&path)?, mode })
            }
        };
        Ok((path, entry))
    }

    /// Fails with a [`PatchError`] where the diff does not fit.
    pub fn apply(&mut self, diff: &FileDiff<'_>) -> Result<()> {
        let conflict = |name: &Path, fault: &str| {
            let cause = format!("{} {fault}", name.display());
            PatchError::new(PatchErrorKind::Conflict, diff.line, cause)
        };
        let (old, new) = self.names(diff)?;
        let Some(name) = old.or(new) else { return Ok(()) };
        let (path, found) = self.read(name)?;
        // `diff -N` from other tools marks a new file only by a hunk that starts from nothing.
        let from_nothing =
            matches!(&diff.hunks[..], [it] if it.old.is_empty() && it.old_start == 0);
        let mut entry = match found {
            Some(entry)
                if old.is_none() && (diff.hunks.is_empty() || !entry.content.is_empty()) =>
            {
                bail!(conflict(name, "is to be created, and exists"))
            }
            Some(entry) => entry,
            None if old.is_none() || from_nothing => {
                PatchedFile { content: Vec::new(), mode: FileMode::File }
            }
            None => bail!(conflict(name, "does not exist")),
        };
        if entry.mode == FileMode::Link
            && diff.old_mode != Some(FileMode::Link)
            && !diff.hunks.is_empty()
        {
            bail!(conflict(name, "is a link; patch the file that it points to"));
        }
        if from_nothing && !entry.content.is_empty() {
            bail!(conflict(name, "is to be created, and exists"));
        }
        let is_mode_only = diff.hunks.is_empty() && old == new;
        if is_mode_only && diff.new_mode == Some(entry.mode) {
            bail!(conflict(name, "already has its new mode"));
        }
        entry.content = hunks::apply(&entry.content, &diff.hunks, name)?;
        entry.mode = diff.new_mode.unwrap_or(entry.mode);

        match new {
            None if !entry.content.is_empty() => {
                bail!(conflict(name, "is to be deleted, and differs"))
            }
            None => drop(self.changes.insert(path, None)),
            Some(new) if new == name => drop(self.changes.insert(path, Some(entry))),
            Some(new) => {
                let (new_path, None) = self.read(new)? else {
                    bail!(conflict(new, "is to be created, and exists"));
                };
                if diff.relation == Relation::Rename {
                    self.changes.insert(path, None);
                }
                self.changes.insert(new_path, Some(entry));
            }
        }
        Ok(())
    }

    /// Where two names stand for one file, that is the one that exists.
    fn names<'d>(&self, diff: &'d FileDiff<'_>) -> Result<(Option<&'d Path>, Option<&'d Path>)> {
        Ok(match (diff.old.as_deref(), diff.new.as_deref()) {
            (Some(old), Some(new)) if diff.relation == Relation::Same && old != new => {
                let only_old = self.read(new)?.1.is_none() && self.read(old)?.1.is_some();
                let name = Some(if only_old { old } else { new });
                (name, name)
            }
            names => names,
        })
    }

    pub fn write(self) -> Result<()> {
        // Each file is made anew, so that its other hard links keep their bytes.
        for path in self.changes.keys().filter(|path| path.symlink_metadata().is_ok()) {
            fs_err::remove_file(path)?;
        }
        for (path, entry) in &self.changes {
            let Some(PatchedFile { content, mode }) = entry else { continue };
            let path = merge::make_parents(self.root, path.strip_prefix(self.root)?)?;
            match mode {
                FileMode::Link => fs_err::os::unix::fs::symlink(OsStr::from_bytes(content), path)?,
                _ => archive::create_file(&path, *mode == FileMode::Program)?.write_all(content)?,
            }
        }
        // As git and patch do, drop the directories that a deletion left empty.
        for path in self.changes.keys() {
            let mut parents = path.ancestors().skip(1).take_while(|&parent| parent != self.root);
            let _ = parents.try_for_each(std::fs::remove_dir);
        }
        Ok(())
    }
}
