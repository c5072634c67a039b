//! Makes specs of a solution, and finds the dependencies of each.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow};

use super::{
    cycles, license,
    pinned::{PinnedPackage, Pinner},
    solution::{Solution, build_requirements, stack_program},
    uv::StackPython,
};
use crate::{
    model::{
        Diagnostic, FORTRAN, Name, Provided, Range, Registry, Source, Version, conda_files,
        libraries,
        python::{DistributionFile, Metadata, Requirement, Specifiers},
        secrets,
    },
    ops::add::{draft::Draft, new_spec::NewSpec},
    spec::template::literal,
    systems,
};

/// Specs that hold a `libmpi`.
const MPI: [&str; 2] = ["openmpi", "mpich"];

/// The bounds on each Python package that another needs.
type Needs = BTreeMap<String, Specifiers>;

pub struct SolvedSpecs {
    pub new: Vec<NewSpec>,
    /// For a held spec: the dependencies that an extra brings, which was asked for.
    pub extended: Vec<(Name, BTreeMap<Name, Range>)>,
    pub requested: Vec<Name>,
}

pub struct SpecMaker<'a> {
    pub draft: &'a Draft<'a>,
    pub pinner: &'a Pinner<'a>,
    pub python: &'a StackPython,
    pub solution: &'a Solution,
}

