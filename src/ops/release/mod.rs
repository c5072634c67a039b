//! `release`: publishes a built stack under a name that never changes its meaning.

mod extras;
mod fitness;
mod remakes;
mod secrets;
mod specs;

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

pub use self::fitness::Allow;
use self::{extras::ExtrasPublisher, remakes::RemakePublisher, specs::ReleasedSpecs};
use super::{
    packs::{PackOptions, PackPublisher},
    push::{Published, Publisher, UploadOutcome},
};
use crate::{
    model::{Diagnostic, Platform, Record, ReleaseName, TreeDigest},
    plan::Planned,
    remote::{self, KeyId, Manifest, Repository, SigningKey, Subject},
    store::tree,
    workspace::{Context, Selection},
};

pub struct ReleaseRequest<'a> {
    pub name: &'a ReleaseName,
    pub targets: &'a [String],
    pub to: &'a str,
    pub key: &'a Path,
    pub allow: &'a [Allow],
    pub packs: PackOptions<'a>,
    pub sources: bool,
}

#[derive(Serialize)]
pub struct Released {
    pub name: ReleaseName,
    pub platform: Platform,
    pub key: KeyId,
    pub commit: Option<String>,
    /// False if the very same release was there already.
    pub new: bool,
    pub packages: Vec<Published>,
}

pub fn release(context: &Context, request: &ReleaseRequest<'_>) -> Result<Released> {
    let (repository, key) = (context.repository(request.to)?, context.signing_key(request.key)?);
    let stack = context.stack()?;
    let plan = context.plan(&stack, request.targets)?;
    let selection = Selection::of_stack(&stack, plan, context.root()?)?;
    let plan = &selection.plan;
    let specs = ReleasedSpecs::of(&stack);
    let revision = specs.revision();
    let packages = fitness::releasable(&stack, &selection, &revision, request.allow)?;
    let record = |package: &Planned| {
        // The plan's recipe, since tests and descriptions may have changed since the build.
        let built = selection.require(&package.recipe.name)?.record()?;
        Ok(specs.portable(Record { recipe: package.recipe.clone(), ..built }))
    };
    let records = packages.into_iter().map(record).collect::<Result<Vec<_>>>()?;

    let copy = tempfile::tempdir()?;
    specs.copy_to(copy.path())?;
    if let Some(file) = specs.out_of_reach(copy.path()) {
        let warning = Diagnostic::warning(format!("a checkout will not find {}", file.display()));
        context.events.report(warning.help("name it by a relative path that crosses no link"));
    }
    let sets = secrets::check_copy(context, &stack, plan, &specs, copy.path())?;
    let tree = tree::TreeListing::scan(copy.path())?.digest();

    let packs = PackPublisher::new(context, &selection, (&repository, &key), request.packs)?;
    repository.prepare_to_publish()?;
    let content =
        ReleaseContent { name: request.name, platform: &plan.platform, tree, records: &records };
    let released = |new, commit, packages| {
        let (name, platform) = (request.name.clone(), plan.platform.clone());
        Released { name, platform, key: key.id(), commit, new, packages }
    };
    let as_before = |manifest: Manifest| -> Result<Released> {
        let found = |package: &remote::ManifestPackage| {
            let sent = package
                .archive
                .map_or(UploadOutcome::NotRedistributable, |_| UploadOutcome::Present);
            Published::new(&package.record, sent, package.archive)
        };
        let mut packages: Vec<_> = manifest.packages.iter().map(found).collect();
        Published::add_packs(&mut packages, &packs)?;
        Ok(released(false, manifest.stack.and_then(|stack| stack.commit), packages))
    };
    let mut publisher = Publisher::new(context, &selection.root, &plan.platform, &repository, &key);
    if let Some(manifest) = content.published(&repository, &key)? {
        publisher.restore(&manifest, copy.path())?;
        RemakePublisher { context, selection: &selection, publisher: &publisher }
            .restore(&manifest, &repository)?;
        ExtrasPublisher {
            context,
            selection: &selection,
            publisher: &publisher,
            repository: &repository,
        }
        .restore(manifest.stack()?, &records, request.sources)?;
        return as_before(manifest);
    }

    let added = records.iter().map(|record| publisher.add(record.clone()));
    let (mut packages, mut published): (Vec<remote::ManifestPackage>, Vec<_>) =
        added.collect::<Result<_>>()?;
    Published::add_packs(&mut published, &packs)?;
    let remakes = RemakePublisher { context, selection: &selection, publisher: &publisher };
    for package in packages.iter_mut().filter(|package| package.archive.is_none()) {
        package.remake = Some(remakes.publish(&package.record)?);
    }
    let extras = ExtrasPublisher {
        context,
        selection: &selection,
        publisher: &publisher,
        repository: &repository,
    };
    let sets = sets.iter().map(|set| format!("--set={set}"));
    let archs = context.options.archs.iter().map(|archs| format!("--archs={archs}"));

    let manifest = Manifest {
        format: remote::FORMAT,
        subject: Subject::Release(request.name.clone()),
        platform: plan.platform.clone(),
        key: key.id(),
        stack: Some(remote::ManifestStack {
            name: plan.name.clone(),
            targets: plan.targets.clone(),
            glibc: plan.glibc.clone(),
            archs: plan.archs.clone(),
            tested: plan.tested.clone(),
            host_toolchain: plan.host_toolchain,
            compile_cache: None,
            commit: revision.commit.clone(),
            uncommitted: !revision.uncommitted.is_empty(),
            arguments: sets.chain(archs).collect(),
            tree,
            archive: publisher.upload("the specs", copy.path(), tree)?.archive,
            directory: specs.directory()?,
            runtimes: extras.runtimes(&records)?,
            sources: if request.sources { extras.sources()? } else { Vec::new() },
        }),
        packages,
    };
    if !repository.publish(&manifest, &key)?
        && let Some(winner) = content.published(&repository, &key)?
    {
        return as_before(winner);
    }
    Ok(released(true, revision.commit, published))
}

