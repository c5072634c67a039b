//! Tree to prefix: one operation for builds and downloads alike.

use std::{
    collections::BTreeMap,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rustix::fs::{CWD, RenameFlags};
use serde::{Deserialize, Serialize};

use super::{
    Installed, Root, RootWriter,
    layout::{METADATA, RECORD, RELOCATED},
    relocate::Relocation,
    tree::{self, ListedFile, TreeListing},
};
use crate::{
    model::{ContentDigest, Name, Platform, Record, TreeDigest, placeholder},
    sys::files,
};

/// The entries of a prefix that differ from its tree's.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Relocated {
    pub format: u32,
    pub entries: BTreeMap<String, ListedFile>,
}

impl RootWriter {
    /// Installs the record's tree, in the place of any prefix with its hash. `prefix_of` gives the
    /// prefixes of other packages.
    pub fn install(
        &self,
        record: &Record,
        platform: &Platform,
        prefix_of: &dyn Fn(&Name) -> Option<PathBuf>,
    ) -> Result<Installed> {
        let (root, recipe) = (self.root(), &record.recipe);
        let prefix = root.prefix(platform, recipe, record.hash);
        root.check_room([prefix.as_path()])?;
        let prefix_of = |name: &Name| {
            let found = if *name == recipe.name { Some(prefix.clone()) } else { prefix_of(name) };
            found?.into_os_string().into_string().ok()
        };
        let staging = self.staging()?;
        let staged = staging.path();
        let relocation = Relocation { parent: placeholder::parent(), prefix_of: &prefix_of };
        let manifest = root.manifest(record.tree)?;
        let linked = link_tree(&root.require_tree(record.tree)?, &manifest, staged, &relocation)?;

        let mut unsynced = manifest.paths_to_sync(staged, |path| linked.written.contains_key(path));
        make_dir(&staged.join(METADATA))?;
        let mut store = |name: &str, bytes: Vec<u8>| -> Result<()> {
            fs_err::write(staged.join(name), bytes)?;
            fs_err::set_permissions(staged.join(name), tree::sealed_mode(false))?;
            unsynced.insert(0, staged.join(name));
            Ok(())
        };
        store(RECORD, serde_json::to_vec(record)?)?;
        let entries = linked.written.into_iter().filter_map(|(path, entry)| Some((path, entry?)));
        let relocated = Relocated { format: 1, entries: entries.collect() };
        if !relocated.entries.is_empty() {
            store(RELOCATED, serde_json::to_vec(&relocated)?)?;
        }
        unsynced.push(staged.join(METADATA));
        files::sync(&unsynced)?;

        let dir = root.prefix_dir(platform, recipe, record.hash);
        fs_err::create_dir_all(dir.parent().unwrap_or(&dir))?;
        if rustix::fs::renameat_with(CWD, staged, CWD, &dir, RenameFlags::EXCHANGE).is_err() {
            // There is nothing to exchange with, or the file system cannot, as NFS cannot.
            if dir.exists() {
                self.discard(&dir)?;
            }
            fs_err::rename(staged, &dir)?;
        }
        let Record { hash, tree, action, .. } = *record;
        Ok(Installed { prefix, dir, hash, tree, action, marks: record.marks.clone() })
    }
}

impl Root {
    /// Fills the empty directory `to` with a relocated tree.
    pub fn instantiate(&self, tree: TreeDigest, to: &Path, relocation: &Relocation) -> Result<()> {
        link_tree(&self.require_tree(tree)?, &self.manifest(tree)?, to, relocation).map(drop)
    }
}

struct Linked {
    /// What is no hard link into the tree, with its entry where that differs from the tree's.
    written: BTreeMap<String, Option<ListedFile>>,
}

fn make_dir(path: &Path) -> Result<()> {
    fs_err::create_dir(path)?;
    Ok(fs_err::set_permissions(path, std::fs::Permissions::from_mode(0o755))?)
}

fn link_tree(
    tree: &Path,
    manifest: &TreeListing,
    to: &Path,
    relocation: &Relocation,
) -> Result<Linked> {
    let mut written = BTreeMap::new();
    for (path, entry) in &manifest.entries {
        let (from, to) = (tree.join(path), to.join(path));
        match entry {
            ListedFile::Dir => make_dir(&to)?,
            ListedFile::Link { target } => {
                let moved = relocation.text(target);
                fs_err::os::unix::fs::symlink(&moved, &to)?;
                if moved != *target {
                    written.insert(path.clone(), Some(ListedFile::Link { target: moved }));
                }
            }
            &ListedFile::File { executable, has_placeholder: true, .. } => {
                let rewrite = || -> std::io::Result<ListedFile> {
                    let file = relocation.file(&from, &to)?;
                    file.set_permissions(tree::sealed_mode(executable))?;
                    tree::set_constant_time(&file)?;
                    let sha256 = ContentDigest::of_reader(std::fs::File::open(&to)?)?;
                    let size = file.metadata()?.len();
                    Ok(ListedFile::File { sha256, size, executable, has_placeholder: false })
                };
                let entry = rewrite().with_context(|| format!("cannot write {}", to.display()))?;
                written.insert(path.clone(), Some(entry));
            }
            ListedFile::File { .. } => {
                // An upstream root's files are another user's, or on another file system.
                if std::fs::hard_link(&from, &to).is_err() {
                    fs_err::copy(&from, &to)?;
                    tree::set_constant_time(fs_err::File::open(&to)?.file())?;
                    written.insert(path.clone(), None);
                }
            }
        }
    }
    Ok(Linked { written })
}
