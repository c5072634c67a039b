//! One package of a solution, fetched and read.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};

use super::{
    lock::{LockedFile, LockedPackage},
    uv::Uv,
    wanted::Wanted,
};
use crate::{
    finish::runpath::elf::{DynamicSection, map_file},
    model::{
        Address, ContentDigest, Diagnostic, Download, Source, SourceOrigin, System, Version, path,
    },
    ops::add::new_spec::SourceKeys,
    source::{Fetcher, python_project::PythonProject},
    spec::template::literal,
    sys::files,
};

pub struct PinnedPackage {
    pub version: Version,
    pub system: System,
    pub source: SourceKeys,
    /// Where the project is in its source.
    pub subdir: Option<String>,
    pub project: PythonProject,
    /// The shared libraries that a wheel holds, and those that it needs beside them.
    pub bundled: BTreeSet<String>,
    pub needed: BTreeSet<String>,
}

pub struct Pinner<'a> {
    pub fetcher: &'a Fetcher,
    pub uv: &'a Uv,
    pub wanted: &'a Wanted,
    pub stack_dir: &'a Path,
}

impl Pinner<'_> {
    pub fn pin(&self, locked: &LockedPackage) -> Result<PinnedPackage> {
        let unpacked = tempfile::tempdir_in(self.uv.dir())?;
        let (mut dir, mut subdir, mut system) =
            (PathBuf::from(unpacked.path()), None, System::Python);
        let source = if let Some(git) = &locked.vcs {
            let (url, commit) = (Address::from(git.url.as_str()), git.commit_id.clone());
            let keys = vec![
                ("git", literal(url.public()).into()),
                ("commit", commit.as_str().into()),
                ("submodules", true.into()),
            ];
            let urls = vec![self.uv.with_login(url.expose())];
            self.unpack(SourceOrigin::Git { urls, commit, submodules: true }, &dir)?;
            subdir.clone_from(&git.subdirectory);
            keys
        } else if let Some(directory) = &locked.directory {
            dir = files::resolve(&self.uv.dir().join(&directory.path))?;
            let relative = path::relative(&files::resolve(self.stack_dir)?, &dir);
            vec![("path", literal(&relative.to_string_lossy()).into())]
        } else {
            let file = self.choose(locked)?;
            let (download, keys) = self.download(file, locked.archive.is_some())?;
            self.unpack(SourceOrigin::Download(download), &dir)?;
            subdir.clone_from(&file.subdirectory);
            system = if file.name().ends_with(".whl") { System::Wheel } else { system };
            keys
        };
        let (project, (bundled, needed)) = match system {
            System::Wheel => (PythonProject::of_wheel(&dir)?, libraries(&dir)?),
            _ => (
                PythonProject::of_source(&dir.join(subdir.as_deref().unwrap_or("")))?,
                Default::default(),
            ),
        };
        let version = locked.version.as_deref().or(project.metadata.get("Version")).unwrap_or("");
        let version = spec_version(version).map_err(|why| anyhow!(why))?;
        Ok(PinnedPackage { version, system, source, subdir, project, bundled, needed })
    }

    /// What the source of a held spec says of itself.
    pub fn read(&self, source: &Source, system: Option<System>) -> Result<PythonProject> {
        let unpacked = tempfile::tempdir_in(self.uv.dir())?;
        self.fetcher.stage_source(source, unpacked.path(), "")?;
        match system {
            Some(System::Python) => PythonProject::of_source(unpacked.path()),
            _ => PythonProject::of_wheel(unpacked.path()),
        }
    }

    fn unpack(&self, origin: SourceOrigin, dir: &Path) -> Result<()> {
        self.fetcher.stage_source(&Source::whole(origin), dir, "")
    }

    fn choose<'a>(&self, locked: &'a LockedPackage) -> Result<&'a LockedFile> {
        let allowed = self.wanted.checksums.get(&locked.name());
        // One whose checksum the index does not give is judged once it is here.
        let may_fit = |file: &&LockedFile| {
            allowed
                .zip(file.hashes.sha256.as_ref())
                .is_none_or(|(allowed, own)| allowed.contains(own))
        };
        let names = || locked.files().map(LockedFile::name).collect::<Vec<_>>().join(", ");
        Ok(locked.files().find(may_fit).ok_or_else(|| unlisted_checksum(&names()))?)
    }

    /// Fetches `file`. Its spec names an address only where pip, as it is set up here, would not find it.
    fn download(&self, file: &LockedFile, is_by_address: bool) -> Result<(Download, SourceKeys)> {
        let (name, address) = (file.name(), self.uv.with_login(&file.address(self.uv.dir())));
        let listed = file.hashes.sha256.as_deref().map(str::parse::<ContentDigest>);
        let listed = listed.transpose().ok().context("the index gives a checksum that is none")?;
        let mut download = Download {
            sha256: listed.unwrap_or(ContentDigest([0; 32])),
            urls: vec![address.clone()],
            conda: None,
            pypi: (!is_by_address).then(|| name.clone()),
            debian: None,
        };
        if listed.is_none() {
            download.sha256 = self.fetcher.pin(&download)?;
        }
        let pip_has_it = || {
            let by_name = Download { urls: Vec::new(), ..download.clone() };
            self.fetcher.pin(&by_name).is_ok_and(|found| found == download.sha256)
        };
        let place = match !is_by_address && (!self.wanted.names_an_index || pip_has_it()) {
            true => ("pypi", name.as_str().into()),
            false => ("url", literal(address.public()).into()),
        };
        let keys = vec![place, ("sha256", download.sha256.to_string().into())];
        Ok((download, keys))
    }
}

impl PinnedPackage {
    /// Refuses it unless its checksum is among `allowed`.
    pub fn check_checksum(&self, allowed: &BTreeSet<String>) -> Result<(), Diagnostic> {
        let value =
            |at: usize| self.source.get(at).and_then(|(_, value)| value.as_str()).unwrap_or("");
        let has_checksum = self.source.iter().any(|(key, _)| *key == "sha256");
        match !has_checksum || allowed.contains(value(1)) {
            true => Ok(()),
            false => Err(unlisted_checksum(value(0))),
        }
    }
}

/// A spec's version has no place for an epoch, as in `1!2.0`.
pub fn spec_version(version: &str) -> Result<Version, String> {
    version.rsplit('!').next().unwrap_or(version).parse()
}

fn unlisted_checksum(files: &str) -> Diagnostic {
    Diagnostic::error("no file that fits the stack has one of the checksums that were given")
        .note("fits", files)
        .help("if the index is to be trusted, lock the requirements again for the stack's Python")
}

/// The names of the shared objects under `dir`, and of the other libraries that those need.
fn libraries(dir: &Path) -> Result<(BTreeSet<String>, BTreeSet<String>)> {
    let (mut bundled, mut needed) = (BTreeSet::new(), BTreeSet::new());
    for entry in walkdir::WalkDir::new(dir) {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy();
        let may_be_elf = name.contains(".so") || !name.contains('.');
        if may_be_elf && entry.file_type().is_file() {
            let bytes = map_file(entry.path())?;
            if let Some(section) = DynamicSection::of_any_cpu(&bytes) {
                needed.extend(section.needed().into_iter().map(String::from));
                bundled.insert(name.into_owned());
            }
        }
    }
    needed.retain(|library| !bundled.contains(library));
    Ok((bundled, needed))
}
