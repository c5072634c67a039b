//! Fills the compile cache from the nearest published build of a package that is about to be built.

use std::{collections::HashSet, io::Write, sync::Arc};

use anyhow::{Context, Result};

use super::ancestry::Ancestry;
use crate::{
    exec::Task,
    launcher::cache::{
        pack,
        store::{EntryId, EntryStore},
    },
    model::{Encoder, Events, PackageHash, Platform, Recipe},
    remote::{BinaryCaches, PackHit, PackLabel, pack_of},
    store::{Root, RootPath},
};

pub(super) struct PackRequest<'a> {
    pub caches: &'a BinaryCaches,
    pub ancestry: Arc<Ancestry<'a>>,
    pub events: &'a Events,
}

impl PackRequest<'_> {
    /// The entries that the task's cache now has from a pack. Only a tampered pack is an error.
    pub fn fetch(&self, task: &Task, platform: &Platform, root: &Root) -> Result<Vec<EntryId>> {
        let (recipe, Some(cache)) = (&task.action.recipe, &task.compile_cache) else {
            return Ok(Vec::new());
        };
        let Some(hit) = self.nearest(recipe, platform, root)? else { return Ok(Vec::new()) };
        let store = EntryStore::new(cache.dir.clone());
        let receipt = ImportReceipt::of(&hit, &store);
        if let Some(ids) = receipt.entries_if_all_held() {
            return Ok(ids);
        }
        let downloads = root.path(RootPath::Downloads);
        let Some(file) = self.caches.download_pack(&hit, &downloads)? else {
            return Ok(Vec::new());
        };
        let what = pack_of(&recipe.name);
        let imported = file.decompress().and_then(|tar| pack::import(tar, &store));
        let imported = imported.and_then(|ids| receipt.write(&ids).map(|()| ids));
        match imported.with_context(|| format!("cannot put {what} in the compile cache")) {
            Ok(ids) => {
                let (version, hash) = (&hit.manifest.version, hit.manifest.hash.short());
                self.events.note(format!("using {what} {version} ({hash})"));
                Ok(ids)
            }
            Err(error) => {
                self.events.warn(&error);
                Ok(Vec::new())
            }
        }
    }

    fn nearest(
        &self,
        recipe: &Recipe,
        platform: &Platform,
        root: &Root,
    ) -> Result<Option<PackHit>> {
        let name = &recipe.name;
        let find = |label| self.caches.find_pack((platform, name), label);
        // Whoever publishes any pack writes this label, so most packages cost one request.
        let Some(latest) = find(PackLabel::Latest)? else { return Ok(None) };
        let installed = root.installs_of(platform, name).into_iter().map(|it| it.hash);
        let mut tried = HashSet::<PackageHash>::new();
        for hash in self.ancestry.hashes(name).chain(installed).filter(|&it| tried.insert(it)) {
            if let Some(hit) = find(PackLabel::Build(hash))? {
                return Ok(Some(hit));
            }
        }
        Ok(find(PackLabel::Version(&recipe.version))?.or(Some(latest)))
    }
}

/// The list of a pack's entries, which saves downloading it again. It is kept and trimmed as an entry is.
struct ImportReceipt<'a> {
    store: &'a EntryStore,
    id: EntryId,
}

impl<'a> ImportReceipt<'a> {
    fn of(hit: &PackHit, store: &'a EntryStore) -> Self {
        let (archive, mut key) = (hit.manifest.archive.sha256, Encoder::new("imported pack"));
        key.add(archive.0);
        Self { store, id: EntryId { key: key.into(), facts: archive } }
    }

    fn entries_if_all_held(&self) -> Option<Vec<EntryId>> {
        let text = std::fs::read_to_string(self.store.path(self.id)).ok()?;
        let held = |line| EntryId::parse(line).filter(|&id| self.store.holds(id));
        text.strip_suffix('\n')?.lines().map(held).collect()
    }

    fn write(&self, ids: &[EntryId]) -> std::io::Result<()> {
        let text: String = ids.iter().map(|id| format!("{id}\n")).collect();
        self.store.add(self.id, |mut file| file.write_all(text.as_bytes()))
    }
}