impl SpecMaker<'_> {
    pub fn make(&self) -> Result<SolvedSpecs> {
        let Solution { requested, held, pinned } = self.solution;
        let held_specs =
            held.iter().map(|(name, it)| (name.as_str(), (it.spec.clone(), &it.version)));
        let mut specs: BTreeMap<&str, (Name, &Version)> = held_specs.collect();
        for (name, package) in pinned {
            let spec = match held.get(name) {
                Some(held) => held.spec.clone(),
                None if is_reserved(name) => self.draft.free_name(&format!("py-{name}"), "py")?,
                None => self.draft.free_name(name, "py")?,
            };
            if let Some((other, _)) =
                specs.iter().find(|(other, it)| it.0 == spec && !held.contains_key(**other))
            {
                let problem =
                    Diagnostic::error(format!("{other} and {name} would both be the spec {spec}"));
                Err(problem.help("add one of them first").refuse())?;
            }
            specs.insert(name, (spec, &package.version));
        }
        let ranges = |own: &Name, needs: Needs| -> Result<BTreeMap<Name, Range>> {
            let range = |(name, bounds): (String, Specifiers)| {
                let (spec, version) =
                    specs.get(name.as_str()).with_context(|| format!("uv left out {name}"))?;
                // A spec that brings several packages has the version of only one.
                let is_its_version = pinned.contains_key(&name)
                    || self.draft.version(spec.as_str()) == Some(version);
                Ok((
                    spec.clone(),
                    if is_its_version { bounds.to_range(version) } else { Range::default() },
                ))
            };
            let mut ranges = needs.into_iter().map(range).collect::<Result<BTreeMap<_, _>>>()?;
            ranges.remove(own);
            Ok(ranges)
        };
        let asked_extras = |name: &str| -> Result<Needs> {
            let mut needs = Needs::new();
            let asked = requested.iter().filter(|it| it.name == name);
            asked.into_iter().try_for_each(|it| self.add_need(it.clone(), &mut needs))?;
            Ok(needs)
        };

        let mut new = Vec::new();
        for (name, package) in pinned {
            let make = || -> Result<NewSpec> {
                let mut spec = self.describe(name, &specs[name.as_str()].0, package);
                let (mut to_run, mut to_build) = (asked_extras(name)?, Needs::new());
                for need in self.requirements(&package.project.metadata, "")? {
                    self.add_need(need, &mut to_run)?;
                }
                for need in build_requirements(package, &self.python.target)? {
                    match stack_program(self.draft, &need) {
                        Some(program) => {
                            _ = spec.build_dependencies.insert(program.clone(), Range::default())
                        }
                        None => self.add_need(need, &mut to_build)?,
                    }
                }
                let mut needs = self.native_dependencies(package, &to_run);
                needs.extend(ranges(&spec.name, to_run)?);
                // The range on Python stays, though Python may provide one of those too.
                needs.append(&mut spec.dependencies);
                spec.dependencies = needs;
                spec.build_dependencies.extend(ranges(&spec.name, to_build)?);
                spec.build_dependencies.retain(|name, _| !spec.dependencies.contains_key(name));
                let old = self.held_metadata(name).and_then(|old| self.requirements(&old, "").ok());
                let old = old.into_iter().flatten().filter_map(|need| held.get(&need.name));
                spec.dropped = old.map(|held| held.spec.clone()).collect();
                Ok(spec)
            };
            new.push(make().with_context(|| format!("cannot add {name}"))?);
        }
        let mut extended = Vec::new();
        for (name, held) in
            held.iter().filter(|(name, it)| it.is_movable && !pinned.contains_key(*name))
        {
            let mut more = ranges(&held.spec, asked_extras(name)?)?;
            let recipe = self.draft.recipe(held.spec.as_str());
            more.retain(|need, _| recipe.is_some_and(|recipe| !recipe.dependencies.contains(need)));
            extended.extend((!more.is_empty()).then(|| (held.spec.clone(), more)));
        }
        let requested = requested.iter().filter_map(|it| specs.get(it.name.as_str()));
        let requested: Vec<_> = requested.map(|(spec, _)| spec.clone()).collect();
        cycles::open(self.draft.plan(), &requested, &mut new);
        Ok(SolvedSpecs { new, extended, requested })
    }

    /// All of a spec but its dependencies on other Python packages.
    fn describe(&self, name: &str, spec_name: &Name, package: &PinnedPackage) -> NewSpec {
        let (metadata, python) = (&package.project.metadata, &self.python.target.version);
        let mut spec = NewSpec::new(spec_name.clone(), package.version.clone(), package.system);
        spec.description = metadata.get("Summary").map(secrets::hide);
        spec.license = license::of(metadata, &package.project.license_text);
        spec.is_redistributable = !license::is_proprietary(metadata);
        spec.sources = vec![package.source.clone()];
        let file = package.source.first().and_then(|(_, place)| place.as_str()?.rsplit('/').next());
        let wheel = file.and_then(DistributionFile::parse).and_then(|file| file.wheel);
        if wheel.is_none()
            && spec_name.as_str().strip_prefix("py-").unwrap_or(spec_name.as_str()) != name
        {
            spec.provides.push(Provided {
                registry: Some(Registry::Pypi),
                name: name.into(),
                version: None,
            });
        }
        if let Some(subdir) = &package.subdir {
            spec.more["build"]["subdir"] = literal(subdir).into();
        }
        let bounds = match wheel.is_some_and(|wheel| wheel.abi.starts_with("cp")) {
            true => format!("=={}.*", python.major_minor()),
            false => metadata.get("Requires-Python").unwrap_or("").into(),
        };
        let range = Specifiers::lenient(&bounds).to_range(python);
        spec.dependencies.extend(self.python.spec.clone().map(|python| (python, range)));
        spec
    }

    /// Adds `need`, and what its extras need. Those count for the package that asked for them.
    fn add_need(&self, need: Requirement, needs: &mut Needs) -> Result<()> {
        let (mut pending, mut followed) = (vec![need], BTreeSet::new());
        while let Some(need) = pending.pop() {
            needs.entry(need.name.clone()).or_default().extend(&need.specifiers);
            for extra in
                need.extras.iter().filter(|it| followed.insert((need.name.clone(), it.to_string())))
            {
                let pinned =
                    self.solution.pinned.get(&need.name).map(|it| it.project.metadata.clone());
                let is_indexed =
                    self.solution.held.get(&need.name).is_some_and(|held| held.is_indexed);
                let metadata =
                    pinned.or_else(|| is_indexed.then(|| self.held_metadata(&need.name))?);
                let metadata = metadata.unwrap_or_default();
                let always = self.requirements(&metadata, "")?;
                let mut more = self.requirements(&metadata, extra)?;
                more.retain(|it| !always.contains(it));
                let is_listed =
                    metadata.all("Provides-Extra").any(|it| Registry::Pypi.normalize(it) == *extra);
                if more.is_empty() && !is_listed && metadata.get("Name").is_some() {
                    let warning =
                        Diagnostic::warning(format!("{} has no extra `{extra}`", need.name));
                    self.draft.context.events.report(warning);
                }
                pending.extend(more);
            }
        }
        Ok(())
    }

    fn requirements(&self, metadata: &Metadata, extra: &str) -> Result<Vec<Requirement>> {
        metadata.requirements(&self.python.target, extra).map_err(|why| anyhow!(why))
    }

    /// Of the version that the stack holds, if its source can be had.
    fn held_metadata(&self, name: &str) -> Option<Metadata> {
        let recipe = self.draft.recipe(self.solution.held.get(name)?.spec.as_str())?;
        let read = recipe.sources.iter().filter_map(|source| {
            let source = Source { into: String::new(), ..source.clone() };
            self.pinner.read(&source, recipe.system).ok()
        });
        let is_its_own =
            |it: &Metadata| it.get("Name").is_some_and(|it| Registry::Pypi.normalize(it) == name);
        read.map(|project| project.metadata).find(is_its_own)
    }

    /// The stack's specs of the libraries that a wheel expects of the machine.
    fn native_dependencies(&self, package: &PinnedPackage, needs: &Needs) -> BTreeMap<Name, Range> {
        let draft = self.draft;
        let takes_nvidias_wheels = needs.keys().any(|name| name.starts_with("nvidia-"));
        let provider = |library: &String| {
            let short = libraries::stem(library).strip_prefix("lib")?.to_ascii_lowercase();
            let short = match short.as_str() {
                _ if libraries::is_of_compiler(library) => return draft.toolchain().cloned(),
                _ if libraries::is_of_glibc(library) || libraries::is_of_driver(library) => {
                    return None;
                }
                cuda if takes_nvidias_wheels
                    && ["cu", "nv", "nccl"].iter().any(|it| cuda.starts_with(it)) =>
                {
                    return None;
                }
                "z" => "zlib",
                "cudart" | "nvrtc" => "cuda",
                "cublaslt" => "cublas",
                other => other,
            };
            let is_python = |name: &Name| {
                self.solution.held.values().any(|it| it.spec == *name && it.is_movable)
            };
            let conda_name = format!("lib{short}");
            let names =
                [short, &conda_name].into_iter().chain(MPI.into_iter().filter(|_| short == "mpi"));
            let mut named = names.filter_map(|name| Some(&draft.recipe(name)?.name));
            // Python's own copy serves a wheel, and a closure that merely holds one is no fit dependency.
            let python = self.python.spec.as_ref().and_then(|python| draft.recipe(python.as_str()));
            let is_pythons =
                python.into_iter().flat_map(conda_files).any(|file| file.name == conda_name);
            let provided =
                draft.providers.get(Registry::Conda, &conda_name).filter(|_| !is_pythons);
            named.find(|name| !is_python(name)).or(provided.map(|it| &it.spec)).cloned()
        };
        package.needed.iter().filter_map(provider).map(|spec| (spec, Range::default())).collect()
    }
}

/// A spec of such a name would become a tool of the stack's other packages, and change their hashes.
fn is_reserved(name: &str) -> bool {
    let tools =
        systems::ALL.map(systems::of).map(|it| [it.tools(), it.optional_tools(), it.interpreter()]);
    tools.concat().concat().contains(&name) || ["cuda", FORTRAN].contains(&name)
}
