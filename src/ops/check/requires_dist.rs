//! Holds each Python package to the `Requires-Dist` of its metadata, as `pip check` does.
//!
//! It downloads nothing. The metadata is that of the installed package, or else of a wheel that is on this machine.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::Result;

use crate::{
    model::{
        Diagnostic, Name, Recipe, Registry, SourceOrigin, System,
        python::{Metadata, PythonTarget, Requirement, Specifiers},
    },
    plan::{Plan, Providers},
    source::Fetcher,
    spec::Stack,
    sys::http,
    workspace::{Context, Selection},
};

const MAX_METADATA_LEN: u64 = 16 << 20;

/// The problems, and the Python packages whose metadata is not here.
pub fn check(
    context: &Context,
    stack: &Stack,
    plan: &Plan,
) -> Result<(Vec<Diagnostic>, Vec<Name>)> {
    let is_python = |recipe: &Recipe| recipe.system.is_some_and(System::is_python);
    let recipes = || plan.packages().iter().map(|package| &*package.recipe);
    let has_python = plan.python().is_some() || recipes().any(is_python);
    let Some(version) = has_python.then(|| plan.python_version(&context.machine)).flatten() else {
        return Ok(Default::default());
    };
    let site_dir = format!("python{}/site-packages", version.major_minor());
    let (selection, fetcher) = (Selection::new(plan.clone(), context.root()?)?, context.fetcher());
    let read = |recipe: &Recipe| match selection.installed(recipe.name.as_str()) {
        Some(package) => installed(&package.prefix.join("lib").join(&site_dir)),
        None if recipe.system == Some(System::Wheel) => in_wheels(recipe, &fetcher),
        None => Vec::new(),
    };
    let known: BTreeMap<_, _> = recipes().map(|recipe| (&recipe.name, read(recipe))).collect();
    let unread = recipes().filter(|it| is_python(it) && known[&it.name].is_empty());

    // Each name's specs, with its version in each.
    let mut holders = BTreeMap::<String, BTreeMap<&Name, String>>::new();
    let providers = Providers::new(stack, plan);
    for (name, provider) in providers.of(Registry::Pypi) {
        holders
            .entry(name.into())
            .or_default()
            .insert(&provider.spec, provider.version.to_string());
    }
    for (spec, metadata) in
        known.iter().flat_map(|(spec, all)| all.iter().map(move |it| (*spec, it)))
    {
        if let (Some(name), Some(version)) = (metadata.get("Name"), metadata.get("Version")) {
            holders.entry(Registry::Pypi.normalize(name)).or_default().insert(spec, version.into());
        }
    }
    let mut problems = Vec::new();
    for recipe in recipes().filter(|recipe| !known[&recipe.name].is_empty()) {
        let target = PythonTarget { version: version.clone(), cpu: recipe.cpu.clone() };
        let judge = RequirementJudge { stack, plan, holders: &holders, name: &recipe.name, target };
        problems.extend(known[&recipe.name].iter().flat_map(|metadata| judge.problems(metadata)));
    }
    Ok((problems, unread.map(|recipe| recipe.name.clone()).collect()))
}

struct RequirementJudge<'a> {
    stack: &'a Stack,
    plan: &'a Plan,
    holders: &'a BTreeMap<String, BTreeMap<&'a Name, String>>,
    name: &'a Name,
    target: PythonTarget,
}

