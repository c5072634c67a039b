//! Publishes the results of each package's compiles, for `push` and `release`.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde::Serialize;

use crate::{
    launcher::cache::pack::{self, PackMember},
    model::{ByteSize, Name, Record},
    remote::{BinaryCaches, CompressedFile, PackLabel, Repository, SigningKey, pack_of},
    store::RootPath,
    workspace::{Context, Selection},
};

/// A pack has links and probes only if it is then at most this many times its package's archive.
const MAX_RATIO: u64 = 3;

#[derive(Clone, Copy)]
pub struct PackOptions<'a> {
    pub is_off: bool,
    /// Where downloaded packages came from, and the keys to trust there. Empty means the site's.
    pub caches: &'a [String],
    pub trust: &'a [PathBuf],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "result", rename_all = "kebab-case")]
pub enum PackOutcome {
    Uploaded {
        size: ByteSize,
    },
    Present {
        size: ByteSize,
    },
    /// The package was downloaded, or built with no compile cache, and no cache has its pack.
    Unavailable,
}

pub(super) struct PackPublisher<'a> {
    context: &'a Context,
    selection: &'a Selection,
    repository: &'a Repository,
    key: &'a SigningKey,
    is_off: bool,
    caches: Option<BinaryCaches>,
}

impl<'a> PackPublisher<'a> {
    pub fn new(
        context: &'a Context,
        selection: &'a Selection,
        (repository, key): (&'a Repository, &'a SigningKey),
        PackOptions { is_off, caches, trust }: PackOptions,
    ) -> Result<Self> {
        let opened = context.binary_caches(caches, trust, "copying no pack from it");
        // Publishing does not need the site's caches, nor a key for them.
        let is_asked = !caches.is_empty() || !trust.is_empty();
        let caches = if is_asked { opened? } else { opened.ok().flatten() };
        Ok(Self { context, selection, repository, key, is_off, caches })
    }

    /// `None` if the package is not to have a pack. `archive` is the size of its own archive.
    pub fn publish(&self, name: &Name, archive: ByteSize) -> Result<Option<PackOutcome>> {
        let Self { repository, key, selection: Selection { plan, root, .. }, .. } = *self;
        let Some(planned) = plan.get(name.as_str()).filter(|_| !self.is_off) else {
            return Ok(None);
        };
        let built = self.selection.require(name)?.record()?;
        let record = Record { recipe: planned.recipe.clone(), ..built };
        if record.recipe.compiler.is_none() || !record.marks.is_empty() {
            return Ok(None);
        }
        if let Some(earlier) = repository.published_pack(&plan.platform, &record, key)? {
            return Ok(Some(PackOutcome::Present { size: earlier.size }));
        }
        let what = pack_of(name);
        let file = if let Some(dir) = root.compiled(record.action) {
            let made = self.make(&record, &dir, archive);
            let Some(file) = made.with_context(|| format!("cannot make {what}"))? else {
                return Ok(None);
            };
            file
        } else if let Some(file) = self.download(&record)? {
            file
        } else {
            return Ok(Some(PackOutcome::Unavailable));
        };
        repository.send(&what, &file, &self.context.events)?;
        repository.add_pack(&plan.platform, &record, file.archive, key)?;
        Ok(Some(PackOutcome::Uploaded { size: file.archive.size }))
    }

    /// From the results in `dir`. `None` if the build compiled nothing that may be published.
    fn make(
        &self,
        record: &Record,
        dir: &Path,
        archive: ByteSize,
    ) -> Result<Option<CompressedFile>> {
        let (mut members, Selection { plan, root, .. }) = (pack::members(dir)?, self.selection);
        if !members.iter().any(|member| member.compiles_sources) {
            return Ok(None);
        }
        let compress = |members: &[PackMember]| {
            CompressedFile::new(&root.path(RootPath::Staging), |tar| Ok(pack::write(members, tar)?))
        };
        // A program that is linked and never installed may hold a vendor's static library.
        let inputs = plan.run_closure(record.recipe.all_dependencies());
        if inputs.iter().all(|input| input.recipe.about.redistributable) {
            let whole = compress(&members)?;
            if whole.archive.size.0 <= MAX_RATIO * archive.0 {
                return Ok(Some(whole));
            }
        }
        members.retain(|member| member.compiles_sources);
        compress(&members).map(Some)
    }

    /// The pack of this very build, from a cache.
    fn download(&self, record: &Record) -> Result<Option<CompressedFile>> {
        let Some(caches) = &self.caches else { return Ok(None) };
        let package = (&self.selection.plan.platform, &record.recipe.name);
        let Some(hit) = caches.find_pack(package, PackLabel::Build(record.hash))? else {
            return Ok(None);
        };
        caches.download_pack(&hit, tempfile::tempdir()?.path())
    }
}
