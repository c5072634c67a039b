//! Compares lists of files: a prefix with what was installed, or one tree with another.

use std::{collections::BTreeSet, fmt, path::Path};

use anyhow::Result;
use serde::Serialize;

use super::{
    Installed, Root,
    layout::{self, METADATA, RECORD, RELOCATED},
    tree::{ListedFile, TreeListing},
};
use crate::finish::python::bytecode;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Difference {
    Missing,
    Added,
    Changed,
    /// Only the executable bit differs.
    Mode,
    /// Added, and named as Python names the bytecode of an installed module. It is no damage.
    Bytecode,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Missing => "missing",
            Self::Added => "added",
            Self::Changed => "changed",
            Self::Mode => "mode",
            Self::Bytecode => "bytecode",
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
        let (expected, found) = (self.listing_of(installed)?, TreeListing::scan(&installed.dir)?);
        let mut differences = compare(&expected, &found);
        for (path, difference) in &mut differences {
            if *difference == Difference::Added && is_bytecode(path, &expected, &found) {
                *difference = Difference::Bytecode;
            }
        }
        for file in layout::children(&installed.dir.join(METADATA))? {
            let path = file.strip_prefix(&installed.dir)?.to_string_lossy();
            if ![RECORD, RELOCATED].contains(&&*path) {
                differences.push((path.into(), Difference::Added));
            }
        }
        Ok(differences)
    }
}

/// Whether `path` is a directory `__pycache__`, or `__pycache__/M.TAG.pyc` beside an installed `M.py`.
fn is_bytecode(path: &str, expected: &TreeListing, found: &TreeListing) -> bool {
    let module = || bytecode::source_of(Path::new(path));
    match found.entries.get(path) {
        Some(ListedFile::Dir) => Path::new(path).ends_with("__pycache__"),
        Some(ListedFile::File { .. }) => {
            module().is_some_and(|it| expected.entries.contains_key(&*it.to_string_lossy()))
        }
        _ => false,
    }
}
