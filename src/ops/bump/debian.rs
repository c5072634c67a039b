//! Finds the Debian file of another version, whose suite, `+dfsg` and compression may all differ.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use crate::{
    model::{Diagnostic, Version},
    ops::upstream::DebianVersions,
    source::{DebianIndex, DebianName, Fetcher},
};

/// Tried after the spec's own suite, those that keep a file longest first. Each has whether it
/// drops a file as soon as the package moves on.
const SUITES: [(&str, bool); 4] =
    [("stable", false), ("testing", true), ("sid", true), ("oldstable", false)];

pub struct DebianSuccessor {
    /// `SUITE/FILE`
    pub address: String,
    pub is_short_lived: bool,
}

pub fn find(
    fetcher: &Fetcher,
    versions: &DebianVersions<'_>,
    wanted: &Version,
) -> Result<DebianSuccessor> {
    let (own, package) = (versions.file.index, versions.file.package);
    let (mut available, mut failure) = (BTreeSet::new(), None);
    let others = SUITES.into_iter().filter(|(suite, _)| *suite != own.suite);
    for (suite, is_short_lived) in [(own.suite, false)].into_iter().chain(others) {
        let index = DebianIndex { suite, ..own };
        let names = match fetcher.debian_listing(index, &[package]) {
            Ok(names) => names,
            Err(error) => {
                failure.get_or_insert(error);
                continue;
            }
        };
        available.extend(names.iter().filter_map(|name| versions.read(name)));
        let matching = names.iter().filter(|name| versions.read(name).as_ref() == Some(wanted));
        if let Some(name) = matching.max_by_key(|name| DebianName::parse(name).map(|it| it.age())) {
            // What `stable` stands for changes with each release.
            let codename = (index != own).then(|| fetcher.debian_codename(index).ok()).flatten();
            let address = format!("{}/{name}", codename.as_deref().unwrap_or(suite));
            return Ok(DebianSuccessor { address, is_short_lived });
        }
    }
    if let Some(error) = failure.filter(|_| available.is_empty()) {
        return Err(error).context(format!("cannot ask Debian for {package} {wanted}"));
    }
    let available: Vec<_> = available.iter().map(Version::as_str).collect();
    let problem = Diagnostic::error(format!("Debian has no {package} {wanted}"));
    Err(match available.is_empty() {
        true => problem.help("give the source another address"),
        false => problem.help(format!("it has {}", available.join(", "))),
    })?
}
