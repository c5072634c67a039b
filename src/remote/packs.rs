//! Packs in a repository: the results of one build's compiles, in an archive with a signed manifest.
//!
//! Each signer has a directory for each package and platform. It holds manifests under their
//! digests, and labels, each of which is a file with one such digest. A label is replaced in one
//! step, so publishers may race. Any pack is right for any build, and a wrong choice costs only time.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Archive, KeyId, Repository, SigningKey, Trust, signatures, transport::Existing};
use crate::{
    model::{ContentDigest, Name, PackageHash, Platform, Record, Version},
    sys::files,
};

/// The version of the manifest, and of the compile cache's entries in the archive. It is part of the
/// path, so each gpudist finds only the packs that it can read.
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PackManifest {
    format: u32,
    pub package: Name,
    pub version: Version,
    pub platform: Platform,
    pub hash: PackageHash,
    pub archive: Archive,
}

/// What a package's pack is found by.
#[derive(Clone, Copy)]
pub enum PackLabel<'a> {
    Build(PackageHash),
    /// The last that was published of this version.
    Version(&'a Version),
    Latest,
}

impl PackLabel<'_> {
    fn file_name(self) -> String {
        match self {
            Self::Build(hash) => format!("build-{hash}"),
            Self::Version(version) => format!("version-{version}"),
            Self::Latest => "latest".into(),
        }
    }

    fn fits(self, manifest: &PackManifest) -> bool {
        match self {
            Self::Build(hash) => manifest.hash == hash,
            Self::Version(version) => manifest.version.as_str() == version.as_str(),
            Self::Latest => true,
        }
    }
}

/// What messages call a package's pack.
pub fn pack_of(package: &Name) -> String {
    format!("the pack of {package}")
}

fn directory(platform: &Platform, package: &Name, signer: KeyId) -> String {
    format!("packs/{FORMAT}/{platform}/{package}/{signer}")
}

impl Repository {
    /// The pack that one of the trusted keys has published under `label`.
    pub(super) fn pack(
        &self,
        (platform, package): (&Platform, &Name),
        label: PackLabel,
        trust: &Trust,
    ) -> Result<Option<PackManifest>> {
        for signer in trust.ids() {
            let dir = directory(platform, package, signer);
            let path = format!("{dir}/{}", label.file_name());
            let Some(manifest) = self.pack_manifest(&dir, &path, trust)? else { continue };
            ensure!(
                (&manifest.platform, &manifest.package) == (platform, package)
                    && label.fits(&manifest),
                "{} offers another pack: what was signed is that of {} {} ({}) for {}",
                self.transport.address(&path),
                manifest.package,
                manifest.version,
                manifest.hash.short(),
                manifest.platform
            );
            return Ok(Some(manifest));
        }
        Ok(None)
    }

    /// `None` if one of its files is missing, as in a mirror that is still being filled.
    fn pack_manifest(&self, dir: &str, label: &str, trust: &Trust) -> Result<Option<PackManifest>> {
        let read = |path: &str| self.transport.read(path, signatures::MAX_FILE_SIZE);
        let Some(named) = read(label)? else { return Ok(None) };
        let digest = str::from_utf8(&named).ok().and_then(|it| it.trim_end().parse().ok());
        let label = self.transport.address(label);
        let digest: ContentDigest = digest.with_context(|| format!("{label} is damaged"))?;
        let path = format!("{dir}/{digest}.json");
        let (Some(bytes), Some(signature)) = (read(&path)?, read(&format!("{path}.minisig"))?)
        else {
            return Ok(None);
        };
        let address = self.transport.address(&path);
        trust.verify(&address, &bytes, &signature)?;
        ensure!(
            ContentDigest::of(&bytes) == digest,
            "{label} does not describe {address}: it changed after it was published"
        );
        files::parse_json(address, &bytes, FORMAT).map(Some)
    }

    /// The pack that `key` published for this build before, if all of it is still there and sound.
    pub fn published_pack(
        &self,
        platform: &Platform,
        record: &Record,
        key: &SigningKey,
    ) -> Result<Option<Archive>> {
        let label = PackLabel::Build(record.hash);
        match self.pack((platform, &record.recipe.name), label, &key.trust()?) {
            Ok(Some(PackManifest { archive, .. })) if self.holds(&archive)? => Ok(Some(archive)),
            _ => Ok(None),
        }
    }

    /// Offers `archive`, which is there already, as the pack of this build.
    pub fn add_pack(
        &self,
        platform: &Platform,
        Record { recipe, hash, .. }: &Record,
        archive: Archive,
        key: &SigningKey,
    ) -> Result<()> {
        let manifest = PackManifest {
            format: FORMAT,
            package: recipe.name.clone(),
            version: recipe.version.clone(),
            platform: platform.clone(),
            hash: *hash,
            archive,
        };
        let bytes = format!("{}\n", serde_json::to_string_pretty(&manifest)?).into_bytes();
        let comment = format!("gpudist pack of {} for {platform}", recipe.name);
        let (dir, digest) =
            (directory(platform, &recipe.name, key.id()), ContentDigest::of(&bytes));
        let write = |name: String, bytes: &[u8]| {
            self.transport.write(&format!("{dir}/{name}"), bytes, Existing::Replace)
        };
        write(format!("{digest}.json"), &bytes)?;
        write(format!("{digest}.json.minisig"), &key.sign(&bytes, &comment)?)?;
        // The build's own label comes last, so the next run finishes one that was killed.
        [PackLabel::Latest, PackLabel::Version(&recipe.version), PackLabel::Build(*hash)]
            .into_iter()
            .try_for_each(|label| write(label.file_name(), format!("{digest}\n").as_bytes()))
    }
}
