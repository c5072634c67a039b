//! What a wheel or a Python project says that it needs.

use std::{collections::BTreeSet, path::Path};

use crate::{
    model::{
        Name, Registry,
        python::{Metadata, PythonTarget, Requirement},
    },
    spec::Stack,
};

/// Each as PEP 508 writes it.
#[derive(Default)]
pub struct PythonNeeds {
    pub to_run: Vec<String>,
    pub to_build: Vec<String>,
}

impl PythonNeeds {
    pub fn of_wheel(dir: &Path) -> Self {
        let mut entries =
            std::fs::read_dir(dir).into_iter().flatten().flatten().map(|it| it.path());
        let info = entries.find(|path| path.extension().is_some_and(|it| it == "dist-info"));
        let to_run = info.map(|info| required_by(&info.join("METADATA")));
        Self { to_run: to_run.unwrap_or_default(), ..Self::default() }
    }

    pub fn of_project(dir: &Path) -> Self {
        let text = std::fs::read_to_string(dir.join("pyproject.toml")).unwrap_or_default();
        let project: toml::Table = text.parse().unwrap_or_default();
        let list = |table: &str, key: &str| -> Option<Vec<String>> {
            project.get(table)?.get(key)?.clone().try_into().ok()
        };
        let to_run = list("project", "dependencies");
        Self {
            to_run: to_run.unwrap_or_else(|| required_by(&dir.join("PKG-INFO"))),
            to_build: list("build-system", "requires").unwrap_or_else(|| vec!["setuptools".into()]),
        }
    }
}

fn required_by(metadata: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(metadata).unwrap_or_default();
    Metadata::parse(&text).all("Requires-Dist").map(String::from).collect()
}

/// The specs of those `requirements` that apply, and the names of those that the stack lacks.
pub fn specs_for(
    requirements: &[String],
    target: &PythonTarget,
    stack: &Stack,
) -> (BTreeSet<Name>, Vec<String>) {
    let (mut found, mut lacking) = (BTreeSet::new(), Vec::new());
    let parsed = requirements.iter().filter_map(|text| Requirement::lenient(text).ok());
    for requirement in parsed.filter(|it| it.applies(target, "") == Ok(true)) {
        let name = Registry::Pypi.normalize(&requirement.name);
        match stack.spec(&format!("py-{name}")).or_else(|| stack.spec(&name)) {
            Some(spec) => _ = found.insert(spec.name.clone()),
            None => lacking.push(name),
        }
    }
    (found, lacking)
}
