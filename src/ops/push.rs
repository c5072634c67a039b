//! `push`: offers installed packages in a binary cache.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::packs::{PackOptions, PackOutcome, PackPublisher};
use crate::{
    model::{ByteSize, Name, PackageHash, Platform, Record, TreeDigest, Version},
    plan::resolve_stack,
    remote::{Archive, Manifest, ManifestPackage, Repository, SigningKey, Upload},
    store::{Root, RootPath},
    workspace::{Context, Selection},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum UploadOutcome {
    Uploaded,
    /// The repository had its files already.
    Present,
    /// It travels as its sources, or in a cache not at all.
    NotRedistributable,
    /// No cache takes a marked result.
    Marked,
}

#[derive(Debug, Serialize)]
pub struct Published {
    pub name: Name,
    pub version: Version,
    pub hash: PackageHash,
    pub tree: TreeDigest,
    pub result: UploadOutcome,
    /// Of its archive.
    pub size: Option<ByteSize>,
    pub pack: Option<PackOutcome>,
}

impl Published {
    pub(super) fn new(record: &Record, result: UploadOutcome, archive: Option<Archive>) -> Self {
        let Record { hash, tree, ref recipe, .. } = *record;
        let (name, version) = (recipe.name.clone(), recipe.version.clone());
        let size = archive.map(|archive| archive.size);
        Self { name, version, hash, tree, result, size, pack: None }
    }

    /// Publishes the pack of each package that has an archive.
    pub(super) fn add_packs(packages: &mut [Self], packs: &PackPublisher) -> Result<()> {
        for package in packages {
            if let Some(archive) = package.size {
                package.pack = packs.publish(&package.name, archive)?;
            }
        }
        Ok(())
    }
}

/// No `targets` means every package of the stack that is installed.
pub fn push(
    context: &Context,
    targets: Option<&[String]>,
    to: &str,
    key: &Path,
    packs: PackOptions,
) -> Result<Vec<Published>> {
    let (repository, key) = (context.repository(to)?, context.signing_key(key)?);
    let selection = match targets {
        Some(targets) => context.select(targets)?,
        None => {
            let stack = context.stack()?;
            let plan = resolve_stack(&stack, &context.request(&[], true), &[]).plan;
            Selection::of_stack(&stack, plan, context.root()?)?
        }
    };
    let plan = &selection.plan;
    let mut required = plan.targets.iter().filter(|_| targets.is_some());
    required.try_for_each(|name| selection.require(name).map(drop))?;
    let packs = PackPublisher::new(context, &selection, (&repository, &key), packs)?;
    repository.prepare_to_publish()?;
    let mut publisher = Publisher::new(context, &selection.root, &plan.platform, &repository, &key);
    let mut published = Vec::new();
    for package in plan.packages() {
        let Some(installed) = selection.installed(package.recipe.name.as_str()) else { continue };
        let record = Record { recipe: package.recipe.clone(), ..installed.record()? };
        let record =
            record.with_paths(|path| path.file_name().map(PathBuf::from).unwrap_or_default());
        published.push(match record.marks.is_empty() {
            true => publisher.add(record)?.1,
            false => Published::new(&record, UploadOutcome::Marked, None),
        });
    }
    Published::add_packs(&mut published, &packs)?;
    Ok(published)
}

/// What `push` and `release` share, so that every release is a cache too.
pub(super) struct Publisher<'a> {
    context: &'a Context,
    root: &'a Root,
    platform: &'a Platform,
    repository: &'a Repository,
    key: &'a SigningKey,
    archives: HashMap<TreeDigest, Archive>,
}

impl<'a> Publisher<'a> {
    pub fn new(
        context: &'a Context,
        root: &'a Root,
        platform: &'a Platform,
        repository: &'a Repository,
        key: &'a SigningKey,
    ) -> Self {
        Self { context, root, platform, repository, key, archives: HashMap::new() }
    }

    pub fn upload(&self, what: &str, dir: &Path, tree: TreeDigest) -> Result<Upload> {
        let scratch = self.root.path(RootPath::Staging);
        self.repository.upload(what, (dir, tree), &scratch, &self.context.events)
    }

    /// Sends again the archives of a release that are lost or damaged. `specs` is a copy of its specs.
    pub fn restore(&self, release: &Manifest, specs: &Path) -> Result<()> {
        let restore = |what: &str, dir: &Path, tree, signed: &Archive| {
            if !self.repository.holds(signed)? {
                let made = self.upload(what, dir, tree)?.archive;
                ensure!(
                    made.sha256 == signed.sha256,
                    "the archive of {what} is lost, and this gpudist compresses it differently: release under a new name"
                );
                self.context.events.note(format!("restored the archive of {what}"));
            }
            Ok(())
        };
        for ManifestPackage { archive, record, .. } in &release.packages {
            if let Some(archive) = archive {
                let dir = self.root.require_tree(record.tree)?;
                restore(record.recipe.name.as_str(), &dir, record.tree, archive)?;
            }
        }
        let stack = release.stack()?;
        restore("the specs", specs, stack.tree, &stack.archive)
    }

    /// Publishes the package's files if it may, and its cache entry if it has no mark.
    pub fn add(&mut self, record: Record) -> Result<(ManifestPackage, Published)> {
        if !record.recipe.about.redistributable {
            let published = Published::new(&record, UploadOutcome::NotRedistributable, None);
            return Ok((ManifestPackage { archive: None, remake: None, record }, published));
        }
        let Self { repository, platform, key, .. } = *self;
        let earlier = repository.published_archive(platform, &record, key)?;
        let Upload { archive, sent } = match earlier.or(self.archives.get(&record.tree).copied()) {
            Some(archive) => Upload { archive, sent: false },
            None => {
                let dir = self.root.require_tree(record.tree)?;
                self.upload(record.recipe.name.as_str(), &dir, record.tree)?
            }
        };
        self.archives.insert(record.tree, archive);
        let result = if sent { UploadOutcome::Uploaded } else { UploadOutcome::Present };
        let published = Published::new(&record, result, Some(archive));
        let package = ManifestPackage { archive: Some(archive), remake: None, record };
        if earlier.is_none() && package.record.marks.is_empty() {
            repository.add_to_cache(platform, &package, key)?;
        }
        Ok((package, published))
    }
}
