//! Links in a tree that keep its run paths short, and its large files free of prefixes.
//!
//! The loader makes some twenty failed look-ups in each directory of a run path. None can just be
//! dropped, since a program may open any dependency's library by name. So one directory of links
//! stands for them.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    path::Path,
};

use anyhow::Result;
use fs_err::os::unix::fs::symlink;

use super::{
    closure::{LibraryClosure, is_in_stubs, split_placeholder},
    elf::{DynamicSection, map_file},
};
use crate::{
    model::{Name, placeholder},
    sys::files,
};

/// A run path of so many directories stays as it is.
const SHORT_RUN_PATH: usize = 4;
/// Where a file needs libraries of more directories, it finds those through the links too.
const MAX_NEEDED_DIRS: usize = 2;

pub struct TreeLinks<'a> {
    closure: &'a LibraryClosure<'a>,
    /// The dependencies' directories that links can stand for, each with its libraries.
    linkable: OnceCell<BTreeMap<String, Vec<String>>>,
    has_libraries: bool,
    packages: BTreeSet<Name>,
}

impl<'a> TreeLinks<'a> {
    pub fn new(closure: &'a LibraryClosure<'a>) -> Self {
        Self { closure, linkable: OnceCell::new(), has_libraries: false, packages: BTreeSet::new() }
    }

    /// Puts the directory of links in the place of those `entries` that it can stand for.
    pub fn fold(&mut self, entries: &mut Vec<String>, file: &Path, needed: &[&str]) {
        if entries.len() <= SHORT_RUN_PATH
            || !entries.iter().any(|it| split_placeholder(it).is_some())
        {
            return;
        }
        let closure = self.closure;
        let linkable = self.linkable.get_or_init(|| linkable_dirs(closure));
        let dirs: Vec<_> = entries.iter().map(|entry| closure.expand(entry, file)).collect();
        let listings: Vec<_> = dirs.iter().map(|dir| closure.listing(dir)).collect();
        let (mut wanted, mut contested) = (BTreeSet::new(), BTreeSet::new());
        for library in needed {
            let mut holders = (0..dirs.len()).filter(|&at| listings[at].contains(*library));
            if let Some(first) = holders.next().filter(|&at| linkable.contains_key(&entries[at])) {
                wanted.insert(first);
                contested.extend(holders.next().map(|_| first));
            }
        }
        let needs_many = wanted.len() > MAX_NEEDED_DIRS;
        let kept = if needs_many { contested } else { wanted };
        let folds = |at: &usize| linkable.contains_key(&entries[*at]) && !kept.contains(at);
        let folded: BTreeSet<_> = (0..entries.len()).filter(folds).collect();
        let place = folded.iter().rfind(|&&at| !linkable[&entries[at]].is_empty()).copied();
        self.has_libraries |= place.is_some();
        let links = closure.own(&closure.links_dir().join("lib"));
        let entry = |(at, old)| match folded.contains(&at) {
            true => (Some(at) == place).then(|| links.clone()),
            false => Some(old),
        };
        *entries = std::mem::take(entries).into_iter().enumerate().filter_map(entry).collect();
        if let Some(at) = entries.iter().position(|entry| needs_many && *entry == links) {
            // Each directory before it would cost a look-up for each of those libraries. It can
            // pass those that are known to share no name with it.
            let names: BTreeSet<_> = linkable.values().flatten().collect();
            let can_pass = |entry: &&String| {
                let dir = closure.expand(entry, file);
                closure.on_disk(&dir).is_some()
                    && closure.listing(&dir).iter().all(|name| !names.contains(name))
            };
            let passed = entries[..at].iter().rev().take_while(can_pass).count();
            entries[at - passed..=at].rotate_right(1);
        }
    }

    /// Spells `entry` from `$ORIGIN`, so that `file` is the same in every root.
    pub fn make_relative(&mut self, entry: &mut String, file: &Path) {
        let closure = self.closure;
        let Some((name, rest)) = split_placeholder(entry) else { return };
        // The audit is to name these as they were written.
        if !closure.is_there_at_run_time(&name) || is_in_stubs(Path::new(rest)) {
            return;
        }
        let top = format!("$ORIGIN{}", "/..".repeat(file.iter().count() - 1));
        *entry = if name == closure.action.recipe.name {
            format!("{top}/{rest}")
        } else {
            let link = closure.links_dir().join("to").join(name.as_str());
            self.packages.insert(name);
            format!("{top}/{}/{rest}", link.display())
        };
    }

    pub fn add_packages<'n>(&mut self, names: impl Iterator<Item = &'n Name>) {
        self.packages.extend(names.cloned());
    }

    /// Writes the links that run paths have come to name.
    pub fn write(mut self) -> Result<()> {
        if !self.has_libraries && self.packages.is_empty() {
            return Ok(());
        }
        let top = self.closure.tree.join(self.closure.links_dir());
        files::remove(&top)?;
        fs_err::create_dir_all(top.join("to"))?;
        if let Some(linkable) = self.linkable.get().filter(|_| self.has_libraries) {
            fs_err::create_dir(top.join("lib"))?;
            for (dir, libraries) in linkable {
                let Some((name, rest)) = split_placeholder(dir) else { continue };
                for library in libraries {
                    symlink(
                        format!("../to/{name}/{rest}/{library}"),
                        top.join("lib").join(library),
                    )?;
                    self.packages.insert(name.clone());
                }
            }
        }
        for name in &self.packages {
            symlink(placeholder::of(name), top.join("to").join(name.as_str()))?;
        }
        Ok(())
    }
}

/// A directory stays named if the order of the run path decides who gets one of its names, or if
/// one of its libraries would notice that it was found through a link.
fn linkable_dirs(closure: &LibraryClosure<'_>) -> BTreeMap<String, Vec<String>> {
    let mut dirs = BTreeMap::new();
    let mut holders = HashMap::<String, BTreeSet<_>>::new();
    for dir in closure.library_dirs() {
        let Some((name, _)) = split_placeholder(&dir) else { continue };
        let on_disk = closure.on_disk(&dir).filter(|_| closure.is_there_at_run_time(&name));
        let Some(on_disk) = on_disk.and_then(|dir| dir.canonicalize().ok()) else { continue };
        let (mut libraries, mut is_linkable) = (Vec::new(), name != closure.action.recipe.name);
        for entry in closure.listing(&dir).iter() {
            let path = on_disk.join(entry);
            if path.is_dir() {
                is_linkable &= entry != "glibc-hwcaps";
                continue;
            }
            // A link into another package leads nowhere here, so it cannot be judged.
            let bytes = map_file(&path).ok();
            is_linkable &= bytes.is_some();
            if let Some(elf) = bytes.as_ref().and_then(|bytes| DynamicSection::of_any_cpu(bytes)) {
                is_linkable &= !minds_its_place(&elf);
                libraries.push(entry.clone());
                holders.entry(entry.clone()).or_default().insert(dir.clone());
            }
        }
        if is_linkable {
            dirs.insert(dir, libraries);
        }
    }
    let contested = holders.into_values().filter(|dirs| dirs.len() > 1).flatten();
    contested.for_each(|dir| _ = dirs.remove(&dir));
    dirs
}

/// Whether a library asks where it is, or looks for others anywhere but beside itself.
fn minds_its_place(elf: &DynamicSection<'_>) -> bool {
    elf.searches_around_itself()
        || ["dladdr", "dlinfo"]
            .iter()
            .any(|it| memchr::memmem::find(elf.strings, it.as_bytes()).is_some())
}
