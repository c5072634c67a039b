//! What a release holds besides its packages' trees: their runtime parts, and their sources.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, ensure};

use crate::{
    model::{ByteSize, ContentDigest, Diagnostic, Name, Record, SourceOrigin},
    ops::push::Publisher,
    plan::Planned,
    remote::{ManifestStack, PackedCommit, PublishedSource, Repository, RuntimePart},
    workspace::{Context, Selection},
};

pub struct ExtrasPublisher<'a> {
    pub context: &'a Context,
    pub selection: &'a Selection,
    pub publisher: &'a Publisher<'a>,
    pub repository: &'a Repository,
}

impl ExtrasPublisher<'_> {
    pub fn runtimes(&self, records: &[Record]) -> Result<BTreeMap<Name, RuntimePart>> {
        let mut runtimes = BTreeMap::new();
        for record in records {
            runtimes.extend(self.runtime(record)?.map(|part| (record.recipe.name.clone(), part)));
        }
        Ok(runtimes)
    }

    fn runtime(&self, Record { recipe, tree: whole, .. }: &Record) -> Result<Option<RuntimePart>> {
        let root = &self.selection.root;
        let Some(part) = root.runtime_of(recipe, *whole, &self.context.events)? else {
            return Ok(None);
        };
        let (tree, mut archive) = (part.digest(), None);
        if recipe.about.redistributable {
            let copy = tempfile::tempdir()?;
            root.copy_part(*whole, &part, copy.path())?;
            let what = format!("the runtime of {}", recipe.name);
            archive = Some(self.publisher.upload(&what, copy.path(), tree)?.archive);
        }
        Ok(Some(RuntimePart { tree, archive }))
    }

    /// Publishes the sources of the packages that are redistributable.
    pub fn sources(&self) -> Result<Vec<PublishedSource>> {
        let (fetcher, events) = (self.context.fetcher(), &self.context.events);
        let (plan, mut seen, mut published) = (&self.selection.plan, HashSet::new(), Vec::new());
        let packages = plan.build_closure(&plan.targets);
        for Planned { recipe, .. } in
            packages.into_iter().filter(|it| it.recipe.about.redistributable)
        {
            for source in &recipe.sources {
                let (name, urls, commit) = match &source.origin {
                    SourceOrigin::Download(file) => (file.file_name().to_owned(), &file.urls, None),
                    SourceOrigin::Git { urls, commit, submodules } => {
                        let packed = PackedCommit { id: commit.clone(), submodules: *submodules };
                        (format!("commit {commit}"), urls, Some(packed))
                    }
                    SourceOrigin::Local { .. } => continue,
                };
                if urls.iter().any(|url| url.has_secret()) {
                    let message = format!("{name}, a source of {}, is left out", recipe.name);
                    let cause = "its address has a password or token, so it may be private";
                    events.report(Diagnostic::warning(message).note("cause", cause));
                    continue;
                }
                let file = fetcher.file_of(source);
                let file = file.map_err(|error| Diagnostic::of_package(&recipe.name, &error))?;
                let Some(file) = file else { continue };
                let (sha256, size) = (ContentDigest::of_reader(&file)?, file.metadata()?.len());
                if seen.insert((sha256, commit.clone())) {
                    let source = PublishedSource { name, sha256, size: ByteSize(size), commit };
                    self.repository.upload_source(&source, &file, events)?;
                    published.push(source);
                }
            }
        }
        Ok(published)
    }

    /// Sends again what a release lists and the repository has lost, and its sources if they are wanted.
    pub fn restore(&self, stack: &ManifestStack, records: &[Record], sources: bool) -> Result<()> {
        const OTHER_BYTES: &str =
            "is lost, and is now packed differently: release under a new name";
        for record in records {
            let name = &record.recipe.name;
            if let Some(part @ RuntimePart { archive: Some(archive), .. }) =
                stack.runtimes.get(name)
                && !self.repository.holds(archive)?
            {
                ensure!(
                    self.runtime(record)? == Some(*part),
                    "the runtime of {name} {OTHER_BYTES}"
                );
                self.context.events.note(format!("restored the runtime of {name}"));
            }
        }
        let lost = || -> Result<Option<&PublishedSource>> {
            for source in &stack.sources {
                if !self.repository.holds_source(source)? {
                    return Ok(Some(source));
                }
            }
            Ok(None)
        };
        if (sources || lost()?.is_some()) && !self.sources()?.is_empty() && stack.sources.is_empty()
        {
            let warning = Diagnostic::warning("the release was signed without its sources")
                .note("note", "the repository now mirrors their files, but no commit of git")
                .help("for `checkout --sources`, release under a new name");
            self.context.events.report(warning);
        }
        lost()?.map_or(Ok(()), |source| anyhow::bail!("{} {OTHER_BYTES}", source.name))
    }
}
