//! The packages of conda-forge that the stack stands for.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    model::{Name, Recipe, Registry, conda_files},
    ops::add::draft::Draft,
    source::CondaRecord,
};

/// Packages that come with another, at its version.
const ALIASES: [(&str, &str); 6] = [
    ("zlib", "libzlib"),
    ("expat", "libexpat"),
    ("libgcc", "libgcc-ng"),
    ("libstdcxx", "libstdcxx-ng"),
    ("libgfortran5", "libgfortran"),
    ("libgfortran5", "libgfortran-ng"),
];
/// These only say which implementation is installed, so their versions are not a library's.
const SELECTORS: [&str; 2] = ["blas", "mpi"];
/// For what is not built from conda's own file. Python's modules ask for that ending.
const UNKNOWN_BUILD: &str = "0_cpython";
pub const CUDA_VERSION: &str = "cuda-version";

#[derive(Clone, Debug)]
pub struct HeldPackage {
    pub spec: Name,
    /// As conda spells it.
    pub version: String,
    builds: Vec<String>,
}

/// By conda's names.
#[derive(Clone, Default)]
pub struct Held(pub BTreeMap<String, HeldPackage>);

impl Held {
    /// Of the specs that `counts` holds for.
    pub fn of(draft: &Draft<'_>, counts: impl Fn(&Name) -> bool) -> Self {
        let mut held = Self::default();
        let providers = draft.providers.of(Registry::Conda).filter(|it| counts(&it.1.spec));
        for (name, provider) in providers {
            let files = draft.recipe(provider.spec.as_str()).into_iter().flat_map(conda_files);
            let mut files = files.filter(|file| file.name == name);
            match files.find(|file| file.version.ends_with(provider.version.as_str())) {
                Some(file) => held.add(name, &provider.spec, file.version, &[file.build]),
                None => held.add(name, &provider.spec, provider.version.as_str(), &[UNKNOWN_BUILD]),
            }
        }
        // A spec that says nothing is taken for the package of its name.
        let stated: BTreeSet<_> = [Registry::Conda, Registry::Pypi]
            .into_iter()
            .flat_map(|registry| draft.providers.of(registry))
            .map(|(_, provider)| &provider.spec)
            .collect();
        for recipe in draft.plan().packages().iter().map(|package| &package.recipe) {
            let (spec, name) = (&recipe.name, recipe.name.as_str().to_ascii_lowercase());
            let has_number = recipe.version.as_str().starts_with(|c: char| c.is_ascii_digit());
            let is_library = has_number && recipe.as_base.is_none() && !SELECTORS.contains(&&*name);
            if counts(spec) && !stated.contains(spec) && is_library {
                held.add(&name, spec, recipe.version.as_str(), &[UNKNOWN_BUILD]);
            }
        }
        held.add_markers(draft.recipe("cuda").filter(|cuda| counts(&cuda.name)));
        held
    }

    /// Adds the empty packages by which conda says which runtime, Python and CUDA are there.
    fn add_markers(&mut self, cuda: Option<&Recipe>) {
        for (name, alias) in ALIASES {
            if let Some(held) = self.0.get(name).cloned() {
                self.0.entry(alias.into()).or_insert(held);
            }
        }
        if let Some(HeldPackage { spec, .. }) = self.0.get("libgomp").cloned() {
            // MKL asks for the second, and brings its own OpenMP.
            self.add("_openmp_mutex", &spec, "4.5", &["2_gnu", "2_kmp_llvm"]);
        }
        if let Some(HeldPackage { spec, version, builds }) = self.0.get("python").cloned() {
            let series = Vec::from_iter(version.split('.').take(2));
            let threads = if builds[0].ends_with('t') { "t" } else { "" };
            let build = format!("0_cp{}{threads}", series.concat());
            self.add("python_abi", &spec, &series.join("."), &[&build]);
        }
        if let Some(cuda) = cuda {
            // `cuda-cudart` holds only links to the files of `cuda-cudart_linux-64`.
            for file in conda_files(cuda) {
                if let Some((name, _)) = file.name.split_once("_linux-") {
                    self.add(name, &cuda.name, file.version, &[file.build]);
                }
            }
            self.add(CUDA_VERSION, &cuda.name, &cuda.version.major_minor(), &["0"]);
        }
    }

    /// Unless that name is held already.
    pub fn add(&mut self, name: &str, spec: &Name, version: &str, builds: &[&str]) {
        // No version of conda has these.
        let version = version.replace(['-', '~'], ".");
        let builds = builds.iter().map(|&build| build.into()).collect();
        self.0.entry(name.into()).or_insert(HeldPackage { spec: spec.clone(), version, builds });
    }

    pub fn get(&self, name: &str) -> Option<&HeldPackage> {
        self.0.get(name)
    }

    /// Each once, dependencies first.
    pub fn specs(&self, draft: &Draft<'_>) -> Vec<Name> {
        let mut specs: Vec<_> = self.0.values().map(|held| held.spec.clone()).collect();
        specs.sort_by_key(|spec| draft.plan().position(spec.as_str()));
        specs.dedup();
        specs
    }

    /// What the client is to take as given, for `specs`.
    pub fn records(&self, specs: &[Name]) -> Vec<CondaRecord> {
        let mut records = Vec::new();
        for (name, held) in self.0.iter().filter(|(_, held)| specs.contains(&held.spec)) {
            // Builds for CUDA 11 and before ask only for this.
            let toolkit = (name == CUDA_VERSION).then(|| format!("cudatoolkit {}.*", held.version));
            records.extend(held.builds.iter().map(|build| CondaRecord {
                name: name.clone(),
                version: held.version.clone(),
                build: build.clone(),
                build_number: build.rsplit('_').find_map(|it| it.parse().ok()).unwrap_or(0),
                constrains: toolkit.iter().cloned().collect(),
                ..CondaRecord::default()
            }));
        }
        records
    }
}
