//! `NAME.toml` as it is written. The doc comments are the descriptions in its JSON schema.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};

use super::{At, Build, When, value::ValueTable};
use crate::model::{
    Advice, Base, Metric, Name, OptionValue, Provided, Range, Resources, Severity, SourceFormat,
    Toolchain, Version, Waiver,
};

/// One external of a gpudist stack.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct SpecFile {
    #[schemars(required)]
    pub package: Option<Package>,
    /// Booleans, integers or strings, with their defaults.
    #[serde(default)]
    pub options: BTreeMap<String, OptionValue>,
    /// Needed to build and to run.
    #[serde(default)]
    pub dependencies: BTreeMap<At<Name>, At<Dependency>>,
    /// Needed only to build.
    #[serde(default)]
    pub build_dependencies: BTreeMap<At<Name>, At<Dependency>>,
    /// Merged into the source directory, in order.
    #[serde(default)]
    pub source: Vec<At<SourceEntry>>,
    /// Applied in order. Offsets are fine, fuzz is not.
    #[serde(default)]
    pub patch: Vec<At<PatchEntry>>,
    /// Combinations that are known not to work.
    #[serde(default)]
    pub conflict: Vec<Conflict>,
    /// Without it, this is a meta package.
    pub build: Option<At<Build>>,
    pub resources: Option<At<Resources>>,
    /// For users and dependents of the package.
    pub env: Option<EnvTable>,
    pub toolchain: Option<At<Toolchain>>,
    /// Makes this package what closed builds can see as /usr.
    pub base: Option<At<Base>>,
    /// In place of [build] and sources: a directory that the site owns.
    pub site: Option<SiteTable>,
    /// What `gpudist test` runs. Never hashed.
    #[serde(default)]
    pub test: Vec<TestEntry>,
    #[serde(default)]
    pub advice: Vec<At<Advice>>,
    #[serde(default)]
    pub waive: Vec<At<Waiver>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Package {
    /// Always a string: 12.10 as a number reads as 12.1.
    pub version: At<Version>,
    pub description: Option<String>,
    /// An SPDX expression.
    pub license: Option<String>,
    /// Whether a release may hold the built files. True by default.
    pub redistributable: Option<bool>,
    /// The files that a trimmed install or an image takes, such as "lib/*.so*". By default all.
    pub runtime: Option<Vec<At<String>>>,
    /// Its other names: "blas" for `gpudist new`, and "pypi:NAME" or "conda:NAME[=VERSION]" for `gpudist add`.
    #[serde(default)]
    pub provides: Vec<Provided>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SiteTable {
    /// Such as "/opt/vendor/mpi". It counts by its content, and is never copied or published.
    pub path: At<String>,
}

/// A range, or a table with one.
#[derive(Clone, Debug)]
pub struct Dependency(pub DependencyTable);

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DependencyTable {
    /// `*`, or comparisons joined by commas: `>=12.0, <13`.
    pub version: Option<Range>,
    /// Takes options, cpu and glibc only.
    pub when: Option<Box<When>>,
    /// Values that the dependency's options must have.
    #[serde(default)]
    pub options: BTreeMap<At<String>, At<OptionValue>>,
}

impl<'de> Deserialize<'de> for Dependency {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct RangeOrTable;
        impl<'de> de::Visitor<'de> for RangeOrTable {
            type Value = DependencyTable;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a range or a table")
            }

            fn visit_str<E: de::Error>(self, range: &str) -> Result<Self::Value, E> {
                let version = Some(range.parse().map_err(E::custom)?);
                Ok(DependencyTable { version, ..DependencyTable::default() })
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
                DependencyTable::deserialize(de::value::MapAccessDeserializer::new(table))
            }
        }
        deserializer.deserialize_any(RangeOrTable).map(Self)
    }
}

impl JsonSchema for Dependency {
    fn schema_name() -> Cow<'static, str> {
        "Dependency".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let table = generator.subschema_for::<DependencyTable>();
        json_schema!({ "anyOf": [{ "type": "string", "examples": ["*"] }, table] })
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct SourceEntry {
    /// An http, https or file address, or a list of mirrors.
    pub url: Option<At<OneOrMany>>,
    /// `SUBDIR/FILE` in conda-forge.
    pub conda: Option<At<String>>,
    /// The file name of a wheel or source distribution.
    pub pypi: Option<At<String>>,
    /// `SUITE/FILE` in Debian.
    pub debian: Option<At<String>>,
    pub sha256: Option<At<String>>,
    /// A repository, or a list of mirrors.
    pub git: Option<At<OneOrMany>>,
    /// The full id of the commit.
    pub commit: Option<At<String>>,
    pub submodules: Option<At<bool>>,
    /// A file or directory, relative to the spec.
    pub path: Option<At<String>>,
    /// How to unpack it, whatever its name says. `file` keeps it packed.
    pub format: Option<At<SourceFormat>>,
    /// The sub-tree to take.
    pub from: Option<At<String>>,
    /// Where it goes in the source directory.
    pub into: Option<At<String>>,
    /// The name under which CMake's FetchContent is handed this source.
    pub fetchcontent: Option<At<String>>,
    pub when: Option<When>,
}

impl SourceEntry {
    /// The commit or the checksum that says which bytes these are.
    pub fn pin(&self) -> Option<&str> {
        self.commit.as_ref().or(self.sha256.as_ref()).map(|pin| pin.as_str())
    }

    /// Whether `id` is the pin, or an abbreviation of it.
    pub fn is_pinned_to(&self, id: &str) -> bool {
        let start = self.pin().and_then(|pin| pin.get(..id.len()));
        is_source_id(id) && start.is_some_and(|start| start.eq_ignore_ascii_case(id))
    }
}

/// Whether `text` can stand for a source's commit or checksum.
pub fn is_source_id(text: &str) -> bool {
    text.len() >= 7 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl OneOrMany {
    pub fn items(&self) -> &[String] {
        match self {
            Self::One(item) => std::slice::from_ref(item),
            Self::Many(items) => items,
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct PatchEntry {
    /// A file in PATCHES/PACKAGE.
    pub file: Option<At<String>>,
    /// In place of `file`: a patch that the source holds.
    pub source_file: Option<At<String>>,
    /// Where it applies, in the source directory.
    pub dir: Option<At<String>>,
    /// How many leading directories to strip from its file names, as with `patch -pN`. By default 1.
    pub strip: Option<u8>,
    pub when: Option<When>,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Conflict {
    pub when: At<When>,
    pub reason: String,
    pub link: Option<String>,
    /// `error` by default.
    pub severity: Option<Severity>,
    /// There is no conflict while the package applies this patch, or has a source with this `commit` or `sha256`.
    pub fixed_by: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EnvTable {
    #[serde(default)]
    pub set: ValueTable,
    /// Directories to put at the front of a search path.
    #[serde(default)]
    pub prepend: ValueTable,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TestEntry {
    pub name: At<String>,
    /// A bash script. It may append NAME=VALUE lines to the file $METRICS.
    pub run: At<String>,
    /// Reported as skipped where there is no GPU.
    #[serde(default)]
    pub gpu: bool,
    /// Seconds, or a duration such as "10m".
    pub timeout: Option<At<NumberOrText>>,
    pub when: Option<When>,
    #[serde(default)]
    pub metrics: BTreeMap<String, At<Metric>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum NumberOrText {
    Number(i64),
    Text(String),
}

impl fmt::Display for NumberOrText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}
