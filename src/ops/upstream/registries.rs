//! The versions that conda-forge and Debian have. Each index is read once, for all packages.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{
    listing::{ListedVersion, Listing},
    origin::{DebianVersions, Upstream, UpstreamKind},
    spelling::VersionPattern,
};
use crate::{
    model::{Diagnostic, Events},
    source::{DebianIndex, Fetcher, ListedBuild},
    sys::parallel,
};

const NOARCH: &str = "noarch";
/// Read beside a spec's own suite. The second has all that is on its way into a release.
const NEWER_SUITES: [&str; 2] = ["stable", "sid"];

pub struct CondaListings<'a>(BTreeMap<&'a str, Result<Vec<ListedBuild>>>);

impl<'a> CondaListings<'a> {
    pub fn read(fetcher: &Fetcher, upstreams: &[&Upstream<'a>]) -> Self {
        let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
        for upstream in upstreams {
            if let Upstream::Conda { subdir, name, .. } = upstream {
                wanted.entry(*subdir).or_default().insert(*name);
            }
        }
        // Every platform's listing has these too.
        if wanted.len() > 1
            && let Some(for_all) = wanted.remove(NOARCH)
        {
            wanted.values_mut().for_each(|names| names.extend(&for_all));
        }
        let list =
            |(subdir, names)| (subdir, fetcher.conda_listing(subdir, &Vec::from_iter(names)));
        Self(wanted.into_iter().map(list).collect())
    }

    pub fn of(&self, subdir: &str, name: &str, pattern: &VersionPattern) -> Listing {
        let upstream = UpstreamKind::CondaForge;
        let builds = match self.0.get(subdir).or(self.0.values().next()) {
            Some(Err(error)) => return Listing::failed(upstream, error),
            Some(Ok(builds)) => &builds[..],
            None => &[],
        };
        let listed = builds.iter().filter(|build| build.name == name).filter_map(|build| {
            let (version, depends) = (pattern.read(&build.version)?, build.depends.clone());
            Some(ListedVersion { version, upstream, depends })
        });
        Listing { upstream, versions: Ok(listed.collect()) }
    }
}

pub struct DebianListings<'a>(BTreeMap<DebianIndex<'a>, Result<Vec<String>>>);

impl<'a> DebianListings<'a> {
    pub fn read(fetcher: &Fetcher, upstreams: &[&Upstream<'a>], events: &Events) -> Self {
        let (mut wanted, mut own) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeSet::new());
        for upstream in upstreams {
            if let Upstream::Debian(DebianVersions { file, .. }) = upstream {
                own.insert(file.index);
                for index in indexes(file.index) {
                    wanted.entry(index).or_default().insert(file.package);
                }
            }
        }
        let list = |(index, names)| (index, fetcher.debian_listing(index, &Vec::from_iter(names)));
        let listings = BTreeMap::from_iter(parallel::map(wanted, parallel::cores().max(3), list));
        // Many mirrors carry only some suites.
        let is_reachable = listings.values().any(Result::is_ok);
        for (index, listing) in listings.iter().filter(|(it, _)| is_reachable && !own.contains(it))
        {
            if let Err(error) = listing {
                let message = format!("Debian's {} is left out, as it cannot be read", index.suite);
                events.report(Diagnostic::warning(message).note("cause", format!("{error:#}")));
            }
        }
        Self(listings)
    }

    pub fn of(&self, versions: &DebianVersions<'a>) -> Listing {
        let listings = || indexes(versions.file.index).map(|index| &self.0[&index]);
        let names = listings().flatten().flatten();
        let found: Vec<_> = names.filter_map(|name| versions.read(name)).collect();
        match &self.0[&versions.file.index] {
            // An old suite leaves the archive, and its packages are in the newer ones.
            Err(error) if found.is_empty() => Listing::failed(UpstreamKind::Debian, error),
            _ => Listing::of(UpstreamKind::Debian, Ok(found)),
        }
    }
}

fn indexes(own: DebianIndex<'_>) -> impl Iterator<Item = DebianIndex<'_>> {
    [own].into_iter().chain(NEWER_SUITES.map(|suite| DebianIndex { suite, ..own }))
}
