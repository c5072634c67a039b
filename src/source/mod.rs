//! Fetches, verifies, unpacks and patches sources.

mod availability;
mod cache;
mod conda_package;
mod conda_prefix;
mod conda_python;
mod download;
mod exchange;
mod git;
mod listings;
mod merge;
mod patch;
pub mod prefetch;
pub mod python_project;
mod registry;
mod stage;

use std::{path::PathBuf, sync::OnceLock};

use anyhow::Result;

use crate::{
    config::SourceSettings,
    model::{ContentDigest, Diagnostic, Events, Source, SourceOrigin},
    sys::http,
};
use cache::SourceCache;
pub use conda_package::CondaContents;
pub use conda_python::place_noarch_python;
pub use git::is_commit_id;
pub use patch::{
    PatchError, PatchErrorKind, apply_patch, apply_patches, is_series, patched_file_delays,
};
pub use registry::{
    conda_index::ListedBuild,
    conda_solver::{CondaRecord, CondaRequest, CondaSolution},
    debian::{DebianFile, DebianIndex},
    debian_name::DebianName,
    pip_settings::PipSettings,
};
pub use stage::fix_times;

pub const PARALLEL_FETCHES: usize = 4;

/// Brings sources into the cache, and from there into a build's source directory.
/// Any number of threads and processes may use one cache at once.
pub struct Fetcher {
    cache: SourceCache,
    settings: SourceSettings,
    offline: bool,
    events: Events,
    http: OnceLock<http::HttpClient>,
    conda: registry::conda::Conda,
}

impl Fetcher {
    /// `cache_dir` is the user's gpudist cache directory. Does no I/O.
    pub fn new(
        cache_dir: PathBuf,
        settings: SourceSettings,
        offline: bool,
        events: Events,
    ) -> Self {
        let cache =
            SourceCache::new(settings.dir.clone().unwrap_or_else(|| cache_dir.join("sources")));
        Self { cache, settings, offline, events, http: OnceLock::new(), conda: Default::default() }
    }

    /// The source cache.
    pub fn cache_dir(&self) -> &std::path::Path {
        self.cache.dir()
    }

    /// Whether there is nothing to fetch. It reads no archive, so the entry may yet prove damaged.
    pub fn is_cached(&self, source: &Source) -> bool {
        match &source.origin {
            SourceOrigin::Download(download) => self.cache.has(&download.sha256),
            SourceOrigin::Git { commit, submodules, .. } => {
                self.cache.commit(commit, *submodules).is_some_and(|it| self.cache.has(&it))
            }
            SourceOrigin::Local { .. } => true,
        }
    }

    /// Where the cache has the file with this checksum. It may yet prove damaged.
    pub fn cached_path(&self, digest: &ContentDigest) -> Option<PathBuf> {
        self.cache.has(digest).then(|| self.cache.path(digest))
    }

    /// Makes sure that the cache holds `source` intact.
    pub fn fetch(&self, source: &Source) -> Result<()> {
        match &source.origin {
            SourceOrigin::Download(download) => self.fetch_file(download).map(drop),
            SourceOrigin::Git { urls, commit, submodules } => {
                self.fetch_commit(urls, commit, *submodules).map(drop)
            }
            SourceOrigin::Local { .. } => Ok(()),
        }
    }

    fn http(&self) -> &http::HttpClient {
        self.http
            .get_or_init(|| http::HttpClient::new(self.settings.timeout(), self.settings.retries()))
    }
}

fn not_cached_while_offline(what: &str) -> anyhow::Error {
    Diagnostic::error(format!(
        "{what} is not in the source cache, and --offline forbids fetching it"
    ))
    .help("run `gpudist fetch` where there is a network")
    .into()
}

/// One error for all the routes to `what` that failed.
fn unobtainable(what: &str, failures: &[(String, anyhow::Error)], help: &str) -> Diagnostic {
    let mut diagnostic = Diagnostic::error(format!("cannot fetch {what}"));
    let mut advice = Vec::new();
    for (route, error) in failures {
        let cause = Diagnostic::from_error(error);
        diagnostic = diagnostic.note("tried", format!("{route}: {cause}"));
        advice.extend(cause.notes);
    }
    if advice.is_empty() {
        return diagnostic.help(help);
    }
    diagnostic.notes.extend(advice);
    diagnostic
}
