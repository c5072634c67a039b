//! A forge's archive has an empty directory for each git submodule. A project may then fail late,
//! or quietly take another copy of that code.

use std::path::Path;

use super::log::read;
use crate::{
    model::{Diagnostic, FindingKind, Recipe, SourceOrigin},
    sys::files,
};

const MAX_SHOWN: usize = 5;

/// Only a warning, since many submodules serve tests and documentation alone.
pub fn empty_submodules(recipe: &Recipe, source_dir: &Path) -> Option<Diagnostic> {
    let is_archive = |source: &crate::model::Source| {
        source.into.is_empty() && !matches!(source.origin, SourceOrigin::Git { .. })
    };
    let listing =
        recipe.sources.iter().any(is_archive).then(|| read(&source_dir.join(".gitmodules")))?;
    let paths = listing
        .lines()
        .filter_map(|line| line.split_once('='))
        .filter(|(key, _)| key.trim() == "path");
    let is_empty = |path: &&str| files::is_empty_dir(&source_dir.join(path));
    let is_waived = |path: &&str| {
        recipe.waivers.iter().any(|it| it.covers(FindingKind::EmptySubmodule, path, path))
    };
    let empty = paths.map(|(_, path)| path.trim()).filter(is_empty).filter(|path| !is_waived(path));
    let empty: Vec<_> = empty.take(MAX_SHOWN).collect();
    let message =
        format!("the source of {} lacks git submodules: {}", recipe.name, empty.join(", "));
    let help = format!(
        "add a [[source]] with into = {:?}, or use a git source with submodules = true",
        empty.first()?
    );
    let waive = "add a [[waive]] with finding = \"empty-submodule\" and a reason";
    Some(Diagnostic::warning(message).help(help).note("if it is not needed", waive))
}
