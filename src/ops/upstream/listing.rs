//! What one upstream lists, and which of that is an update.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::origin::UpstreamKind;
use crate::model::{Diagnostic, Version};

/// Numbers, perhaps with a letter or a patch level: no snapshot, branch or build for a platform.
static RELEASE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\d+([._-]\d+)*([a-z]|[._-]?(post|patch|pl|p)\d+)?$")
        .expect("the pattern is valid")
});

#[derive(Clone, Debug)]
pub struct ListedVersion {
    pub version: Version,
    pub upstream: UpstreamKind,
    /// What this build depends on, where conda-forge says so.
    pub depends: Vec<String>,
}

impl ListedVersion {
    /// Whether it is of the same line as `current`, so that the two can be compared.
    pub(super) fn is_comparable_to(&self, current: &Version) -> bool {
        // A registry orders all of a package's versions. Tags and files may be of any scheme.
        let is_ordered = matches!(self.upstream, UpstreamKind::CondaForge | UpstreamKind::Pypi)
            && self.version.as_str().starts_with(|c: char| c.is_ascii_digit());
        is_ordered || self.version.release_order(current).is_some()
    }

    pub(super) fn is_update_of(&self, current: &Version) -> bool {
        let letters = |it: &Version| it.as_str().replace(|c: char| !c.is_ascii_alphabetic(), "");
        let is_wanted = match self.version.is_pre_release() {
            true => current.is_pre_release(),
            false => {
                RELEASE.is_match(self.version.as_str())
                    || letters(&self.version) == letters(current)
            }
        };
        is_wanted && self.is_comparable_to(current) && self.version.is_newer_than(current)
    }
}

pub struct Listing {
    pub upstream: UpstreamKind,
    /// `Err` if it could not be asked.
    pub versions: Result<Vec<ListedVersion>, Diagnostic>,
}

impl Listing {
    pub fn of(upstream: UpstreamKind, versions: anyhow::Result<Vec<Version>>) -> Self {
        let listed = |version| ListedVersion { version, upstream, depends: Vec::new() };
        match versions {
            Ok(all) => Self { upstream, versions: Ok(all.into_iter().map(listed).collect()) },
            Err(error) => Self::failed(upstream, &error),
        }
    }

    pub fn failed(upstream: UpstreamKind, error: &anyhow::Error) -> Self {
        Self { upstream, versions: Err(Diagnostic::from_error(error)) }
    }

    pub fn has_versions(&self) -> bool {
        self.versions.as_ref().is_ok_and(|versions| !versions.is_empty())
    }
}
