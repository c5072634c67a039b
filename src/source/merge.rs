//! Moves one source's files in among those of earlier ones. A link is followed only while it stays
//! inside the source directory.

use std::{
    io,
    path::{Component, Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};

use crate::{model::Diagnostic, sys::archive};

/// What macOS, Windows and old versions of tar add to an archive.
fn is_litter(name: &str) -> bool {
    [".DS_Store", "__MACOSX", "Thumbs.db", "desktop.ini", "pax_global_header"].contains(&name)
        || ["._", "PaxHeader", "@PaxHeader"].iter().any(|start| name.starts_with(start))
}

/// The directory in `dir`, if that is all that it holds but for litter.
pub fn lone_directory(dir: &Path) -> Result<Option<PathBuf>> {
    let mut entries = fs_err::read_dir(dir)?.collect::<io::Result<Vec<_>>>()?;
    entries.retain(|entry| !is_litter(&entry.file_name().to_string_lossy()));
    Ok(match &entries[..] {
        [only] if only.file_type()?.is_dir() => Some(only.path()),
        _ => None,
    })
}

/// Moves `from`, a directory's content or one file under `top`, into the directory `into` of `root`.
pub fn merge(top: &Path, from: &str, root: &Path, into: &str) -> Result<()> {
    let taken = locate(top, Path::new(from))?;
    if !taken.exists() {
        bail!(missing_subtree(top, from));
    }
    let root = fs_err::canonicalize(root)?;
    let dir = make_dirs(&root, Path::new(into))?;
    if taken.is_dir() {
        return merge_dirs(&taken, &dir, &root);
    }
    merge_entry(&taken, &dir.join(Path::new(from).file_name().unwrap_or_default()), &root)
}

fn missing_subtree(top: &Path, from: &str) -> Diagnostic {
    let entries = fs_err::read_dir(top).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.map(|it| it.file_name().display().to_string()).collect();
    names.sort();
    names.truncate(20);
    Diagnostic::error(format!("it has no `{from}`"))
        .note("its top holds", names.join(", "))
        .help("`from` starts below an archive's lone top directory")
}

fn merge_dirs(new: &Path, dir: &Path, root: &Path) -> Result<()> {
    let names = fs_err::read_dir(new)?.map(|entry| Ok(entry?.file_name()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    // Two names can lead to one place through a link, and then their order decides.
    names.sort();
    names.iter().try_for_each(|name| merge_entry(&new.join(name), &dir.join(name), root))
}

fn merge_entry(new: &Path, place: &Path, root: &Path) -> Result<()> {
    let Ok(old) = place.symlink_metadata() else { return Ok(fs_err::rename(new, place)?) };
    let name = place.strip_prefix(root)?;
    if fs_err::symlink_metadata(new)?.is_dir() {
        let dir = locate(root, name)?;
        ensure!(dir.is_dir(), "its directory {name:?} is a file in an earlier source");
        return merge_dirs(new, &dir, root);
    }
    if old.is_dir() {
        // An archive of a git repository has an empty directory for each submodule.
        let removed = fs_err::remove_dir(place).ok();
        removed
            .with_context(|| format!("its file {name:?} is a directory in an earlier source"))?;
    }
    Ok(fs_err::rename(new, place)?)
}

/// The real place of `relative` under `root`, which need not exist. It is never outside `root`.
pub fn locate(root: &Path, relative: &Path) -> Result<PathBuf> {
    let root = fs_err::canonicalize(root)?;
    let mut path = root.clone();
    for component in relative.components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::CurDir => continue,
            _ => bail!("{relative:?} leaves the source directory"),
        }
        if path.is_symlink() {
            let link = path.strip_prefix(&root)?;
            let real = path.canonicalize().ok().filter(|real| real.starts_with(&root));
            path = real.with_context(|| {
                format!("the link {link:?} leads to nothing inside the source directory")
            })?;
        }
    }
    Ok(path)
}

/// As [`locate`], and makes that directory.
pub fn make_dirs(root: &Path, relative: &Path) -> Result<PathBuf> {
    let dir = locate(root, relative)?;
    let missing: Vec<_> = dir.ancestors().take_while(|dir| !dir.is_dir()).collect();
    missing.into_iter().rev().try_for_each(archive::create_dir)?;
    Ok(dir)
}

/// The place for the file `relative`, whose directory now exists.
pub fn make_parents(root: &Path, relative: &Path) -> Result<PathBuf> {
    let (parent, name) = split(relative)?;
    Ok(make_dirs(root, parent)?.join(name))
}

/// As [`locate`], but the last component is not followed.
pub fn locate_entry(root: &Path, relative: &Path) -> Result<PathBuf> {
    let (parent, name) = split(relative)?;
    Ok(locate(root, parent)?.join(name))
}

fn split(relative: &Path) -> Result<(&Path, &std::ffi::OsStr)> {
    let parts = relative.parent().zip(relative.file_name());
    parts.with_context(|| format!("{relative:?} is not the name of a file"))
}
