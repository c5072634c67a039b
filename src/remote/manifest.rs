//! The signed document that a release and a cache entry share.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::KeyId;
use crate::{
    model::{
        Archs, ByteSize, ContentDigest, Name, PackageHash, Platform, Record, ReleaseName, Tested,
        TreeDigest, Version,
    },
    sys::files,
};

/// The version of manifests. Format 1 has no [`Remake`].
pub const FORMAT: u32 = 2;
/// A package takes a few KiB, and more for each file of a local source.
pub(super) const MAX_SIZE: ByteSize = ByteSize::mib(64);

/// What a manifest is published as. It is signed, so that none can be served as another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Subject {
    Release(ReleaseName),
    Package(PackageHash),
}

impl Subject {
    pub(super) fn directory(&self) -> String {
        match self {
            Self::Release(name) => format!("releases/{name}"),
            Self::Package(hash) => format!("cache/{hash}"),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Release(name) => write!(f, "release {name}"),
            Self::Package(hash) => write!(f, "package {}", hash.short()),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub subject: Subject,
    pub platform: Platform,
    /// So that two signers never write the same manifest, and so never the same signature file.
    pub key: KeyId,
    /// A release has it, and a cache entry does not.
    pub stack: Option<ManifestStack>,
    /// Dependencies before dependents.
    pub packages: Vec<ManifestPackage>,
}

/// What a release was built from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ManifestStack {
    pub name: String,
    pub targets: Vec<Name>,
    pub glibc: Option<Version>,
    pub archs: Option<Archs>,
    #[serde(default)]
    pub tested: Tested,
    pub host_toolchain: bool,
    /// The stack's ccache, which releases of 0.1.0 hold although no target needs it.
    pub compile_cache: Option<Name>,
    pub commit: Option<String>,
    /// Whether the specs differed from that commit.
    pub uncommitted: bool,
    /// The `--set` and `--archs` arguments that it was built with.
    pub arguments: Vec<String>,
    /// The specs, patches and local sources. Paths in the packages' recipes are relative to it.
    pub tree: TreeDigest,
    pub archive: Archive,
    /// Where `stack.toml` is in that tree.
    pub directory: String,
    /// For each package of which a trimmed install takes only a part.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub runtimes: BTreeMap<Name, RuntimePart>,
    /// What `release --sources` published.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<PublishedSource>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuntimePart {
    pub tree: TreeDigest,
    /// `None` where it is not redistributable: whoever installs it cuts it out of the whole tree.
    pub archive: Option<Archive>,
}

/// One file of the source cache.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublishedSource {
    /// For messages.
    pub name: String,
    pub sha256: ContentDigest,
    pub size: ByteSize,
    pub commit: Option<PackedCommit>,
}

/// The commit whose files a source holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PackedCommit {
    pub id: String,
    pub submodules: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ManifestPackage {
    /// `None` where it is not redistributable: whoever installs it remakes the record's tree.
    pub archive: Option<Archive>,
    /// How to do that. Without it, the package is made as format 1 had it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remake: Option<Remake>,
    pub record: Record,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Remake {
    /// By an assembly, which is published as `tree`. It gives the same bytes in every gpudist.
    Assemble { runs_steps: bool, tree: TreeDigest, archive: Archive },
    /// By an ordinary build, which gives the same bytes under the same hash scheme.
    Build { scheme: u32 },
}

impl Remake {
    /// What messages call the package's assembly.
    pub fn label(package: &Name) -> String {
        format!("the assembly of {package}")
    }
}

/// One tree, as a compressed tar file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Archive {
    pub sha256: ContentDigest,
    pub size: ByteSize,
    /// The size of the tar file. Unpacking stops there.
    pub unpacked: ByteSize,
}

impl Manifest {
    pub fn to_bytes(&self) -> serde_json::Result<Vec<u8>> {
        let mut bytes = serde_json::to_vec_pretty(self)?;
        bytes.push(b'\n');
        Ok(bytes)
    }

    pub fn parse(address: &str, bytes: &[u8]) -> Result<Self> {
        let manifest: Self = files::parse_json(address, bytes, FORMAT)?;
        match manifest.inconsistency() {
            Some(cause) => bail!("{address} is inconsistent: {cause}"),
            None => Ok(manifest),
        }
    }

    /// What its users would otherwise have to check at every step.
    fn inconsistency(&self) -> Option<String> {
        if let Subject::Package(hash) = &self.subject {
            let right = matches!(&self.packages[..], [only] if only.record.hash == *hash);
            return (!right).then(|| format!("it does not hold {} alone", self.subject));
        }
        let Some(stack) = &self.stack else { return Some("it has no specs".into()) };
        if stack.directory.starts_with('/') || stack.directory.split('/').any(|part| part == "..") {
            return Some("its stack lies outside its specs".into());
        }
        let mut earlier = HashMap::new();
        for ManifestPackage { record, archive, remake } in &self.packages {
            let name = &record.recipe.name;
            if self.format > 1 && archive.is_some() == remake.is_some() {
                return Some(format!("{name} must have either an archive or a way to remake it"));
            }
            let needs: Option<BTreeMap<_, _>> = (record.recipe.all_dependencies())
                .map(|need| Some((need.clone(), *earlier.get(need)?)))
                .collect();
            if needs.as_ref() != Some(&record.dependencies) {
                return Some(format!("{name} does not follow its dependencies"));
            }
            if earlier.insert(name, record.hash).is_some() {
                return Some(format!("it holds {name} twice"));
            }
        }
        let mut needed: BTreeSet<_> = stack.targets.iter().chain(&stack.compile_cache).collect();
        if let Some(absent) = needed.iter().find(|&name| !earlier.contains_key(name)) {
            return Some(format!("it lacks {absent}"));
        }
        for recipe in self.packages.iter().rev().map(|package| &package.record.recipe) {
            if !needed.contains(&recipe.name) {
                return Some(format!("nothing needs its {}", recipe.name));
            }
            needed.extend(recipe.all_dependencies());
        }
        None
    }
}
