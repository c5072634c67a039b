//! The variables that a set of packages gives its users and dependents.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::{
    finish::python::{self, SITES_VARIABLE},
    model::{Env, Name, Text, Variable, path::PYTHON_SITES},
};

/// The usual directories of a prefix, each with the variable that lists it.
const SEARCHED: [(&str, &str); 4] = [
    ("bin", "PATH"),
    ("lib/pkgconfig", "PKG_CONFIG_PATH"),
    ("lib64/pkgconfig", "PKG_CONFIG_PATH"),
    ("share/pkgconfig", "PKG_CONFIG_PATH"),
];
/// Each tells its program where to install, so it must not name that program's own prefix.
const WHERE_TO_WRITE: [&str; 4] = ["DPKG_ROOT", "PIP_ROOT", "PYENV_ROOT", "RBENV_ROOT"];
const CMAKE_DIRS: [&str; 3] = ["cmake", "lib/cmake", "share/cmake"];

/// The directories of a prefix that its users search.
#[derive(Clone, Debug, Default)]
pub struct PrefixContents {
    /// Each variable with a directory, relative to the prefix.
    pub searched: Vec<(&'static str, String)>,
    pub include: bool,
    /// Those of `lib` and `lib64` that it has.
    pub libraries: Vec<&'static str>,
    /// Where it has Python modules, other than those that came with an interpreter of its own.
    pub python_sites: Vec<String>,
    /// `lib/python3.11`, if it has that interpreter.
    pub python_stdlib: Option<String>,
}

impl PrefixContents {
    pub fn of(dir: &Path) -> Self {
        let has = |path: &str| dir.join(path).is_dir();
        let searched = SEARCHED.iter().filter(|(path, _)| has(path));
        let mut searched: Vec<_> = searched.map(|(path, list)| (*list, (*path).into())).collect();
        // Where one is a link to the other, the real one serves.
        let is_alias = |name: &str, other: &str| {
            dir.join(name).read_link().is_ok_and(|target| target == Path::new(other))
        };
        let libraries: Vec<_> = [("lib", "lib64"), ("lib64", "lib")]
            .into_iter()
            .filter_map(|(name, other)| (has(name) && !is_alias(name, other)).then_some(name))
            .collect();
        let local = has("local").then_some(&"local/lib");
        let pythons = libraries.iter().chain(local).flat_map(|it| python::versioned_dirs(dir, it));
        let (stdlibs, others): (Vec<_>, Vec<_>) =
            pythons.partition(|it| python::is_stdlib(dir, it));
        let sites = others.iter().flat_map(|it| PYTHON_SITES.map(|name| format!("{it}/{name}")));
        let python_sites: Vec<_> = sites.filter(|site| has(site)).collect();
        for site in &python_sites {
            searched.push((SITES_VARIABLE, site.clone()));
            // CMake looks in `NAME/share/cmake` under each entry, as pybind11 and torch have it.
            let mut modules = std::fs::read_dir(dir.join(site)).into_iter().flatten().flatten();
            if modules.any(|it| CMAKE_DIRS.iter().any(|inner| it.path().join(inner).is_dir())) {
                searched.push(("CMAKE_PREFIX_PATH", site.clone()));
            }
        }
        let python_stdlib = stdlibs.into_iter().next();
        Self { searched, include: has("include"), libraries, python_sites, python_stdlib }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Environment {
    pub set: BTreeMap<String, String>,
    /// Entries that go before a variable's present value, the first of them first.
    pub prepend: BTreeMap<String, Vec<String>>,
}

impl Environment {
    /// Adds a package after its dependencies, so that it wins over them.
    pub fn add(
        &mut self,
        name: &Name,
        contents: &PrefixContents,
        env: &Env,
        prefix_of: &dyn Fn(&str) -> String,
    ) {
        let fill = |text: &Text| {
            text.fill(|variable| match variable {
                Variable::Prefix(name) => prefix_of(name),
                other => format!("{{{{{other}}}}}"),
            })
        };
        let prefix = prefix_of(name.as_str());
        let mut prepend = |variable: &str, entry: String| {
            let entries = self.prepend.entry(variable.into()).or_default();
            if entries.first() != Some(&entry) {
                entries.insert(0, entry);
            }
        };
        for (variable, dir) in &contents.searched {
            prepend(variable, format!("{prefix}/{dir}"));
        }
        prepend("CMAKE_PREFIX_PATH", prefix.clone());
        for (variable, entries) in &env.prepend {
            entries.iter().rev().for_each(|entry| prepend(variable, fill(entry)));
        }
        self.set_root(name, prefix);
        self.set.extend(env.set.iter().map(|(variable, value)| (variable.clone(), fill(value))));
    }

    pub fn set_root(&mut self, name: &Name, prefix: String) {
        let variable = name.root_variable();
        if !WHERE_TO_WRITE.contains(&variable.as_str()) {
            self.set.insert(variable, prefix);
        }
    }

    /// Lets programs that users link find the package's libraries, with no `LD_LIBRARY_PATH`.
    pub fn add_run_path(&mut self, prefix: &str, contents: &PrefixContents) {
        for dir in &contents.libraries {
            self.prepend
                .entry("LD_RUN_PATH".into())
                .or_default()
                .insert(0, format!("{prefix}/{dir}"));
        }
    }

    /// For a Python that does not read [`SITES_VARIABLE`].
    pub fn list_sites_in_pythonpath(&mut self) {
        let Some(mut sites) = self.prepend.get(SITES_VARIABLE).cloned() else { return };
        let path = self.prepend.entry("PYTHONPATH".into()).or_default();
        let listed: BTreeSet<_> = path.iter().collect();
        sites.retain(|site| !listed.contains(site));
        path.extend(sites);
    }

    /// Each variable's value, on top of the values that `present` gives.
    pub fn apply(&self, present: impl Fn(&str) -> Option<String>) -> BTreeMap<String, String> {
        let mut values = self.set.clone();
        for (variable, entries) in &self.prepend {
            let rest = values.remove(variable).or_else(|| present(variable));
            let all: Vec<_> =
                entries.iter().cloned().chain(rest.filter(|rest| !rest.is_empty())).collect();
            values.insert(variable.clone(), all.join(":"));
        }
        values
    }
}
