//! What is known of the solution's packages only from their files.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::{
    model::{ContentDigest, Download, Registry, Source, SourceOrigin, Version, conda_version},
    source::{CondaContents, CondaRecord, Fetcher, PARALLEL_FETCHES},
    sys::parallel,
};

pub struct FetchedPackage {
    pub address: String,
    pub sha256: String,
    pub source: Source,
    pub contents: CondaContents,
}

/// By their files' names.
#[derive(Default)]
pub struct FetchedPackages(BTreeMap<String, FetchedPackage>);

impl FetchedPackages {
    pub fn fetch(&mut self, fetcher: &Fetcher, records: &[&CondaRecord]) -> Result<()> {
        let new = records.iter().filter(|record| !self.0.contains_key(&record.file));
        let fetched = parallel::try_map(new, PARALLEL_FETCHES, |record| {
            let package = FetchedPackage::fetch(fetcher, record);
            Ok((
                record.file.clone(),
                package.with_context(|| format!("cannot read {}", record.file))?,
            ))
        })?;
        self.0.extend(fetched);
        Ok(())
    }

    /// It has been fetched.
    pub fn of(&self, record: &CondaRecord) -> &FetchedPackage {
        &self.0[&record.file]
    }
}

impl FetchedPackage {
    fn fetch(fetcher: &Fetcher, record: &CondaRecord) -> Result<Self> {
        let address = format!("{}/{}", record.subdir, record.file);
        let mut download = Download {
            sha256: record.checksum().unwrap_or(ContentDigest([0; 32])),
            urls: Vec::new(),
            conda: Some(address.clone()),
            pypi: None,
            debian: None,
        };
        // The index has only an MD5 for some old packages.
        if record.checksum().is_none() {
            download.sha256 = fetcher.pin(&download)?;
        }
        let sha256 = download.sha256.to_string();
        let source = Source::whole(SourceOrigin::Download(download));
        Ok(Self { address, sha256, contents: fetcher.conda_contents(&source)?, source })
    }

    /// The Python packages that it installs, by PyPI's names.
    pub fn distributions(&self) -> BTreeMap<String, Version> {
        let distribution = |path: &String| {
            let (site, inner) = path.split_once("site-packages/")?;
            let dir = inner
                .split('/')
                .next()
                .filter(|_| site.is_empty() || site.starts_with("lib/python"))?;
            let stem = dir.strip_suffix(".dist-info").or(dir.strip_suffix(".egg-info"))?;
            let mut parts = stem.split('-');
            Some((Registry::Pypi.normalize(parts.next()?), conda_version(parts.next()?)?))
        };
        self.contents.paths.iter().filter_map(distribution).collect()
    }
}
