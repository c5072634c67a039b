//! A spec with its options, conditions and templates resolved.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::PathBuf,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Archs, Base, ByteSize, ContentDigest, CpuLevel, LocalFile, Name, Patch, PatchText, Source,
    SourceOrigin, Text, Version, Waiver, placeholder::PrefixLength,
};

/// The dependency that gives a package a Fortran compiler.
pub const FORTRAN: &str = "gfortran";

/// Stored in records and releases: a new field needs `#[serde(default)]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub name: Name,
    pub version: Version,
    /// As `uname -m` spells it.
    pub cpu: String,
    /// For a package that compiles: the oldest CPU that must run it, if the stack states one.
    #[serde(default)]
    pub cpu_level: Option<CpuLevel>,
    /// `None` for a meta package and a site package.
    pub system: Option<System>,
    /// Needed to build and to run, the implicit ones included.
    pub dependencies: BTreeSet<Name>,
    /// Needed only to build.
    pub build_dependencies: BTreeSet<Name>,
    pub sources: Vec<Source>,
    pub patches: Vec<Patch>,
    /// Where the project is, relative to the source directory. Empty for the top.
    pub subdir: String,
    pub steps: Vec<Step>,
    /// Whether its build tool may run only one command at a time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_serial: bool,
    /// Given to every step.
    pub build_env: BTreeMap<String, Text>,
    /// More directories for the run path.
    pub runpath: Vec<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix_length: Option<PrefixLength>,
    /// What CMake's cache must hold after configuring.
    pub expect: BTreeMap<String, String>,
    pub compiler: Option<Compiler>,
    /// Whether what it compiles gets debug information.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub debug: bool,
    /// For a direct dependent of `cuda` that compiles: the device code that it must hold.
    pub archs: Option<Archs>,
    /// Host programs that the steps may run beyond the POSIX basics.
    pub host_tools: BTreeSet<String>,
    /// The content of each of those that this machine has.
    #[serde(default)]
    pub host_tool_digests: BTreeMap<String, ContentDigest>,
    /// The host's compilers and build tools, by content; `None` where this machine lacks one.
    pub host_programs: BTreeMap<String, Option<ContentDigest>>,
    /// The build dependency that the steps see as /usr. Without one, they see the host's.
    #[serde(default)]
    pub base: Option<Name>,
    /// What this package holds, if it is a base itself.
    #[serde(default)]
    pub as_base: Option<Base>,
    /// The directory that this package stands for, if the site owns it.
    #[serde(default)]
    pub site: Option<SiteDirectory>,
    /// What this package holds, if it is a toolchain.
    pub toolchain: Option<Toolchain>,
    pub env: Env,

    // No hash covers the rest.
    pub about: About,
    pub options: BTreeMap<String, OptionValue>,
    pub resources: Resources,
    pub tests: Vec<Test>,
    pub advice: Vec<Advice>,
    pub waivers: Vec<Waiver>,
}

impl Recipe {
    /// The paths of its local sources, each with the files there, and of its patches, with none.
    pub fn local_paths_mut(&mut self) -> impl Iterator<Item = (&mut PathBuf, &[LocalFile])> {
        let sources = self.sources.iter_mut().filter_map(|source| match &mut source.origin {
            SourceOrigin::Local { path, files } => Some((path, &files[..])),
            _ => None,
        });
        sources.chain(self.patches.iter_mut().filter_map(|patch| match &mut patch.text {
            PatchText::File { path, .. } => Some((path, &[][..])),
            PatchText::InSource => None,
        }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum System {
    Cmake,
    Meson,
    Autotools,
    Make,
    Python,
    Wheel,
    Conda,
    Unpack,
    Script,
}

impl System {
    /// Whether the sources are unpacked in the prefix, and not in a source directory.
    pub fn is_prebuilt(self) -> bool {
        matches!(self, Self::Wheel | Self::Conda | Self::Unpack)
    }

    /// Whether it installs a Python package.
    pub fn is_python(self) -> bool {
        matches!(self, Self::Python | Self::Wheel)
    }
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cmake => "cmake",
            Self::Meson => "meson",
            Self::Autotools => "autotools",
            Self::Make => "make",
            Self::Python => "python",
            Self::Wheel => "wheel",
            Self::Conda => "conda",
            Self::Unpack => "unpack",
            Self::Script => "script",
        })
    }
}

/// One command of a build.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    #[serde(rename = "name")]
    pub kind: BuildStepKind,
    pub dir: WorkDir,
    pub command: Vec<Text>,
    /// Appended to the command as `KEY=VALUE`, behind `-D` for CMake and Meson.
    pub defines: BTreeMap<String, Text>,
    /// Programs of gpudist's own that it runs, by their names in the support directory. They are in
    /// the recipe, so that its hash covers them and any later gpudist can run it again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, Cow<'static, str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BuildStepKind {
    PreConfigure,
    /// In no recipe: it runs where the patched sources call for it.
    Autoreconf,
    Configure,
    Build,
    Install,
    Script,
    PostInstall,
    Drop,
    Strip,
    Bytecode,
}

