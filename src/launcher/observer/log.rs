//! The log that `log.h` writes. That file defines the layout.

use std::{
    fs::File,
    io,
    os::{fd::AsRawFd, unix::fs::FileExt},
    process::Command,
};

use rustix::{
    fs::{MemfdFlags, memfd_create},
    io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd},
    process::{Resource, getrlimit},
};

use crate::launcher::facts::state::FileStamp;

const VARIABLE: &str = "GPUDIST_OBSERVER_LOG";
/// Above the descriptors that shell scripts use for themselves.
const LOWEST_DESCRIPTOR: i32 = 100;
const MAGIC: u64 = 0x3167_6f6c_7570_6721;
const HEADER_SIZE: usize = 16 + 4 * 4096;
const RECORD_HEADER_SIZE: usize = 12;
/// Only what is written takes memory. A compile with 20,000 lookups writes about 1 MiB.
const CAPACITY: u64 = 256 << 20;

/// It is in memory, so a full disk cannot harm the processes that map it.
pub struct ObserverLog(File);

pub enum LogRecord<'a> {
    Path(PathAccess<'a>),
    /// A program is about to be run by this path.
    Exec(&'a [u8]),
    ExecFailed(&'a [u8]),
    /// The path given to exec, the program that runs, and its arguments, each ended by a NUL.
    Started(&'a [u8]),
    /// A library that the loader looks for by this name.
    Library(&'a [u8]),
    Variable(&'a [u8]),
    /// Something was done that cannot be followed.
    Unseen(&'a [u8]),
}

#[derive(Clone, Copy)]
pub struct PathAccess<'a> {
    pub kind: AccessKind,
    /// Absolute, with its final slash.
    pub dir: &'a [u8],
    pub name: &'a [u8],
    /// `None` if the call did not tell.
    pub existed: Option<bool>,
    pub stamp: Option<FileStamp>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AccessKind {
    Look,
    LookAtLink,
    Read,
    List,
    /// Loaded as a program or a library.
    Run,
    /// The loader searches it.
    LibraryDirectory,
    /// Made, or emptied.
    Create,
    Modify,
    Remove,
}

impl ObserverLog {
    /// A new log, which `process` and its children will write to. The caller starts no other.
    pub fn create(process: &mut Command) -> io::Result<Self> {
        let memory = memfd_create("gpudist-observer", MemfdFlags::CLOEXEC)?;
        let file = File::from(fcntl_dupfd_cloexec(memory, LOWEST_DESCRIPTOR)?);
        // A larger file would get this process killed.
        let capacity = getrlimit(Resource::Fsize).current.unwrap_or(CAPACITY).min(CAPACITY);
        if capacity < HEADER_SIZE as u64 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        file.set_len(capacity)?;
        file.write_all_at([MAGIC, HEADER_SIZE as u64].map(u64::to_ne_bytes).as_flattened(), 0)?;
        fcntl_setfd(&file, FdFlags::empty())?;
        process.env(VARIABLE, file.as_raw_fd().to_string());
        Ok(Self(file))
    }

    /// Fails if the log has overflowed.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut end = [0; 8];
        self.0.read_exact_at(&mut end, 8)?;
        let mut bytes = vec![0; u64::from_ne_bytes(end).min(CAPACITY + 1) as usize];
        self.0.read_exact_at(&mut bytes, 0)?;
        Ok(bytes)
    }
}

/// `None` if a process was killed in the middle of a record.
pub fn records(log: &[u8]) -> Option<Vec<LogRecord<'_>>> {
    let number = |at: usize| Some(u32::from_ne_bytes(*log.get(at..)?.first_chunk()?) as usize);
    let body_at = |start: usize| log.get(start + RECORD_HEADER_SIZE..start + number(start)?);
    let (mut records, mut start) = (Vec::new(), HEADER_SIZE);
    while start < log.len() {
        let (body, kind, outcome) = (body_at(start)?, log[start + 4], log[start + 5]);
        let path = |kind| {
            let (stamp, name) = if outcome == 3 { split_stamp(body)? } else { (None, body) };
            let existed = (outcome != 0).then_some(outcome != 2);
            let dir = body_at(number(start + 8)?)?;
            Some(LogRecord::Path(PathAccess { kind, dir, name, existed, stamp }))
        };
        records.extend(match kind {
            b'/' => None,
            b'l' => Some(path(AccessKind::Look)?),
            b'k' => Some(path(AccessKind::LookAtLink)?),
            b'r' => Some(path(AccessKind::Read)?),
            b'd' => Some(path(AccessKind::List)?),
            b'p' => Some(path(AccessKind::Run)?),
            b'L' => Some(path(AccessKind::LibraryDirectory)?),
            b'c' => Some(path(AccessKind::Create)?),
            b'm' => Some(path(AccessKind::Modify)?),
            b'u' => Some(path(AccessKind::Remove)?),
            b'x' => Some(LogRecord::Exec(body)),
            b'f' => Some(LogRecord::ExecFailed(body)),
            b's' => Some(LogRecord::Started(body)),
            b'n' => Some(LogRecord::Library(body)),
            b'v' => Some(LogRecord::Variable(body)),
            b'!' => Some(LogRecord::Unseen(body)),
            _ => return None,
        });
        start += (RECORD_HEADER_SIZE + body.len()).next_multiple_of(4);
    }
    Some(records)
}

fn split_stamp(body: &[u8]) -> Option<(Option<FileStamp>, &[u8])> {
    let (numbers, name) = body.split_at_checked(32)?;
    let [inode, size, modified, changed] =
        <[[u8; 8]; 4]>::try_from(numbers.as_chunks().0).ok()?.map(u64::from_ne_bytes);
    Some((Some(FileStamp { inode, size, modified, changed }), name))
}
