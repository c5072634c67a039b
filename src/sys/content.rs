//! Digests of the host's files, each remembered until `stat` shows a change.

use std::{
    collections::BTreeMap,
    fs::{File, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::files;
use crate::model::{ContentDigest, DirectoryContent, Encoder};

const MAX_ENTRIES: usize = 1_000_000;

/// What any write to a file changes. The ctime does even where the writer restores the mtime.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ContentStamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl From<&Metadata> for ContentStamp {
    fn from(found: &Metadata) -> Self {
        Self {
            inode: found.ino(),
            size: found.size(),
            modified: (found.mtime(), found.mtime_nsec()),
            changed: (found.ctime(), found.ctime_nsec()),
        }
    }
}

impl ContentStamp {
    /// Whether a second write could still fall in the same tick of a file system's coarse clock.
    pub fn is_recent(&self) -> bool {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
        self.changed.0.abs_diff(now) <= 2
    }
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct KnownFiles {
    format: u32,
    files: BTreeMap<String, (ContentStamp, ContentDigest)>,
}

/// The paths, kinds, executable bits, contents and link targets under `dir`. The file `memory`
/// keeps the contents' digests for the next call.
pub fn of_directory(dir: &Path, memory: &Path) -> Result<DirectoryContent> {
    // The error names no path, since the caller's message does.
    std::fs::read_dir(dir)?;
    let before = files::read_json::<KnownFiles>(memory, 1).ok().flatten().unwrap_or_default();
    let mut known = KnownFiles { format: 1, files: BTreeMap::new() };
    let mut paths = Vec::new();
    for entry in WalkDir::new(dir).min_depth(1) {
        match entry {
            Ok(entry) => paths.push(entry.into_path()),
            // No build can read it either.
            Err(error) if error.io_error().is_some_and(is_denied) => {}
            Err(error) => return Err(error.into()),
        }
        ensure!(paths.len() <= MAX_ENTRIES, "it holds more than a million files");
    }
    paths.sort_unstable();
    let (mut encoder, mut programs) = (Encoder::new("site directory"), Vec::new());
    for path in &paths {
        let (relative, found) = (path.strip_prefix(dir)?, fs_err::symlink_metadata(path)?);
        encoder.add(relative.as_os_str().as_encoded_bytes());
        if let Ok(program) = relative.strip_prefix("bin") {
            programs.extend(program.to_str().map(String::from));
        }
        if found.is_symlink() {
            encoder.add("link").add(fs_err::read_link(path)?.as_os_str().as_encoded_bytes());
        } else if found.is_file() {
            let (key, stamp) =
                (relative.to_string_lossy().into_owned(), ContentStamp::from(&found));
            let digest = match before.files.get(&key) {
                Some(&(old, digest)) if old == stamp => digest,
                _ => match File::open(path).and_then(ContentDigest::of_reader) {
                    Err(error) if is_denied(&error) => ContentDigest::of("unreadable"),
                    other => other?,
                },
            };
            encoder.add(if found.mode() & 0o111 != 0 { "program" } else { "file" }).add(digest.0);
            known.files.extend((!stamp.is_recent()).then_some((key, (stamp, digest))));
        } else {
            encoder.add(if found.is_dir() { "dir" } else { "special" });
        }
    }
    if known != before {
        // A read-only cache only costs the next run its time.
        let _ = files::write_json(memory, &known);
    }
    Ok(DirectoryContent { digest: encoder.into(), programs })
}

fn is_denied(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}
