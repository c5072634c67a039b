//! From what was asked for to specs in the draft.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result, anyhow};
use toml_edit::{DocumentMut, Item};

use super::{
    closure_spec::SpecWriter,
    closures::{self, RootPackage},
    contents::FetchedPackages,
    held::Held,
    match_spec::{self, MatchSpec},
    solver::{Conflict, Records, Solver},
};
use crate::{
    model::{FORTRAN, Name, Recipe, Registry, System, conda_files, conda_version},
    ops::add::{draft::Draft, new_spec::NewSpec},
    source::{CondaRecord, Fetcher},
    spec::{Spec, edit, meaning, shipped},
};

/// The package whose closure `spec` is, if it is one.
pub fn root_of(spec: &Spec, recipe: &Recipe) -> Option<String> {
    let has_choice = spec.written.source.iter().any(|source| source.when.is_some());
    if recipe.system != Some(System::Conda) || has_choice {
        return None;
    }
    let own = conda_files(recipe).filter(|file| {
        file.into.is_empty() && conda_version(file.version).as_ref() == Some(&recipe.version)
    });
    let name = spec.name.as_str();
    let bare = name.strip_prefix("conda-").unwrap_or(name);
    own.min_by_key(|file| (file.name != name, file.name != bare)).map(|file| file.name.into())
}

pub fn root_package(draft: &Draft<'_>, spec: &Name) -> Option<String> {
    root_of(draft.stack.spec(spec.as_str())?, draft.recipe(spec.as_str())?)
}

pub struct CondaResolution {
    asked: Vec<MatchSpec>,
    upgrade: bool,
    /// The specs of the stack that are solved again.
    released: BTreeSet<Name>,
    /// Those of them whose own version may move.
    unpinned: BTreeSet<Name>,
    fetched: FetchedPackages,
}

impl CondaResolution {
    pub fn new(asked: Vec<MatchSpec>, upgrade: bool) -> Self {
        let (released, unpinned, fetched) = Default::default();
        Self { asked, upgrade, released, unpinned, fetched }
    }

    /// Solves `spec` again, and with it the closures that were solved on top of it.
    pub fn release(&mut self, draft: &Draft<'_>, spec: &Name) {
        let plan = draft.plan();
        let names = plan.packages().iter().map(|package| &package.recipe.name);
        let closures = names.filter(|name| root_package(draft, name).is_some());
        let above = closures
            .filter(|name| plan.run_closure([*name]).iter().any(|it| it.recipe.name == *spec));
        self.released.extend(above.cloned());
    }

    /// Returns the specs that hold what was asked for.
    pub fn apply(mut self, draft: &mut Draft<'_>) -> Result<Vec<Name>> {
        let fetcher = draft.context.fetcher();
        self.bring_shipped(draft, &fetcher)?;
        let (records, held) = self.solve(&Solver { draft, fetcher: &fetcher })?;
        let roots = self.roots(draft, &records, &held)?;
        let closures = closures::share(&roots, &records, &held);
        let writer = SpecWriter {
            draft,
            fetcher: &fetcher,
            fetched: &self.fetched,
            records: &records,
            held: &held,
        };
        let mut specs = Vec::<NewSpec>::new();
        for closure in &closures {
            let spec = writer.write(closure, &specs)?;
            specs.push(NewSpec { dropped: self.released.clone(), ..spec });
        }
        for spec in &specs {
            if self.released.contains(&spec.name) {
                draft.edit(&spec.name, forget_private)?;
            }
            draft.put(spec)?;
        }
        draft.refresh()?;
        let holder = |asked: &MatchSpec| {
            let new = draft.providers.get(Registry::Conda, &asked.name).map(|it| &it.spec);
            held.get(&asked.name).map(|it| &it.spec).or(new).cloned()
        };
        Ok(self.asked.iter().filter_map(holder).collect())
    }

