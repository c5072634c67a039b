//! A stack as it is written.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{STACK_FILE, Settings, Spec, StackFiles, parse::value_error};
use crate::model::{Diagnostic, Name, Refused, Registry};

/// Cheap to clone. A faulty spec is still in it, and refuses the plans that need it.
#[derive(Clone, Debug)]
pub struct Stack {
    pub settings: Arc<Settings>,
    pub specs: BTreeMap<Name, Arc<Spec>>,
    /// Faults of the stack files, which refuse every plan.
    pub problems: Vec<Diagnostic>,
    /// TOML files whose names no package can have. They refuse only a check of every spec.
    pub misnamed: Vec<Diagnostic>,
}

/// Reads the stack in `dir`. It is refused here only if its stack files cannot be understood.
pub fn load(files: &dyn StackFiles, dir: &Path) -> Result<Stack, Refused> {
    Stack::load_reusing(files, dir, |_| None)
}

/// Reads the specs of some names.
pub type SpecReader<'a> = &'a (dyn Fn(&[Name]) -> Vec<Arc<Spec>> + Sync);

/// As [`load`], where `share_out` may divide the reading of a layer's specs among threads.
pub fn load_in_parallel(
    files: &(dyn StackFiles + Sync),
    dir: &Path,
    share_out: impl Fn(&[Name], SpecReader) -> Vec<Arc<Spec>>,
) -> Result<Stack, Refused> {
    Stack::load_with(files, dir, |settings, layer, names| {
        let load = |name: &Name| Spec::load(files, &settings.layers, layer, name.clone());
        share_out(names, &|names| names.iter().filter_map(load).map(Arc::new).collect())
    })
}

impl Stack {
    /// As [`load`], but where `known` gives the spec of a name, that one is taken unread.
    pub fn load_reusing(
        files: &dyn StackFiles,
        dir: &Path,
        known: impl Fn(&Name) -> Option<Arc<Spec>>,
    ) -> Result<Self, Refused> {
        Self::load_with(files, dir, |settings, layer, names| {
            let read = |name: &Name| {
                Spec::load(files, &settings.layers, layer, name.clone()).map(Arc::new)
            };
            names.iter().filter_map(|name| known(name).or_else(|| read(name))).collect()
        })
    }

    /// `read` gives the specs of some names in one layer.
    fn load_with(
        files: &dyn StackFiles,
        dir: &Path,
        read: impl Fn(&Settings, usize, &[Name]) -> Vec<Arc<Spec>>,
    ) -> Result<Self, Refused> {
        let mut problems = Vec::new();
        let settings = Settings::load(files, dir, &mut problems);
        let mut specs = BTreeMap::<Name, Arc<Spec>>::new();
        let mut misnamed = Vec::new();
        for (index, layer) in settings.layers.iter().enumerate() {
            let mut entries = files.list(&layer.dir).map_err(|error| {
                let shown = files.show(&layer.dir);
                Diagnostic::error(format!("cannot list {shown}: {error}")).refuse()
            })?;
            entries.sort();
            let mut names = Vec::new();
            for entry in &entries {
                let entry = entry.to_string_lossy();
                // Editors and macOS leave hidden files such as `.#zlib.toml` and `._zlib.toml`.
                let is_spec = !entry.starts_with('.') && entry != STACK_FILE;
                match entry.strip_suffix(".toml").filter(|_| is_spec).map(str::parse::<Name>) {
                    Some(Ok(name)) if !specs.contains_key(&name) => names.push(name),
                    Some(Err(cause)) => {
                        let file = files.show(&layer.dir.join(&*entry));
                        misnamed.push(value_error(&cause).note("file", file));
                    }
                    _ => {}
                }
            }
            specs
                .extend(read(&settings, index, &names).into_iter().map(|it| (it.name.clone(), it)));
        }
        if settings.incomplete {
            problems.extend(specs.values().flat_map(|spec| spec.problems.iter().cloned()));
            return Err(Refused(problems));
        }
        Ok(Self { settings: Arc::new(settings), specs, problems, misnamed })
    }

    pub fn dir(&self) -> &Path {
        &self.settings.layers[0].dir
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.specs.keys()
    }

    pub fn spec(&self, name: &str) -> Option<&Spec> {
        self.specs.get(name).map(Arc::as_ref)
    }

    pub fn spec_path(&self, name: &str) -> Option<PathBuf> {
        self.spec(name).map(|spec| spec.path.clone())
    }

    /// `PATCHES/PACKAGE`, of the stack that holds the package's spec.
    pub fn patch_dir(&self, name: &Name) -> PathBuf {
        let layer = self.spec(name.as_str()).map_or(0, |spec| spec.layer);
        self.settings.layers[layer].patches.join(name.as_str())
    }

    /// Every file that the stack was read from: stack files, specs, patches and local sources.
    pub fn files(&self) -> BTreeSet<PathBuf> {
        let stack_files = self.settings.layers.iter().map(|layer| layer.dir.join(STACK_FILE));
        stack_files.chain(self.specs.values().flat_map(|spec| spec.files())).collect()
    }

    /// The error for a package that has no spec.
    pub fn unknown_package(&self, name: &str) -> Diagnostic {
        let path = self.settings.layers[0].spec_path(name);
        let problem = Diagnostic::error(format!("the stack has no package `{name}`"));
        if Registry::split(name).is_some() {
            return problem.help(format!("`gpudist add {name}` writes its spec, and names that"));
        }
        problem.suggest(
            name,
            self.names().map(Name::as_str),
            format!("check the name, or add {}", path.display()),
        )
    }
}
