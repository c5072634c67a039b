//! What is at one path.

use std::{io, os::fd::BorrowedFd};

use rustix::{
    fs::{AtFlags, FileType, Stat, readlinkat, statat},
    io::Errno,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileState {
    Absent,
    Directory(FileStamp),
    File {
        stamp: FileStamp,
        executable: bool,
    },
    Link(Vec<u8>),
    /// A device, pipe or socket.
    Special,
}

/// Changes whenever a file does. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileStamp {
    pub inode: u64,
    pub size: u64,
    pub modified: u64,
    pub changed: u64,
}

impl FileStamp {
    pub fn of(stat: &Stat) -> Self {
        let time =
            |seconds: i64, nanos| (seconds as u64).wrapping_mul(1_000_000_000).wrapping_add(nanos);
        Self {
            inode: stat.st_ino,
            size: stat.st_size as u64,
            modified: time(stat.st_mtime, stat.st_mtime_nsec),
            changed: time(stat.st_ctime, stat.st_ctime_nsec),
        }
    }
}

impl FileState {
    /// A link at the end of `path` is not followed.
    pub fn at(dir: BorrowedFd, path: &[u8]) -> io::Result<Self> {
        let stat = match statat(dir, path, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::NAMETOOLONG) => return Ok(Self::Absent),
            other => other?,
        };
        let stamp = FileStamp::of(&stat);
        Ok(match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => Self::Directory(stamp),
            FileType::RegularFile => Self::File { stamp, executable: stat.st_mode & 0o100 != 0 },
            FileType::Symlink => Self::Link(readlinkat(dir, path, Vec::new())?.into_bytes()),
            _ => Self::Special,
        })
    }

    pub fn stamp(&self) -> Option<FileStamp> {
        match self {
            Self::Directory(stamp) | Self::File { stamp, .. } => Some(*stamp),
            _ => None,
        }
    }
}
