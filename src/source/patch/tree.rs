//! A directory with changes that are not written yet.

use std::{
    collections::{BTreeMap, BTreeSet},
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
    diff::{FileAction, FileDiff, FileMode},
    error::{PatchError, PatchErrorKind},
    hunks,
};
use crate::{source::merge, sys::archive};

#[derive(Clone, PartialEq)]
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

    pub fn has_file(&self, name: &Path) -> bool {
        self.read(name).is_ok_and(|(_, found)| found.is_some())
    }

    pub fn has_directory(&self, name: &Path) -> bool {
        merge::locate(self.root, name).is_ok_and(|path| path.is_dir())
    }

    /// Whether no change makes any difference.
    pub fn is_unchanged(&self) -> bool {
        let before =
            PatchedTree { root: self.root, below: self.below, changes: PatchedFiles::new() };
        self.changes.iter().all(|(path, after)| {
            let name = path.strip_prefix(self.root).unwrap_or(path);
            before.read(name).is_ok_and(|(_, found)| found == *after)
        })
    }

    /// Applies the diffs of one commit. Fails with a [`PatchError`] where one does not fit.
    pub fn apply(&mut self, diffs: &[FileDiff]) -> Result<()> {
        // Git's renames and copies all start from the files as they were before the commit.
        let (mut originals, mut renamed, mut changed) = (Vec::new(), Vec::new(), BTreeSet::new());
        for diff in diffs {
            originals.push(match &diff.action {
                FileAction::CopyFrom(old) => self.read(old)?.1,
                // Otherwise this is a later commit, with no text before it.
                FileAction::RenameFrom(old) if !changed.contains(old) => {
                    let (path, found) = self.read(old)?;
                    renamed.extend(found.is_some().then_some((path, None)));
                    found
                }
                _ => {
                    changed.extend(&diff.names);
                    None
                }
            });
        }
        self.changes.extend(renamed);
        diffs.iter().zip(originals).try_for_each(|(diff, original)| self.apply_one(diff, original))
    }

    fn apply_one(&mut self, diff: &FileDiff, original: Option<PatchedFile>) -> Result<()> {
        let conflict = |name: &Path, fault: &str| {
            let cause = format!("{} {fault}", name.display());
            PatchError::new(PatchErrorKind::Conflict, diff.line, cause)
        };
        let name = self.best_name(diff);
        let (path, found) = self.read(name)?;
        // Other tools than git may mark a new file only by a hunk that starts from nothing.
        let creates = diff.action == FileAction::Create
            || !diff.is_gits && matches!(&diff.hunks[..], [only] if only.starts_from_nothing());
        let exists = || conflict(name, "is to be created, and exists");
        let mut entry = match (&diff.action, found) {
            (FileAction::RenameFrom(_) | FileAction::CopyFrom(_), Some(_)) => bail!(exists()),
            (FileAction::RenameFrom(old) | FileAction::CopyFrom(old), None) => match original {
                Some(original) => original,
                None => {
                    let (old_path, found) = self.read(old)?;
                    if matches!(diff.action, FileAction::RenameFrom(_)) {
                        self.changes.insert(old_path, None);
                    }
                    found.ok_or_else(|| conflict(old, "does not exist"))?
                }
            },
            (_, Some(found)) if creates && (diff.hunks.is_empty() || !found.content.is_empty()) => {
                bail!(exists())
            }
            (_, Some(found)) => found,
            (_, None) if creates => PatchedFile { content: Vec::new(), mode: FileMode::File },
            (_, None) => bail!(conflict(name, "does not exist")),
        };
        if entry.mode == FileMode::Link
            && diff.old_mode != Some(FileMode::Link)
            && !diff.hunks.is_empty()
        {
            bail!(conflict(name, "is a link; patch the file that it points to"));
        }
        entry.content = hunks::apply(&entry.content, &diff.hunks, name)?;
        entry.mode = diff.new_mode.unwrap_or(entry.mode);
        let is_deleted = diff.action == FileAction::Delete;
        if is_deleted && !entry.content.is_empty() {
            bail!(conflict(name, "is to be deleted, and differs"));
        }
        self.changes.insert(path, (!is_deleted).then_some(entry));
        Ok(())
    }

    /// As GNU patch chooses: a file that exists, or else one that needs the fewest new directories;
    /// and of those the least nested and the shortest.
    fn best_name<'d>(&self, diff: &'d FileDiff) -> &'d Path {
        let rank = |name: &&PathBuf| {
            let new_dirs = name.ancestors().skip(1).filter(|dir| !self.has_directory(dir)).count();
            let lengths = (name.file_name().map(OsStr::len), name.as_os_str().len());
            (!self.has_file(name), new_dirs, name.iter().count(), lengths)
        };
        match &diff.names[..] {
            [only] => only,
            names => names.iter().min_by_key(rank).expect("a diff has a name"),
        }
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
