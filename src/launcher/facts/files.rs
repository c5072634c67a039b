//! Facts about files. Each says what one name in one directory is, and no path has a link in it.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ffi::OsStr,
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{digests::DigestMemo, state::FileState};
use crate::{launcher::wire, model::ContentDigest};

/// Pairs of a directory and its facts, which are pairs of a name and what [`describe`] wrote.
///
/// Roots keep these for host files, so a change to the encoding needs a new format there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileFacts(
    #[serde(serialize_with = "to_hex", deserialize_with = "from_hex")] pub Vec<u8>,
);

fn to_hex<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&hex::encode(bytes))
}

fn from_hex<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    hex::decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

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
            let mut holds = |name: &[u8], expected: &[u8]| {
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
