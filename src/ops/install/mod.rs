//! `install`: brings a release into the root, with no specs, git or compiler.
//!
//! Every tree is obtained and checked before the first prefix is made, and the release counts as
//! installed only after the last. So a fault installs nothing, and a second run finishes a first.

mod remake;
mod wanted;

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use serde::Serialize;

use self::wanted::Wanted;
use crate::{
    build::PackageResult,
    model::{
        Diagnostic, Event, Events, Host, Name, PackageOutcome, Platform, Record, Refused,
        ReleaseName, Severity, TreeDigest, UnmetNeed,
    },
    plan::Plan,
    remote::{
        InstalledRelease, KeyId, Manifest, ManifestPackage, Remake, Repository, Signed, Subject,
    },
    store::{Root, RootWriter},
    sys::parallel,
    workspace::{Context, Selection, release::choose_platform},
};

/// How long each new tree took.
type InstallTimes = HashMap<TreeDigest, Duration>;

/// Which release, and where it is published.
pub struct PublishedRelease<'a> {
    pub name: &'a ReleaseName,
    pub from: &'a str,
    pub trust: &'a [PathBuf],
    pub platform: Option<&'a Platform>,
}

#[derive(Serialize)]
pub struct InstallReport {
    pub name: ReleaseName,
    pub platform: Platform,
    pub key: KeyId,
    pub commit: Option<String>,
    pub root: PathBuf,
    pub packages: Vec<PackageResult>,
}

impl PublishedRelease<'_> {
    pub(super) fn verified(&self, context: &Context) -> Result<(Repository, Signed)> {
        let (repository, trust) = (context.repository(self.from)?, context.trust(self.trust)?);
        let subject = Subject::Release(self.name.clone());
        let pointers = repository.pointers(&subject)?;
        if pointers.is_empty() {
            repository.denial().map_or(Ok(()), Err)?;
            let problem = Diagnostic::error(format!("{} has no {subject}", repository.address()));
            bail!(problem.help("check the name; --from is the address above `releases/`"));
        }
        let platforms: Vec<_> = pointers.iter().map(|pointer| &pointer.platform).collect();
        let how = "choose one with --platform";
        let chosen = choose_platform(&context.machine, self.name, &platforms, self.platform, how);
        // A pointer may misstate its platform, and then that is the thing to report.
        if chosen.is_err() {
            for pointer in pointers.iter().enumerate().filter(|(_, it)| trust.holds(it.key)) {
                repository.manifest(&subject, pointer, &trust)?;
            }
        }
        let index = chosen?;
        let signed = repository.manifest(&subject, (index, &pointers[index]), &trust)?;
        Ok((repository, signed))
    }
}

/// With `packages`, it installs only those and what they need to run.
pub fn install(
    context: &Context,
    release: &PublishedRelease<'_>,
    packages: &[String],
    final_root: Option<&Path>,
) -> Result<InstallReport> {
    let mut root = context.root()?;
    if let Some(final_root) = final_root {
        root = root.destined_for(final_root)?;
    }
    let (repository, signed) = release.verified(context)?;
    let manifest = &signed.manifest;
    let stack = manifest.stack()?;
    check_ahead(
        context,
        release,
        &root,
        manifest,
        &Wanted::of(&root, release.name, manifest, packages)?,
    )?;

    let writer = root.lock(&context.events)?;
    check_other_releases(&root, release.name, manifest)?;
    if root.tree(stack.tree).is_none() {
        repository.download("the specs", (&stack.archive, stack.tree), &writer, &context.events)?;
    }
    let wanted = Wanted::of(&root, release.name, manifest, packages)?;
    let new: Vec<_> = wanted.new.iter().collect();
    let outcomes: Vec<_> = new.iter().map(|package| outcome(&root, package)).collect();
    let mut selection = Selection::of_release(wanted.plan.clone(), root.clone())?;
    expect_installed(&mut selection, &wanted.new);
    context.events.send(Event::Planned { packages: new.len() });
    let times = add_trees(context, &repository, manifest, &wanted, &writer)?;

    let add_prefix = |&ManifestPackage { record, .. }: &&ManifestPackage| {
        if record.marks.is_empty() {
            writer.remember(record.action, record.tree)?;
        }
        writer.install(record, &manifest.platform, &|name| selection.prefix_of(name.as_str()))
    };
    parallel::try_map(&new, context.transfers(), add_prefix)?;
    InstalledRelease::write(&writer, release.name, &signed, wanted.chosen.clone())?;
    selection.write_view(&writer, &context.events);

    let result = |ManifestPackage { record, .. }: &ManifestPackage| {
        let (name, version) = (record.recipe.name.clone(), record.recipe.version.clone());
        let at = new.iter().position(|package| package.record.hash == record.hash);
        let result = at.map_or(PackageOutcome::Installed, |at| outcomes[at]);
        if at.is_some() {
            let (package, version) = (name.clone(), version.clone());
            let elapsed = times.get(&record.tree).copied().unwrap_or_default();
            context.events.send(Event::Finished { package, version, outcome: result, elapsed });
        }
        let prefix = selection.prefix_of(name.as_str()).unwrap_or_default();
        let Record { hash, tree, ref marks, .. } = *record;
        PackageResult {
            name,
            version,
            hash,
            prefix,
            result,
            tree: Some(tree),
            marks: marks.clone(),
            error: None,
        }
    };
    Ok(InstallReport {
        name: release.name.clone(),
        platform: manifest.platform.clone(),
        key: manifest.key,
        commit: stack.commit.clone(),
        root: root.dir().into(),
        packages: wanted.packages.iter().map(result).collect(),
    })
}

