//! What the executor is asked for, and what it gives back.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    launcher::{cache::store::EntryId, facts::files::FileFacts},
    model::{Action, ByteSize, CompileCounts, TreeDigest},
};

/// An action, with the choices that cannot change its result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub action: Action,
    pub log: PathBuf,
    pub compile_cache: Option<CompileCache>,
    /// A `dev` work tree, which takes the place of the sources and patches.
    pub work_tree: Option<PathBuf>,
    /// Whether the build directory stays after a success too.
    pub keep_build: bool,
    /// Whether the root keeps the results of its compiles, for a pack.
    #[serde(default)]
    pub keep_compiled: bool,
    /// What the compile cache has from a pack. A job takes these along, as its node's cache may be another.
    #[serde(skip)]
    pub from_pack: Vec<EntryId>,
}

impl Task {
    pub fn new(action: Action, log: PathBuf) -> Self {
        Self {
            action,
            log,
            compile_cache: None,
            work_tree: None,
            keep_build: false,
            keep_compiled: false,
            from_pack: Vec::new(),
        }
    }
}

#[derive(Debug)]
pub struct BuiltTree {
    pub tree: anyhow::Result<TreeDigest>,
    pub compiles: CompileCounts,
    /// What its compiles and links found on the host, if it is an open build.
    pub host_files: FileFacts,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompileCache {
    pub dir: PathBuf,
    pub max_size: ByteSize,
}
