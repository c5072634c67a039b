//! Tells a root which of its packages a stack uses, for `why` and `gc`.

use anyhow::Result;

use super::Selection;
use crate::{
    model::{Name, PackageHash},
    store::{DevTree, RootWriter},
};

impl Selection {
    /// The installed packages that are on a `dev` tree, or those that are not.
    fn in_use(&self, on_dev: bool) -> impl Iterator<Item = (Name, PackageHash)> {
        let names = self.plan.packages().iter().map(|package| &package.recipe.name);
        let names = names.filter(move |name| self.on_dev.contains(*name) == on_dev);
        names.filter_map(|name| Some((name.clone(), self.installed(name.as_str())?.hash)))
    }

    /// Whether the root already knows that the stack uses what is installed, and no spec that is gone.
    pub fn is_noted(&self) -> Result<bool> {
        let Some(dir) = &self.stack_dir else { return Ok(true) };
        let known = self.root.known_stack(dir, &self.plan.platform)?;
        let (built, started) = known.map(|it| (it.packages, it.started)).unwrap_or_default();
        Ok(self.in_use(false).all(|(name, hash)| built.get(&name) == Some(&hash))
            && built.keys().chain(started.keys()).all(|name| self.spec_names.contains(name)))
    }

    /// Before a build, so that `gc` keeps what it finishes, however it ends.
    pub fn note_started(&self, writer: &RootWriter) -> Result<()> {
        let Some(dir) = &self.stack_dir else { return Ok(()) };
        writer.note_stack(dir, &self.plan.platform, |known| {
            let planned = self.plan.packages().iter().map(|it| (it.recipe.name.clone(), it.hash));
            let mut new: Vec<_> = planned.collect();
            new.retain(|(name, hash)| {
                let is_last_of = |tree: &DevTree| tree.packages.get(name) == Some(hash);
                known.packages.get(name) != Some(hash) && !self.dev_trees.iter().any(is_last_of)
            });
            known.started.extend(new);
        })
    }

    /// After a build, whether it succeeded or not.
    pub fn note_built(&self, writer: &RootWriter) -> Result<()> {
        let Some(dir) = &self.stack_dir else { return Ok(()) };
        // Read again: `dev stop` may have run while this build waited for the lock.
        let mut trees = self.root.dev_trees()?;
        trees.retain(|tree| self.dev_trees.iter().any(|it| it.dir == tree.dir));
        for mut tree in trees {
            let before = tree.packages.clone();
            tree.packages.extend(self.in_use(true));
            if tree.packages != before {
                self.root.save_dev_tree(&tree)?;
            }
        }
        writer.note_stack(dir, &self.plan.platform, |known| {
            known.packages.extend(self.in_use(false));
            known.started.retain(|name, _| self.installed(name.as_str()).is_none());
            for packages in [&mut known.packages, &mut known.started] {
                packages.retain(|name, _| self.spec_names.contains(name));
            }
        })
    }
}
