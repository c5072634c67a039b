//! Facts about files. Each says what one name in one directory is, and no path has a link in it.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ffi::OsStr,
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags, RawDir, fstat, openat};
use serde::{Deserialize, Serialize};

use super::{digests::DigestMemo, state::FileState};
use crate::{launcher::wire, model::ContentDigest};

/// Pairs of a directory and its facts, which are pairs of a name and what [`describe`] wrote.
///
/// Roots keep these for host files, so a change to the encoding needs a new format there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileFacts(#[serde(with = "hex::serde")] pub Vec<u8>);

const ABSENT: &[u8] = &[0];

/// Writes all that a command can have learnt of a file. `content` is there if it was read or listed.
pub fn describe(state: &FileState, content: Option<ContentDigest>, out: &mut Vec<u8>) {
    out.push(content.is_some().into());
    match state {
        FileState::Absent => {}
        FileState::Directory(_) => out.push(b'd'),
        FileState::Special => out.push(b's'),
        FileState::Link(target) => out.extend(b"l".iter().chain(target)),
        FileState::File { stamp, executable } => {
            out.push(if *executable { b'x' } else { b'f' });
            out.extend(stamp.size.to_le_bytes().iter().filter(|_| content.is_none()));
        }
    }
    out.extend(content.iter().flat_map(|digest| digest.0));
}

impl FileFacts {
    pub fn add(&mut self, dir: &[u8], facts: &[u8]) {
        wire::put(&mut self.0, dir);
        wire::put(&mut self.0, facts);
    }

    /// A path that is no longer as it was.
    pub fn first_change(&self, digests: &DigestMemo) -> Option<PathBuf> {
        let mut described = Vec::new();
        wire::pairs(&self.0).find_map(|(dir, facts)| {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let path = Path::new(OsStr::from_bytes(dir));
            let Ok(dir) = rustix::fs::open(dir, flags, Mode::empty()) else {
                return Some(path.into());
            };
            let absent = wire::pairs(facts).filter(|(_, was)| *was == ABSENT).count();
            let listed = ListedNames::if_cheaper(dir.as_fd(), absent);
            let mut holds = |name: &[u8], expected: &[u8]| {
                if expected == ABSENT && listed.as_ref().is_some_and(|names| names.lack(name)) {
                    return Some(());
                }
                let state = FileState::at(dir.as_fd(), name).ok()?;
                let content = match expected.first()? {
                    0 => None,
                    _ => digests.digest(dir.as_fd(), name, &state).ok()?,
                };
                described.clear();
                describe(&state, content, &mut described);
                (described == expected).then_some(())
            };
            let (name, _) = wire::pairs(facts).find(|(name, was)| holds(name, was).is_none())?;
            Some(path.join(OsStr::from_bytes(name)))
        })
    }

    /// Each fact of the encoded lists, once.
    pub fn union<'a>(lists: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let distinct: HashSet<_> = lists.into_iter().flat_map(wire::pairs).collect();
        let mut dirs = BTreeMap::<_, BTreeSet<_>>::new();
        for (dir, facts) in distinct {
            dirs.entry(dir).or_default().extend(wire::pairs(facts));
        }
        let mut all = Self::default();
        for (dir, facts) in dirs {
            all.add(dir, &wire::join(facts.into_iter().flat_map(|(name, state)| [name, state])));
        }
        all
    }
}

/// A directory's names, to tell many absences at once. Some file systems ignore case, so this does.
struct ListedNames(foldhash::HashSet<u64>);

impl ListedNames {
    /// `None` if looking for each of `count` names takes less time, as in a large directory.
    fn if_cheaper(dir: BorrowedFd, count: usize) -> Option<Self> {
        const FEWEST: usize = 24;
        const BYTES_FOR_ONE_LOOKUP: usize = 200;
        if count < FEWEST || fstat(dir).ok()?.st_size as usize > count * BYTES_FOR_ONE_LOOKUP {
            return None;
        }
        let opened = openat(dir, ".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let (mut entries, mut names) =
            (RawDir::new(opened, &mut buffer), foldhash::HashSet::default());
        while let Some(entry) = entries.next() {
            names.insert(Self::fold(entry.ok()?.file_name().to_bytes())?);
        }
        Some(Self(names))
    }

    fn lack(&self, name: &[u8]) -> bool {
        Self::fold(name).is_some_and(|folded| !self.0.contains(&folded))
    }

    /// The same for names that differ only by case. `None` beyond ASCII, where that is not simple.
    fn fold(name: &[u8]) -> Option<u64> {
        let add = |sum: u64, byte: &u8| sum.wrapping_mul(131).wrapping_add((byte | 0x20).into());
        name.is_ascii().then(|| name.iter().fold(0, add))
    }
}
