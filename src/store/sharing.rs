//! Keeps each large file once: for a tree and its prefix, and for all the trees that hold it.
//!
//! It only saves space, and each step leaves the store right. So what fails here is left undone, as
//! on a file system that has no hard links between directories.

use std::{
    collections::HashMap,
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use anyhow::{Result, ensure};

use super::{
    RootPath, RootWriter,
    layout::{self, BY_CONTENT},
    stored_file::{self, Undo},
    tree::{ListedFile, TreeListing},
};
use crate::{
    finish::runpath::{LARGE_FILE, elf::map_file},
    model::{ContentDigest, EPOCH, Record, TreeDigest},
    sys::files::{self, StagedFile},
};

/// From this size, equal files are one file with several names.
pub(super) const WORTH_LINKING: u64 = 1 << 20;

/// Each file that is worth linking, with its name in the index.
fn indexed_files(listing: &TreeListing) -> impl Iterator<Item = (&String, String)> {
    listing.entries.iter().filter_map(|(path, entry)| match *entry {
        ListedFile::File { sha256, size: WORTH_LINKING.., executable, .. } => {
            Some((path, format!("{sha256}{}", if executable { ".x" } else { "" })))
        }
        _ => None,
    })
}

/// What all the names of a file have in common, beside its bytes.
fn attributes(file: &Metadata) -> (u32, i64) {
    (file.mode(), file.mtime())
}

impl RootWriter {
    fn index(&self) -> PathBuf {
        self.root().path(RootPath::Trees).join(BY_CONTENT)
    }

    /// Makes `path` another name of `other`, which may have been edited or relocated since it was listed.
    fn link_if_equal(&self, path: &Path, other: &Path) -> Result<()> {
        let staging = self.staging()?;
        let link = staging.path().join("link");
        fs_err::hard_link(other, &link)?;
        ensure!(attributes(&fs_err::metadata(path)?) == attributes(&fs_err::metadata(&link)?));
        ensure!(map_file(path)?[..] == map_file(&link)?[..]);
        Ok(fs_err::rename(link, path)?)
    }

    /// Links the files of the sealed directory `dir` to equal ones in the store, or in itself.
    pub(super) fn link_equal_files(&self, dir: &Path, listing: &TreeListing) {
        let mut first = HashMap::<_, PathBuf>::new();
        for (path, name) in indexed_files(listing) {
            let path = dir.join(path);
            let stored = || self.index().join(&name).canonicalize().ok();
            if let Some(other) = first.get(&name).cloned().or_else(stored) {
                let _ = self.link_if_equal(&path, &other);
            }
            first.entry(name).or_insert(path);
        }
    }

    /// Lets later trees find the files of this stored one.
    pub(super) fn add_to_index(&self, tree: TreeDigest, listing: &TreeListing) {
        let index = self.index();
        for (path, name) in indexed_files(listing) {
            let target = format!("../{tree}/{path}");
            let _ = std::fs::create_dir_all(&index)
                .and_then(|()| StagedFile::link(&index, target.as_ref()))
                .and_then(|link| link.replace(&index.join(name)));
        }
    }

    /// Makes the record's tree hold the large relocated files of one of `prefixes` in place of its own,
    /// unless it does already. Those files must be on the disk.
    pub(super) fn share_relocated(&self, record: &Record, tree: &TreeListing, prefixes: &[&Path]) {
        // Two packages may have the same tree.
        static EXCHANGING: Mutex<()> = Mutex::new(());
        // A base is mounted whole, with no file laid over it.
        if record.recipe.as_base.is_some() {
            return;
        }
        let dir = self.root().own_tree(record.tree);
        for (path, entry) in &tree.entries {
            if let ListedFile::File { has_placeholder: true, size, sha256, .. } = *entry
                && size >= LARGE_FILE as u64
            {
                let _only_one = EXCHANGING.lock().unwrap_or_else(PoisonError::into_inner);
                let _ = self.exchange(&dir, path, sha256, prefixes);
            }
        }
    }

    fn exchange(
        &self,
        tree: &Path,
        path: &str,
        sha256: ContentDigest,
        prefixes: &[&Path],
    ) -> Result<()> {
        let (stored, kept) = (tree.join(path), fs_err::symlink_metadata(tree.join(path))?);
        let found = prefixes.iter().map(|prefix| prefix.join(path));
        let found: Vec<_> =
            found.filter_map(|it| Some((it.symlink_metadata().ok()?, it))).collect();
        // A `dev` prefix's file has another time, and so has one that was edited.
        let can_serve = |file: &Metadata| {
            attributes(file) == (kept.mode(), EPOCH as i64) && file.len() >= LARGE_FILE as u64
        };
        let is_shared = found.iter().any(|(file, _)| file.ino() == kept.ino());
        let Some((_, installed)) = found.iter().find(|(file, _)| !is_shared && can_serve(file))
        else {
            return Ok(());
        };
        let original = stored_file::map(tree, path)?;
        let Some(undo) = Undo::between(path, &original, &map_file(installed)?) else {
            return Ok(());
        };
        let staging = self.staging()?;
        let (link, restored) = (staging.path().join("link"), staging.path().join("restored"));
        fs_err::hard_link(installed, &link)?;
        if stored_file::is_relocated(tree, path, kept.len()) {
            // It is another prefix's, for which the new undo would be wrong.
            ensure!(ContentDigest::of(&original[..]) == sha256);
            stored_file::copy(tree, path, &restored)?;
            files::sync(std::slice::from_ref(&restored))?;
            fs_err::rename(restored, &stored)?;
            files::sync(&[stored.with_file_name("")])?;
        }
        undo.save(tree)?;
        Ok(fs_err::rename(link, stored)?)
    }

    /// After prefixes and trees have gone: the rest take their place in what they shared.
    pub(super) fn share_again(&self) -> Result<()> {
        let prefixes = self.root().prefixes()?;
        let mut by_tree = HashMap::<_, (_, Vec<&Path>)>::new();
        for (dir, record) in &prefixes {
            by_tree.entry(record.tree).or_insert((record, Vec::new())).1.push(dir);
        }
        for link in layout::children(&self.index())?.iter().filter(|link| link.is_symlink()) {
            let _ = std::fs::remove_file(link);
        }
        for (record, dirs) in by_tree.into_values() {
            let is_ours = self.root().own_tree(record.tree).is_dir();
            if let Some(Ok(listing)) = is_ours.then(|| self.root().manifest(record.tree)) {
                self.share_relocated(record, &listing, &dirs);
                self.add_to_index(record.tree, &listing);
            }
        }
        // It fails, as it should, while it lists a file.
        let _ = std::fs::remove_dir(self.index());
        Ok(())
    }
}
