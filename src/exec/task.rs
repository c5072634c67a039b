//! What the executor is asked for, and what it gives back.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::{Action, ByteSize, CompileCounts, Input, TreeDigest};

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
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompileCache {
    pub ccache: Ccache,
    pub dir: PathBuf,
    pub max_size: ByteSize,
}

impl CompileCache {
    /// ccache evicts a share of its files, which rounds to none while it has only a few hundred.
    /// This keeps so small a cache to its size, and leaves any other to ccache.
    pub(super) fn trim(&self) {
        const FEW: usize = 512;
        let entries =
            walkdir::WalkDir::new(&self.dir).min_depth(3).max_depth(3).into_iter().flatten();
        let results = entries.filter(|entry| entry.file_name().len() > 16).filter_map(|entry| {
            let found = entry.path().metadata().ok()?;
            Some((std::cmp::Reverse(found.modified().ok()?), found.len(), entry.path().to_owned()))
        });
        let mut results: Vec<_> = results.take(FEW).collect();
        if results.len() == FEW {
            return;
        }
        results.sort();
        let mut kept = 0;
        for (_, size, path) in results {
            kept += size;
            if kept > self.max_size.0 {
                let _ = std::fs::remove_file(path);
            }
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Ccache {
    Host(PathBuf),
    /// The stack's, after all that it needs to run.
    Package(Vec<Input>),
}
