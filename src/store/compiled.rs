//! The results of each build's compiles, which a root keeps so that they can be published later.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Root, RootPath, RootWriter};
use crate::model::ActionKey;

impl Root {
    /// Their directory, here or upstream, if the action ran there with the compile cache on.
    pub fn compiled(&self, key: ActionKey) -> Option<PathBuf> {
        let mut dirs = self.layers().map(|it| RootPath::Compiled.under(it).join(key.to_string()));
        dirs.find(|dir| dir.is_dir())
    }
}

impl RootWriter {
    /// Moves `dir`, which is on the root's file system, to where [`Root::compiled`] finds it.
    pub fn keep_compiled(&self, key: ActionKey, dir: &Path) -> Result<()> {
        let all = self.root().path(RootPath::Compiled);
        let home = all.join(key.to_string());
        fs_err::create_dir_all(all)?;
        if home.exists() {
            self.discard(&home)?;
        }
        Ok(fs_err::rename(dir, home)?)
    }
}