    /// Where the closure would hold Python or a Fortran compiler, a stack on the shipped compiler
    /// gets the shipped spec. That Python hides its libraries, and that gfortran finds the rest of GCC.
    fn bring_shipped(&self, draft: &mut Draft<'_>, fetcher: &Fetcher) -> Result<()> {
        let held = self.held(draft);
        let shipped_gcc = shipped::spec("gcc").and_then(|bytes| {
            Spec::parse("gcc".parse().ok()?, String::new(), bytes.into()).version().cloned()
        });
        let has_gcc = draft.version("gcc") == shipped_gcc.as_ref();
        let shipped = [("python", "python", true), ("gfortran_impl_linux-64", FORTRAN, has_gcc)];
        let lacking = shipped.into_iter().filter(|&(package, spec, fits)| {
            fits && draft.recipe(spec).is_none()
                && held.get(package).is_none()
                && !self.is_asked(package)
        });
        let lacking: Vec<_> = lacking.collect();
        if lacking.is_empty() || !draft.has_shipped_compiler() {
            return Ok(());
        }
        let solution = Solver { draft, fetcher }.try_solve(&self.wanted(draft), &held)?;
        for (package, spec, _) in lacking {
            if solution.as_ref().is_some_and(|records| records.contains_key(package)) {
                draft.put_shipped(&spec.parse().map_err(|why: String| anyhow!(why))?)?;
            }
        }
        draft.refresh()
    }

    /// A solution whose new packages have been fetched, and what it takes from the stack.
    fn solve(&mut self, solver: &Solver<'_>) -> Result<(Records, Held)> {
        let draft = solver.draft;
        let mut held = self.held(draft);
        loop {
            let Some(mut records) = self.try_solve(solver, &held)? else {
                self.give_way(draft, solver.conflict(&self.wanted(draft), &held)?)?;
                held = self.held(draft);
                continue;
            };
            if held.get("python").is_none() && records.contains_key("python") {
                let mut wanted = self.wanted(draft);
                let exact = format!("python=={}", records["python"].version);
                wanted.extend(
                    [("pip", "pip"), ("python", &exact)]
                        .map(|(name, text)| MatchSpec { name: name.into(), text: text.into() }),
                );
                records = solver.try_solve(&wanted, &held)?.unwrap_or(records);
            }
            let roots = self.roots(draft, &records, &held)?;
            let closures = closures::share(&roots, &records, &held);
            let new: Vec<_> = closures.into_iter().flat_map(|closure| closure.members).collect();
            // Most have the same name in both registries, which spares their download.
            if self.hold_from_pypi(draft, &mut held, &new, |record| {
                let is_python = record.depends.iter().any(|it| match_spec::split(it).0 == "python");
                Vec::from_iter(is_python.then(|| Registry::Pypi.normalize(&record.name)))
            }) {
                continue;
            }
            self.fetched.fetch(solver.fetcher, &new)?;
            let installed =
                |it: &CondaRecord| self.fetched.of(it).distributions().into_keys().collect();
            if !self.hold_from_pypi(draft, &mut held, &new, installed) {
                return Ok((records, held));
            }
        }
    }

    /// With `upgrade`, as few released specs as possible get another version.
    fn try_solve(&mut self, solver: &Solver<'_>, held: &Held) -> Result<Option<Records>> {
        self.unpinned.clear();
        let pinned = solver.try_solve(&self.wanted(solver.draft), held)?;
        if pinned.is_some() || !self.upgrade || self.released.is_empty() {
            return Ok(pinned);
        }
        self.unpinned.clone_from(&self.released);
        let Some(mut records) = solver.try_solve(&self.wanted(solver.draft), held)? else {
            return Ok(None);
        };
        for spec in &self.released {
            self.unpinned.remove(spec);
            match solver.try_solve(&self.wanted(solver.draft), held)? {
                Some(found) => records = found,
                None => _ = self.unpinned.insert(spec.clone()),
            }
        }
        Ok(Some(records))
    }

    fn held(&self, draft: &Draft<'_>) -> Held {
        // A spec that keeps its libraries to itself, as CMake does, gets no new dependency.
        let is_private = |spec: &Name| private_dir(draft, spec).is_some();
        let is_released = |asked: &MatchSpec| self.released_root(draft, &asked.name).is_some();
        let keeps_dependencies =
            self.released.iter().all(is_private) && self.asked.iter().all(is_released);
        let below = draft.plan().run_closure(&self.released);
        Held::of(draft, |spec| {
            !self.released.contains(spec)
                && (!keeps_dependencies || below.iter().any(|it| it.recipe.name == *spec))
        })
    }

    /// The released spec that is the closure of `package`.
    fn released_root(&self, draft: &Draft<'_>, package: &str) -> Option<&Name> {
        self.released.iter().find(|spec| root_package(draft, spec).as_deref() == Some(package))
    }

