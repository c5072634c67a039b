//! The versions of a `git` or `url` source: a repository's tags, or the files beside a download.

use std::sync::LazyLock;

use anyhow::Result;
use percent_encoding::percent_decode_str;
use regex_lite::Regex;

use super::{
    listing::Listing,
    origin::UpstreamKind,
    spelling::{VersionPattern, usual_tags},
};
use crate::{
    model::{Address, Recipe, Version},
    source::Fetcher,
};

/// A repository, and then a tag with perhaps a file, as GitHub, GitLab, Gitea and Bitbucket serve them.
static FORGE_DOWNLOAD: LazyLock<Regex> = LazyLock::new(|| {
    let route = "(?:-/)?archive(?:/refs/tags)?|releases/download|-/releases|get";
    Regex::new(&format!(r"^(\w+://[^/]*/.+?)/(?:{route})/(.+?)(?:\.tar(?:\.\w+)?|\.tgz|\.zip)?$"))
        .expect("the pattern is valid")
});

/// How many directories such as `v3.28/` are read, beside that of the present version.
const NEWER_SERIES: usize = 2;

pub fn of_repository(
    fetcher: &Fetcher,
    recipe: &Recipe,
    urls: &[Address],
    commit: &str,
    is_first: bool,
) -> Listing {
    let versions = fetcher.tags(urls).map(|tags| {
        let pinned = tags.iter().filter(|(_, id)| id.eq_ignore_ascii_case(commit));
        let pattern_of = |tag: &String| VersionPattern::find(tag, &recipe.version);
        let mut patterns: Vec<_> = pinned.filter_map(|(tag, _)| pattern_of(tag)).collect();
        let usual = usual_tags(recipe.name.as_str(), &recipe.version);
        let usual: Vec<_> = usual.iter().filter_map(pattern_of).collect();
        // Beside a tag such as `libfoo/1.2`, a plain `v9.0` is another component's.
        if is_first && patterns.iter().all(|pattern| usual.contains(pattern)) {
            patterns = usual;
        }
        let read = |pattern| tags.keys().filter_map(move |tag| VersionPattern::read(pattern, tag));
        patterns.iter().flat_map(read).collect()
    });
    Listing::of(UpstreamKind::Git, versions)
}

/// The first listing that has versions, or else the first failure.
pub fn of_urls(fetcher: &Fetcher, urls: &[&Address], version: &Version) -> Listing {
    let mut outcome = Listing::of(UpstreamKind::Web, Ok(Vec::new()));
    for url in urls {
        let (path, query) =
            url.expose().split_at(url.expose().find('?').unwrap_or(url.expose().len()));
        let tags = || Listing::of(UpstreamKind::Git, forge_tags(fetcher, path, version));
        let files = || {
            let directory =
                |path: &str| fetcher.directory_listing(&format!("{path}/{query}").into());
            Listing::of(UpstreamKind::Web, neighbours(&directory, path, version))
        };
        for listing in std::iter::once_with(tags).chain(std::iter::once_with(files)) {
            if listing.has_versions() {
                return listing;
            } else if outcome.versions.is_ok() {
                outcome = listing;
            }
        }
    }
    outcome
}

/// The repository whose forge serves `url`, and the pattern of its tags.
fn forge_repository<'a>(url: &'a str, version: &Version) -> Option<(&'a str, VersionPattern)> {
    let parts = FORGE_DOWNLOAD.captures(url)?;
    let rest = percent_decode_str(&parts[2]).decode_utf8_lossy();
    // A tag may have slashes itself, so it ends with the first part that has the version.
    let mut ends = rest.match_indices('/').map(|(at, _)| at).chain([rest.len()]);
    let pattern = ends.find_map(|end| VersionPattern::find(&rest[..end], version))?;
    Some((parts.get(1)?.as_str(), pattern))
}

fn forge_tags(fetcher: &Fetcher, url: &str, version: &Version) -> Result<Vec<Version>> {
    let Some((repository, pattern)) = forge_repository(url, version) else { return Ok(Vec::new()) };
    let tags = fetcher.tags(&[format!("{repository}.git").into(), repository.into()])?;
    Ok(tags.keys().filter_map(|tag| pattern.read(tag)).collect())
}

/// The versions beside the first file or directory of `url` that has the version in its name.
fn neighbours(
    list: &dyn Fn(&str) -> Result<Vec<String>>,
    url: &str,
    version: &Version,
) -> Result<Vec<Version>> {
    let parts: Vec<_> = url.split('/').collect();
    let first_with = |version: &Version| {
        // After the scheme and the host.
        let mut path = parts.iter().enumerate().skip(3);
        path.find_map(|(at, part)| {
            let name = percent_decode_str(part).decode_utf8_lossy();
            Some((at, VersionPattern::find(&name, version)?))
        })
    };
    let Some((at, pattern)) = first_with(version) else { return Ok(Vec::new()) };
    let mut dirs = vec![parts[..at].join("/")];
    if let Ok(series) = version.major_minor().parse::<Version>()
        && let Some((above, of_series)) = first_with(&series).filter(|(above, _)| *above < at)
    {
        let names = list(&parts[..above].join("/"))?;
        if names.is_empty() {
            // The newest of one series would pass for the newest of all.
            return Ok(Vec::new());
        }
        let listed = names.iter().filter_map(|name| Some((of_series.read(name)?, name.as_str())));
        let mut newer: Vec<_> = listed.filter(|(other, _)| other.is_newer_than(&series)).collect();
        newer.sort();
        newer.dedup();
        let dir_of = |name| [&parts[..above], &[name], &parts[above + 1..at]].concat().join("/");
        dirs.extend(newer.iter().rev().take(NEWER_SERIES).map(|(_, name)| dir_of(*name)));
    }
    let mut versions = Vec::new();
    for dir in dirs {
        versions.extend(list(&dir)?.iter().filter_map(|name| pattern.read(name)));
    }
    Ok(versions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forges_download_gives_its_repository_and_tags() {
        for (path, tag) in [
            ("archive/v1.2.tar.gz", "v2.0"),
            ("archive/refs/tags/release/1.2.zip", "release/2.0"),
            ("archive/v1.2/b-1.2.tar.gz", "v2.0"),
            ("releases/download/b-1_2/b-1.2.tar.xz", "b-2_0"),
            ("-/archive/v1.2/b-v1.2.tar.bz2", "v2.0"),
            ("-/releases/1.2/downloads/b.tgz", "2.0"),
            ("get/v1.2.tar.gz", "v2.0"),
        ] {
            let url = format!("https://example.org/a/b/{path}");
            let (repository, pattern) = forge_repository(&url, &"1.2".parse().unwrap()).unwrap();
            assert_eq!(repository, "https://example.org/a/b");
            assert_eq!(pattern.read(tag), "2.0".parse().ok(), "{path}");
        }
    }
}
