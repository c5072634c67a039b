//! Digests of files and directories, with a memo so that a file is read once for each change.
//!
//! The memo is a table in one file, which all of a root's compiles read and write with no lock. Each
//! slot holds a digest and a check that ties it to a file's stamp, so a torn or damaged slot only
//! costs reading that file again.

use std::{
    fs::File,
    io::{self, Read},
    os::{fd::BorrowedFd, unix::fs::FileExt},
    path::Path,
    time::{Duration, SystemTime},
};

use rustix::fs::{CWD, Dir, Mode, OFlags, fstat, openat};

use super::state::{FileStamp, FileState};
use crate::model::{ContentDigest, EPOCH, Encoder};

/// Small files and large ones have this many slots each, so no header displaces a compiler.
const SLOTS: u64 = 1 << 16;
const LARGE: u64 = 1 << 20;

#[derive(Default)]
pub struct DigestMemo(Option<File>);

impl DigestMemo {
    /// A memo that is absent costs only time.
    pub fn open(path: &Path) -> Self {
        let writable = File::options().read(true).write(true).open(path);
        Self(writable.ok())
    }

    /// For commands that do not hold the root's lock.
    pub fn read_only(path: &Path) -> Self {
        Self(File::open(path).ok())
    }

    /// Of a file's bytes or a directory's names, if it is still in this state. `None` for all else.
    pub fn digest(
        &self,
        dir: BorrowedFd,
        path: &[u8],
        state: &FileState,
    ) -> io::Result<Option<ContentDigest>> {
        let open = || openat(dir, path, OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty());
        let stamp = match *state {
            FileState::File { stamp, .. } => stamp,
            FileState::Directory(_) => return digest_of_names(Dir::new(open()?)?).map(Some),
            _ => return Ok(None),
        };
        let slot = MemoSlot::of(path, stamp);
        if let Some(known) = self.0.as_ref().and_then(|table| slot.read(table)) {
            return Ok(Some(known));
        }
        let is_settled = is_settled(stamp);
        let file = File::from(open()?);
        let digest = digest_of_bytes(&file, stamp)?;
        if FileStamp::of(&fstat(&file)?) != stamp {
            return Err(io::Error::other("it is being changed"));
        }
        if let Some(table) = self.0.as_ref().filter(|_| is_settled) {
            slot.write(table, digest);
        }
        Ok(Some(digest))
    }

    /// Makes `digest` stand for the bytes of a file that was just written, until it next changes.
    pub fn assign(&self, path: &[u8], digest: ContentDigest) {
        let stamp = FileState::at(CWD, path).ok().and_then(|state| state.stamp());
        let (Some(table), Some(stamp)) = (&self.0, stamp) else { return };
        std::thread::sleep(tick(stamp) + Duration::from_millis(1));
        if is_settled(stamp) {
            MemoSlot::of(path, stamp).write(table, digest);
        }
    }
}

struct MemoSlot {
    key: ContentDigest,
    offset: u64,
}

impl MemoSlot {
    fn of(path: &[u8], FileStamp { inode, size, modified, changed }: FileStamp) -> Self {
        let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
        let numbers = [inode, size, modified, changed].map(u64::to_le_bytes);
        let key = ContentDigest::of([numbers.as_flattened(), name].concat());
        let index = u64::from(u16::from_le_bytes([key.0[0], key.0[1]]));
        Self { key, offset: (index + if size < LARGE { 0 } else { SLOTS }) * 64 }
    }

    fn check(&self, digest: ContentDigest) -> ContentDigest {
        ContentDigest::of([self.key.0, digest.0].as_flattened())
    }

    fn write(&self, table: &File, digest: ContentDigest) {
        _ = table.write_all_at(&[self.check(digest).0, digest.0].concat(), self.offset);
    }

    fn read(&self, table: &File) -> Option<ContentDigest> {
        let mut slot = [[0; 32]; 2];
        table.read_exact_at(slot.as_flattened_mut(), self.offset).ok()?;
        let [check, digest] = slot.map(ContentDigest);
        (check == self.check(digest)).then_some(digest)
    }
}

/// Whether another change to the file would show in its stamp: file systems' clocks tick coarsely.
fn is_settled(stamp: FileStamp) -> bool {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(stamp.changed) + tick(stamp) < SystemTime::now()
}

fn tick(stamp: FileStamp) -> Duration {
    let keeps_seconds_only = stamp.changed.is_multiple_of(1_000_000_000);
    Duration::from_millis(if keeps_seconds_only { 2500 } else { 50 })
}

fn digest_of_bytes(mut file: &File, stamp: FileStamp) -> io::Result<ContentDigest> {
    let mut bytes = Vec::with_capacity(stamp.size.min(LARGE) as usize + 1);
    file.take(LARGE).read_to_end(&mut bytes)?;
    if stamp.size > LARGE && bytes[..bytes.len().min(256)].contains(&0) {
        return ContentDigest::of_reader(bytes.chain(file));
    }
    file.read_to_end(&mut bytes)?;
    // This macro expands to a file's mtime, which is constant only in unpacked sources and trees.
    let seconds = stamp.modified / 1_000_000_000;
    if seconds != EPOCH && memchr::memmem::find(&bytes, b"__TIMESTAMP__").is_some() {
        let mut encoder = Encoder::new("file with its time");
        encoder.add(&bytes).add(seconds.to_le_bytes());
        return Ok(encoder.into());
    }
    Ok(ContentDigest::of(bytes))
}

fn digest_of_names(dir: Dir) -> io::Result<ContentDigest> {
    let entries = dir.map(|entry| {
        entry.map(|entry| (entry.file_name().to_owned(), entry.file_type().as_raw_mode()))
    });
    let mut entries = entries.collect::<Result<Vec<_>, _>>()?;
    entries.sort();
    let mut encoder = Encoder::new("directory");
    for (name, kind) in entries {
        encoder.add(name.as_bytes()).add(kind.to_le_bytes());
    }
    Ok(encoder.into())
}
