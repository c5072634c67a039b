//! A closure as a spec.

use std::collections::BTreeSet;

use anyhow::{Context as _, Result};
use toml_edit::Item;

use super::{
    activation::{self, Activation},
    closures::Closure,
    contents::FetchedPackages,
    held::Held,
    match_spec,
    solver::Records,
};
use crate::{
    model::{Provided, Registry, System, Version, conda_version},
    ops::add::{draft::Draft, new_spec::NewSpec},
    source::{CondaRecord, Fetcher},
};

/// Words of the licences that do not plainly let a release hold the files.
const RESTRICTED: [&str; 3] = ["nvidia", "eula", "proprietary"];

pub struct SpecWriter<'a> {
    pub draft: &'a Draft<'a>,
    pub fetcher: &'a Fetcher,
    pub fetched: &'a FetchedPackages,
    pub records: &'a Records,
    pub held: &'a Held,
}

impl SpecWriter<'_> {
    /// `earlier` has the new specs that it may depend on.
    pub fn write(&self, closure: &Closure<'_>, earlier: &[NewSpec]) -> Result<NewSpec> {
        let (root, record) = (closure.root, &self.records[&closure.root.package]);
        let version = conda_version(&record.version)
            .with_context(|| format!("no spec can have the version {}", record.version))?;
        let mut spec = NewSpec::new(root.spec.clone(), version, System::Conda);
        let summary = self.fetched.of(record).contents.summary.as_deref().unwrap_or_default();
        let summary = Vec::from_iter(summary.split_whitespace()).join(" ");
        spec.description =
            Some(summary.trim_end_matches('.').to_owned()).filter(|it| !it.is_empty());
        spec.license = license([record].into_iter().chain(closure.members.iter().copied()));
        let terms = spec.license.clone().unwrap_or_default().to_ascii_lowercase();
        spec.is_redistributable = !RESTRICTED.iter().any(|word| terms.contains(word));

        for (name, needs) in &closure.needs {
            let new = earlier.iter().find(|spec| spec.name == *name).map(|spec| &spec.version);
            let range = new.or(self.draft.version(name.as_str())).map(|version| {
                let own = needs.iter().copied().filter(|need| self.has_version(need, version));
                match_spec::common_range(own, version)
            });
            spec.dependencies.insert(name.clone(), range.unwrap_or_default());
        }

        let (mut paths, mut activated) = (Vec::new(), Vec::new());
        for member in &closure.members {
            let package = self.fetched.of(member);
            let mut keys =
                vec![("conda", (&package.address).into()), ("sha256", (&package.sha256).into())];
            if let Some(into) = root.private_dir_of(&member.name) {
                keys.push(("into", into.into()));
            } else {
                paths.extend(package.contents.paths.iter().map(String::as_str));
                if package.contents.paths.iter().any(|path| activation::is_activation(path)) {
                    activated.push(package.source.clone());
                }
                for (name, version) in package.distributions() {
                    let version = Some(version).filter(|it| *it != spec.version);
                    spec.provides.push(Provided { registry: Some(Registry::Pypi), name, version });
                }
            }
            spec.sources.push(keys);
        }
        let activation = Activation::of(self.draft.context, self.fetcher, &activated, &paths)
            .with_context(|| format!("cannot tell which variables {} sets", root.package))?;
        spec.more.extend(activation.into_table().map(|env| ("env", Item::Table(env))));
        Ok(spec)
    }

    /// Whether the package that `need` names goes by a spec's `version`, as libzlib does by zlib's
    /// and libgcc does not by gcc's.
    fn has_version(&self, need: &str, version: &Version) -> bool {
        let name = match_spec::split(need).0;
        let own = self
            .held
            .get(name)
            .map(|it| &it.version)
            .or(self.records.get(name).map(|it| &it.version));
        let own = own.and_then(|it| conda_version(it));
        own.is_some_and(|own| version.compare_to_bound(&own).is_eq())
    }
}

/// Each licence once, in the order of `members`.
fn license<'a>(members: impl Iterator<Item = &'a CondaRecord>) -> Option<String> {
    let mut terms = Vec::new();
    for license in members.filter_map(|member| member.license.as_deref()).map(str::trim) {
        match license.contains(" OR ") || license.contains('(') {
            true => terms.push(format!("({license})")),
            false => terms.extend(license.split(" AND ").map(String::from)),
        }
    }
    let mut listed = BTreeSet::new();
    terms.retain(|term| !term.is_empty() && listed.insert(term.clone()));
    (!terms.is_empty()).then(|| terms.join(" AND "))
}
