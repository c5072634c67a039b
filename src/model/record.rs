use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{ActionKey, Name, PackageHash, Recipe, TreeDigest};
use std::path::{Path, PathBuf};

/// What an installed prefix is, and what it was made from. It is stored inside that prefix.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    pub hash: PackageHash,
    pub tree: TreeDigest,
    pub action: ActionKey,
    pub marks: BTreeSet<Mark>,
    /// The hash of each direct dependency, of both kinds.
    pub dependencies: BTreeMap<Name, PackageHash>,
    pub recipe: Arc<Recipe>,
}

impl Record {
    pub const FORMAT: u32 = 1;
}

/// Why a result satisfies no clean key, and is not released unasked. Dependents inherit marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mark {
    /// Built where namespaces are denied.
    Unsandboxed,
    /// Built from a `dev` work tree.
    Dev,
    /// Carried over from an earlier build, although a dependency changed.
    Kept,
    /// Only the files that it needs to run. It serves installed releases, and never a build.
    Trimmed,
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Unsandboxed => "unsandboxed",
            Self::Dev => "dev",
            Self::Kept => "kept",
            Self::Trimmed => "trimmed",
        })
    }
}

impl Record {
    /// This record with the paths of its patches and local sources changed. No hash covers them.
    pub fn with_paths(mut self, change: impl Fn(&Path) -> PathBuf) -> Self {
        for (path, _) in Arc::make_mut(&mut self.recipe).local_paths_mut() {
            *path = change(path);
        }
        self
    }
}
