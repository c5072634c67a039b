//! Finds and removes what nothing needs any more.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::Serialize;
use walkdir::WalkDir;

use super::{Root, RootWriter, root::RECORD};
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
    BuildDirectory,
    Log,
    Download,
    /// A tree's list of files, or the note of which action made it.
    Index,
}

#[derive(Clone, Debug, Serialize)]
pub struct Garbage {
    pub kind: GarbageKind,
    pub path: PathBuf,
    /// The disk space that it frees. A file that a prefix shares with its tree counts for the prefix.
    pub size: ByteSize,
}

fn children(dir: &Path) -> Result<Vec<PathBuf>> {
    // A link may lead out of the root.
    if dir.is_symlink() || !dir.is_dir() {
        return Ok(Vec::new());
    }
    let paths = fs_err::read_dir(dir)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn stem(path: &Path) -> &str {
    path.file_stem().and_then(|stem| stem.to_str()).unwrap_or("")
}

impl Root {
    /// Every prefix in this root, of any platform. A directory without a record is not ours.
    pub fn prefixes(&self) -> Result<Vec<(PathBuf, Record)>> {
        let mut found = Vec::new();
        for platform in children(self.dir())? {
            for package in children(&platform.join("external"))? {
                for dir in children(&package)?.into_iter().filter(|dir| dir.is_dir()) {
                    let record = files::read_json(&dir.join(RECORD), Record::FORMAT)?;
                    found.extend(record.map(|record| (dir, record)));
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
        for (dir, record) in prefixes {
            if wanted.packages.contains(&record.hash) {
                wanted.trees.insert(record.tree);
            } else {
                add(GarbageKind::Prefix, dir);
            }
        }
        let unwanted = |tree: &Path| stem(tree).parse().is_ok_and(|it| !wanted.trees.contains(&it));
        let within = |name: &str| children(&self.dir().join(name));
        for link in within("actions")? {
            if link.read_link().is_ok_and(|tree| unwanted(&tree)) {
                add(GarbageKind::Index, link);
            }
        }
        for path in within("trees")?.into_iter().filter(|path| unwanted(path)) {
            add(if path.is_dir() { GarbageKind::Tree } else { GarbageKind::Index }, path);
        }
        for dir in within("work")?.into_iter().filter(|_| !wanted.all_work) {
            if !dir.file_name().is_some_and(|name| wanted.work.contains(&*name.to_string_lossy())) {
                add(GarbageKind::BuildDirectory, dir);
            }
        }
        children(&self.jobs_dir())?
            .into_iter()
            .for_each(|job| add(GarbageKind::BuildDirectory, job));
        let logged: HashSet<_> = wanted.packages.iter().map(PackageHash::short).collect();
        for package in within("logs")? {
            for log in children(&package)? {
                if !logged.contains(stem(&log).split('.').next().unwrap_or("")) {
                    add(GarbageKind::Log, log);
                }
            }
        }
        within("downloads")?.into_iter().for_each(|path| add(GarbageKind::Download, path));
        measure(&mut garbage);
        Ok(garbage)
    }
}

/// A file frees space only with its last link.
fn measure(garbage: &mut [Garbage]) {
    let mut links_seen = HashMap::new();
    for item in garbage.iter_mut().rev() {
        // Without the lock, as in a dry run, files may vanish meanwhile.
        let entries = WalkDir::new(&item.path).follow_root_links(false).into_iter().flatten();
        for file in entries.filter_map(|entry| entry.path().symlink_metadata().ok()) {
            let is_last = file.is_dir() || file.nlink() == 1 || {
                let seen = links_seen.entry(file.ino()).or_insert(0);
                *seen += 1;
                *seen == file.nlink()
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
                GarbageKind::Prefix | GarbageKind::Tree => self.discard(path)?,
                _ => files::remove(path)?,
            }
            if let (GarbageKind::Prefix | GarbageKind::Log, Some(package)) = (kind, path.parent()) {
                // It fails, as it should, while the package has another version.
                let _ = std::fs::remove_dir(package);
            }
        }
        Ok(())
    }
}
