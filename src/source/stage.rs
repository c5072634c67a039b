//! Makes a build's source directory from a recipe's sources.

use std::{
    fs::Permissions,
    io::{self, Seek},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result, bail};
use fs_err::File;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};

use super::{Fetcher, conda_prefix, merge};
use crate::{
    model::{
        ContentDigest, Diagnostic, Download, LocalFile, LocalKind, Recipe, Source, SourceOrigin,
    },
    sys::archive::{self, ArchiveFormat, UnpackLimits},
};

/// The time of every source file, 2000-01-01T00:00:00Z. Zip files cannot hold one before 1980.
use crate::model::EPOCH;

/// Gives `dir`, and everything in it, the time [`EPOCH`].
pub fn fix_times(dir: &Path) -> Result<()> {
    let time = Timespec { tv_sec: EPOCH as i64, tv_nsec: 0 };
    let times = Timestamps { last_access: time, last_modification: time };
    for entry in walkdir::WalkDir::new(dir) {
        let entry = entry?;
        rustix::fs::utimensat(CWD, entry.path(), &times, AtFlags::SYMLINK_NOFOLLOW)
            .with_context(|| format!("cannot set the time of {}", entry.path().display()))?;
    }
    Ok(())
}

impl Fetcher {
    /// Merges the recipe's sources, in order, into the existing `dir`, and fetches any that the
    /// cache lacks. `prefix` replaces conda's placeholder in text files. No patch is applied.
    pub fn stage(&self, recipe: &Recipe, dir: &Path, prefix: &str) -> Result<()> {
        fs_err::set_permissions(dir, Permissions::from_mode(0o755))?;
        recipe.sources.iter().try_for_each(|source| self.stage_source(source, dir, prefix))
    }

    /// As [`Self::stage`], for one source.
    pub fn stage_source(&self, source: &Source, dir: &Path, prefix: &str) -> Result<()> {
        // Inside `dir`, so that merging is renaming.
        let scratch = tempfile::Builder::new().prefix(".gpudist-unpack-").tempdir_in(dir)?;
        let files = scratch.path().join("files");
        archive::create_dir(&files)?;
        let (name, format) = match &source.origin {
            SourceOrigin::Download(download) => {
                let (name, format) = (download.file_name(), download.format());
                place(self.fetch_file(download)?, name, format, &files)?;
                (name.to_owned(), format)
            }
            SourceOrigin::Git { urls, commit, submodules } => {
                place(self.fetch_commit(urls, commit, *submodules)?, commit, Some("tar"), &files)?;
                (format!("commit {commit}"), None)
            }
            SourceOrigin::Local { path, files: listed } => {
                (path.display().to_string(), place_local(path, listed, &files)?)
            }
        };
        if format == Some("conda") {
            let home = match (source.from.as_str(), source.into.as_str()) {
                ("", into) if !into.is_empty() => format!("{prefix}/{into}"),
                _ => prefix.to_owned(),
            };
            conda_prefix::replace(&files, &home)
                .with_context(|| format!("cannot unpack {name}"))?;
        }
        let top = if format == Some("archive") { merge::lone_directory(&files)? } else { None };
        merge::merge(&top.unwrap_or(files), &source.from, dir, &source.into)
            .with_context(|| format!("cannot take {name}"))?;
        Ok(scratch.close()?)
    }
}

/// Unpacks `file` into `dir`, or copies it there if it has no `format`.
fn place(mut file: File, name: &str, format: Option<&str>, dir: &Path) -> Result<()> {
    let format = match format {
        Some("conda") => ArchiveFormat::Conda,
        Some("deb") => ArchiveFormat::Deb,
        Some(_) => ArchiveFormat::Plain,
        None if matches!(name, "" | "." | "..") => {
            bail!("a source's address must end in a file name")
        }
        None => {
            io::copy(file.file_mut(), &mut archive::create_file(&dir.join(name), false)?)?;
            return Ok(());
        }
    };
    archive::unpack(file, format, dir, UnpackLimits::default())
        .with_context(|| format!("cannot unpack {name}"))
}

/// Copies exactly the files that were hashed. A source that is one archive is unpacked, and its
/// format returned.
fn place_local(path: &Path, listed: &[LocalFile], dir: &Path) -> Result<Option<&'static str>> {
    let is_dir = path.is_dir();
    for LocalFile { path: name, kind } in listed {
        let original = if is_dir { path.join(name) } else { path.into() };
        let copy = merge::make_parents(dir, Path::new(name))?;
        let (sha256, executable) = match kind {
            LocalKind::File { sha256, executable } => (sha256, *executable),
            LocalKind::Link { target } => {
                fs_err::os::unix::fs::symlink(target, copy)?;
                continue;
            }
        };
        io::copy(File::open(&original)?.file_mut(), &mut archive::create_file(&copy, executable)?)?;
        let mut file = File::open(&copy)?;
        if ContentDigest::of_reader(&mut file)? != *sha256 {
            bail!(changed_since_planning(&original));
        }
        if let (Some(format), 1) = (Download::format_of(name), listed.len())
            && !name.contains('/')
        {
            fs_err::remove_file(&copy)?;
            file.rewind()?;
            place(file, name, Some(format), dir)?;
            return Ok(Some(format));
        }
    }
    Ok(None)
}

pub(super) fn changed_since_planning(path: &Path) -> Diagnostic {
    Diagnostic::error(format!("{} changed after the build was planned", path.display()))
        .help("run the command again")
}
