//! pylock.toml (PEP 751), in which uv gives its solution, and in which a user may give theirs.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use toml::Spanned;

use crate::{
    model::{Registry, WheelName},
    sys::http::file_url,
};

#[derive(Deserialize)]
pub struct Lock {
    #[serde(default)]
    pub packages: Vec<Spanned<LockedPackage>>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct LockedPackage {
    name: String,
    /// A directory has none.
    pub version: Option<String>,
    marker: Option<String>,
    pub vcs: Option<Repository>,
    pub directory: Option<Directory>,
    /// A file that was asked for by its address.
    pub archive: Option<LockedFile>,
    sdist: Option<LockedFile>,
    #[serde(default)]
    wheels: Vec<LockedFile>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Repository {
    pub url: String,
    pub commit_id: String,
    pub subdirectory: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Directory {
    pub path: PathBuf,
}

#[derive(Clone, Debug, Deserialize)]
pub struct LockedFile {
    url: Option<String>,
    path: Option<PathBuf>,
    pub subdirectory: Option<String>,
    #[serde(default)]
    pub hashes: Hashes,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Hashes {
    pub sha256: Option<String>,
}

impl LockedPackage {
    pub fn name(&self) -> String {
        Registry::Pypi.normalize(&self.name)
    }

    /// Those that an installer would take first come first.
    pub fn files(&self) -> impl Iterator<Item = &LockedFile> {
        let mut wheels: Vec<_> = self.wheels.iter().collect();
        wheels.sort_by_cached_key(|wheel| std::cmp::Reverse(specificity(&wheel.name())));
        self.archive.iter().chain(wheels).chain(&self.sdist)
    }

    /// The requirement that only this package meets. `dir` holds the lock.
    pub fn requirement(&self, dir: &Path) -> String {
        let part = |subdirectory: &Option<String>| {
            subdirectory.as_ref().map_or(String::new(), |it| format!("#subdirectory={it}"))
        };
        let pin = match (&self.vcs, &self.directory, &self.archive, &self.version) {
            (Some(git), ..) => {
                format!(" @ git+{}@{}{}", git.url, git.commit_id, part(&git.subdirectory))
            }
            (_, Some(directory), ..) => format!(" @ {}", file_url(&dir.join(&directory.path))),
            (.., Some(file), _) => format!(" @ {}{}", file.address(dir), part(&file.subdirectory)),
            (.., Some(version)) => format!("=={version}"),
            _ => String::new(),
        };
        let marker = self.marker.as_ref().map_or(String::new(), |marker| format!(" ; {marker}"));
        format!("{}{pin}{marker}", self.name)
    }
}

impl LockedFile {
    /// `dir` holds the lock.
    pub fn address(&self, dir: &Path) -> String {
        self.url
            .clone()
            .unwrap_or_else(|| file_url(&dir.join(self.path.clone().unwrap_or_default())))
    }

    pub fn name(&self) -> String {
        let address = self.address(Path::new("/"));
        let last = address.split(['?', '#']).next().and_then(|path| path.rsplit('/').next());
        percent_decode_str(last.unwrap_or_default()).decode_utf8_lossy().into_owned()
    }
}

/// Orders the wheels that fit as pip does: by their ABI, their Python, their glibc and their build.
fn specificity(wheel: &str) -> impl Ord + use<> {
    let [python, abi, platform] =
        WheelName::parse(wheel).map_or([""; 3], |it| [it.python, it.abi, it.platform]);
    let number = |text: &str| -> u64 {
        text.split(|c: char| !c.is_ascii_digit()).next().and_then(|it| it.parse().ok()).unwrap_or(0)
    };
    let glibc = platform.split('.').map(|tag| match tag.strip_prefix("manylinux") {
        Some(rest) if rest.starts_with("2014") => 17,
        Some(rest) if rest.starts_with("2010") => 12,
        Some(rest) => rest.strip_prefix("_2_").map_or(5, number),
        None => 0,
    });
    let minor = python.split('.').filter_map(|tag| tag.strip_prefix("cp3")).map(number).max();
    let build = wheel.split('-').rev().nth(3).filter(|_| wheel.split('-').count() == 6).map(number);
    (abi.starts_with("cp"), abi.contains("abi3"), platform != "any", minor, glibc.max(), build)
}