impl BuildStepKind {
    /// Such steps come first, and a `dev` build does not repeat them.
    pub fn configures(self) -> bool {
        matches!(self, Self::PreConfigure | Self::Autoreconf | Self::Configure)
    }

    /// The step's name in hashes, logs and messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::PreConfigure => "pre-configure",
            Self::Autoreconf => "autoreconf",
            Self::Configure => "configure",
            Self::Build => "build",
            Self::Install => "install",
            Self::Script => "script",
            Self::PostInstall => "post-install",
            Self::Drop => "drop",
            Self::Strip => "strip",
            Self::Bytecode => "bytecode",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WorkDir {
    /// The recipe's `subdir` of the source directory.
    Project,
    Build,
    Prefix,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Compiler {
    Host,
    Package(Name),
}

/// What a toolchain spec holds. Paths are relative to its prefix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Toolchain {
    /// The C compiler.
    pub cc: String,
    /// The C++ compiler.
    pub cxx: String,
    /// The Fortran compiler.
    pub fc: Option<String>,
    /// The directory of the C library's headers and libraries.
    pub sysroot: Option<String>,
    /// The version of glibc in the sysroot.
    pub glibc: Option<Version>,
    /// The start of the paths of `ar`, `ld` and the other binutils; by default that of `cc`.
    pub binutils: Option<String>,
    /// Directories of libraries that built programs need, beyond `lib` and `lib64`.
    #[serde(default)]
    pub runtime: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SiteDirectory {
    pub path: String,
    /// `None` where this machine lacks it.
    pub content: Option<ContentDigest>,
}

impl fmt::Display for SiteDirectory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.content {
            Some(digest) => write!(f, "{} sha256:{digest}", self.path),
            None => write!(f, "{} absent", self.path),
        }
    }
}

/// The environment that a package gives its users and dependents.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Env {
    pub set: BTreeMap<String, Text>,
    pub prepend: BTreeMap<String, Vec<Text>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct About {
    pub description: Option<String>,
    pub license: Option<String>,
    pub redistributable: bool,
    /// Patterns for the files that it needs to run, if that is not all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<Vec<String>>,
}

impl About {
    /// Whether a trimmed install or an image takes all its files. Who names a compiler wants it.
    pub fn stays_whole(&self, is_named: bool) -> bool {
        is_named && self.runtime.is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum OptionValue {
    Bool(bool),
    Integer(i64),
    String(String),
}

impl fmt::Display for OptionValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::String(value) => value.fmt(f),
        }
    }
}

/// First guesses of the memory that one command needs. Never hashed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Resources {
    pub c_memory: Option<ByteSize>,
    pub cxx_memory: Option<ByteSize>,
    pub cuda_memory: Option<ByteSize>,
    pub link_memory: Option<ByteSize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Test {
    pub name: String,
    /// A bash script. Its variables are installed prefixes.
    pub run: Text,
    pub gpu: bool,
    pub timeout_seconds: Option<u64>,
    pub metrics: BTreeMap<String, Metric>,
}

/// How `test --baseline` judges a value that a test records.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Metric {
    pub better: Better,
    /// The fraction by which it may worsen: 0.1 is 10%.
    pub tolerance: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Better {
    Higher,
    Lower,
}

/// What to say when the log of a failed build or test matches. Never hashed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Advice {
    /// A regular expression, matched against each line.
    pub pattern: String,
    pub cause: Option<String>,
    pub fix: String,
}

impl Advice {
    /// Not of the small engine that serves elsewhere, which would take a minute for a gigabyte.
    pub fn regex(&self) -> Result<regex::bytes::Regex, regex::Error> {
        regex::bytes::RegexBuilder::new(&self.pattern).multi_line(true).crlf(true).build()
    }
}
