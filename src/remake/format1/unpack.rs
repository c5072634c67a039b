//! A recipe's sources and patches, as one directory.

use std::{
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use fs_err::File;
use serde_json::Value;

use crate::{
    model::{Download, LocalFile, LocalKind, Patch, Recipe, Source, SourceFormat, SourceOrigin},
    source::{self, Fetcher},
    sys::archive::{self, ArchiveFormat, UnpackLimits},
};

#[derive(Clone, Copy, PartialEq)]
enum Packaging {
    Conda,
    Wheel,
    Deb,
    /// A tar or zip file, whose lone top directory is dropped.
    Archive,
}

fn packaging_of(file_name: &str) -> Option<Packaging> {
    let archives = ".tar .tar.gz .tgz .tar.xz .txz .tar.bz2 .tbz2 .tbz .tar.zst .tzst .zip";
    let name = file_name.to_ascii_lowercase();
    let endings = [
        (".conda", Packaging::Conda),
        (".whl", Packaging::Wheel),
        (".deb", Packaging::Deb),
        (archives, Packaging::Archive),
    ];
    let found = endings.iter().find(|(ends, _)| ends.split(' ').any(|end| name.ends_with(end)));
    found.map(|(_, packaging)| *packaging)
}

/// What the spec's `format` says, which no recipe of 0.1.0 has.
fn named_packaging(source: &Source) -> Option<Option<Packaging>> {
    source.format.map(|format| match format {
        SourceFormat::Archive => Some(Packaging::Archive),
        SourceFormat::Conda => Some(Packaging::Conda),
        SourceFormat::Wheel => Some(Packaging::Wheel),
        SourceFormat::Deb => Some(Packaging::Deb),
        SourceFormat::File => None,
    })
}

fn file_name(download: &Download) -> String {
    let registry = download.conda.iter().chain(&download.pypi).chain(&download.debian).take(1);
    let addresses = registry.cloned().chain(download.urls.iter().map(ToString::to_string));
    let name = |address: String| {
        let path = address.split(['?', '#']).next().unwrap_or_default();
        path.rsplit('/').next().unwrap_or_default().to_owned()
    };
    let names: Vec<_> = addresses.map(name).collect();
    let packaged = names.iter().find(|name| packaging_of(name).is_some());
    packaged.or(names.first()).cloned().unwrap_or_default()
}

/// Fills the empty directory `dir`. `prefix` takes the place of conda's placeholder.
pub fn unpack(recipe: &Recipe, fetcher: &Fetcher, dir: &Path, prefix: &str) -> Result<()> {
    let dir = fs_err::canonicalize(dir)?;
    for (number, source) in (1..).zip(&recipe.sources) {
        add_source(source, fetcher, &dir, prefix)
            .with_context(|| format!("cannot unpack its source {number}"))?;
    }
    for patch in &recipe.patches {
        source::apply_patch(&Patch { strip: patch.strip.or(Some(1)), ..patch.clone() }, &dir)?;
    }
    source::fix_times(&dir)
}

fn add_source(source: &Source, fetcher: &Fetcher, dir: &Path, prefix: &str) -> Result<()> {
    let scratch = tempfile::tempdir_in(dir)?;
    let mut top = scratch.path().join("files");
    archive::create_dir(&top)?;
    let packaging = match &source.origin {
        SourceOrigin::Download(download) => {
            let name = file_name(download);
            let packaging = download.conda.as_ref().map(|_| Packaging::Conda);
            let packaging = named_packaging(source).unwrap_or(packaging.or(packaging_of(&name)));
            let mut file = fetcher.open(source)?;
            match packaging {
                Some(packaging) => extract(file, packaging, &top)?,
                None => {
                    _ = io::copy(&mut file, &mut archive::create_file(&top.join(name), false)?)?
                }
            }
            packaging
        }
        SourceOrigin::Git { .. } => {
            extract(fetcher.open(source)?, Packaging::Archive, &top).map(|()| None)?
        }
        SourceOrigin::Local { path, files } => copy_local(source, path, files, &top)?,
    };
    match packaging {
        Some(Packaging::Conda) if source.from.is_empty() && !source.into.is_empty() => {
            relocate_conda(&top, &format!("{prefix}/{}", source.into))?;
        }
        Some(Packaging::Conda) => relocate_conda(&top, prefix)?,
        Some(Packaging::Archive) => {
            if let [only] = &fs_err::read_dir(&top)?.take(2).collect::<io::Result<Vec<_>>>()?[..]
                && only.file_type()?.is_dir()
            {
                top = only.path();
            }
        }
        _ => {}
    }
    let (taken, into) = (within(&top, &top.join(&source.from))?, make_dirs(dir, &source.into)?);
    match Path::new(&source.from).file_name().filter(|_| !taken.is_dir()) {
        Some(name) => merge(&taken, &into.join(name), dir),
        None => merge(&taken, &into, dir),
    }
}

fn extract(file: File, packaging: Packaging, dir: &Path) -> Result<()> {
    let format = match packaging {
        Packaging::Conda => ArchiveFormat::Conda,
        Packaging::Deb => ArchiveFormat::Deb,
        Packaging::Wheel | Packaging::Archive => ArchiveFormat::Plain,
    };
    archive::unpack(file, format, dir, UnpackLimits::default())
}

/// A source that is one archive and nothing else is unpacked.
fn copy_local(
    source: &Source,
    path: &Path,
    files: &[LocalFile],
    dir: &Path,
) -> Result<Option<Packaging>> {
    for LocalFile { path: name, kind } in files {
        let original = if path.is_dir() { path.join(name) } else { path.into() };
        let (parent, last) = name.rsplit_once('/').unwrap_or(("", name));
        let copy = make_dirs(dir, parent)?.join(last);
        let by_name = packaging_of(name).filter(|_| files.len() == 1 && parent.is_empty());
        match (kind, named_packaging(source).unwrap_or(by_name)) {
            (LocalKind::Link { target }, _) => fs_err::os::unix::fs::symlink(target, copy)?,
            (LocalKind::File { .. }, Some(packaging)) => {
                return extract(File::open(original)?, packaging, dir).map(|()| Some(packaging));
            }
            (LocalKind::File { executable, .. }, None) => {
                io::copy(
                    &mut File::open(original)?,
                    &mut archive::create_file(&copy, *executable)?,
                )?;
            }
        }
    }
    Ok(None)
}

/// Writes `prefix` into the text files that conda lists, and drops its `info` directory.
fn relocate_conda(dir: &Path, prefix: &str) -> Result<()> {
    for [placeholder, mode, path] in conda_listing(dir)? {
        let path = dir.join(path);
        if placeholder.is_empty() || mode == "binary" || path.is_symlink() {
            continue;
        }
        let path = within(dir, &path)?;
        let (old, mut new, mut done) = (fs_err::read(&path)?, Vec::new(), 0);
        for start in memchr::memmem::find_iter(&old, &placeholder) {
            new.extend([&old[done..start], prefix.as_bytes()].concat());
            done = start + placeholder.len();
        }
        fs_err::write(path, [&new, &old[done..]].concat())?;
    }
    if dir.join("info").exists() {
        fs_err::remove_dir_all(dir.join("info"))?;
    }
    Ok(())
}

/// Each file's placeholder, mode and path.
fn conda_listing(dir: &Path) -> Result<Vec<[String; 3]>> {
    let (paths, older) = (dir.join("info/paths.json"), dir.join("info/has_prefix"));
    if paths.exists() {
        let listing: Value = serde_json::from_slice(&fs_err::read(paths)?)?;
        let keys = ["prefix_placeholder", "file_mode", "_path"];
        let entry = |file: &Value| keys.map(|key| file[key].as_str().unwrap_or_default().into());
        return Ok(listing["paths"].as_array().into_iter().flatten().map(entry).collect());
    }
    let lines = if older.exists() { fs_err::read_to_string(older)? } else { String::new() };
    let entry = |line: &str| match &shlex::split(line)?[..] {
        [path] => Some(["/opt/anaconda1anaconda2anaconda3", "text", path].map(String::from)),
        words => words.to_vec().try_into().ok(),
    };
    Ok(lines.lines().filter_map(entry).collect())
}

/// The real place of the existing `path`, which must be under `top`.
fn within(top: &Path, path: &Path) -> Result<PathBuf> {
    let real = fs_err::canonicalize(path)?;
    ensure!(real.starts_with(top), "{} leads out of the sources", path.display());
    Ok(real)
}

fn make_dirs(top: &Path, relative: &str) -> Result<PathBuf> {
    Path::new(relative).iter().try_fold(top.to_owned(), |dir, name| {
        if dir.join(name).symlink_metadata().is_err() {
            archive::create_dir(&dir.join(name))?;
        }
        within(top, &dir.join(name))
    })
}

/// Moves `new` to `place`, under `top`. A file replaces an earlier one, and directories merge.
fn merge(new: &Path, place: &Path, top: &Path) -> Result<()> {
    let Ok(old) = place.symlink_metadata() else { return Ok(fs_err::rename(new, place)?) };
    if fs_err::symlink_metadata(new)?.is_dir() {
        let names = fs_err::read_dir(new)?.map(|entry| Ok(entry?.file_name()));
        let (mut names, dir) = (names.collect::<io::Result<Vec<_>>>()?, within(top, place)?);
        names.sort();
        return names.iter().try_for_each(|name| merge(&new.join(name), &dir.join(name), top));
    }
    if old.is_dir() {
        fs_err::remove_dir(place)?;
    }
    Ok(fs_err::rename(new, place)?)
}
