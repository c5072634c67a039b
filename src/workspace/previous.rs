//! The build of each package that came before the planned one, and how the two differ.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;

use super::Selection;
use crate::{
    model::{Mark, Name, PackageHash, Record},
    plan::Planned,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PackageChange {
    /// This root holds no earlier build of it.
    New,
    /// Its own recipe changed.
    Direct,
    /// Only dependencies changed.
    Inherited,
    /// It is built from a work tree.
    Dev,
    /// It is there, with a mark that a clean build does not take.
    Marked,
    /// A file of the host that it was made from has changed.
    Host,
}

/// What each package is compared with: what this stack last built, or else the newest in the root.
pub struct PreviousBuilds<'a> {
    selection: &'a Selection,
    last_built: BTreeMap<Name, PackageHash>,
    root_is_new: bool,
}

impl<'a> PreviousBuilds<'a> {
    pub fn new(selection: &'a Selection) -> Result<Self> {
        let (root, platform) = (&selection.root, &selection.plan.platform);
        let known =
            selection.stack_dir.as_ref().map(|dir| root.known_stack(dir, platform)).transpose()?;
        Ok(Self {
            selection,
            last_built: known.flatten().map(|known| known.packages).unwrap_or_default(),
            root_is_new: root.lacks(platform),
        })
    }

    pub fn of(&self, name: &Name) -> Result<Option<Record>> {
        match self.selection.installed(name.as_str()) {
            Some(installed) => installed.record().map(Some),
            None => self.nearest(name, self.last_built.get(name)),
        }
    }

    pub fn nearest(&self, name: &Name, hash: Option<&PackageHash>) -> Result<Option<Record>> {
        if self.root_is_new {
            return Ok(None);
        }
        let installs = self.selection.root.installs_of(&self.selection.plan.platform, name);
        let wanted = installs.iter().find(|install| Some(&install.hash) == hash);
        let clean = || installs.iter().find(|install| !install.marks.contains(&Mark::Dev));
        wanted.or_else(clean).map(|install| install.record()).transpose()
    }

    /// The dependencies that `before` was built with under another hash.
    pub fn moved<'b>(
        &self,
        package: &Planned,
        before: &'b Record,
    ) -> Vec<(&'a Planned, &'b PackageHash)> {
        let pairs = package.recipe.all_dependencies().filter_map(|name| {
            Some((self.selection.plan.get(name.as_str())?, before.dependencies.get(name)?))
        });
        pairs.filter(|(now, then)| now.hash != **then).collect()
    }

    /// The kind of change, with the fields or the dependencies that changed.
    pub fn change(&self, package: &Planned) -> Result<(PackageChange, Vec<String>)> {
        let name = &package.recipe.name;
        if self.selection.work_tree(name).is_some() {
            return Ok((PackageChange::Dev, Vec::new()));
        }
        let Some(before) = self.of(name)? else { return Ok((PackageChange::New, Vec::new())) };
        let fields: Vec<_> = package
            .recipe
            .changes_since(&before.recipe)
            .into_iter()
            .map(|change| change.field)
            .collect();
        let moved = self.moved(package, &before).into_iter().map(|(now, _)| &now.recipe.name);
        let on_dev =
            package.recipe.all_dependencies().filter(|name| self.selection.on_dev.contains(*name));
        let moved: BTreeSet<_> = moved.chain(on_dev).map(Name::to_string).collect();
        Ok(if !fields.is_empty() {
            (PackageChange::Direct, fields)
        } else if !moved.is_empty() {
            (PackageChange::Inherited, moved.into_iter().collect())
        } else {
            (PackageChange::Marked, before.marks.iter().map(Mark::to_string).collect())
        })
    }
}
