//! The part of a tree that its package needs to run, as a tree of its own.
//!
//! Releases sign the digest of that part, and `install` cuts some out itself. So the files that a
//! recipe selects here must stay the same in every later version.

use std::{collections::BTreeSet, path::Path};

use anyhow::Result;
use regex_lite::Regex;

use super::{
    Root, RootWriter, stored_file,
    tree::{ListedFile, TreeListing},
};
use crate::{
    finish::{debug_files, runpath::closure::LINKS},
    model::{CONDA_PREFIX, Diagnostic, Events, Recipe, TreeDigest},
};

/// It matches a path, or a directory above it. `*` stands for any part of one name.
fn compile(pattern: &str) -> Result<Regex> {
    let parts: Vec<_> = pattern.split('*').map(regex_lite::escape).collect();
    Ok(Regex::new(&format!("^{}(/|$)", parts.join("[^/]*")))?)
}

impl Root {
    /// The files of `tree` that a trimmed install takes, or `None` if it takes all.
    pub fn runtime_of(
        &self,
        recipe: &Recipe,
        tree: TreeDigest,
        events: &Events,
    ) -> Result<Option<TreeListing>> {
        let written = recipe.about.runtime.as_deref();
        if written.is_none() && !recipe.debug {
            return Ok(None);
        }
        let whole = self.manifest(tree)?;
        // Libraries reach their dependencies through these links.
        let mut patterns = vec![compile(LINKS)?, compile(CONDA_PREFIX)?];
        for pattern in written.unwrap_or_default() {
            let compiled = compile(pattern)?;
            if !whole.entries.keys().any(|path| compiled.is_match(path)) {
                let name = &recipe.name;
                let message = format!("`{pattern}`, in the runtime of {name}, matches no file");
                events.report(Diagnostic::warning(message).help("write paths that cross no link"));
            }
            patterns.push(compiled);
        }
        let is_named =
            |path: &str| written.is_none() || patterns.iter().any(|it| it.is_match(path));
        let is_debug = |path: &str| recipe.debug && debug_files::is_for_debugging(path);
        let taken = whole.entries.keys().filter(|path| is_named(path) && !is_debug(path));
        let with_parents: BTreeSet<_> = taken.flat_map(|it| Path::new(it).ancestors()).collect();
        let mut part = whole.clone();
        part.entries.retain(|path, _| with_parents.contains(Path::new(path)));
        Ok((part != whole).then_some(part))
    }

    /// Copies the listed files of `tree` into the empty directory `to`.
    pub fn copy_part(&self, tree: TreeDigest, part: &TreeListing, to: &Path) -> Result<()> {
        let from = self.require_tree(tree)?;
        for (path, entry) in &part.entries {
            match entry {
                ListedFile::Dir => fs_err::create_dir(to.join(path))?,
                ListedFile::Link { target } => {
                    fs_err::os::unix::fs::symlink(target, to.join(path))?
                }
                ListedFile::File { .. } => stored_file::copy(&from, path, &to.join(path))?,
            }
        }
        Ok(())
    }
}

impl RootWriter {
    /// Stores the listed files of a tree of `from`, after checking that they are what the list says.
    pub fn add_part(
        &self,
        from: &Root,
        tree: TreeDigest,
        part: &TreeListing,
    ) -> Result<TreeDigest> {
        let staging = self.staging()?;
        from.copy_part(tree, part, staging.path())?;
        self.add_expected_tree(staging.path(), part.digest())
    }
}