/// Refuses what cannot work on this machine or in this root, before anything is written.
fn check_ahead(
    context: &Context,
    release: &PublishedRelease<'_>,
    root: &Root,
    manifest: &Manifest,
    wanted: &Wanted,
) -> Result<()> {
    let (name, platform, stack) = (release.name, &manifest.platform, manifest.stack()?);
    if let (None, Some(needed), Some(present)) =
        (release.platform, &stack.glibc, context.machine.glibc())
        && *needed > present
    {
        let message =
            format!("release {name} needs glibc {needed}, and this machine has {present}");
        let help = format!("to install it for other machines, give `--platform {platform}`");
        bail!(Diagnostic::error(message).help(help).refuse());
    }
    check_machine(context, release, &wanted.plan)?;
    let earlier = InstalledRelease::read(root.dir(), name)?;
    if let Some(earlier) = earlier.iter().find(|earlier| earlier.manifest.platform == *platform) {
        let results = |manifest: &Manifest| -> Vec<_> {
            manifest.packages.iter().map(|it| (it.record.hash, it.record.tree)).collect()
        };
        if results(&earlier.manifest) != results(manifest) {
            let message =
                format!("another release named {name} is installed in {}", root.dir().display());
            let help = format!("use another root, or first run `gpudist gc --forget {name}`");
            bail!(Diagnostic::error(message).help(help).refuse());
        }
    }
    let prefix = |package: &ManifestPackage| {
        root.prefix(platform, &package.record.recipe, package.record.hash)
    };
    let prefixes: Vec<_> = wanted.new.iter().map(prefix).collect();
    root.check_room(prefixes.iter().map(PathBuf::as_path))?;
    remake::check_ahead(root, &Vec::from_iter(&wanted.trees))?;

    let marked = manifest.packages.iter().filter(|package| !package.record.marks.is_empty());
    let marked: Vec<_> = marked.map(|package| Name::as_str(&package.record.recipe.name)).collect();
    if !marked.is_empty() {
        let warning =
            Diagnostic::warning(format!("release {name} holds results that are not clean builds"));
        context.events.report(warning.note("marked", marked.join(", ")));
    }
    Ok(())
}

/// The stack's CPU level and site packages. With `--platform`, it is for other machines.
fn check_machine(context: &Context, release: &PublishedRelease<'_>, plan: &Plan) -> Result<()> {
    let to_run = plan.run_closure(&plan.targets);
    let mut refusals = Vec::new();
    for need in UnmetNeed::all(to_run.iter().map(|it| &*it.recipe), &context.machine) {
        if need.severity() == Severity::Error && release.platform.is_none() {
            let help =
                format!("to install it for other machines, give `--platform {}`", plan.platform);
            refusals.push(Diagnostic::error(need.message()).help(help));
        } else {
            context.events.report(Diagnostic::warning(need.message()));
        }
    }
    if refusals.is_empty() { Ok(()) } else { Err(Refused(refusals).into()) }
}