    fn wanted(&self, draft: &Draft<'_>) -> Vec<MatchSpec> {
        let kept = self.released.iter().filter_map(|spec| {
            let name = root_package(draft, spec).filter(|name| !self.is_asked(name))?;
            let file = conda_files(draft.recipe(spec.as_str())?).find(|file| file.name == name)?;
            let pin = if self.unpinned.contains(spec) {
                String::new()
            } else {
                format!("=={}", file.version)
            };
            Some(MatchSpec { text: format!("{name}{pin}"), name })
        });
        self.asked.iter().cloned().chain(kept).collect()
    }

    fn is_asked(&self, package: &str) -> bool {
        self.asked.iter().any(|asked| asked.name == package)
    }

    /// Releases the spec that is in the way, if it may move.
    fn give_way(&mut self, draft: &Draft<'_>, conflict: Conflict) -> Result<()> {
        let Conflict { spec, diagnostic } = conflict;
        let help = match root_package(draft, &spec) {
            Some(package) if self.upgrade || self.is_asked(&package) => {
                self.release(draft, &spec);
                return Ok(());
            }
            Some(_) => format!("ask for another version, or let {spec} move with `add --upgrade`"),
            None => format!("ask for another version, or move {spec} with `gpudist bump`"),
        };
        Err(diagnostic
            .help(help)
            .help(format!("or, if you do not use {spec}, delete its spec"))
            .refuse())?
    }

    /// Holds each of `new` whose Python packages the stack has. Returns whether there was one.
    fn hold_from_pypi(
        &self,
        draft: &Draft<'_>,
        held: &mut Held,
        new: &[&CondaRecord],
        distributions: impl Fn(&CondaRecord) -> Vec<String>,
    ) -> bool {
        let count = held.0.len();
        for record in new.iter().filter(|record| record.name != "python") {
            let provider = |name: &String| {
                draft
                    .providers
                    .get(Registry::Pypi, name)
                    .filter(|it| !self.released.contains(&it.spec))
            };
            let providers: Option<Vec<_>> = distributions(record).iter().map(provider).collect();
            if let Some(provider) = providers.iter().flatten().next() {
                // conda-forge has some under both spellings, one of which asks for the other's build.
                for name in [
                    record.name.replace('_', "-"),
                    record.name.replace('-', "_"),
                    record.name.clone(),
                ] {
                    held.add(&name, &provider.spec, provider.version.as_str(), &["pypi_0"]);
                }
            }
        }
        held.0.len() > count
    }

    /// What was asked for or released, and Python, which has a spec of its own.
    fn roots(&self, draft: &Draft<'_>, records: &Records, held: &Held) -> Result<Vec<RootPackage>> {
        let mut packages: BTreeSet<_> = self.wanted(draft).into_iter().map(|it| it.name).collect();
        packages.extend(records.contains_key("python").then(|| "python".into()));
        let root = |package: String| {
            records
                .get(&package)
                .with_context(|| format!("the client's solution lacks {package}"))?;
            let Some(spec) = self.released_root(draft, &package) else {
                return Ok(RootPackage {
                    spec: draft.free_name(&package, "conda")?,
                    package,
                    private: None,
                });
            };
            let files = draft.recipe(spec.as_str()).into_iter().flat_map(conda_files);
            let public = files.filter(|file| file.into.is_empty()).map(|file| file.name.into());
            let private = private_dir(draft, spec).map(|into| (into, public.collect()));
            Ok(RootPackage { package, spec: spec.clone(), private })
        };
        packages.into_iter().filter(|package| held.get(package).is_none()).map(root).collect()
    }
}

fn private_dir(draft: &Draft<'_>, spec: &Name) -> Option<String> {
    let mut files = conda_files(draft.recipe(spec.as_str())?);
    files.find(|file| !file.into.is_empty()).map(|file| file.into.into())
}

/// An update keeps the sources that have an `into`, and these are to be replaced.
fn forget_private(document: &mut DocumentMut) {
    let mut sources = document.get("source").map(meaning::tables).unwrap_or_default();
    for source in sources.iter_mut().filter(|source| source.contains_key("conda")) {
        source.remove("into");
    }
    let sources = Item::ArrayOfTables(sources.into_iter().collect());
    edit::assign(document.as_table_mut(), "source", Some(&sources));
}
