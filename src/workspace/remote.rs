//! Repositories and keys, from the flags and the site's settings.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Context;
use crate::{
    model::Diagnostic,
    remote::{BinaryCaches, PASSWORD_VARIABLE, Repository, SigningKey, Trust},
};

pub fn key_password() -> Option<String> {
    std::env::var(PASSWORD_VARIABLE).ok().filter(|password| !password.is_empty())
}

impl Context {
    pub fn repository(&self, url: &str) -> Result<Repository> {
        let repository = Repository::open(url, &self.site.remote)?;
        if self.options.offline && !repository.is_local() {
            let message = format!("{} needs the network", repository.address());
            Err(Diagnostic::error(message).help("leave out --offline").refuse())?;
        }
        Ok(repository)
    }

    /// The caches at `urls`, or else the site's. `None` if there are none. A warning that one cannot
    /// be reached ends in `fallback`.
    pub fn binary_caches(
        &self,
        urls: &[String],
        trust: &[PathBuf],
        fallback: &'static str,
    ) -> Result<Option<BinaryCaches>> {
        let urls = if urls.is_empty() { &self.site.remote.caches } else { urls };
        let open = |url: &String| Repository::open(url, &self.site.remote);
        let mut repositories = urls.iter().map(open).collect::<Result<Vec<_>>>()?;
        repositories.retain(|repository| repository.is_local() || !self.options.offline);
        if repositories.is_empty() {
            return Ok(None);
        }
        Ok(Some(BinaryCaches::new(repositories, self.trust(trust)?, self.events.clone(), fallback)))
    }

    pub fn signing_key(&self, file: &Path) -> Result<SigningKey> {
        SigningKey::load(file, key_password())
    }

    /// The keys in `files`, or else the site's.
    pub fn trust(&self, files: &[PathBuf]) -> Result<Trust> {
        Trust::load(if files.is_empty() { &self.site.remote.trust } else { files })
    }

    /// How many trees are downloaded at once. Each waits for the network or the disk at times.
    pub fn transfers(&self) -> usize {
        self.budget().cores.clamp(4, 8)
    }
}
