//! Tree to prefix: one operation for builds and downloads alike.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use rustix::fs::{CWD, RenameFlags};
use serde::{Deserialize, Serialize};

use super::{
    Installed, Root, RootWriter,
    change_times::{self, ReplacedPrefix},
    layout::{METADATA, RECORD, RELOCATED},
    relocate::Relocation,
    sharing::WORTH_LINKING,
    stored_file,
    tree::{self, ListedFile, TreeListing},
};
use crate::{
    finish::debug_files,
    model::{ContentDigest, Mark, Name, Platform, Record, TreeDigest, placeholder},
    sys::files,
};

/// The entries of a prefix that differ from its tree's.
#[derive(Serialize, Deserialize)]
struct Relocated {
    format: u32,
    entries: BTreeMap<String, ListedFile>,
}

impl Relocated {
    const FORMAT: u32 = 1;
}

/// A prefix's record, with what holds for this one installation only.
#[derive(Serialize)]
struct StoredRecord<'a> {
    #[serde(flatten)]
    record: &'a Record,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    named_prefixes: &'a BTreeMap<Name, PathBuf>,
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
        let root = self.root();
        let installed = root.as_installed(platform, record);
        root.check_room([installed.prefix.as_path()])?;
        self.adopt(record.tree)?;
        let named_prefixes = RefCell::new(BTreeMap::new());
        let prefix_of = |name: &Name| {
            if *name == record.recipe.name {
                return installed.prefix.to_str().map(String::from);
            }
            let found = prefix_of(name)?;
            named_prefixes.borrow_mut().insert(name.clone(), found.clone());
            found.into_os_string().into_string().ok()
        };
        let staging = self.staging()?;
        let staged = staging.path();
        let relocation = Relocation { parent: placeholder::parent(), prefix_of: &prefix_of };
        let listing = root.manifest(record.tree)?;
        let linked = link_tree(root, record.tree, &listing, staged, &relocation)?;
        let named_prefixes = named_prefixes.into_inner();

        let mut unsynced = listing.paths_to_sync(staged, |path| linked.written.contains_key(path));
        let entries = linked.written.into_iter().filter_map(|(path, entry)| Some((path, entry?)));
        let relocated = Relocated { format: Relocated::FORMAT, entries: entries.collect() };
        make_dir(&staged.join(METADATA))?;
        let dir = &installed.dir;
        if record.marks.contains(&Mark::Dev) || dir.exists() {
            let mut listing = listing.clone();
            listing.entries.extend(relocated.entries.clone());
            let replaced = root.replaced_prefix(dir);
            unsynced.extend(change_times::date_files(staged, &listing, replaced.as_ref())?);
        }
        let mut store = |name: &str, bytes: Vec<u8>| -> Result<()> {
            fs_err::write(staged.join(name), bytes)?;
            fs_err::set_permissions(staged.join(name), tree::sealed_mode(false))?;
            unsynced.insert(0, staged.join(name));
            Ok(())
        };
        let stored = StoredRecord { record, named_prefixes: &named_prefixes };
        store(RECORD, serde_json::to_vec(&stored)?)?;
        if !relocated.entries.is_empty() {
            store(RELOCATED, serde_json::to_vec(&relocated)?)?;
        }
        unsynced.push(staged.join(METADATA));
        files::sync(&unsynced)?;
        self.share_relocated(record, &listing, &[staged]);

        fs_err::create_dir_all(dir.parent().unwrap_or(dir))?;
        if rustix::fs::renameat_with(CWD, staged, CWD, dir, RenameFlags::EXCHANGE).is_err() {
            // There is nothing to exchange with, or the file system cannot, as NFS cannot.
            if dir.exists() {
                self.discard(dir)?;
            }
            fs_err::rename(staged, dir)?;
        }
        Ok(Installed { named_prefixes, ..installed })
    }

    /// Copies a tree that only an upstream root has, since that root may drop it at any time.
    fn adopt(&self, tree: TreeDigest) -> Result<()> {
        if self.root().own_tree(tree).is_dir() {
            return Ok(());
        }
        let staging = self.staging()?;
        let unchanged = Relocation { parent: placeholder::parent(), prefix_of: &|_| None };
        self.root().instantiate(tree, staging.path(), &unchanged)?;
        self.add_expected_tree(staging.path(), tree).map(drop)
    }
}

impl Root {
    /// Fills the empty directory `to` with a relocated tree.
    pub fn instantiate(&self, tree: TreeDigest, to: &Path, relocation: &Relocation) -> Result<()> {
        link_tree(self, tree, &self.manifest(tree)?, to, relocation).map(drop)
    }

    /// The files that were installed in a prefix.
    pub(super) fn listing_of(&self, installed: &Installed) -> Result<TreeListing> {
        let mut listing = self.manifest(installed.tree)?;
        if listing.digest() != installed.tree {
            bail!("the stored tree {} has been changed", installed.tree.short());
        }
        let relocated = installed.dir.join(RELOCATED);
        if let Some(relocated) = files::read_json::<Relocated>(&relocated, Relocated::FORMAT)? {
            listing.entries.extend(relocated.entries);
        }
        Ok(listing)
    }

    fn replaced_prefix(&self, dir: &Path) -> Option<ReplacedPrefix> {
        let listing = self.listing_of(&Installed::read(dir.into(), dir.into()).ok()??).ok()?;
        let installed_at = dir.join(RECORD).metadata().ok()?.modified().ok()?;
        Some(ReplacedPrefix { dir: dir.into(), listing, installed_at })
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
    root: &Root,
    digest: TreeDigest,
    manifest: &TreeListing,
    to: &Path,
    relocation: &Relocation,
) -> Result<Linked> {
    let tree = root.require_tree(digest)?;
    // Through a hard link, an edit or a `chmod` in one root would change the other.
    let may_link = tree == root.own_tree(digest);
    let mut written = BTreeMap::<String, Option<ListedFile>>::new();
    let mut first_of_content = HashMap::new();
    for (path, entry) in &manifest.entries {
        let (top, from, to) = (to, tree.join(path), to.join(path));
        match entry {
            ListedFile::Dir => make_dir(&to)?,
            ListedFile::Link { target } => {
                let moved = relocation.text(target);
                fs_err::os::unix::fs::symlink(&moved, &to)?;
                if moved != *target {
                    written.insert(path.clone(), Some(ListedFile::Link { target: moved }));
                }
            }
            &ListedFile::File { executable, has_placeholder: true, sha256, size } => {
                // These endings have rules of their own.
                let ending = Path::new(path).extension().filter(|it| *it == "pc" || *it == "debug");
                let first = *first_of_content.entry((sha256, executable, ending)).or_insert(path);
                if size >= WORTH_LINKING
                    && first != path
                    && std::fs::hard_link(top.join(first), &to).is_ok()
                {
                    written.insert(path.clone(), written[first].clone());
                    continue;
                }
                let rewrite = || -> Result<ListedFile> {
                    let original = stored_file::map(&tree, path)?;
                    let file = relocation.write(&original, &to)?;
                    debug_files::reseal(&original, &to)?;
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
                // Some file systems, such as AFS, have no hard links between directories.
                if !may_link || std::fs::hard_link(&from, &to).is_err() {
                    fs_err::copy(&from, &to)?;
                    tree::set_constant_time(fs_err::File::open(&to)?.file())?;
                    written.insert(path.clone(), None);
                }
            }
        }
    }
    Ok(Linked { written })
}