impl RequirementJudge<'_> {
    fn problems(&self, metadata: &Metadata) -> Vec<Diagnostic> {
        let [name, version] = ["Name", "Version"].map(|field| metadata.get(field).unwrap_or(""));
        let package = format!("{name} {version}");
        let python = Specifiers::lenient(metadata.get("Requires-Python").unwrap_or(""));
        let mut problems = Vec::new();
        if !python.contains(self.target.version.as_str()) {
            let message =
                format!("{package} requires Python {python}, and has {}", self.target.version);
            problems.push(
                self.at(Diagnostic::error(message), self.name).help("take another version of it"),
            );
        }
        match metadata.requirements(&self.target, "") {
            Ok(needs) => {
                let closure = self.closure(self.name);
                problems
                    .extend(needs.iter().filter_map(|need| self.unmet(&package, need, &closure)));
            }
            Err(why) => {
                problems.push(self.at(Diagnostic::warning(format!("{package}: {why}")), self.name))
            }
        }
        problems
    }

    fn unmet(
        &self,
        package: &str,
        need: &Requirement,
        closure: &BTreeSet<&Name>,
    ) -> Option<Diagnostic> {
        let holders = || self.holders.get(&need.name).into_iter().flatten();
        // Of two packages that need each other, only one spec can say so.
        let is_in_reach =
            |spec: &Name| closure.contains(spec) || self.closure(spec).contains(self.name);
        let problem = |what: String| {
            self.at(Diagnostic::error(format!("{package} requires {need}, {what}")), self.name)
        };
        let own = self.stack.spec(self.name.as_str()).map_or("its spec", |spec| &spec.file.path);
        Some(match holders().find(|(spec, _)| is_in_reach(spec)) {
            Some((_, version)) if need.specifiers.contains(version) => return None,
            Some((spec, version)) => self
                .at(problem(format!("and the stack has {} {version}", need.name)), spec)
                .help(format!("move one of them, as with `gpudist add 'pypi:{need}'`")),
            None => {
                let named = self.stack.spec(&need.name).map(|spec| &spec.name);
                let help = match holders().map(|(spec, _)| *spec).next().or(named) {
                    Some(spec) => format!("list {spec} under [dependencies] in {own}"),
                    None => format!(
                        "run `gpudist add 'pypi:{need}'`, and list it under [dependencies] in {own}"
                    ),
                };
                problem("which is not among its dependencies".into()).help(help)
            }
        })
    }

    fn closure(&self, name: &Name) -> BTreeSet<&Name> {
        self.plan.run_closure([name]).into_iter().map(|package| &package.recipe.name).collect()
    }

    fn at(&self, problem: Diagnostic, spec: &Name) -> Diagnostic {
        let place = self.stack.spec(spec.as_str()).map(|spec| spec.version_place());
        place.into_iter().fold(problem, Diagnostic::at)
    }
}

fn read_metadata(file: impl Read) -> Option<Metadata> {
    let mut bytes = Vec::new();
    file.take(MAX_METADATA_LEN).read_to_end(&mut bytes).ok()?;
    Some(Metadata::parse(&String::from_utf8_lossy(&bytes)))
}

fn installed(site_packages: &Path) -> Vec<Metadata> {
    let entries =
        walkdir::WalkDir::new(site_packages).max_depth(1).sort_by_file_name().into_iter().flatten();
    let infos =
        entries.filter(|entry| entry.path().extension().is_some_and(|end| end == "dist-info"));
    infos
        .filter_map(|info| read_metadata(fs_err::File::open(info.path().join("METADATA")).ok()?))
        .collect()
}

fn in_wheels(recipe: &Recipe, fetcher: &Fetcher) -> Vec<Metadata> {
    let local = |origin: &SourceOrigin| -> Option<PathBuf> {
        match origin {
            SourceOrigin::Download(download) => fetcher
                .cached_path(&download.sha256)
                .or_else(|| download.urls.iter().find_map(|url| http::file_path(url.public()))),
            SourceOrigin::Local { path, .. } => Some(path.clone()),
            SourceOrigin::Git { .. } => None,
        }
    };
    let read = |path: PathBuf| {
        let mut wheel =
            zip::ZipArchive::new(std::io::BufReader::new(fs_err::File::open(path).ok()?)).ok()?;
        let is_metadata = |name: &str| {
            name.strip_suffix(".dist-info/METADATA").is_some_and(|it| !it.contains('/'))
        };
        let name = wheel.file_names().flatten().find(|name| is_metadata(name))?.into_owned();
        read_metadata(wheel.by_name(&name).ok()?)
    };
    recipe.sources.iter().filter_map(|source| read(local(&source.origin)?)).collect()
}
