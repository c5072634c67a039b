//! The source cache's files, for a release to publish and for its users to put back.

use std::{io::Seek, path::Path};

use anyhow::{Result, ensure};

use super::{Fetcher, cache::SourceCache, git::is_commit_id};
use crate::model::{ContentDigest, Source, SourceOrigin};

impl Fetcher {
    /// The one file that holds a source, fetched if need be. A local source has none.
    pub fn file_of(&self, source: &Source) -> Result<Option<std::fs::File>> {
        let file = match &source.origin {
            SourceOrigin::Download(download) => self.fetch_file(download)?,
            SourceOrigin::Git { urls, commit, submodules } => {
                self.fetch_commit(urls, commit, *submodules)?
            }
            SourceOrigin::Local { .. } => return Ok(None),
        };
        let mut file = file.into_file();
        file.rewind()?;
        Ok(Some(file))
    }

    /// Puts the file with this checksum in the cache, unless it is there. `get` is given a path for
    /// a download, and returns the file once it has checked it.
    pub fn add_file(
        &self,
        name: &str,
        digest: &ContentDigest,
        get: impl FnOnce(&Path) -> Result<std::fs::File>,
    ) -> Result<()> {
        let claim = self.cache.claim(&digest.to_string(), || ())?;
        if self.cache.open(digest, name, &self.events)?.is_none() {
            let (mut file, copy) = (get(&claim.dir.join("download"))?, claim.dir.join("copy"));
            std::io::copy(&mut file, &mut fs_err::File::create(&copy)?)?;
            self.cache.insert(&copy, digest)?;
        }
        claim.finish();
        Ok(())
    }

    /// Notes that the cached file with this checksum holds a commit, unless another does.
    pub fn add_commit(&self, commit: &str, submodules: bool, digest: &ContentDigest) -> Result<()> {
        ensure!(is_commit_id(commit), "{commit:?} is not a full commit id");
        let claim = self.cache.claim(&SourceCache::commit_key(commit, submodules), || ())?;
        if !self.cache.commit(commit, submodules).is_some_and(|known| self.cache.has(&known)) {
            self.cache.set_commit(commit, submodules, digest)?;
        }
        claim.finish();
        Ok(())
    }
}
