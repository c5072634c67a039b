//! The libraries that a program needs only through others.
//!
//! The loader looks for each along the run path of the library that needs it, and so fails in many
//! directories. A program that names them all itself has them found at once, in its directory of links.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
};

use super::{
    closure::{LibraryClosure, split_placeholder},
    elf::{DynamicSection, map_file},
};
use crate::model::libraries::{is_of_compiler, is_of_glibc};

/// The look-ups in so many directories are too few to change a program for.
const FEW_DIRS: usize = 4;

/// Those of `file`, whose run path is `entries`, in the order in which the loader takes them. That
/// order decides between equal symbols, so the list ends before the first that is in any doubt.
pub fn libraries(
    closure: &LibraryClosure<'_>,
    file: &Path,
    entries: &[String],
    direct: &[&str],
) -> Vec<String> {
    if entries.len() <= FEW_DIRS {
        return Vec::new();
    }
    let dirs: BTreeSet<_> = entries.iter().map(|entry| closure.expand(entry, file)).collect();
    let mut holders = HashMap::<String, Vec<&String>>::new();
    for dir in &dirs {
        let is_there = split_placeholder(dir).is_some_and(|it| closure.is_there_at_run_time(&it.0));
        for name in closure.listing(dir).iter().filter(|name| is_there && name.contains(".so")) {
            holders.entry(name.clone()).or_default().push(dir);
        }
    }
    let comes_with_host = |library: &str| {
        is_of_glibc(library) || closure.action.host_toolchain && is_of_compiler(library)
    };
    let mut order: Vec<String> = direct.iter().map(|&library| library.into()).collect();
    let (mut known, mut used): (BTreeSet<_>, _) =
        (order.iter().cloned().collect(), BTreeSet::new());
    let mut next = 0;
    'search: while let Some(library) = order.get(next).cloned() {
        next += 1;
        let Some([dir]) = holders.get(&library).map(Vec::as_slice) else {
            if comes_with_host(&library) {
                continue;
            }
            break;
        };
        let bytes = closure.on_disk(&format!("{dir}/{library}")).and_then(|it| map_file(&it).ok());
        let elf = bytes.as_deref().and_then(DynamicSection::of_any_cpu);
        let Some(elf) = elf.filter(|elf| elf.run_path().into_iter().all(is_usual)) else { break };
        for needed in elf.needed().into_iter().filter(|it| known.insert((*it).into())) {
            match holders.get(needed).map(Vec::as_slice) {
                Some([dir]) => _ = used.insert(*dir),
                // It is loaded before all others.
                None if needed.starts_with("ld-linux") => continue,
                None if comes_with_host(needed) => {}
                _ => break 'search,
            }
            order.push(needed.into());
        }
    }
    if used.len() > FEW_DIRS { order.split_off(direct.len()) } else { Vec::new() }
}

/// Whether a run path's entry is no directory for private copies of libraries. Only its end counts,
/// since the file may have been relocated.
fn is_usual(entry: &str) -> bool {
    let last = entry.trim_end_matches(['/', '.']).rsplit('/').next();
    matches!(last, Some("lib" | "lib64")) || ["$ORIGIN", "$ORIGIN/", "$ORIGIN/."].contains(&entry)
}
