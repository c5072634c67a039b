//! The compatibility table: the site's rows, and then the built-in ones.

use std::sync::LazyLock;

use crate::{
    config::{ArchFacts, CudaFacts, CudnnFacts, KnownConflict, RuleSettings},
    model::{Arch, Version},
};

static BUILT_IN: LazyLock<RuleSettings> =
    LazyLock::new(|| toml::from_str(include_str!("facts.toml")).expect("tests read the table"));

/// Parses the built-in table ahead of its first use.
pub fn prepare() {
    LazyLock::force(&BUILT_IN);
}

#[derive(Clone, Copy)]
pub struct CompatFacts<'a> {
    tables: [&'a RuleSettings; 2],
}

impl<'a> CompatFacts<'a> {
    pub fn new(site: &'a RuleSettings) -> Self {
        Self { tables: [site, &BUILT_IN] }
    }

    pub fn cudas(self) -> impl Iterator<Item = &'a CudaFacts> {
        self.tables.into_iter().flat_map(|table| &table.cuda)
    }

    pub fn archs(self) -> impl Iterator<Item = &'a ArchFacts> {
        self.tables.into_iter().flat_map(|table| &table.arch)
    }

    pub fn cudnns(self) -> impl Iterator<Item = &'a CudnnFacts> {
        self.tables.into_iter().flat_map(|table| &table.cudnn)
    }

    pub fn conflicts(self) -> impl Iterator<Item = &'a KnownConflict> {
        self.tables.into_iter().flat_map(|table| &table.conflict)
    }

    pub fn cuda(self, version: &Version) -> Option<&'a CudaFacts> {
        self.cudas().find(|row| version.compare_to_bound(&row.version).is_eq())
    }

    pub fn arch(self, arch: Arch) -> Option<&'a ArchFacts> {
        self.archs().find(|row| row.arch == arch)
    }

    pub fn cudnn(self, version: &Version) -> Option<&'a CudnnFacts> {
        self.cudnns().find(|CudnnFacts { versions: [first, last], .. }| {
            version.compare_to_bound(first).is_ge() && version.compare_to_bound(last).is_le()
        })
    }

    pub fn driver_floor(self, cuda: &Version) -> Option<&'a Version> {
        let mut rows = self.tables.into_iter().flat_map(|table| &table.driver_floor);
        rows.find(|(major, _)| major.major() == cuda.major()).map(|(_, driver)| driver)
    }

    /// That of `cuda`, or else that of the last release of its minor before it.
    pub fn bundled_driver(self, cuda: &Version) -> Option<&'a Version> {
        let rows = self.tables.into_iter().rev().flat_map(|table| &table.bundled_driver);
        let earlier = rows.filter(|(release, _)| {
            release.major_minor() == cuda.major_minor() && cuda.compare_to_bound(release).is_ge()
        });
        earlier.max_by_key(|(release, _)| *release).map(|(_, driver)| driver)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_that_the_table_lacks_needs_the_driver_of_the_one_before() {
        let site = RuleSettings::default();
        let driver = |cuda: &str| {
            Some(CompatFacts::new(&site).bundled_driver(&cuda.parse().ok()?)?.as_str())
        };
        assert_eq!(driver("12.4.0"), Some("550.54.14"));
        assert_eq!(driver("12.4.1"), Some("550.54.15"));
        assert_eq!(driver("12.4.131"), Some("550.54.15"));
        assert_eq!(driver("12.4"), Some("550.54.14"));
        assert_eq!(driver("13.4.1"), None);
    }
}
