use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::Address;

/// Where sources come from, and where they are kept.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct SourceSettings {
    /// By default `gpudist/sources` in the user's cache directory.
    pub dir: Option<PathBuf>,
    /// Addresses of other source caches, asked first for `sha256/CHECKSUM`.
    pub mirrors: Vec<Address>,
    /// Starts of `url` and `git` addresses, and what to try in their place first.
    pub rewrite: BTreeMap<String, Address>,
    /// The address of conda-forge or a mirror of it. With it, no conda client is needed.
    pub conda_channel: Option<Address>,
    /// The conda client. By default the first of micromamba, mamba and conda that is installed.
    pub conda_client: Option<PathBuf>,
    /// The address of a Debian archive. With it, no apt-get is needed.
    pub debian_mirror: Option<Address>,
    /// The keys that sign that archive. By default Debian's, where they are installed.
    pub debian_keyring: Option<PathBuf>,
    /// How often to try again after a failure that may pass. By default 3.
    pub retries: Option<u32>,
    /// How long a server may stay silent. By default 60.
    pub timeout_seconds: Option<u32>,
}

impl SourceSettings {
    /// Help that ends with a `line` to add to these settings.
    pub fn how_to_add(what: &str, line: &str) -> String {
        format!("{what} to the site config, ~/.config/gpudist/config.toml:\n[sources]\n{line}")
    }

    /// The settings that may be a directory in place of an address.
    pub fn mirrors_mut(&mut self) -> impl Iterator<Item = &mut Address> {
        self.mirrors.iter_mut().chain(&mut self.conda_channel).chain(&mut self.debian_mirror)
    }

    pub fn retries(&self) -> u32 {
        self.retries.unwrap_or(3)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.unwrap_or(60).max(1).into())
    }

    /// The addresses to try for `url`: the site's own for it, if any, and then itself.
    pub fn addresses(&self, url: &Address) -> Vec<Address> {
        // Of the keys that match, the longest sorts last.
        let own = self.rewrite.iter().rev().find_map(|(start, replacement)| {
            let rest = url.expose().strip_prefix(start).or(url.public().strip_prefix(start))?;
            Some(format!("{}{rest}", replacement.expose()).into())
        });
        own.into_iter().chain([url.clone()]).collect()
    }
}
