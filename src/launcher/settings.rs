//! What the launcher is told about a build. None of it can change a compile's result.
//!
//! It is kept apart from the shims because nvcc runs those, which makes them part of its compiles.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::model::{ByteSize, TreeDigest};

// The launcher's files, in the build's directory.
pub const SETTINGS: &str = "launcher.json";
pub const OBSERVER: &str = "observer.so";
pub const DIGESTS: &str = "digests";
pub const JOURNAL: &str = "journal";
pub const CACHE: &str = "cache";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LauncherSettings {
    /// The build's directory, as the build sees it.
    pub dir: PathBuf,
    pub tmp: PathBuf,
    /// The grant server's socket. There is none in `gpudist shell`.
    pub grants: Option<PathBuf>,
    /// `None` with the compile cache off.
    pub cache_size: Option<ByteSize>,
    /// Directories that are not the build's own, or lie inside one of those. The deepest counts.
    pub areas: Vec<(String, FileOrigin)>,
    /// `dir` with no link in it, in a step that notes what each command reads.
    #[serde(skip)]
    pub reads_dir: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FileOrigin {
    Build,
    /// No hash covers these files, so the package is out of date when they change.
    Host,
    /// A read-only mount of this tree.
    Tree(TreeDigest),
}

impl LauncherSettings {
    pub fn read(dir: &Path) -> Result<Self> {
        Ok(serde_json::from_slice(&fs_err::read(dir.join(SETTINGS))?)?)
    }

    /// Whether anything is done with what a command looked at.
    pub fn observes(&self) -> bool {
        self.cache_size.is_some()
            || self.reads_dir.is_some()
            || self.areas.iter().any(|(_, it)| *it == FileOrigin::Host)
    }

    /// The area that holds `dir`, a path with no link in it.
    pub fn area_of(&self, dir: &[u8]) -> (&str, FileOrigin) {
        let holds = |top: &str| {
            let rest = dir.strip_prefix(top.trim_end_matches('/').as_bytes());
            matches!(rest, Some([] | [b'/', ..]))
        };
        let areas = self.areas.iter().filter(|(top, _)| holds(top));
        let deepest = areas.max_by_key(|(top, _)| top.len());
        deepest.map_or(("/", FileOrigin::Build), |(top, origin)| (top, *origin))
    }
}
