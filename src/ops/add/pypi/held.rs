//! The Python packages that the stack holds already, as uv is told of them.

use std::{collections::BTreeMap, io::Write, path::Path};

use anyhow::Result;
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::{
    model::{
        Name, Recipe, Registry, SourceOrigin, System, Version, WheelName, python::DistributionFile,
    },
    ops::add::draft::Draft,
    plan::Plan,
    sys::http::file_url,
};

pub struct HeldPackage {
    pub spec: Name,
    pub version: Version,
    /// As Python reads it: `2024-07-02` is `2024.7.2`.
    pub python_version: pep440_rs::Version,
    /// Whether its file came from the index, which then knows what it needs.
    pub is_indexed: bool,
    /// Whether its spec is this package alone, from one source, so that `add` can move it.
    pub is_movable: bool,
    /// Whether it is a wheel for another Python than the stack has now.
    pub needs_other_file: bool,
}

pub fn all(draft: &Draft<'_>) -> BTreeMap<String, HeldPackage> {
    let mut all = BTreeMap::new();
    for (name, provider) in draft.providers.of(Registry::Pypi) {
        let spec = provider.spec.as_str();
        let (Some(recipe), Some(spec)) = (draft.recipe(spec), draft.stack.spec(spec)) else {
            continue;
        };
        let indexed_version = recipe.sources.iter().find_map(|source| {
            let SourceOrigin::Download(download) = &source.origin else { return None };
            let file = DistributionFile::parse(download.pypi.as_deref()?)?;
            (Registry::Pypi.normalize(file.name) == name).then_some(file.version)
        });
        let own: Vec<_> =
            spec.written.source.iter().filter(|source| source.into.is_none()).collect();
        let is_movable = recipe.system.is_some_and(System::is_python)
            && matches!(own[..], [only] if only.when.is_none());
        let (spec, version) = (provider.spec.clone(), provider.version.clone());
        let python_version = python_version(indexed_version.unwrap_or(version.as_str()), &version);
        let needs_other_file = is_for_other_python(draft.plan(), recipe);
        let is_indexed = indexed_version.is_some();
        all.insert(
            name.into(),
            HeldPackage { spec, version, python_version, is_indexed, is_movable, needs_other_file },
        );
    }
    all
}

/// Whether `recipe` installs a wheel that the Python of `plan` cannot import.
pub fn is_for_other_python(plan: &Plan, recipe: &Recipe) -> bool {
    let mut wheels = recipe.sources.iter().filter_map(|source| match &source.origin {
        SourceOrigin::Download(download) if source.into.is_empty() => {
            WheelName::parse(download.pypi.as_ref()?)
        }
        _ => None,
    });
    plan.python().is_some_and(|python| wheels.any(|wheel| !wheel.fits_python(&python.version)))
}

/// `spelled`, if Python can read that, and otherwise the numbers of `version`.
fn python_version(spelled: &str, version: &Version) -> pep440_rs::Version {
    let numbers: Vec<_> = version.numbers().collect();
    let fallback = || pep440_rs::Version::new(if numbers.is_empty() { &[0] } else { &numbers[..] });
    spelled.parse().unwrap_or_else(|_| fallback())
}

impl HeldPackage {
    pub fn is_version(&self, version: Option<&str>) -> bool {
        version.and_then(|version| version.parse().ok()).as_ref() == Some(&self.python_version)
    }

    /// The constraint that keeps it. One that the index cannot know, such as a PyTorch of our own,
    /// is shown to uv as an empty wheel in `dir`, so that nothing is added for the index's namesake.
    pub fn constraint(&self, name: &str, dir: &Path) -> Result<String> {
        let version = &self.python_version;
        if self.is_indexed {
            return Ok(format!("{name}=={version}"));
        }
        let stem = format!("{}-{version}", name.replace('-', "_"));
        let path = dir.join(format!("{stem}-py3-none-any.whl"));
        let mut wheel = ZipWriter::new(fs_err::File::create(&path)?);
        wheel.start_file(format!("{stem}.dist-info/METADATA"), SimpleFileOptions::default())?;
        write!(wheel, "Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")?;
        wheel.finish()?;
        Ok(format!("{name} @ {}", file_url(&path)))
    }
}
