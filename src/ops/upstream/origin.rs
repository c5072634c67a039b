//! Where a package's newer versions would appear, as its sources tell.

use std::fmt;

use serde::Serialize;

use super::spelling::VersionPattern;
use crate::{
    model::{
        Address, Download, Recipe, Registry, SourceOrigin, Version, python::DistributionFile,
        split_conda_name,
    },
    source::{DebianFile, DebianName},
};

/// No component of CUDA has the toolkit's version, and this package of conda-forge does.
const CUDA_TOOLKIT: &str = "cuda-toolkit";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum UpstreamKind {
    Git,
    Web,
    CondaForge,
    Pypi,
    Debian,
}

impl fmt::Display for UpstreamKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Git => "git tags",
            Self::Web => "its download directory",
            Self::CondaForge => "conda-forge",
            Self::Pypi => "PyPI",
            Self::Debian => "Debian",
        })
    }
}

pub enum Upstream<'a> {
    Repository {
        urls: &'a [Address],
        commit: &'a str,
        /// Whether it is the spec's first source, whose tags are surely the package's.
        is_first: bool,
    },
    /// Mirrors of one file.
    Urls(Vec<&'a Address>),
    Conda {
        subdir: &'a str,
        name: &'a str,
        pattern: VersionPattern,
    },
    Pypi {
        /// Normalised.
        name: String,
        pattern: VersionPattern,
    },
    Debian(DebianVersions<'a>),
}

impl<'a> Upstream<'a> {
    /// One for each route to the source that carries the package's version.
    pub fn all_of(recipe: &'a Recipe) -> Vec<Self> {
        let of_source = |(index, origin): (usize, &'a SourceOrigin)| match origin {
            SourceOrigin::Download(download) => Self::of_download(download, &recipe.version),
            SourceOrigin::Git { urls, commit, .. } => {
                vec![Self::Repository { urls, commit, is_first: index == 0 }]
            }
            SourceOrigin::Local { .. } => Vec::new(),
        };
        // A library that is pinned beside the package may have the same version by chance.
        let rank = |routes: &Vec<Self>| match routes[..] {
            [Self::Conda { name, .. }] if recipe.name == *name => 0,
            [Self::Repository { is_first: false, .. }] => 2,
            _ => 1,
        };
        let origins = recipe.sources.iter().map(|source| &source.origin).enumerate();
        let best = origins.map(of_source).filter(|routes| !routes.is_empty()).min_by_key(rank);
        best.unwrap_or_else(|| Self::of_cuda(recipe).into_iter().collect())
    }

    fn of_download(download: &'a Download, version: &Version) -> Vec<Self> {
        let names_version = |url: &&Address| VersionPattern::find(url.public(), version).is_some();
        let urls: Vec<_> = download.urls.iter().filter(names_version).collect();
        let conda = || {
            let (subdir, file) = download.conda.as_ref()?.split_once('/')?;
            let [name, spelt, _] = split_conda_name(file)?;
            Some(Self::Conda { subdir, name, pattern: VersionPattern::bare(spelt, version)? })
        };
        let pypi = || {
            let file = DistributionFile::parse(download.pypi.as_ref()?)?;
            let pattern = VersionPattern::bare(file.version, version)?;
            Some(Self::Pypi { name: Registry::Pypi.normalize(file.name), pattern })
        };
        let debian = || DebianVersions::of(download.debian.as_ref()?, version).map(Self::Debian);
        let urls = (!urls.is_empty()).then_some(Self::Urls(urls));
        [urls, conda(), pypi(), debian()].into_iter().flatten().collect()
    }

    fn of_cuda(recipe: &'a Recipe) -> Option<Self> {
        let subdirs = recipe.sources.iter().filter_map(|source| match &source.origin {
            SourceOrigin::Download(download) => Some(download.conda.as_ref()?.split_once('/')?.0),
            _ => None,
        });
        let subdir = subdirs.min_by_key(|it| *it == "noarch").filter(|_| recipe.name == *"cuda")?;
        let pattern = VersionPattern::bare(recipe.version.as_str(), &recipe.version)?;
        Some(Self::Conda { subdir, name: CUDA_TOOLKIT, pattern })
    }
}

/// Reads a spec's version from the names of its Debian file and of that file's successors.
pub struct DebianVersions<'a> {
    pub file: DebianFile<'a>,
    role: &'a str,
    /// Whether the spec's version keeps what Debian added, such as `+dfsg`.
    is_debians: bool,
    pattern: VersionPattern,
}

impl<'a> DebianVersions<'a> {
    /// `None` unless `SUITE/FILE` is a file of this version.
    pub fn of(address: &'a str, version: &Version) -> Option<Self> {
        let file = DebianFile::parse(address).ok()?;
        let name = DebianName::parse(file.name)?;
        let upstream = VersionPattern::bare(&name.upstream_version(), version);
        let is_debians = upstream.is_none() && name.version == version.as_str();
        let pattern =
            if is_debians { VersionPattern::bare(name.version, version) } else { upstream }?;
        Some(Self { file, role: name.role, is_debians, pattern })
    }

    /// The version of the file `name`, if that is the same part of the same package.
    pub fn read(&self, name: &str) -> Option<Version> {
        let is_alike =
            |it: &DebianName<'_>| it.package == self.file.package && it.role == self.role;
        let name = DebianName::parse(name).filter(is_alike)?;
        match self.is_debians {
            true => self.pattern.read(name.version),
            false => self.pattern.read(&name.upstream_version()),
        }
    }
}
