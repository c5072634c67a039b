//! Makes a build's source directory from a recipe's sources.

use std::{
    fs::Permissions,
    io::{self, Seek},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result, bail};
use fs_err::File;

use super::{Fetcher, conda_prefix, conda_python, merge};
use crate::{
    model::{
        CONDA_PREFIX, ContentDigest, Diagnostic, EPOCH, LocalFile, LocalKind, Recipe, Source,
        SourceFormat, SourceOrigin, System,
    },
    sys::{
        archive::{self, ArchiveFormat, UnpackLimits},
        files,
    },
};

/// Gives `dir`, and everything in it, the time [`EPOCH`].
pub fn fix_times(dir: &Path) -> Result<()> {
    walkdir::WalkDir::new(dir)
        .into_iter()
        .try_for_each(|entry| files::set_time(entry?.path(), EPOCH as i64, 0))
}

impl Fetcher {
    /// Merges the recipe's sources, in order, into the existing `dir`, and fetches any that the
    /// cache lacks. `prefix` replaces conda's placeholder. No patch is applied.
    pub fn stage(&self, recipe: &Recipe, dir: &Path, prefix: &str) -> Result<()> {
        fs_err::set_permissions(dir, Permissions::from_mode(0o755))?;
        recipe.sources.iter().try_for_each(|it| self.merge_source(it, dir, prefix, Some(recipe)))
    }

    /// A download's file, or a commit's files as a tar file.
    pub fn open(&self, source: &Source) -> Result<File> {
        match &source.origin {
            SourceOrigin::Download(download) => self.fetch_file(download),
            SourceOrigin::Git { urls, commit, submodules } => {
                self.fetch_commit(urls, commit, *submodules)
            }
            SourceOrigin::Local { path, .. } => Ok(File::open(path)?),
        }
    }

    /// As [`Self::stage`], for one source.
    pub fn stage_source(&self, source: &Source, dir: &Path, prefix: &str) -> Result<()> {
        self.merge_source(source, dir, prefix, None)
    }

    fn merge_source(
        &self,
        source: &Source,
        dir: &Path,
        prefix: &str,
        recipe: Option<&Recipe>,
    ) -> Result<()> {
        // Inside `dir`, so that merging is renaming.
        let scratch = tempfile::Builder::new().prefix(".gpudist-unpack-").tempdir_in(dir)?;
        let files = scratch.path().join("files");
        archive::create_dir(&files)?;
        let (name, format) = match &source.origin {
            SourceOrigin::Download(download) => {
                let (name, mut file) = (download.file_name(), self.fetch_file(download)?);
                let format = format_of(&mut file, source.format.or(download.format()))?;
                place(file, name, format, &files)?;
                (name.to_owned(), format)
            }
            SourceOrigin::Git { urls, commit, submodules } => {
                let packed = self.fetch_commit(urls, commit, *submodules)?;
                place(packed, commit, SourceFormat::Archive, &files)?;
                (format!("commit {commit}"), SourceFormat::File)
            }
            SourceOrigin::Local { path, files: listed } => {
                (path.display().to_string(), place_local(path, listed, source.format, &files)?)
            }
        };
        if format == SourceFormat::Conda {
            let installs = recipe.is_some_and(|it| it.system == Some(System::Conda));
            // A compiler finds its parts from its own path, and they are too large to store twice.
            let in_binaries = recipe.is_none_or(|it| it.toolchain.is_none());
            let home = match (source.from.as_str(), source.into.as_str()) {
                _ if installs => format!("{prefix}/{CONDA_PREFIX}"),
                ("", into) if !into.is_empty() => format!("{prefix}/{into}"),
                _ => prefix.to_owned(),
            };
            installs
                .then(|| conda_python::write_entry_points(&files, &home))
                .transpose()
                .and_then(|_| conda_prefix::replace(&files, &home, in_binaries))
                .with_context(|| format!("cannot unpack {name}"))?;
        }
        let top =
            if format == SourceFormat::Archive { merge::lone_directory(&files)? } else { None };
        merge::merge(&top.unwrap_or(files), &source.from, dir, &source.into)
            .with_context(|| format!("cannot take {name}"))?;
        Ok(scratch.close()?)
    }
}

/// Of files whose format is not `named`, only tar files are unpacked. Many zip files are meant to
/// stay whole, such as jars and saved models.
fn format_of(file: &mut File, named: Option<SourceFormat>) -> Result<SourceFormat> {
    file.rewind()?;
    let format = named.unwrap_or_else(|| match archive::is_tar(&mut *file) {
        true => SourceFormat::Archive,
        false => SourceFormat::File,
    });
    file.rewind()?;
    Ok(format)
}

/// Unpacks `file` into `dir`, or copies it there.
fn place(mut file: File, name: &str, format: SourceFormat, dir: &Path) -> Result<()> {
    let format = match format {
        SourceFormat::Conda => ArchiveFormat::Conda,
        SourceFormat::Deb => ArchiveFormat::Deb,
        SourceFormat::Archive | SourceFormat::Wheel => ArchiveFormat::Plain,
        SourceFormat::File if matches!(name, "" | "." | "..") => {
            bail!("a source's address must end in a file name")
        }
        SourceFormat::File => {
            io::copy(file.file_mut(), &mut archive::create_file(&dir.join(name), false)?)?;
            return Ok(());
        }
    };
    archive::unpack(file, format, dir, UnpackLimits::default())
        .with_context(|| format!("cannot unpack {name}"))
}

/// Copies exactly the files that were hashed. A source that is one archive is unpacked.
fn place_local(
    path: &Path,
    listed: &[LocalFile],
    named: Option<SourceFormat>,
    dir: &Path,
) -> Result<SourceFormat> {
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
        if listed.len() == 1 && (named.is_some() || !name.contains('/')) {
            let format = format_of(&mut file, named.or(SourceFormat::of_name(name)))?;
            if format != SourceFormat::File {
                // NFS would keep a removed file among the unpacked ones, since it is open.
                fs_err::rename(&copy, dir.with_file_name("archive"))?;
                place(file, name, format, dir)?;
            }
            return Ok(format);
        }
    }
    Ok(SourceFormat::File)
}

pub(super) fn changed_since_planning(path: &Path) -> Diagnostic {
    Diagnostic::error(format!("{} changed after the build was planned", path.display()))
        .help("run the command again")
}
