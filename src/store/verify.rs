//! Compares lists of files: a prefix with what was installed, or one tree with another.

use std::{collections::BTreeSet, fmt};

use anyhow::{Result, bail};
use serde::Serialize;

use super::{
    Installed, Root,
    install::Relocated,
    layout::RELOCATED,
    tree::{ListedFile, TreeListing},
};
use crate::sys::files;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Difference {
    Missing,
    Added,
    Changed,
    /// Only the executable bit differs.
    Mode,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Missing => "missing",
            Self::Added => "added",
            Self::Changed => "changed",
            Self::Mode => "mode",
        })
    }
}

/// How `found` differs from `expected`, by path.
pub fn compare(expected: &TreeListing, found: &TreeListing) -> Vec<(String, Difference)> {
    let paths: BTreeSet<_> = expected.entries.keys().chain(found.entries.keys()).collect();
    let differ = |path: &String| match (expected.entries.get(path), found.entries.get(path)) {
        (_, None) => Some(Difference::Missing),
        (None, _) => Some(Difference::Added),
        (
            Some(ListedFile::File { sha256: old, executable: was, .. }),
            Some(ListedFile::File { sha256: new, executable: is, .. }),
        ) if old == new => (was != is).then_some(Difference::Mode),
        (old, new) => (old != new).then_some(Difference::Changed),
    };
    paths.into_iter().filter_map(|path| Some((path.clone(), differ(path)?))).collect()
}

impl Root {
    /// How a prefix differs from what was installed there.
    pub fn check_prefix(&self, installed: &Installed) -> Result<Vec<(String, Difference)>> {
        let mut expected = self.manifest(installed.tree)?;
        if expected.digest() != installed.tree {
            bail!("the stored tree {} has been changed", installed.tree.short());
        }
        let relocated = files::read_json::<Relocated>(&installed.dir.join(RELOCATED), 1)?;
        expected.entries.extend(relocated.unwrap_or_default().entries);
        let mut differences = compare(&expected, &TreeListing::scan(&installed.dir)?);
        // Python leaves these wherever it may write.
        differences
            .retain(|(path, how)| *how != Difference::Added || !path.contains("__pycache__"));
        Ok(differences)
    }
}
