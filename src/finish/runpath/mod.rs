//! The run paths of a finished tree: whole, so that its programs run with an empty environment, and
//! short, so that they start quickly.

pub mod closure;
mod edit;
pub mod elf;
mod indirect;
mod links;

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
    links::TreeLinks,
};
use crate::model::{
    Action, CONDA_PREFIX, Name, System,
    libraries::{is_of_compiler, is_of_driver, is_of_glibc, is_of_manylinux},
    placeholder,
};

/// From this size a file's run path holds no prefix, so that installing links it and copies nothing.
pub const LARGE_FILE: usize = 4 << 20;

/// Adds to each program and library of `tree` the recipe's `runpath`, and the directory of each
/// needed library that its run path misses. Then shortens it. `short_links` is the directory of the
/// build's links to its inputs, and debug information names the headers of `with_headers` through the
/// tree's own. A prebuilt file that lacks nothing keeps its bytes.
pub fn complete(
    tree: &Path,
    action: &Action,
    input_dir: &dyn Fn(&Name) -> PathBuf,
    short_links: &str,
    with_headers: &[&Name],
) -> Result<()> {
    let closure = LibraryClosure::new(tree, action, input_dir);
    let (mut files, mut inner_dirs) = (Vec::new(), BTreeSet::new());
    let mut linked_from_afar = BTreeSet::new();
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
        } else {
            linked_from_afar.extend(target_elsewhere(&closure, entry.path()));
        }
    }
    let candidates = LazyCell::new(|| {
        let inner = inner_dirs.iter().map(|dir| closure.own(dir));
        closure.library_dirs().into_iter().chain(inner).collect::<Vec<_>>()
    });
    let mut links = TreeLinks::new(&closure);
    let mut with_headers = with_headers.iter().copied();
    for file in files {
        let path = tree.join(&file);
        let bytes = map_file(&path)?;
        if [&b"\x7fELF"[..], b"!<arch>"].iter().any(|start| bytes.starts_with(start)) {
            links.add_packages(&mut with_headers);
        }
        let Some(elf) = DynamicSection::parse(&bytes, &action.recipe.cpu) else { continue };
        let (mut entries, mut indirect) = (Vec::new(), Vec::new());
        if !elf.is_static_pie() {
            entries = useful_entries(&closure, &elf, short_links);
            add_missing(&mut entries, &closure, &file, &elf, &candidates);
            let mut needed = elf.needed();
            if elf.interpreter().is_some() && action.recipe.compiler.is_some() {
                indirect = indirect::libraries(&closure, &file, &entries, &needed);
            }
            needed.extend(indirect.iter().map(String::as_str));
            links.fold(&mut entries, &file, &needed);
        }
        // A library's `$ORIGIN` is the directory of the link that it was found by.
        let has_one_origin = || {
            elf.interpreter().is_some()
                || path.canonicalize().is_ok_and(|real| !linked_from_afar.contains(&real))
        };
        if bytes.len() >= LARGE_FILE
            && entries.iter().any(|entry| split_placeholder(entry).is_some())
            && has_one_origin()
            && !has_prefix_outside_run_path(&elf)
        {
            entries.iter_mut().for_each(|entry| links.make_relative(entry, &file));
        }
        if entries == elf.run_path() && indirect.is_empty() {
            continue;
        }
        let edit = match indirect.is_empty() {
            true => ElfEdit::set_run_path(&elf, &entries.join(":")),
            false => ElfEdit::append(&elf, &entries.join(":"), &indirect),
        };
        let edit = edit.with_context(|| {
            format!("cannot give {} a run path: its ELF headers are damaged", file.display())
        })?;
        drop(bytes);
        edit.apply(&path)?;
    }
    links.write()
}

/// The real path of the file that `link` leads to, if that is in another directory.
fn target_elsewhere(closure: &LibraryClosure<'_>, link: &Path) -> Option<PathBuf> {
    let by_placeholder = closure.on_disk(link.read_link().ok()?.to_str()?);
    let real = by_placeholder.as_deref().unwrap_or(link).canonicalize().ok()?;
    (real.parent()? != link.parent()?.canonicalize().ok()?).then_some(real)
}

fn has_prefix_outside_run_path(elf: &DynamicSection<'_>) -> bool {
    let count = |bytes: &[u8]| placeholder::occurrences(placeholder::parent(), bytes).count();
    count(elf.bytes) > count(elf.joined_run_path().unwrap_or_default().as_bytes())
}

/// The run path, without what the compilers named twice, or before they knew that it is absent.
fn useful_entries(
    closure: &LibraryClosure<'_>,
    elf: &DynamicSection<'_>,
    short_links: &str,
) -> Vec<String> {
    let own = ["lib", "lib64"].map(|dir| closure.own(Path::new(dir)));
    let mut named: BTreeSet<_> =
        own.into_iter().filter(|it| closure.listing(it).is_empty()).collect();
    let whole = |entry: &str| placeholder::without_short_links(short_links, entry.as_bytes());
    let entries = elf.run_path().into_iter().filter_map(|it| String::from_utf8(whole(it)).ok());
    // CMake pads with empty entries, and each would stand for the working directory.
    let entries = entries.filter(|entry| !entry.is_empty());
    // Many wheels and conda packages name directories of their makers' machines, and need none of them.
    // Nor does an extension need the one that a host's Python has it linked with.
    let is_of_makers = |entry: &str| {
        matches!(closure.action.recipe.system, Some(System::Wheel | System::Conda | System::Python))
            && !entry.starts_with('$')
            && split_placeholder(entry).is_none()
    };
    let entries = entries.filter(|entry| !is_of_makers(entry));
    entries.filter(|it| split_placeholder(it).is_none() || named.insert(it.clone())).collect()
}

fn add_missing(
    entries: &mut Vec<String>,
    closure: &LibraryClosure<'_>,
    file: &Path,
    elf: &DynamicSection<'_>,
    candidates: &LazyCell<Vec<String>, impl FnOnce() -> Vec<String>>,
) {
    let mut needed = elf.needed();
    if needed.is_empty() {
        // The loader itself aborts if it has a run path.
        return;
    }
    needed.extend(elf.loaded_lazily(file));
    needed.retain(|library| !is_of_glibc(library) && !is_of_driver(library));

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
    for dir in dirs.iter().flat_map(|dir| closure.namesakes_in_site(dir)).collect::<Vec<_>>() {
        if !dirs.contains(&dir) {
            dirs.push(dir.clone());
            added.push(dir);
        }
    }
    let beside = [closure.own(&file.with_file_name(""))];
    // What a wheel may expect of any machine, such as zlib, conda's Python has among its private files.
    let recipe = &closure.action.recipe;
    let python = recipe.dependencies.get("python").filter(|_| recipe.system == Some(System::Wheel));
    let pythons =
        Vec::from_iter(python.map(|it| format!("{}/{CONDA_PREFIX}/lib", placeholder::of(it))));
    for library in needed {
        let in_site = || match is_of_compiler(library) {
            true => None,
            false => closure.find(library, closure.site_library_dirs()),
        };
        if closure.find(library, &dirs).is_none()
            && let Some(dir) = (closure.find(library, &beside))
                .or_else(|| closure.find(library, candidates))
                .or_else(in_site)
                .or_else(|| closure.find(library, &pythons).filter(|_| is_of_manylinux(library)))
        {
            dirs.push(dir.clone());
            added.push(dir.clone());
        }
    }
    entries.splice(position..position, added);
}
