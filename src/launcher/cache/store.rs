//! The cache's directory. An entry is the file `results-1/KE/KEY/FACTS`, named by two digests.
//!
//! It takes no lock, so any number of builds and machines can share it. An entry appears by a
//! rename, never changes, and may vanish at any time. Its mtime is its last use.

use std::{
    cmp::Reverse,
    fmt,
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use walkdir::WalkDir;

use crate::model::{ByteSize, ContentDigest};

/// The number is the version of the entries' format. Raise that of packs with it.
const TOP: &str = "results-1";
/// Lines of sizes: what the last trim left, and each entry since. It saves most trims their walk.
const LEDGER: &str = "sizes";
/// Appends can be lost on a shared file system, so a ledger this long is made again from the files.
const LONGEST_LEDGER: usize = 64 << 10;
/// How many results one command keeps. A miss has tried them all.
const MAX_RESULTS: usize = 16;
const UNFINISHED: &str = ".new-";

pub struct EntryStore {
    dir: PathBuf,
}

/// Names an entry in any store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntryId {
    pub key: ContentDigest,
    pub facts: ContentDigest,
}

impl EntryId {
    /// Reads what [`fmt::Display`] wrote.
    pub fn parse(text: &str) -> Option<Self> {
        let (key, facts) = text.split_once('-')?;
        Some(Self { key: key.parse().ok()?, facts: facts.parse().ok()? })
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.key, self.facts)
    }
}

impl EntryStore {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir }
    }

    fn dir_of(&self, key: ContentDigest) -> PathBuf {
        let key = key.to_string();
        self.dir.join(format!("{TOP}/{}/{key}", &key[..2]))
    }

    pub fn path(&self, id: EntryId) -> PathBuf {
        self.dir_of(id.key).join(id.facts.to_string())
    }

    pub fn holds(&self, id: EntryId) -> bool {
        self.path(id).exists()
    }

    /// The entries of one command, the last used first.
    pub fn entries(&self, key: ContentDigest) -> Vec<EntryId> {
        let files = fs::read_dir(self.dir_of(key)).into_iter().flatten().flatten();
        let id = |file: fs::DirEntry| {
            Some(EntryId { key, facts: file.file_name().to_str()?.parse().ok()? })
        };
        let mut ids: Vec<_> = files.filter_map(id).collect();
        ids.sort_by_cached_key(|&id| {
            Reverse(self.path(id).metadata().and_then(|it| it.modified()).ok())
        });
        ids
    }

    pub fn mark_used(entry: &File) {
        // With no time given, this needs only the right to write, which a shared cache gives.
        let now = rustix::fs::Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
        _ = rustix::fs::futimens(
            entry,
            &rustix::fs::Timestamps { last_access: now, last_modification: now },
        );
    }

    pub fn add(&self, id: EntryId, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        // All that is made here is as open to others as the cache's own directory.
        let mode = self.dir.metadata()?.mode() & 0o7777;
        let dir = self.dir_of(id.key);
        for level in dir.ancestors().take(3).collect::<Vec<_>>().into_iter().rev() {
            if fs::create_dir(level).is_ok() {
                _ = fs::set_permissions(level, Permissions::from_mode(mode));
            }
        }
        for old in self.entries(id.key).into_iter().skip(MAX_RESULTS - 1) {
            _ = fs::remove_file(self.path(old));
        }
        let file = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(dir)?;
        write(file.as_file())?;
        let for_files = Permissions::from_mode(mode & 0o666);
        _ = file.as_file().set_permissions(for_files.clone());
        let size = size_on_disk(&file.as_file().metadata()?);
        // Closed first: over NFS, others see the bytes only then.
        file.into_temp_path().persist(self.path(id))?;
        let mut ledger = File::options().create(true).append(true).open(self.ledger())?;
        _ = ledger.set_permissions(for_files);
        ledger.write_all(format!("{size}\n").as_bytes())
    }

    fn ledger(&self) -> PathBuf {
        self.dir.join(TOP).join(LEDGER)
    }

    /// Removes the least recently used entries, if the cache is larger than `limit`.
    pub fn trim(&self, limit: ByteSize) {
        let Ok(ledger) = fs::read(self.ledger()) else { return };
        let total = String::from_utf8_lossy(&ledger)
            .lines()
            .try_fold(0u64, |total, line| total.checked_add(line.parse().ok()?));
        if ledger.len() < LONGEST_LEDGER && total.is_some_and(|total| total <= limit.0) {
            return;
        }
        // Emptied first, so that what others add during the walk is counted.
        let Ok(mut ledger) = File::options().append(true).open(self.ledger()) else { return };
        _ = ledger.set_len(0);
        let mut files = self.files();
        files.sort_unstable();
        let mut total: u64 = files.iter().map(|(_, size, _)| size).sum();
        // With room to spare, so that the next build need not walk again.
        let target = if total > limit.0 { limit.0 / 10 * 9 } else { total };
        for (_, size, path) in files {
            if total > target && remove(&path) {
                total -= size;
            }
        }
        _ = ledger.write_all(format!("{total}\n").as_bytes());
    }

    /// Each entry's last use, size and path. What a killed launcher left is removed on the way.
    fn files(&self) -> Vec<(SystemTime, u64, PathBuf)> {
        const ABANDONED: Duration = Duration::from_secs(3600);
        let found =
            WalkDir::new(self.dir.join(TOP)).min_depth(3).max_depth(3).into_iter().flatten();
        let entries = found.filter_map(|file| {
            let (name, found) = (file.file_name().to_str()?, file.path().metadata().ok()?);
            let used = found.modified().ok()?;
            if name.starts_with(UNFINISHED) && used.elapsed().is_ok_and(|age| age > ABANDONED) {
                remove(file.path());
            }
            name.parse::<ContentDigest>().ok()?;
            Some((used, size_on_disk(&found), file.into_path()))
        });
        entries.collect()
    }
}

/// With a block for its directory.
fn size_on_disk(file: &fs::Metadata) -> u64 {
    file.len().next_multiple_of(4096) + 4096
}

/// Removes a file, and its directory if that is then empty.
fn remove(file: &Path) -> bool {
    let is_removed = fs::remove_file(file).is_ok();
    _ = file.parent().map(fs::remove_dir);
    is_removed
}
