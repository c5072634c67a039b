//! Finding and publishing manifests, with no lock and no listing.
//!
//! A subject's directory holds manifests and signatures under their digests, and pointers to them
//! named `1`, `2` and so on. A pointer is written last, only where there is none, and never changes.
//! So a subject appears whole or not at all, publishers that race each end up with a number, and a
//! plain web server can say which platforms a name holds. Pointers are unsigned, and all that they
//! state is checked against the signed manifest.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{
    KeyId, Manifest, SigningKey, Subject, Trust, manifest, signatures,
    transport::{Existing, Transport},
};
use crate::{
    config::RemoteSettings,
    model::{ByteSize, ContentDigest, Diagnostic, Platform},
    sys::files,
};

/// Platforms of one release, or signers of one cached package.
const MAX_POINTERS: usize = 100;
const POINTER_FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pointer {
    format: u32,
    pub platform: Platform,
    pub key: KeyId,
    manifest: ContentDigest,
}

impl Pointer {
    fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(format!("{}\n", serde_json::to_string(self)?).into_bytes())
    }

    /// Whether only one of the two may be published under `subject`.
    fn excludes(&self, other: &Self, subject: &Subject) -> bool {
        self.platform == other.platform
            && (matches!(subject, Subject::Release(_)) || self.key == other.key)
    }
}

/// A manifest that passed every check, and the files that prove it.
pub struct Signed {
    pub manifest: Manifest,
    pub bytes: Vec<u8>,
    pub signature: Vec<u8>,
}

/// A place that holds releases and cached packages.
pub struct Repository {
    pub(super) transport: Transport,
}

impl Repository {
    /// Reads nothing yet.
    pub fn open(url: &str, settings: &RemoteSettings) -> Result<Self> {
        Ok(Self { transport: Transport::new(url, settings)? })
    }

    /// Refuses a place that cannot be published to, and makes a directory that is missing.
    pub fn prepare_to_publish(&self) -> Result<()> {
        self.transport.prepare_to_write()
    }

    /// Whether reading it needs no network.
    pub fn is_local(&self) -> bool {
        self.transport.is_local()
    }

    /// Its address, for messages.
    pub fn address(&self) -> String {
        self.transport.address("")
    }

    /// Why what seemed to be missing may be there all the same.
    pub fn denial(&self) -> Option<Diagnostic> {
        self.transport.denial()
    }

    /// All that is published as `subject`, unverified.
    pub fn pointers(&self, subject: &Subject) -> Result<Vec<Pointer>> {
        let mut pointers = Vec::new();
        loop {
            let path = format!("{}/{}", subject.directory(), pointers.len() + 1);
            let Some(bytes) = self.transport.read(&path, signatures::MAX_FILE_SIZE)? else {
                return Ok(pointers);
            };
            let address = self.transport.address(&path);
            ensure!(pointers.len() < MAX_POINTERS, "{address} is past the limit of {MAX_POINTERS}");
            let pointer: Pointer = files::parse_json(&address, &bytes, POINTER_FORMAT)?;
            ensure!(pointer.to_bytes()? == bytes, "{address} is damaged");
            pointers.push(pointer);
        }
    }

    /// The manifest behind the pointer at `index`, once its signature, name and platform are right.
    pub fn manifest(
        &self,
        subject: &Subject,
        (index, pointer): (usize, &Pointer),
        trust: &Trust,
    ) -> Result<Signed> {
        let origin = self.transport.address(&format!("{}/{}", subject.directory(), index + 1));
        let path = manifest_path(subject, pointer.manifest);
        let read = |path: &str, limit: ByteSize| match self.transport.read(path, limit)? {
            Some(bytes) => Ok(bytes),
            None => bail!("{origin} points to {}, which is missing", self.transport.address(path)),
        };
        let bytes = read(&path, manifest::MAX_SIZE)?;
        let signature = read(&format!("{path}.minisig"), signatures::MAX_FILE_SIZE)?;
        let address = self.transport.address(&path);
        let signer = trust.verify(&address, &bytes, &signature)?;
        let manifest = Manifest::parse(&address, &bytes)?;
        if (&manifest.subject, &manifest.platform) != (subject, &pointer.platform) {
            let problem = Diagnostic::error(format!(
                "{origin} offers {subject} for {}, but what was signed is {} for {}",
                pointer.platform, manifest.subject, manifest.platform
            ));
            bail!(problem.help("a release cannot be renamed: publish it under the other name"));
        }
        ensure!(
            (signer, ContentDigest::of(&bytes)) == (pointer.key, pointer.manifest),
            "{origin} does not describe {address}: it changed after it was published"
        );
        Ok(Signed { manifest, bytes, signature })
    }

    /// Signs and publishes `manifest`, whose archives are there already.
    /// False if another manifest has its place.
    pub fn publish(&self, manifest: &Manifest, key: &SigningKey) -> Result<bool> {
        let Manifest { subject, platform, .. } = manifest;
        let bytes = manifest.to_bytes()?;
        let limit = manifest::MAX_SIZE;
        ensure!(bytes.len() as u64 <= limit.0, "the manifest of {subject} is larger than {limit}");
        let digest = ContentDigest::of(&bytes);
        let ours = Pointer {
            format: POINTER_FORMAT,
            platform: platform.clone(),
            key: key.id(),
            manifest: digest,
        };
        let path = manifest_path(subject, digest);
        let signature = key.sign(&bytes, &format!("gpudist {subject} for {platform}"))?;
        self.transport.write(&path, &bytes, Existing::Replace)?;
        self.transport.write(&format!("{path}.minisig"), &signature, Existing::Replace)?;

        let mut tried = 0;
        loop {
            // Reading back shows who won, even on a store that reports no conflict.
            let pointers = self.pointers(subject)?;
            if let Some(first) = pointers.iter().find(|other| ours.excludes(other, subject)) {
                return Ok(*first == ours);
            }
            let next = pointers.len() + 1;
            let slot = format!("{}/{next}", subject.directory());
            let address = self.transport.address(&slot);
            ensure!(next > tried, "{address} was written, but cannot be read back");
            ensure!(next <= MAX_POINTERS, "{address} is past the limit of {MAX_POINTERS}");
            self.transport.write(&slot, &ours.to_bytes()?, Existing::Keep)?;
            tried = next;
        }
    }
}

fn manifest_path(subject: &Subject, digest: ContentDigest) -> String {
    format!("{}/{digest}.json", subject.directory())
}
