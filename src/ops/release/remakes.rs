//! Works out how `install` is to make each package that is not redistributable.

use std::{collections::BTreeSet, io};

use anyhow::{Result, ensure};

use crate::{
    exec::Isolation,
    model::{self, Diagnostic, Event, Events, Name, Recipe, Record, SourceOrigin},
    ops::push::Publisher,
    remake::{Assembly, Format1Package, Remaker},
    remote::{Manifest, ManifestPackage, Remake, Repository},
    store::{RootWriter, tree::TreeListing},
    sys::files,
    workspace::{Context, Selection},
};

pub struct RemakePublisher<'a> {
    pub context: &'a Context,
    pub selection: &'a Selection,
    pub publisher: &'a Publisher<'a>,
}

impl RemakePublisher<'_> {
    /// Publishes the package's assembly, if it can have one.
    pub fn publish(&self, record: &Record) -> Result<Remake> {
        let (name, events) = (&record.recipe.name, &self.context.events);
        let remake = match self.describe(record)? {
            Ok(assembly) => {
                let dir = tempfile::tempdir()?;
                assembly.save(dir.path())?;
                let tree = TreeListing::scan(dir.path())?.digest();
                let upload = self.publisher.upload(&Remake::label(name), dir.path(), tree)?;
                Remake::Assemble { runs_steps: assembly.runs_steps, tree, archive: upload.archive }
            }
            Err(cause) => {
                let message = format!("{name} is not redistributable, so `install` must build it");
                let warning = Diagnostic::warning(message)
                    .note("cause", format!("without compilers, {cause:#}"))
                    .note(
                        "note",
                        "a later gpudist may build other bytes, and then cannot install it",
                    );
                events.report(warning);
                Remake::Build { scheme: model::SCHEME }
            }
        };
        let needs = needs_of(&record.recipe, &remake);
        if !needs.is_empty() {
            let needs = Vec::from_iter(needs).join(", ");
            let message = format!("{name} is not redistributable, so installing it needs {needs}");
            events.report(Diagnostic::warning(message));
        }
        Ok(remake)
    }

    /// Sends again the assemblies of a release that are lost or damaged.
    pub fn restore(&self, release: &Manifest, repository: &Repository) -> Result<()> {
        for ManifestPackage { record, remake, .. } in &release.packages {
            if let Some(Remake::Assemble { archive, .. }) = remake
                && !repository.holds(archive)?
            {
                let what = Remake::label(&record.recipe.name);
                ensure!(
                    Some(self.publish(record)?) == *remake,
                    "{what} is lost, and this gpudist writes another: release under a new name"
                );
                self.context.events.note(format!("restored {what}"));
            }
        }
        Ok(())
    }

    /// The inner error says why the package can have no assembly.
    fn describe(&self, record: &Record) -> Result<Result<Assembly>> {
        let Self { context, selection, .. } = *self;
        let (name, root, fetcher) = (&record.recipe.name, &selection.root, &context.fetcher());
        let built = |name: &Name| {
            let planned = selection.plan.get(name.as_str());
            let planned = planned.ok_or_else(|| anyhow::anyhow!("{name} is not planned"))?;
            Ok((planned.recipe.clone(), selection.require(name)?.tree))
        };
        let package = Format1Package::new(built(name)?.0, root, built)?;
        for source in &package.recipe.sources {
            fetcher.fetch(source).map_err(|error| {
                let note = format!("{name} is not redistributable, and is released by its sources");
                Diagnostic::of_package(name, &error).note("note", note)
            })?;
        }
        let dir = root.require_tree(record.tree)?;
        let listing = TreeListing::scan(&dir)?;
        if listing.digest() != record.tree {
            let problem = Diagnostic::error(format!("{name} has changed since it was built"));
            Err(problem.help("run `gpudist verify --repair`"))?;
        }
        context.events.send(Event::Phase { package: name.clone(), phase: "unpack".into() });
        // Sources can be gigabytes, for which the root has room and /tmp may not.
        let writer = (!root.is_read_only()).then(|| root.lock(&context.events)).transpose()?;
        let scratch =
            writer.as_ref().map_or_else(|| Ok(tempfile::tempdir()?), RootWriter::staging)?;
        let isolation = Isolation::detect(context.site.sandbox, &Events::ignored())?;
        let has_namespaces = isolation != Isolation::None;
        let cores = context.budget().capacity().cores;
        let described = Remaker { root, fetcher, has_namespaces, cores }.describe(
            &package,
            (&dir, listing),
            &scratch.path().canonicalize()?,
        );
        files::remove(scratch.path())?;
        match described {
            Err(error) if is_disk_full(&error) => Err(error),
            described => Ok(described),
        }
    }
}

fn is_disk_full(error: &anyhow::Error) -> bool {
    let mut kinds = error.chain().filter_map(|it| Some(it.downcast_ref::<io::Error>()?.kind()));
    kinds.any(|kind| matches!(kind, io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
}

/// What an installing machine must have, beyond a shell.
fn needs_of(recipe: &Recipe, remake: &Remake) -> BTreeSet<String> {
    let programs = recipe.host_programs.keys().filter(|_| matches!(remake, Remake::Build { .. }));
    let mut needs: BTreeSet<_> = programs.map(|it| format!("this machine's {it}")).collect();
    let is_git = |source: &model::Source| matches!(source.origin, SourceOrigin::Git { .. });
    needs.extend(recipe.sources.iter().any(is_git).then(|| "git".into()));
    needs
}