/// What makes two releases the same.
struct ReleaseContent<'a> {
    name: &'a ReleaseName,
    platform: &'a Platform,
    /// Of the specs.
    tree: TreeDigest,
    records: &'a [Record],
}

impl ReleaseContent<'_> {
    /// The manifest that has this name and platform. Refused if it holds anything else.
    fn published(&self, repository: &Repository, key: &SigningKey) -> Result<Option<Manifest>> {
        let subject = Subject::Release(self.name.clone());
        let pointers = repository.pointers(&subject)?;
        let found = pointers.iter().enumerate().find(|(_, it)| it.platform == *self.platform);
        let Some((index, pointer)) = found else { return Ok(None) };
        let difference = if pointer.key == key.id() {
            let manifest = repository.manifest(&subject, (index, pointer), &key.trust()?)?.manifest;
            match self.difference(&manifest)? {
                Some(difference) => difference,
                None => return Ok(Some(manifest)),
            }
        } else {
            format!("it is signed by key {}", pointer.key)
        };
        let (platform, address) = (self.platform, repository.address());
        Err(Diagnostic::error(format!("{subject} for {platform} already exists in {address}"))
            .note("difference", difference)
            .help("a release never changes: choose a new name")
            .refuse())?
    }

    fn difference(&self, manifest: &Manifest) -> Result<Option<String>> {
        let theirs: Vec<_> = manifest.packages.iter().map(|package| &package.record).collect();
        let is_there =
            |ours: &&Record| theirs.iter().any(|it| (it.hash, it.tree) == (ours.hash, ours.tree));
        Ok(if let Some(ours) = self.records.iter().find(|ours| !is_there(ours)) {
            Some(format!("it does not have this build of {}", ours.recipe.name))
        } else if theirs.len() != self.records.len() {
            Some("it has more packages".into())
        } else {
            (manifest.stack()?.tree != self.tree).then(|| "it has other specs".into())
        })
    }
}
