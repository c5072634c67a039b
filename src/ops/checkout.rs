//! `checkout`: writes out the specs, patches and local sources of a release.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::install::PublishedRelease;
use crate::{
    model::Diagnostic,
    remote::{Manifest, ManifestStack, PackedCommit, PublishedSource, Repository},
    store::{
        Root,
        tree::{self, ListedFile},
    },
    sys::{archive, files, parallel},
    workspace::{Context, checked_out::CheckedOutRelease},
};

#[derive(Serialize)]
pub struct Checkout {
    /// The directory of `stack.toml`.
    pub stack: PathBuf,
    pub commit: Option<String>,
    /// What a build needs on its command line to come to the release's hashes.
    pub arguments: Vec<String>,
    pub files: usize,
}

pub fn installed(context: &Context, release: &str, dir: &Path) -> Result<Checkout> {
    require_empty(dir)?;
    let root = context.root()?;
    write(&root, &context.installed_release(&root, release)?, dir)
}

/// Downloads the specs, and with `sources` fills the source cache. The root stays as it is.
pub fn published(
    context: &Context,
    release: &PublishedRelease<'_>,
    dir: &Path,
    sources: bool,
) -> Result<Checkout> {
    require_empty(dir)?;
    let (repository, signed) = release.verified(context)?;
    let (stack, scratch) = (signed.manifest.stack()?, tempfile::tempdir()?);
    let writer = Root::open(scratch.path(), None)?.lock(&context.events)?;
    repository.download("the specs", (&stack.archive, stack.tree), &writer, &context.events)?;
    if sources {
        fetch_sources(context, &repository, stack)?;
    }
    write(writer.root(), &signed.manifest, dir)
}

fn fetch_sources(context: &Context, repository: &Repository, stack: &ManifestStack) -> Result<()> {
    if stack.sources.is_empty() {
        let problem =
            Diagnostic::error("the release was published without its sources, or downloads none");
        bail!(
            problem
                .help("leave out --sources, and `build` fetches them from their makers")
                .refuse()
        );
    }
    let fetcher = context.fetcher();
    let fetch = |source: &PublishedSource| {
        let download =
            |partial: &Path| repository.download_source(source, partial, &context.events);
        fetcher.add_file(&source.name, &source.sha256, download)?;
        let note = |it: &PackedCommit| fetcher.add_commit(&it.id, it.submodules, &source.sha256);
        source.commit.as_ref().map_or(Ok(()), note)
    };
    parallel::try_map(&stack.sources, context.transfers(), fetch).map(drop)
}

fn require_empty(dir: &Path) -> Result<()> {
    if dir.exists() && !files::is_empty_dir(dir) {
        let problem =
            Diagnostic::error(format!("{} exists, and is not an empty directory", dir.display()));
        bail!(problem.help("give a new directory").refuse());
    }
    Ok(())
}

fn write(root: &Root, release: &Manifest, dir: &Path) -> Result<Checkout> {
    let stack = release.stack()?;
    let specs = root.require_tree(stack.tree)?;
    let listed = tree::TreeListing::scan(&specs)?;
    ensure!(
        listed.digest() == stack.tree,
        "{} has changed since it was installed",
        specs.display()
    );
    fs_err::create_dir_all(dir)?;
    for (path, entry) in &listed.entries {
        let to = dir.join(path);
        match entry {
            ListedFile::Dir => fs_err::create_dir(to)?,
            ListedFile::Link { target } => fs_err::os::unix::fs::symlink(target, to)?,
            ListedFile::File { executable, .. } => {
                let mut from = fs_err::File::open(specs.join(path))?;
                std::io::copy(&mut from, &mut archive::create_file(&to, *executable)?)?;
            }
        }
    }
    CheckedOutRelease::write(release, dir)?;
    Ok(Checkout {
        stack: dir.join(&stack.directory),
        commit: stack.commit.clone(),
        arguments: stack.arguments.clone(),
        files: listed.entries.values().filter(|entry| **entry != ListedFile::Dir).count(),
    })
}
