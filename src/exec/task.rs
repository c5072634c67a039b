//! What the executor is asked for, and what it gives back.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    launcher::facts::files::FileFacts,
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
}

impl Task {
    pub fn new(action: Action, log: PathBuf) -> Self {
        Self { action, log, compile_cache: None, work_tree: None, keep_build: false }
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
