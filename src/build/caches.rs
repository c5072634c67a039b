//! The binary caches that a build downloads packages from.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context as _, Result};

use super::needs::BinarySource;
use crate::{
    model::{PackageHash, Platform, Record},
    plan::Planned,
    remote::{BinaryCaches, CacheHit},
    store::RootWriter,
    sys::parallel,
    workspace::Context,
};

/// The caches at `urls`, or else the site's. `None` if there are none.
pub fn open(
    context: &Context,
    urls: &[String],
    trust: &[PathBuf],
) -> Result<Option<Box<dyn BinarySource>>> {
    let Some(caches) = context.binary_caches(urls, trust, "building instead")? else {
        return Ok(None);
    };
    Ok(Some(Box::new(CachedBinaries {
        caches,
        transfers: context.transfers(),
        hits: Mutex::default(),
    })))
}

struct CachedBinaries {
    caches: BinaryCaches,
    transfers: usize,
    /// Each package is asked for once.
    hits: Mutex<HashMap<PackageHash, Option<CacheHit>>>,
}

impl CachedBinaries {
    fn hits(&self) -> MutexGuard<'_, HashMap<PackageHash, Option<CacheHit>>> {
        self.hits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn hit(&self, package: &Planned) -> Result<CacheHit> {
        self.hits().get(&package.hash).cloned().flatten().context("no cache has this package")
    }
}

impl BinarySource for CachedBinaries {
    fn look_up(&self, platform: &Platform, packages: &[&Planned]) {
        const AT_ONCE: usize = 16;
        // An error comes again if its package turns out to be needed.
        let _ = parallel::try_map(packages, AT_ONCE, |package| self.has(platform, package));
    }

    fn has(&self, platform: &Platform, package: &Planned) -> Result<bool> {
        if !self.hits().contains_key(&package.hash) {
            let hit = self.caches.find(platform, package.hash)?;
            self.hits().insert(package.hash, hit);
        }
        Ok(self.hit(package).is_ok())
    }

    fn download(&self, packages: &[&Planned], writer: &RootWriter) -> Result<bool> {
        let hits = packages.iter().map(|package| self.hit(package)).collect::<Result<Vec<_>>>()?;
        // Packages with the same files share one archive, which only one thread may write.
        let mut distinct: Vec<_> = hits.iter().collect();
        distinct.sort_by_key(|hit| hit.record.tree);
        distinct.dedup_by_key(|hit| hit.record.tree);
        parallel::try_map(&distinct, self.transfers, |hit| self.caches.download(hit, writer))?;
        let lost = hits.iter().filter(|hit| writer.root().tree(hit.record.tree).is_none());
        let lost: Vec<_> = lost.map(|hit| (hit.record.hash, None)).collect();
        let complete = lost.is_empty();
        self.hits().extend(lost);
        Ok(complete)
    }

    fn caches(&self) -> &BinaryCaches {
        &self.caches
    }

    fn record(&self, package: &Planned) -> Result<Record> {
        // The hash says that the recipes agree, and ours has this stack's tests and paths.
        Ok(Record { recipe: package.recipe.clone(), ..self.hit(package)?.record })
    }
}
