//! Whether a cached object was compiled with a header that another would now hide.
//!
//! The names of unpacked and installed headers are in the cache's key. This covers the rest: files
//! that a build generates, and included files that do not look like headers.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsString,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::model::EPOCH;

const HEADER_ENDINGS: [&str; 13] =
    ["h", "hh", "hpp", "hxx", "h++", "cuh", "inc", "inl", "ipp", "tcc", "tpp", "def", "icc"];

/// Whether this file's name is in the cache's key.
pub fn is_header(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    match name.rsplit_once('.') {
        Some((_, ending)) => HEADER_ENDINGS.contains(&ending.to_ascii_lowercase().as_str()),
        // As in `<vector>` and `<Eigen/Core>`, but not `LICENSE`.
        None => name.contains(|c: char| c.is_ascii_lowercase()) && name != "Makefile",
    }
}

/// `depfile` lists what the cached compile read. Only under `writable` can a file be new.
pub(super) fn suspected(
    command: &[String],
    source: &Path,
    depfile: &Path,
    writable: &[String],
) -> bool {
    let Ok(listed) = std::fs::read_to_string(depfile) else { return true };
    let absolute = |path: &Path| std::path::absolute(path).unwrap_or_default();
    let read: BTreeSet<_> = prerequisites(&listed).iter().map(|path| absolute(path)).collect();
    let mut searched = vec![absolute(source).parent().map(Path::to_owned).unwrap_or_default()];
    searched.extend(search_path(command).into_iter().map(absolute));
    // `#include "…"` looks beside the file that says it, before anywhere else.
    let beside: BTreeSet<_> = read.iter().filter_map(|file| file.parent()).collect();
    let in_order = searched.iter().map(PathBuf::as_path).zip(0..);
    let mut holders = HashMap::<OsString, Vec<(&Path, usize)>>::new();
    for (dir, position) in beside.into_iter().map(|dir| (dir, 0)).chain(in_order) {
        if writable.iter().any(|base| dir.starts_with(base)) {
            for entry in dir.read_dir().into_iter().flatten().flatten() {
                holders.entry(entry.file_name()).or_default().push((dir, position));
            }
        }
    }
    let hides = |other: PathBuf| {
        let is_new = |found: std::fs::Metadata| {
            let in_key = found.mtime() == EPOCH as i64 && is_header(&other.to_string_lossy());
            found.is_file() && !in_key
        };
        !read.contains(&other) && other.metadata().is_ok_and(is_new)
    };
    let is_hidden = |(found_at, name): (usize, &Path)| {
        let dirs = name.iter().next().and_then(|top| holders.get(top)).into_iter().flatten();
        dirs.filter(|(_, position)| *position < found_at).any(|(dir, _)| hides(dir.join(name)))
    };
    read.iter().any(|file| spellings(file, &searched).any(is_hidden))
}

/// Each name by which `file` may have been included, with the position of its directory.
fn spellings<'a>(
    file: &'a Path,
    searched: &'a [PathBuf],
) -> impl Iterator<Item = (usize, &'a Path)> {
    let named = searched.iter().enumerate();
    let named =
        named.filter_map(move |(position, dir)| Some((position, file.strip_prefix(dir).ok()?)));
    // The compiler's own directories come last.
    let builtin = file.ancestors().skip(1).find(|dir| is_builtin(dir));
    let builtin = builtin.filter(|dir| !searched.iter().any(|named| named == dir));
    named.chain(builtin.and_then(|dir| Some((usize::MAX, file.strip_prefix(dir).ok()?))))
}

/// Whether a compiler would search `dir` unasked. conda-forge's GCC has no `VERSION` under `c++`.
fn is_builtin(dir: &Path) -> bool {
    let mut upwards = dir.iter().rev().map(|name| name.to_string_lossy());
    let (Some(name), Some(parent)) = (upwards.next(), upwards.next()) else { return false };
    let is_version = name.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    let in_cxx = parent == "c++" || upwards.next().is_some_and(|up| up == "c++");
    match &*name {
        "include" | "include-fixed" | "c++" => true,
        "backward" => in_cxx,
        target if target.contains("-linux") => in_cxx || parent == "include",
        _ => is_version && parent == "c++",
    }
}

/// The directories that the command names, in the order of the search.
fn search_path(command: &[String]) -> Vec<&Path> {
    let mut dirs = Vec::new();
    for flag in ["-iquote", "-I", "-isystem", "-idirafter"] {
        for (position, argument) in command.iter().enumerate() {
            match argument.strip_prefix(flag) {
                Some("") => dirs.extend(command.get(position + 1).map(Path::new)),
                Some(joined) => dirs.push(Path::new(joined)),
                None => {}
            }
        }
    }
    dirs
}

fn prerequisites(depfile: &str) -> Vec<PathBuf> {
    let joined = depfile.replace("\\\n", " ").replace("\\ ", "\0");
    let rule = joined.lines().next().and_then(|rule| rule.split_once(": "));
    let words = rule.map_or("", |(_, files)| files).split_whitespace();
    words.map(|word| word.replace('\0', " ").into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compilers_header_has_the_name_that_sources_give_it() {
        for (dir, name) in [
            ("/usr/include", "sys/select.h"),
            ("/usr/include/x86_64-linux-gnu", "bits/types.h"),
            ("/usr/include/c++/12", "bits/random.h"),
            ("/usr/include/x86_64-linux-gnu/c++/12", "bits/c++config.h"),
            ("/usr/include/c++/12/x86_64-redhat-linux", "bits/c++config.h"),
            ("/usr/include/c++/12/backward", "strstream"),
            ("/usr/include/c++/v1", "__random/seed_seq.h"),
            ("/gcc/12.3.0/include/c++", "vector"),
            ("/gcc/12.3.0/include/c++", "bits/random.h"),
            ("/gcc/12.3.0/include/c++/x86_64-conda-linux-gnu", "bits/c++config.h"),
            ("/gcc/12.3.0/include-fixed", "limits.h"),
        ] {
            let file = Path::new(dir).join(name);
            let spelt: Vec<_> = spellings(&file, &[]).collect();
            assert_eq!(spelt, [(usize::MAX, Path::new(name))], "{dir}");
        }
    }
}