/// A hash names one prefix, and a package that is not reproducible has other bytes in each build.
fn check_other_releases(root: &Root, name: &ReleaseName, manifest: &Manifest) -> Result<()> {
    let trees: HashMap<_, _> =
        manifest.packages.iter().map(|it| (it.record.hash, it.record.tree)).collect();
    let differs = |it: &&ManifestPackage| {
        trees.get(&it.record.hash).is_some_and(|tree| *tree != it.record.tree)
    };
    for other in InstalledRelease::names(root.dir())? {
        for installed in InstalledRelease::read(root.dir(), &other)? {
            let is_beside = installed.manifest.platform == manifest.platform;
            if let Some(package) =
                installed.manifest.packages.iter().find(differs).filter(|_| is_beside)
            {
                let package = &package.record.recipe.name;
                let message = format!(
                    "release {name} would replace the {package} of release {other}, which has the same hash and other bytes"
                );
                let help = format!("use another root, or first run `gpudist gc --forget {other}`");
                bail!(Diagnostic::error(message).help(help).refuse());
            }
        }
    }
    Ok(())
}

fn expect_installed(selection: &mut Selection, packages: &[ManifestPackage]) {
    for ManifestPackage { record, .. } in packages {
        if let Some(position) = selection.plan.position(record.recipe.name.as_str()) {
            let installed = selection.root.as_installed(&selection.plan.platform, record);
            selection.set_installed(position, installed);
        }
    }
}

/// Puts the trees of the new prefixes in the root. Any other that this takes goes again.
fn add_trees(
    context: &Context,
    repository: &Repository,
    manifest: &Manifest,
    wanted: &Wanted,
    writer: &RootWriter,
) -> Result<InstallTimes> {
    let (root, trees) = (writer.root(), &Vec::from_iter(&wanted.trees));
    // First, since these come from elsewhere and are the likeliest to be out of reach.
    let fetcher = remake::fetch_sources(context, root, trees)?;
    let mut times = download(context, repository, trees, writer)?;
    let mut whole = Selection::new(wanted.plan.clone(), root.clone())?;
    expect_installed(&mut whole, &manifest.packages);
    times.extend(remake::remake(context, &whole, trees, &fetcher, writer)?);
    for (whole, trimmed) in &wanted.to_trim {
        let part = root.runtime_of(&whole.recipe, whole.tree, &Events::ignored())?;
        let Some(part) = part.filter(|part| part.digest() == trimmed.tree) else {
            bail!("the runtime of {} differs from the one that was released", whole.recipe.name);
        };
        writer.add_part(root, whole.tree, &part)?;
        times.extend(times.get(&whole.tree).map(|&time| (trimmed.tree, time)));
    }
    let in_use: HashSet<_> = root.prefixes()?.iter().map(|(_, record)| record.tree).collect();
    let digests = |packages: &[ManifestPackage]| -> HashSet<_> {
        packages.iter().map(|package| package.record.tree).collect()
    };
    let unused = &(&digests(&wanted.trees) - &digests(&wanted.packages)) - &in_use;
    unused.into_iter().try_for_each(|tree| writer.remove_tree(tree))?;
    Ok(times)
}

fn outcome(root: &Root, package: &ManifestPackage) -> PackageOutcome {
    match (root.tree(package.record.tree), package.archive) {
        (Some(_), _) => PackageOutcome::Reused,
        (None, Some(_)) => PackageOutcome::Downloaded,
        (None, None) => PackageOutcome::Built,
    }
}

fn download(
    context: &Context,
    repository: &Repository,
    packages: &[&ManifestPackage],
    writer: &RootWriter,
) -> Result<InstallTimes> {
    let files = packages.iter().filter_map(|ManifestPackage { archive, record, .. }| {
        Some((record.recipe.name.to_string(), archive.as_ref()?, record.tree))
    });
    let assemblies = remake::to_remake(writer.root(), packages).into_iter().filter_map(|package| {
        let Remake::Assemble { archive, tree, .. } = package.remake.as_ref()? else { return None };
        Some((Remake::label(&package.record.recipe.name), archive, *tree))
    });
    let (mut wanted, mut trees): (Vec<_>, _) = (files.chain(assemblies).collect(), HashSet::new());
    wanted.retain(|&(_, _, tree)| writer.root().tree(tree).is_none() && trees.insert(tree));
    wanted.sort_by_key(|(_, archive, _)| Reverse(archive.unpacked));
    let times = parallel::try_map(&wanted, context.transfers(), |&(ref what, archive, tree)| {
        let started = Instant::now();
        repository.download(what, (archive, tree), writer, &context.events)?;
        Ok((tree, started.elapsed()))
    })?;
    Ok(times.into_iter().collect())
}
