//! Which packages are built from a `dev` work tree.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    Root, RootWriter, build_dir,
    layout::{self, RootPath},
};
use crate::{
    model::{Name, PackageHash},
    sys::files,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DevTree {
    pub format: u32,
    pub name: Name,
    pub dir: PathBuf,
    /// It stands in for this spec's sources only: other stacks may share the root.
    pub spec: PathBuf,
    /// What was last built from it or on top of it.
    pub packages: BTreeMap<Name, PackageHash>,
}

impl DevTree {
    pub const FORMAT: u32 = 1;
}

impl Root {
    fn dev_list(&self) -> PathBuf {
        self.path(RootPath::Dev).join(layout::DEV_LIST)
    }

    pub fn dev_trees(&self) -> Result<Vec<DevTree>> {
        let mut trees = Vec::new();
        for entry in std::fs::read_dir(self.dev_list()).into_iter().flatten() {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                trees.extend(files::read_json(&path, DevTree::FORMAT)?);
            }
        }
        Ok(trees)
    }

    /// One file is replaced whole, so this needs no lock.
    pub fn save_dev_tree(&self, tree: &DevTree) -> Result<()> {
        self.claim()?;
        files::write_json(&self.dev_list().join(format!("{}.json", tree.name)), tree)
    }
}

impl RootWriter {
    /// Forgets a work tree, and removes its build directory. The tree itself stays.
    pub fn forget_dev_tree(&self, name: &Name) -> Result<()> {
        files::remove(&self.root().dev_list().join(format!("{name}.json")))?;
        build_dir::remove(&self.root().path(RootPath::Dev).join(name.as_str()))
    }
}
