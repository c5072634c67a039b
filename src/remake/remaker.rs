//! One package, from its sources to a directory that holds its tree.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{
    Assembly,
    format1::{self, Compilers, Format1Package, StepRunner},
};
use crate::{
    model::placeholder,
    source::Fetcher,
    store::{Root, tree::TreeListing},
    sys::archive,
};

/// Each method works in `scratch`, an empty directory whose path has no links.
pub struct Remaker<'a> {
    /// It holds the trees of the packages' dependencies.
    pub root: &'a Root,
    pub fetcher: &'a Fetcher,
    pub has_namespaces: bool,
    /// What steps are told that they may use.
    pub cores: usize,
}

impl Remaker<'_> {
    /// For a release of format 1. Returns the tree's directory.
    pub fn as_in_format_1(
        &self,
        package: &Format1Package,
        scratch: &Path,
        log: &Path,
    ) -> Result<PathBuf> {
        let runner = self.runner(package, scratch, Compilers::Given)?;
        runner.unpack(self.fetcher)?;
        let tree = runner.run(log)?;
        format1::finish(&tree, package)?;
        Ok(tree)
    }

    /// For the publisher: how to assemble `tree`. It fails if that would take more than gpudist's own
    /// edits, since anything else may be the makers' bytes.
    pub fn describe(
        &self,
        package: &Format1Package,
        tree: (&Path, TreeListing),
        scratch: &Path,
    ) -> Result<Assembly> {
        // What a compiler wrote is never ours to publish, not even as an edit.
        let runner = self.runner(package, scratch, Compilers::Withheld)?;
        runner.unpack(self.fetcher)?;
        let unpacked = TreeListing::scan(&runner.sources())?;
        let output = runner.run(&scratch.join("log"))?;
        let listing = match package.recipe.steps.is_empty() {
            true => unpacked.clone(),
            false => TreeListing::scan(&output)?,
        };
        Assembly::of(tree, (&output, &listing), &unpacked)
    }

    /// For a later release. Returns the tree's directory.
    pub fn assemble(
        &self,
        package: &Format1Package,
        assembly: &Assembly,
        scratch: &Path,
        log: &Path,
    ) -> Result<PathBuf> {
        let parts = if assembly.runs_steps {
            let runner = self.runner(package, scratch, Compilers::Withheld)?;
            runner.unpack(self.fetcher)?;
            runner.run(log)?
        } else {
            let (recipe, dir) = (&package.recipe, scratch.join("unpacked"));
            archive::create_dir(&dir)?;
            format1::unpack(recipe, self.fetcher, &dir, &placeholder::of(&recipe.name))?;
            dir
        };
        let tree = scratch.join("assembled");
        assembly.write(&parts, &tree)?;
        Ok(tree)
    }

    fn runner<'a>(
        &'a self,
        package: &'a Format1Package,
        scratch: &Path,
        compilers: Compilers,
    ) -> Result<StepRunner<'a>> {
        StepRunner::new(package, self.root, scratch, (self.has_namespaces, self.cores), compilers)
    }
}
