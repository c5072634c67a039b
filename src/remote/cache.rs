//! Binary caches: one manifest for each package hash and signer.

use std::{
    path::Path,
    sync::{
        Once,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Result;

use super::{
    Archive, CompressedFile, Manifest, ManifestPackage, Repository, SigningKey, Subject, Trust,
    Unreachable,
    packs::{PackLabel, PackManifest, pack_of},
};
use crate::{
    model::{ContentDigest, Diagnostic, Events, Name, PackageHash, Platform, Record, Severity},
    store::RootWriter,
    sys::files,
};

impl Repository {
    /// The cache's entry for a package, if a trusted key signed one.
    /// With `strict`, it is an error if only other keys did.
    fn cached(
        &self,
        (platform, hash): (&Platform, PackageHash),
        trust: &Trust,
        strict: bool,
    ) -> Result<Option<ManifestPackage>> {
        let subject = Subject::Package(hash);
        let pointers = self.pointers(&subject)?;
        let mut candidates = pointers.iter().enumerate().filter(|(_, it)| it.platform == *platform);
        let trusted = candidates.clone().find(|(_, pointer)| trust.holds(pointer.key));
        let Some(chosen) = trusted.or(candidates.next().filter(|_| strict)) else {
            return Ok(None);
        };
        Ok(self.manifest(&subject, chosen, trust)?.manifest.packages.pop())
    }

    /// The archive that `key` published for this result before, if that is still there.
    pub fn published_archive(
        &self,
        platform: &Platform,
        record: &Record,
        key: &SigningKey,
    ) -> Result<Option<Archive>> {
        let entry = self.cached((platform, record.hash), &key.trust()?, false)?;
        match entry.filter(|entry| entry.record.tree == record.tree).and_then(|it| it.archive) {
            Some(archive) if self.holds(&archive)? => Ok(Some(archive)),
            _ => Ok(None),
        }
    }

    /// Offers a package whose archive is there already. An earlier entry by `key` stays.
    pub fn add_to_cache(
        &self,
        platform: &Platform,
        package: &ManifestPackage,
        key: &SigningKey,
    ) -> Result<()> {
        let hash = package.record.hash;
        if self.cached((platform, hash), &key.trust()?, false)?.is_none() {
            let manifest = Manifest {
                format: super::FORMAT,
                subject: Subject::Package(hash),
                platform: platform.clone(),
                key: key.id(),
                stack: None,
                packages: vec![package.clone()],
            };
            self.publish(&manifest, key)?;
        }
        Ok(())
    }
}

/// The caches of one build. One that cannot be reached is warned of once, and then left alone.
pub struct BinaryCaches {
    repositories: Vec<CacheState>,
    trust: Trust,
    events: Events,
    /// What the command does without a cache, for warnings.
    fallback: &'static str,
}

struct CacheState {
    repository: Repository,
    given_up: AtomicBool,
    denial_is_reported: Once,
}

/// A signed entry, ready to download.
#[derive(Clone, Debug)]
pub struct CacheHit {
    pub record: Record,
    archive: Archive,
    cache: usize,
}

/// A signed pack, ready to download.
pub struct PackHit {
    pub manifest: PackManifest,
    cache: usize,
}

impl BinaryCaches {
    pub fn new(
        repositories: Vec<Repository>,
        trust: Trust,
        events: Events,
        fallback: &'static str,
    ) -> Self {
        let state = |repository| CacheState {
            repository,
            given_up: false.into(),
            denial_is_reported: Once::new(),
        };
        Self {
            repositories: repositories.into_iter().map(state).collect(),
            trust,
            events,
            fallback,
        }
    }

    pub fn find(&self, platform: &Platform, hash: PackageHash) -> Result<Option<CacheHit>> {
        self.first(|repository, cache| {
            let entry = repository.cached((platform, hash), &self.trust, true)?;
            let entry = entry.filter(|entry| entry.record.marks.is_empty());
            Ok(entry
                .and_then(|it| Some(CacheHit { record: it.record, archive: it.archive?, cache })))
        })
    }

    pub fn find_pack(
        &self,
        package: (&Platform, &Name),
        label: PackLabel,
    ) -> Result<Option<PackHit>> {
        self.first(|repository, cache| {
            let manifest = repository.pack(package, label, &self.trust)?;
            Ok(manifest.map(|manifest| PackHit { manifest, cache }))
        })
    }

    /// The first answer of a cache that can be reached. `ask` also gets the cache's number.
    fn first<T>(&self, ask: impl Fn(&Repository, usize) -> Result<Option<T>>) -> Result<Option<T>> {
        for (cache, state) in self.repositories.iter().enumerate() {
            let CacheState { repository, given_up, denial_is_reported } = state;
            if given_up.load(Ordering::Relaxed) {
                continue;
            }
            match ask(repository, cache) {
                Ok(Some(found)) => return Ok(Some(found)),
                Ok(None) => {
                    if let Some(denial) = repository.denial() {
                        let warning = Diagnostic { severity: Severity::Warning, ..denial };
                        denial_is_reported.call_once(|| self.events.report(warning));
                    }
                }
                Err(error) if !error.is::<Unreachable>() => return Err(error),
                Err(_) if given_up.swap(true, Ordering::Relaxed) => {}
                Err(error) => {
                    self.warn(format!("the cache {} is unreachable", repository.address()), &error);
                }
            }
        }
        Ok(None)
    }

    /// Puts the hit's tree in the root, or warns that the cache no longer gives it.
    pub fn download(&self, hit: &CacheHit, writer: &RootWriter) -> Result<()> {
        let (name, tree) = (hit.record.recipe.name.as_str(), hit.record.tree);
        if writer.root().tree(tree).is_some() {
            return Ok(());
        }
        let repository = &self.repositories[hit.cache].repository;
        match repository.download(name, (&hit.archive, tree), writer, &self.events) {
            Err(error) if error.is::<Unreachable>() => {
                self.warn(format!("{name} cannot be downloaded"), &error);
                Ok(())
            }
            other => other,
        }
    }

    /// The hit's archive, or a warning that the cache no longer gives it. A download that stops is
    /// kept in `downloads`, and the next call resumes it.
    pub fn download_pack(&self, hit: &PackHit, downloads: &Path) -> Result<Option<CompressedFile>> {
        let PackManifest { package, archive, .. } = &hit.manifest;
        let what = pack_of(package);
        fs_err::create_dir_all(downloads)?;
        // Two packages may have the same pack, and download it at once.
        let partial = ContentDigest::of(format!("{package} {}", archive.sha256));
        let partial = downloads.join(partial.to_string());
        match self.repositories[hit.cache].repository.fetch(&what, archive, &partial, &self.events)
        {
            Err(error) if error.is::<Unreachable>() => {
                self.warn(format!("{what} cannot be downloaded"), &error);
                Ok(None)
            }
            fetched => fetched.and_then(|file| files::remove(&partial).map(|()| Some(file))),
        }
    }

    fn warn(&self, message: String, error: &anyhow::Error) {
        let warning = Diagnostic::warning(format!("{message}: {}", self.fallback));
        self.events.report(warning.note("cause", format!("{error:#}")));
    }
}
