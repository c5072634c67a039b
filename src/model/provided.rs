//! The other names that a package goes by.

use std::{fmt, str::FromStr};

use super::{Version, name::is_plain_word};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Registry {
    Pypi,
    Conda,
}

impl Registry {
    /// The registry that `text` starts with, as in `pypi:numpy`, and what follows.
    pub fn split(text: &str) -> Option<(Self, &str)> {
        match text.split_once(':')? {
            ("pypi", rest) => Some((Self::Pypi, rest)),
            ("conda", rest) => Some((Self::Conda, rest)),
            _ => None,
        }
    }

    /// The one spelling of `name`. PyPI ignores case, and reads any run of `-_.` as one `-`.
    pub fn normalize(self, name: &str) -> String {
        let name = name.to_ascii_lowercase();
        match self {
            Self::Pypi => {
                let words = name.split(['-', '_', '.']).filter(|word| !word.is_empty());
                words.collect::<Vec<_>>().join("-")
            }
            Self::Conda => name,
        }
    }
}

impl fmt::Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pypi => "pypi",
            Self::Conda => "conda",
        })
    }
}

/// One of `package.provides`: `blas`, `pypi:torch` or `conda:libgcc=14.2.0`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Provided {
    pub registry: Option<Registry>,
    /// Normalised, if it is a registry's.
    pub name: String,
    /// Where it is not the spec's own.
    pub version: Option<Version>,
}

impl FromStr for Provided {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || {
            format!(
                "{text:?} is not a name to provide: write \"blas\", \"pypi:NAME\", \"conda:NAME\" \
                 or \"conda:NAME=VERSION\""
            )
        };
        let Some((registry, rest)) = Registry::split(text) else {
            let plain = Self { registry: None, name: text.into(), version: None };
            // CMake's targets are named as `Foo::Bar`.
            let names_a_registry = text.replace("::", "").contains(':');
            return if names_a_registry { Err(invalid()) } else { Ok(plain) };
        };
        let (name, version) = match rest.split_once('=') {
            Some((name, version)) => (name, Some(version.trim_start_matches('=').parse()?)),
            None => (rest, None),
        };
        // conda's names may start with `_`.
        if !is_plain_word(name.trim_start_matches('_'), 200, "-_.+") {
            return Err(invalid());
        }
        Ok(Self { registry: Some(registry), name: registry.normalize(name), version })
    }
}

impl fmt::Display for Provided {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.registry.iter().try_for_each(|registry| write!(f, "{registry}:"))?;
        f.write_str(&self.name)?;
        self.version.iter().try_for_each(|version| write!(f, "={version}"))
    }
}

super::serde_as_string!(Provided);
