//! conda's files, and where a package of the system `conda` has the prefix that they expect.

use super::{Recipe, SourceOrigin, Version};

/// In such a package's prefix: links to all its files, and to all those of its dependencies.
pub const CONDA_PREFIX: &str = ".conda";

/// One of a recipe's `conda` sources.
pub struct CondaFile<'a> {
    pub name: &'a str,
    pub version: &'a str,
    pub build: &'a str,
    pub into: &'a str,
}

/// The name, version and build in a file's name. The last keeps the file's ending.
pub fn split_conda_name(file: &str) -> Option<[&str; 3]> {
    let [build, version, name] = file.rsplitn(3, '-').collect::<Vec<_>>()[..] else { return None };
    Some([name, version, build])
}

/// A conda version as a spec's, which has no epoch.
pub fn conda_version(text: &str) -> Option<Version> {
    text.rsplit('!').next()?.parse().ok()
}

pub fn conda_files(recipe: &Recipe) -> impl Iterator<Item = CondaFile<'_>> {
    recipe.sources.iter().filter_map(|source| {
        let SourceOrigin::Download(download) = &source.origin else { return None };
        let [name, version, build] =
            split_conda_name(download.conda.as_ref()?.rsplit('/').next()?)?;
        let build = build.strip_suffix(".conda").or(build.strip_suffix(".tar.bz2"))?;
        Some(CondaFile { name, version, build, into: &source.into })
    })
}
