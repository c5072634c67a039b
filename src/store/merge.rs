//! Directories laid over each other, as one directory of links.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::Result;
use fs_err::os::unix::fs::symlink;
use serde::{Deserialize, Serialize};

use super::layout::METADATA;
use crate::{
    model::{CONDA_PREFIX, ContentDigest, Name},
    sys::files::StagedFile,
};

/// Links to directories are entered only so far down, as `lib64` and `include` must be. Deeper
/// ones might form a loop.
const LINK_DEPTH: usize = 2;
/// A package reaches its own files there through its own prefix.
const PRIVATE: &str = "libexec";
const BYTECODE: &str = "__pycache__";

/// A package's prefix, or a directory in it.
#[derive(Clone, Debug)]
pub struct ViewLayer {
    pub package: Name,
    /// As its users see it.
    pub path: PathBuf,
    /// Where its files are now.
    pub dir: PathBuf,
}

impl ViewLayer {
    pub fn join(&self, inner: impl AsRef<Path>) -> Self {
        let (path, dir) = (self.path.join(&inner), self.dir.join(&inner));
        Self { package: self.package.clone(), path, dir }
    }
}

/// A path at which packages have different files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileConflict {
    pub path: String,
    pub used: Name,
    pub hidden: Vec<Name>,
}

enum MergedEntry {
    Dir,
    Link(PathBuf),
    /// A script that runs this program, which would not work through a link.
    Wrapper(PathBuf),
}

#[derive(Default)]
pub struct Merge {
    /// A directory comes before what it holds.
    entries: Vec<(PathBuf, MergedEntry)>,
    pub conflicts: Vec<FileConflict>,
    real_dirs: Vec<PathBuf>,
}

impl Merge {
    /// These directories, and those above them, never become links, so that files can be put there.
    pub fn with_real_dirs(dirs: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { real_dirs: dirs.into_iter().collect(), ..Self::default() }
    }

    /// Python would write one package's bytecode through a link to another's `__pycache__`.
    fn is_real(&self, dir: &Path) -> bool {
        dir == Path::new("bin")
            || dir.ends_with(BYTECODE)
            || self.real_dirs.iter().any(|real| real.starts_with(dir))
    }

    /// Merges `layers` into the directory `at`. Of two files, that of the earlier layer is used.
    /// A directory that only one layer has becomes one link.
    pub fn add(&mut self, at: &Path, layers: &[ViewLayer]) -> Result<()> {
        self.entries.push((at.into(), MergedEntry::Dir));
        let enters_links = at.iter().count() < LINK_DEPTH;
        let mut holders = BTreeMap::<OsString, Vec<(ViewLayer, bool)>>::new();
        for layer in layers.iter().filter(|layer| layer.dir.is_dir()) {
            for entry in fs_err::read_dir(&layer.dir)? {
                let entry = entry?;
                let (kind, inner) = (entry.file_type()?, layer.join(entry.file_name()));
                let is_entered = || enters_links || self.is_real(&at.join(entry.file_name()));
                let is_dir =
                    kind.is_dir() || kind.is_symlink() && is_entered() && inner.dir.is_dir();
                holders.entry(entry.file_name()).or_default().push((inner, is_dir));
            }
        }
        holders.remove(Path::new(METADATA).as_os_str());
        holders.remove(Path::new(CONDA_PREFIX).as_os_str());
        for (name, holders) in holders {
            let (path, (first, is_dir)) = (at.join(name), holders[0].clone());
            let (dirs, mut others): (Vec<_>, Vec<_>) =
                holders.into_iter().skip(1).partition(|(_, also)| is_dir && *also);
            if at.ends_with(BYTECODE) || at.starts_with(PRIVATE) {
                // Their sources tell whether they differ, or nobody looks for them here.
                others.clear();
            } else if !others.is_empty() {
                let used = content(&first.dir);
                others.retain(|(other, _)| content(&other.dir) != used);
            }
            if !others.is_empty() {
                self.conflicts.push(FileConflict {
                    path: path.to_string_lossy().into(),
                    used: first.package.clone(),
                    hidden: others.into_iter().map(|(other, _)| other.package).collect(),
                });
            }
            if is_dir && (!dirs.is_empty() || self.is_real(&path)) {
                let layers = [first].into_iter().chain(dirs.into_iter().map(|(dir, _)| dir));
                self.add(&path, &layers.collect::<Vec<_>>())?;
            } else if path == Path::new("bin/nvcc") {
                self.entries.push((path, MergedEntry::Wrapper(first.path)));
            } else {
                self.entries.push((path, MergedEntry::Link(first.path)));
            }
        }
        Ok(())
    }

    /// For layers whose paths are from `prefix`, and a merge that will be its directory `dir`.
    pub fn place_in(&mut self, prefix: &Path, dir: &str) {
        for (path, entry) in &mut self.entries {
            match entry {
                MergedEntry::Dir => {}
                MergedEntry::Link(target) => {
                    let depth = Path::new(dir).join(path).iter().count() - 1;
                    *target = Path::new(&"../".repeat(depth)).join(&target);
                }
                MergedEntry::Wrapper(program) => *program = prefix.join(&program),
            }
        }
    }

    pub fn write(&self, top: &Path) -> Result<()> {
        for (path, entry) in &self.entries {
            let path = top.join(path);
            match entry {
                MergedEntry::Dir => fs_err::create_dir_all(path)?,
                MergedEntry::Link(target) => symlink(target, path)?,
                MergedEntry::Wrapper(program) => write_wrapper(&path, &[program])?,
            }
        }
        Ok(())
    }
}

/// Puts a script that runs `command` in the place of whatever is at `path`.
pub(super) fn write_wrapper(path: &Path, command: &[&Path]) -> Result<()> {
    let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
    let script =
        format!("#!/bin/sh\nexec {} \"$@\"\n", shlex::try_join(words.iter().map(|it| &**it))?);
    Ok(StagedFile::write(&path.with_file_name(""), 0o755, script.as_bytes())?.replace(path)?)
}

/// A file's digest, or the real path of anything else.
fn content(path: &Path) -> Result<ContentDigest, Option<PathBuf>> {
    File::open(path).and_then(ContentDigest::of_reader).map_err(|_| path.canonicalize().ok())
}
