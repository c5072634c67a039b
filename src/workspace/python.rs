//! Which Python a set of packages is used with, and what of the user's own comes before or stays out.

use std::{collections::BTreeSet, path::Path};

use super::selection::Selection;
use crate::{
    finish::python::{HOOK_FILE, SITES_VARIABLE},
    model::{Name, path::is_python_site, python::INTERPRETER_SPECS},
    store::{
        self,
        environment::{Environment, PrefixContents},
        python_view::{Interpreter, PythonView},
    },
    sys::{host, host_python::HostPython},
};

impl Selection {
    fn contents_of_closure(&self, names: &[Name]) -> Vec<(&Name, PrefixContents)> {
        let names = self.plan.run_closure(names).into_iter().map(|it| &it.recipe.name);
        names.filter_map(|name| Some((name, self.contents(name).ok()?))).collect()
    }

    /// Whether `name` runs with a Python that reads [`SITES_VARIABLE`]. The host's does not.
    pub fn has_hooked_python(&self, name: &Name) -> bool {
        let closure = self.plan.run_closure([name]);
        let mut names = closure.iter().map(|it| &it.recipe.name);
        let hook_of = |python: &Name| {
            let stdlib = self.contents(python).ok()?.python_stdlib?;
            let site = self.installed(python.as_str())?.dir.join(stdlib).join("site-packages");
            Some(site.join(HOOK_FILE))
        };
        let python = names.find(|name| INTERPRETER_SPECS.contains(&name.as_str()));
        python.and_then(hook_of).is_some_and(|hook| hook.exists())
    }

    /// `None` if `names`, whose variables are `environment`, have no modules or no interpreter.
    pub(super) fn python_view(
        &self,
        environment: &Environment,
        names: &[Name],
        may_use_host: bool,
    ) -> Option<PythonView> {
        let listed = environment.prepend.get(SITES_VARIABLE)?;
        let contents = self.contents_of_closure(names);
        let with_modules = contents.iter().filter(|(_, it)| !it.python_sites.is_empty());
        let mut packages: BTreeSet<_> = with_modules.map(|(name, _)| (*name).clone()).collect();
        // Some modules look for their libraries under `sys.prefix`, as mpi4py does for MPI's.
        let recipes = packages.iter().filter_map(|name| self.plan.get(name.as_str()));
        let needs = recipes
            .flat_map(|it| &it.recipe.dependencies)
            .filter_map(|it| self.plan.get(it.as_str()));
        let libraries: Vec<_> = needs.filter(|it| it.recipe.toolchain.is_none()).collect();
        packages.extend(libraries.into_iter().map(|it| it.recipe.name.clone()));
        let sites: BTreeSet<_> =
            contents.iter().flat_map(|(_, it)| it.python_sites.iter().cloned()).collect();
        let pythons = contents.iter().filter_map(|it| Some((it.0, it.1.python_stdlib.as_ref()?)));
        // The stack's own goes before one that some other package has inside it.
        let chosen = pythons.max_by_key(|(name, _)| INTERPRETER_SPECS.contains(&name.as_str()));
        let interpreter = match chosen {
            Some((package, stdlib)) => {
                let (name, installed) =
                    (stdlib.strip_prefix("lib/")?, self.installed(package.as_str())?);
                let (prefix, dir) = (installed.prefix.clone(), installed.dir.clone());
                packages.insert(package.clone());
                match self.plan.get(package.as_str())?.recipe.site {
                    Some(_) if !may_use_host => return None,
                    Some(_) => {
                        Interpreter::Host(HostPython::probe(&prefix.join("bin").join(name))?)
                    }
                    None => Interpreter::Package { name: name.into(), prefix, dir },
                }
            }
            None => {
                // Specs that put all their modules in `PYTHONPATH` are for any Python of the user's.
                let on_path = environment.prepend.get("PYTHONPATH");
                let is_on_path = |site| on_path.is_some_and(|path| path.contains(site));
                if !may_use_host || listed.iter().all(is_on_path) {
                    return None;
                }
                Interpreter::Host(host_python(&sites)?)
            }
        };
        Some(PythonView { interpreter, packages, sites })
    }

    /// Takes out of `environment` what this process's variables say of another Python.
    pub(super) fn shut_out_other_pythons(&self, environment: &mut Environment, names: &[Name]) {
        let present = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let (home, path) = (present("PYTHONHOME"), present("PYTHONPATH").unwrap_or_default());
        // A directory of the user's own code stays, and so does one of another stack.
        let is_kept = |entry: &&str| {
            let entry = Path::new(entry);
            !is_python_site(entry) || store::is_in_prefix(entry)
        };
        let kept = path.split(':').filter(is_kept).collect::<Vec<_>>().join(":");
        let has_python = || {
            let mut contents = self.contents_of_closure(names).into_iter();
            contents.any(|(_, it)| it.python_stdlib.is_some() || !it.python_sites.is_empty())
        };
        if (home.is_some() || kept != path) && has_python() {
            // Python takes an empty variable for an absent one.
            let changed = [("PYTHONHOME", home.map(|_| "")), ("PYTHONPATH", Some(&*kept))];
            for (variable, value) in changed.into_iter().filter_map(|it| Some((it.0, it.1?))) {
                environment.set.entry(variable.into()).or_insert(value.into());
            }
        }
    }
}

/// The host's Python of the version that one of `sites` is for.
fn host_python(sites: &BTreeSet<String>) -> Option<HostPython> {
    let versions = sites.iter().filter_map(|site| site.rsplit('/').nth(1));
    let versions: Vec<_> = versions.filter(|name| name.starts_with("python3.")).collect();
    let programs = ["python3"].iter().chain(&versions).filter_map(|name| host::find(name));
    let mut found = programs.filter_map(|program| HostPython::probe(&program));
    found.find(|python| versions.is_empty() || versions.contains(&python.name.as_str()))
}

/// Keeps the active venv first on `PATH`, if it was made from a stack's Python.
pub fn keep_venv_first(environment: &mut Environment) {
    let Ok(venv) = std::env::var("VIRTUAL_ENV") else { return };
    let settings = std::fs::read_to_string(format!("{venv}/pyvenv.cfg")).unwrap_or_default();
    let home = settings.lines().find_map(|line| line.strip_prefix("home = "));
    if home.is_some_and(|home| store::is_in_prefix(home.as_ref()))
        && let Some(path) = environment.prepend.get_mut("PATH")
    {
        path.insert(0, format!("{venv}/bin"));
    }
}
