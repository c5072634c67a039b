//! Run paths for files that we did not link, so that they too run with an empty environment.

pub mod closure;
mod edit;
pub mod elf;

use std::{
    cell::LazyCell,
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use walkdir::WalkDir;

pub use self::edit::ElfEdit;
use self::{
    closure::{LibraryClosure, canonical, split_placeholder},
    elf::{DynamicSection, map_file},
};
use crate::model::{
    Action, Name,
    libraries::{is_of_driver, is_of_glibc},
};

/// Adds to each program and library of `tree` the recipe's `runpath`, and the directory of each
/// needed library that its run path misses. A file that lacks nothing keeps its bytes.
pub fn complete(tree: &Path, action: &Action, input_dir: &dyn Fn(&Name) -> PathBuf) -> Result<()> {
    let closure = LibraryClosure::new(tree, action, input_dir);
    let (mut files, mut inner_dirs) = (Vec::new(), BTreeSet::new());
    for entry in WalkDir::new(tree) {
        let entry = entry?;
        let file = entry.path().strip_prefix(tree)?;
        if entry.file_type().is_dir() || !closure.runs(file) {
            continue;
        }
        if entry.file_name().to_string_lossy().contains(".so") {
            inner_dirs.insert(file.with_file_name(""));
        }
        if entry.file_type().is_file() {
            files.push(file.to_owned());
        }
    }
    let candidates = LazyCell::new(|| {
        let inner = inner_dirs.iter().map(|dir| closure.own(dir));
        closure.library_dirs().into_iter().chain(inner).collect::<Vec<_>>()
    });
    for file in files {
        let path = tree.join(&file);
        let bytes = map_file(&path)?;
        let Some(elf) = DynamicSection::parse(&bytes, &action.recipe.cpu) else { continue };
        let Some(run_path) = completed(&closure, &file, &elf, &candidates) else { continue };
        let edit = ElfEdit::set_run_path(&elf, &run_path).with_context(|| {
            format!("cannot give {} a run path: its ELF headers are damaged", file.display())
        })?;
        drop(bytes);
        edit.apply(&path)?;
    }
    Ok(())
}

/// The run path that `file` should have, if it has another.
fn completed(
    closure: &LibraryClosure<'_>,
    file: &Path,
    elf: &DynamicSection<'_>,
    candidates: &LazyCell<Vec<String>, impl FnOnce() -> Vec<String>>,
) -> Option<String> {
    let mut needed = elf.needed();
    if needed.is_empty() {
        // The loader itself and static programs, which abort if they have a run path.
        return None;
    }
    needed.extend(elf.loaded_lazily(file));
    needed.retain(|library| !is_of_glibc(library) && !is_of_driver(library));

    let old = elf.run_path();
    // CMake pads with empty entries, and each would stand for the working directory.
    let mut entries: Vec<_> = old.iter().filter(|dir| !dir.is_empty()).copied().collect();
    let mut dirs: Vec<_> = entries.iter().map(|entry| closure.expand(entry, file)).collect();
    // What is added goes before any directory of the makers' machine that a waiver lets stay.
    let position = dirs.iter().take_while(|dir| split_placeholder(dir).is_some()).count();
    let mut added = Vec::new();
    for entry in closure.action.recipe.runpath.iter().map(canonical) {
        let entry =
            if entry.starts_with(['/', '$']) { entry } else { closure.own(Path::new(&entry)) };
        let dir = closure.expand(&entry, file);
        if !dirs.contains(&dir) {
            dirs.push(dir);
            added.push(entry);
        }
    }
    let beside = [closure.own(&file.with_file_name(""))];
    for library in needed {
        if closure.find(library, &dirs).is_none()
            && let Some(dir) =
                closure.find(library, &beside).or_else(|| closure.find(library, candidates))
        {
            dirs.push(dir.clone());
            added.push(dir.clone());
        }
    }
    entries.splice(position..position, added.iter().map(String::as_str));
    (entries != old).then(|| entries.join(":"))
}
