//! The files of `src/` as modules, and where each name that they use is defined.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use super::paths::{NamedPaths, Path};

/// Re-exports are followed this far, so that a name which is bound to itself ends the search.
const MAX_HOPS: usize = 8;

pub struct Module {
    pub file: String,
    paths: NamedPaths,
}

/// By their paths from the crate's root.
pub struct Modules(pub BTreeMap<Path, Module>);

/// What one file takes from elsewhere.
#[derive(Default)]
pub struct Imports {
    /// The modules that define what it uses, behind any re-export.
    pub defining: BTreeSet<Path>,
    /// The folders that its paths name.
    pub folders: BTreeSet<String>,
    /// What it uses of other crates, such as `std::fs::read`.
    pub external: BTreeSet<String>,
}

enum Target {
    Module,
    ItemOf(Path),
    External(Path),
}

impl Modules {
    /// `files` has each file's path under `src/`, and its text.
    pub fn read(files: &[(String, String)]) -> Result<Self> {
        let mut modules = BTreeMap::new();
        for (file, text) in files {
            let mut path: Path = file.trim_end_matches(".rs").split('/').map(Into::into).collect();
            path.pop_if(|last| last == "mod" || last == "lib");
            if path != ["main"] && !path.iter().any(|segment| segment == "tests") {
                let paths = NamedPaths::read(text).with_context(|| file.clone())?;
                modules.insert(path, Module { file: file.clone(), paths });
            }
        }
        Ok(Self(modules))
    }

    pub fn imports(&self, from: &Path) -> Imports {
        let mut imports = Imports::default();
        for path in &self.0[from].paths.used {
            if let [top, folder, ..] = path.as_slice()
                && top == "crate"
            {
                imports.folders.insert(folder.clone());
            }
            match self.resolve(from, path, MAX_HOPS) {
                Target::ItemOf(module) if module != *from => {
                    imports.folders.extend(module.first().cloned());
                    imports.defining.insert(module);
                }
                Target::External(path) => drop(imports.external.insert(path.join("::"))),
                _ => {}
            }
        }
        imports
    }

    fn resolve(&self, from: &Path, path: &[String], hops: usize) -> Target {
        let mut at = from.clone();
        for (index, segment) in path.iter().enumerate() {
            let child = [at.as_slice(), std::slice::from_ref(segment)].concat();
            let bound = self.0.get(&at).and_then(|module| module.paths.bindings.get(segment));
            match (segment.as_str(), bound) {
                ("crate", _) => at.clear(),
                ("super", _) => drop(at.pop()),
                ("self", _) => {}
                // A function may share its name with the module that defines it.
                _ if self.0.contains_key(&child) && (bound.is_none() || index + 1 < path.len()) => {
                    at = child;
                }
                (_, Some(bound)) if hops > 0 && (index > 0 || bound[0] != *segment) => {
                    return self.resolve(&at, &[bound, &path[index + 1..]].concat(), hops - 1);
                }
                _ if index == 0 => return Target::External(path.to_vec()),
                _ => return Target::ItemOf(at),
            }
        }
        Target::Module
    }
}
