//! A result's files as a list, and the digest of that list.

use std::{
    collections::BTreeMap,
    fs::{File, Permissions},
    io::{self, Read},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{layout::METADATA, stored_file};
use crate::{
    model::{ContentDigest, EPOCH, Encoder, TreeDigest, placeholder},
    sys::{files, parallel},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreeListing {
    pub format: u32,
    /// By path from the top. A directory sorts before what it holds.
    pub entries: BTreeMap<String, ListedFile>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ListedFile {
    Dir,
    File { sha256: ContentDigest, size: u64, executable: bool, has_placeholder: bool },
    Link { target: String },
}

impl TreeListing {
    pub const FORMAT: u32 = 1;

    /// Reads every file under `dir`, and changes none. A stored tree is listed as it was built.
    pub fn scan(dir: &Path) -> Result<Self> {
        scan(dir, false)
    }

    pub fn digest(&self) -> TreeDigest {
        let mut encoder = Encoder::new("tree");
        for (path, entry) in &self.entries {
            encoder.add(path);
            match entry {
                ListedFile::Dir => encoder.add("dir"),
                ListedFile::File { sha256, executable, .. } => {
                    encoder.add(if *executable { "program" } else { "file" }).add(sha256.0)
                }
                ListedFile::Link { target } => encoder.add("link").add(target),
            };
        }
        encoder.into()
    }

    /// The bytes of all its files.
    pub fn size(&self) -> u64 {
        let size =
            |entry: &ListedFile| if let ListedFile::File { size, .. } = entry { *size } else { 0 };
        self.entries.values().map(size).sum()
    }

    /// Whether each file in `dir` has the size, mode and mtime that it was sealed with.
    pub(super) fn looks_like(&self, dir: &Path) -> bool {
        self.entries.iter().all(|(path, entry)| {
            let ListedFile::File { size, executable, .. } = *entry else { return true };
            dir.join(path).symlink_metadata().is_ok_and(|found| {
                (found.mtime(), found.mode() & 0o100 != 0) == (EPOCH as i64, executable)
                    && (found.size() == size || stored_file::is_relocated(dir, path, found.size()))
            })
        })
    }

    /// The files in `dir` that are `new`, then every directory.
    pub(super) fn paths_to_sync(&self, dir: &Path, new: impl Fn(&str) -> bool) -> Vec<PathBuf> {
        let wanted = self.entries.iter().rev().filter(|(path, entry)| match entry {
            ListedFile::Dir => true,
            ListedFile::File { .. } => new(path),
            ListedFile::Link { .. } => false,
        });
        wanted.map(|(path, _)| dir.join(path)).chain([dir.into()]).collect()
    }
}

/// Makes the files under `dir` read-only, with one mtime, and lists them.
pub fn seal(dir: &Path) -> Result<TreeListing> {
    if dir.join(METADATA).symlink_metadata().is_ok() {
        bail!("the package installs `{METADATA}`, a name that gpudist keeps for itself: remove it");
    }
    files::open_directories(dir);
    scan(dir, true)
}

pub(super) fn sealed_mode(executable: bool) -> Permissions {
    Permissions::from_mode(if executable { 0o555 } else { 0o444 })
}

pub(super) fn set_constant_time(file: &File) -> io::Result<()> {
    files::set_modified(file, SystemTime::UNIX_EPOCH + Duration::from_secs(EPOCH))
}

/// More would take cores from the builds that run meanwhile.
const MAX_READERS: usize = 4;

fn scan(dir: &Path, seal: bool) -> Result<TreeListing> {
    let (mut entries, mut to_read) = (BTreeMap::new(), Vec::new());
    let text = |path: &Path| {
        let not_text = || format!("the name {path:?} is not UTF-8: rename or remove that file");
        path.to_str().map(String::from).with_context(not_text)
    };
    let is_ours = |found: &walkdir::DirEntry| found.depth() == 1 && found.file_name() == METADATA;
    for found in WalkDir::new(dir).min_depth(1).into_iter().filter_entry(|found| !is_ours(found)) {
        let found = found?;
        let (path, kind) = (found.path(), found.file_type());
        let relative = text(path.strip_prefix(dir)?)?;
        let entry = if kind.is_dir() {
            ListedFile::Dir
        } else if kind.is_symlink() {
            ListedFile::Link { target: text(&fs_err::read_link(path)?)? }
        } else if kind.is_file() {
            to_read.push(relative);
            continue;
        } else {
            bail!("{relative} is a pipe, socket or device, which no prefix can hold: remove it");
        };
        entries.insert(relative, entry);
    }
    let read = |relative: &String| {
        read_file(dir, relative.as_ref(), seal)
            .with_context(|| format!("cannot read {}", dir.join(relative).display()))
    };
    let readers = parallel::cores().min(MAX_READERS);
    let read = parallel::try_map(&to_read, readers, read)?;
    entries.extend(to_read.into_iter().zip(read));
    Ok(TreeListing { format: TreeListing::FORMAT, entries })
}

fn read_file(dir: &Path, relative: &Path, seal: bool) -> Result<ListedFile> {
    let path = dir.join(relative);
    let found = path.metadata()?;
    let executable = found.mode() & 0o100 != 0;
    if seal {
        std::fs::set_permissions(&path, sealed_mode(executable))?;
        let file = File::open(path)?;
        set_constant_time(&file)?;
        if found.size() >= 1 << 20 {
            files::start_sync(&file);
        }
    }
    let (size, file) = stored_file::open(dir, relative)?;
    let mut reader = PlaceholderScanner { file, recent: Vec::new(), found: false };
    let sha256 = ContentDigest::of_reader(&mut reader)?;
    Ok(ListedFile::File { sha256, size, executable, has_placeholder: reader.found })
}

/// Looks for placeholders in what is read through it.
struct PlaceholderScanner {
    file: Box<dyn Read>,
    /// The end of what was read before, where a placeholder may have begun.
    recent: Vec<u8>,
    found: bool,
}

impl Read for PlaceholderScanner {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        let new = &buffer[..count];
        let holds =
            |bytes: &[u8]| placeholder::occurrences(placeholder::parent(), bytes).next().is_some();
        if !self.found {
            self.recent.extend(&new[..count.min(placeholder::LEN)]);
            self.found = holds(&self.recent) || holds(new);
            if count > placeholder::LEN {
                self.recent = new[count - placeholder::LEN..].into();
            }
        }
        Ok(count)
    }
}
