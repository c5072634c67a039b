//! Finds and removes what nothing needs any more.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::Serialize;
use walkdir::WalkDir;

use super::{
    Root, RootWriter, build_dir,
    layout::{self, RECORD, RootPath, children, name_of},
    view::ViewRecord,
};
use crate::{
    model::{ByteSize, PackageHash, Record, TreeDigest},
    sys::files,
};

/// What must stay. All that these packages were built with stays too.
#[derive(Default)]
pub struct GcRoots {
    pub packages: HashSet<PackageHash>,
    pub trees: HashSet<TreeDigest>,
    /// The packages whose kept build directories stay, by name.
    pub work: BTreeSet<String>,
    pub all_work: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum GarbageKind {
    Prefix,
    Tree,
    CompileResults,
    View,
    BuildDirectory,
    Log,
    Download,
    /// A tree's list of files or its undo files, or a note of which action or host files made it.
    Index,
}

#[derive(Clone, Debug, Serialize)]
pub struct Garbage {
    pub kind: GarbageKind,
    pub path: PathBuf,
    /// The disk space that it frees. A file that a prefix shares with its tree counts for the prefix.
    pub size: ByteSize,
}

/// Not through a link, which may lead into another root.
fn subdirectories(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut found = if dir.is_symlink() { Vec::new() } else { children(dir)? };
    found.retain(|path| path.symlink_metadata().is_ok_and(|it| it.is_dir()));
    Ok(found)
}

impl Root {
    /// Every prefix in this root, of any platform. A directory is one only if it has a record and
    /// the name that this gives it, which somebody's copy of a prefix has not.
    pub fn prefixes(&self) -> Result<Vec<(PathBuf, Record)>> {
        let mut found = Vec::new();
        let platforms = subdirectories(self.dir())?.into_iter().map(|it| it.join(layout::PACKAGES));
        // `lost+found`, for one, cannot be entered.
        for platform in platforms.filter(|packages| packages.is_dir()) {
            for package in subdirectories(&platform)? {
                for dir in subdirectories(&package)? {
                    let record = files::read_json(&dir.join(RECORD), Record::FORMAT)?;
                    let is_in_place = |Record { recipe, hash, .. }: &Record| {
                        dir.ends_with(format!("{}/{}-{hash}", recipe.name, recipe.version))
                    };
                    found.extend(record.filter(is_in_place).map(|record| (dir.clone(), record)));
                }
            }
        }
        Ok(found)
    }

    /// All that is not wanted, in the order in which it can go: prefixes before their trees.
    pub fn garbage(&self, mut wanted: GcRoots) -> Result<Vec<Garbage>> {
        let prefixes = self.prefixes()?;
        let records: HashMap<_, _> = prefixes.iter().map(|(_, it)| (it.hash, it)).collect();
        let mut pending: Vec<_> = wanted.packages.iter().copied().collect();
        while let Some(hash) = pending.pop() {
            let needs = records.get(&hash).into_iter().flat_map(|it| it.dependencies.values());
            pending.extend(needs.filter(|&&need| wanted.packages.insert(need)));
        }

        let mut garbage = Vec::new();
        let mut add = |kind, path| garbage.push(Garbage { kind, path, size: ByteSize(0) });
        let unwanted =
            prefixes.iter().filter(|(_, record)| !wanted.packages.contains(&record.hash));
        let unwanted: HashSet<_> = unwanted.map(|(dir, _)| dir.clone()).collect();
        let is_gone = |prefix: &Path| {
            let dir = prefix
                .strip_prefix(self.final_dir())
                .map_or(prefix.into(), |it| self.dir().join(it));
            unwanted.contains(&dir) || !dir.exists()
        };
        for (dir, record) in prefixes {
            if wanted.packages.contains(&record.hash) {
                wanted.trees.insert(record.tree);
            } else {
                add(GarbageKind::Prefix, dir);
            }
        }
        let logged: HashSet<_> = wanted.packages.iter().map(PackageHash::short).collect();
        let is_unwanted_tree = |path: &Path| {
            let digest = name_of(&path.with_extension("")).parse();
            digest.is_ok_and(|digest| !wanted.trees.contains(&digest))
        };
        // A directory that is a link may be shared with another root.
        for &area in RootPath::ALL.iter().filter(|&&area| !self.path(area).is_symlink()) {
            for path in area.made_under(self.dir())? {
                let unwanted = match area {
                    RootPath::Actions => {
                        let is_unwanted = path.read_link().is_ok_and(|it| is_unwanted_tree(&it));
                        is_unwanted.then_some(GarbageKind::Index)
                    }
                    RootPath::HostFiles => {
                        is_unwanted_tree(&path.with_extension("")).then_some(GarbageKind::Index)
                    }
                    RootPath::Compiled => {
                        let tree = self.path(RootPath::Actions).join(name_of(&path)).read_link();
                        let is_wanted = tree.is_ok_and(|tree| !is_unwanted_tree(&tree));
                        (!is_wanted).then_some(GarbageKind::CompileResults)
                    }
                    RootPath::Trees if !is_unwanted_tree(&path) => None,
                    RootPath::Trees if path.extension().is_none() => Some(GarbageKind::Tree),
                    RootPath::Trees => Some(GarbageKind::Index),
                    RootPath::Work => (!wanted.all_work && !wanted.work.contains(name_of(&path)))
                        .then_some(GarbageKind::BuildDirectory),
                    RootPath::Views => (ViewRecord::read(&path))
                        .is_some_and(|view| view.lacks_a_prefix(is_gone))
                        .then_some(GarbageKind::View),
                    RootPath::Slurm => Some(GarbageKind::BuildDirectory),
                    RootPath::Downloads => Some(GarbageKind::Download),
                    RootPath::Logs => {
                        for log in children(&path)? {
                            if layout::hash_of_log(&log).is_some_and(|it| !logged.contains(it)) {
                                add(GarbageKind::Log, log);
                            }
                        }
                        None
                    }
                    _ => None,
                };
                unwanted.into_iter().for_each(|kind| add(kind, path.clone()));
            }
        }
        measure(&mut garbage);
        Ok(garbage)
    }
}

/// A file frees space only with its last link.
fn measure(garbage: &mut [Garbage]) {
    let mut links_counted = HashMap::new();
    for item in garbage.iter_mut().rev() {
        // Without the lock, as in a dry run, files may vanish meanwhile.
        let entries = WalkDir::new(&item.path).follow_root_links(false).into_iter().flatten();
        for file in entries.filter_map(|entry| entry.path().symlink_metadata().ok()) {
            let is_last = file.is_dir() || file.nlink() == 1 || {
                let count = links_counted.entry(file.ino()).or_insert(0);
                *count += 1;
                *count == file.nlink()
            };
            item.size.0 += if is_last { file.blocks() * 512 } else { 0 };
        }
    }
}

impl RootWriter {
    /// Each prefix and tree goes in one step, so that a kill leaves no part of one.
    pub fn collect(&self, garbage: &[Garbage]) -> Result<()> {
        for Garbage { kind, path, .. } in garbage {
            match kind {
                GarbageKind::Prefix | GarbageKind::Tree | GarbageKind::View => {
                    self.discard(path)?
                }
                GarbageKind::BuildDirectory if build_dir::is_ours(path) => {
                    self.warn_if_left(build_dir::remove(path))
                }
                _ => files::remove(path)?,
            }
            if let (GarbageKind::Prefix | GarbageKind::Log, Some(package)) = (kind, path.parent()) {
                // It fails, as it should, while the package has another version.
                let _ = std::fs::remove_dir(package);
            }
        }
        self.share_again()
    }
}
