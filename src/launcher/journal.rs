//! What a build's launchers tell the executor. Each appends to one file, in one write.

use std::{collections::BTreeSet, fs::File, io::Write, path::Path};

use anyhow::{Context, Result};

use super::{cache::store::EntryId, facts::files::FileFacts, settings::JOURNAL, wire};
use crate::{model::ContentDigest, sys::files};

/// One launcher's part of the journal.
#[derive(Default)]
pub struct JournalNotes(Vec<u8>);

impl JournalNotes {
    fn add(&mut self, kind: &str, value: impl AsRef<[u8]>) {
        wire::put(&mut self.0, kind);
        wire::put(&mut self.0, value);
    }

    /// The command's result is this entry, whether it was found or stored.
    pub fn entry(&mut self, id: EntryId) {
        self.add("entry", [id.key.0, id.facts.0].as_flattened());
    }

    pub fn cached_sources(&mut self, count: usize) {
        self.add("cached", count.to_string());
    }

    pub fn not_cached(&mut self, why: &str) {
        self.add("not cached", why);
    }

    pub fn host_files<'a>(&mut self, lists: impl IntoIterator<Item = &'a FileFacts>) {
        lists.into_iter().for_each(|files| self.add("host", &files.0));
    }

    /// `dir` is the build's.
    pub fn append(self, dir: &Path) -> Result<()> {
        let mut file = fs_err::File::options().create(true).append(true).open(dir.join(JOURNAL))?;
        Ok(file.write_all(&self.0)?)
    }

    /// Makes these notes the whole journal, before a build starts.
    pub fn replace(self, dir: &Path) -> Result<()> {
        files::write_whole(&dir.join(JOURNAL), &self.0)
    }
}

#[derive(Default)]
pub struct Journal {
    /// Source files that came from the cache, probes left out.
    pub cached: u64,
    /// The results of the build's commands.
    pub entries: BTreeSet<EntryId>,
    /// Why, for each command that succeeded and is not in the cache.
    pub not_cached: Vec<String>,
    pub host_files: FileFacts,
}

impl Journal {
    /// `dir` is that of a build which has ended.
    pub fn read(dir: &Path) -> Result<Self> {
        let mut journal = Self::default();
        let file = match File::open(dir.join(JOURNAL)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(journal),
            other => other.context("cannot read the launchers' journal")?,
        };
        // SAFETY: the build has ended, so nothing writes to the file.
        let bytes = unsafe { memmap2::Mmap::map(&file) }?;
        let mut host_files = Vec::new();
        for (kind, value) in wire::pairs(&bytes) {
            let text = || String::from_utf8_lossy(value);
            match (kind, value.as_chunks().0) {
                (b"entry", &[key, facts]) => {
                    let (key, facts) = (ContentDigest(key), ContentDigest(facts));
                    journal.entries.insert(EntryId { key, facts });
                }
                (b"cached", _) => journal.cached += text().parse().unwrap_or(0),
                (b"not cached", _) => journal.not_cached.push(text().into()),
                (b"host", _) => host_files.push(value),
                _ => {}
            }
        }
        journal.host_files = FileFacts::union(host_files);
        Ok(journal)
    }
}
