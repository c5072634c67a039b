//! Keys and signatures, in minisign's formats, so that the stock tool can make and check them too.

use std::{
    fmt,
    io::{Cursor, Read, Write},
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result, anyhow};
use fs_err::os::unix::fs::OpenOptionsExt;
use minisign::{KeyPair, PublicKey, SecretKey, SignatureBox};

use crate::model::{ByteSize, Diagnostic, serde_as_string};

pub const PASSWORD_VARIABLE: &str = "GPUDIST_KEY_PASSWORD";
/// Far above any key or signature file.
pub(super) const MAX_FILE_SIZE: ByteSize = ByteSize(16 << 10);
/// The one line of a signature file that no signature covers. Readers compare it instead.
const UNSIGNED_COMMENT: &str = "signature from gpudist";

/// The eight bytes by which minisign names a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyId(u64);

impl KeyId {
    fn new(bytes: &[u8]) -> Self {
        Self(bytes.iter().rev().fold(0, |id, &byte| id << 8 | u64::from(byte)))
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016X}", self.0)
    }
}

impl FromStr for KeyId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        u64::from_str_radix(text, 16).map(Self).map_err(|_| format!("{text:?} is not a key's id"))
    }
}

serde_as_string!(KeyId);

pub struct SigningKey(SecretKey);

impl SigningKey {
    /// Writes a new key to `file`, and its public half to [`public_path`]. It replaces neither.
    pub fn generate(file: &Path, password: Option<String>) -> Result<KeyId> {
        let public_file = public_path(file);
        if let Some(taken) =
            [file, &public_file].iter().find(|path| path.is_symlink() || path.exists())
        {
            let problem = Diagnostic::error(format!("{} already exists", taken.display()));
            return Err(problem
                .help("choose another name: a key is never replaced")
                .refuse()
                .into());
        }
        let pair = match password {
            Some(password) => KeyPair::generate_encrypted_keypair(Some(password))?,
            None => KeyPair::generate_unencrypted_keypair()?,
        };
        let create = |path: &Path, mode: u32, text: String| -> Result<()> {
            let mut file =
                fs_err::OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
            file.write_all(text.as_bytes())?;
            Ok(file.sync_all()?)
        };
        create(file, 0o600, pair.sk.to_box(Some("gpudist secret key"))?.into_string())?;
        create(&public_file, 0o644, pair.pk.to_box()?.into_string())?;
        // An encrypted key has its id encrypted too.
        Ok(KeyId::new(pair.pk.keynum()))
    }

    pub fn load(file: &Path, password: Option<String>) -> Result<Self> {
        let refuse = |cause: &str, help: String| {
            let message = format!("cannot sign with {}: {cause}", file.display());
            anyhow!(Diagnostic::error(message).help(help).refuse())
        };
        let encoded = key_line(file)?;
        if PublicKey::from_base64(&encoded).is_ok() {
            return Err(refuse("it is a public key", "give the file without `.pub`".into()));
        }
        let boxed = || minisign::SecretKeyBox::from(format!("\n{encoded}"));
        // The algorithm names lead the key, and in base64 these digits say `Ed` and scrypt.
        let key = if encoded.starts_with("RWRTY") {
            let help = format!("put its password in {PASSWORD_VARIABLE}");
            let password = password.ok_or_else(|| refuse("it is encrypted", help.clone()))?;
            boxed()
                .into_secret_key(Some(password))
                .map_err(|_| refuse("the password is wrong", help))?
        } else {
            boxed().into_unencrypted_secret_key().map_err(|_| {
                refuse(
                    "it is not a secret key with a right checksum",
                    "`gpudist keygen FILE` makes one".into(),
                )
            })?
        };
        Ok(Self(key))
    }

    pub fn id(&self) -> KeyId {
        KeyId::new(self.0.keynum())
    }

    /// The signature file for `bytes`. minisign shows `comment` once it has verified them.
    pub(super) fn sign(&self, bytes: &[u8], comment: &str) -> Result<Vec<u8>> {
        Ok(minisign::sign(None, &self.0, bytes, Some(comment), Some(UNSIGNED_COMMENT))?.to_bytes())
    }

    /// Trust in this key alone.
    pub fn trust(&self) -> Result<Trust> {
        Ok(Trust(vec![PublicKey::from_secret_key(&self.0)?]))
    }
}

pub fn public_path(secret: &Path) -> PathBuf {
    secret.with_added_extension("pub")
}

/// The public keys whose signatures are accepted.
#[derive(Clone)]
pub struct Trust(Vec<PublicKey>);

impl Trust {
    pub fn load(files: &[PathBuf]) -> Result<Self> {
        if files.is_empty() {
            let problem = Diagnostic::error("no key is trusted, so nothing can be downloaded")
                .help("give the publisher's public key with `--trust FILE.pub`, or as `remote.trust` in the site config");
            return Err(problem.refuse().into());
        }
        let load = |file: &PathBuf| {
            PublicKey::from_base64(&key_line(file)?).map_err(|_| {
                let problem = Diagnostic::error(format!("{} is not a public key", file.display()));
                anyhow!(problem.help("give the `.pub` file that `gpudist keygen` wrote").refuse())
            })
        };
        files.iter().map(load).collect::<Result<_>>().map(Self)
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = KeyId> {
        self.0.iter().map(|key| KeyId::new(key.keynum()))
    }

    pub fn holds(&self, id: KeyId) -> bool {
        self.ids().any(|trusted| trusted == id)
    }

    /// The trusted key that signed `bytes`, which were read from `address`.
    pub(super) fn verify(
        &self,
        address: &str,
        bytes: &[u8],
        signature: &[u8],
    ) -> Result<KeyId, Diagnostic> {
        let Some(signature) = parse_signature(signature) else {
            return Err(Diagnostic::error(format!("the signature {address}.minisig is damaged")));
        };
        let signer = KeyId::new(signature.keynum());
        let Some(key) = self.0.iter().find(|key| key.keynum() == signature.keynum()) else {
            let trusted: Vec<_> = self.ids().map(|id| id.to_string()).collect();
            return Err(Diagnostic::error(format!(
                "the signature {address}.minisig is by key {signer}, which is not trusted"
            ))
            .note("trusted", trusted.join(", "))
            .help("get the public key from its publisher, and give it with `--trust`"));
        };
        minisign::verify(key, &signature, Cursor::new(bytes), true, false, false).map_err(
            |_| {
                Diagnostic::error(format!(
                    "{address} does not match its signature {address}.minisig"
                ))
                .note("cause", "one of the two changed after it was published")
            },
        )?;
        Ok(signer)
    }
}

/// Only a file exactly as [`SigningKey::sign`] writes it, so that no byte of it can change unseen.
fn parse_signature(bytes: &[u8]) -> Option<SignatureBox> {
    let signature = SignatureBox::from_string(str::from_utf8(bytes).ok()?).ok()?;
    let exact =
        signature.untrusted_comment().ok()? == UNSIGNED_COMMENT && signature.to_bytes() == bytes;
    exact.then_some(signature)
}

/// The base64 line of a key file: its last, whether or not a comment comes first.
fn key_line(file: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    fs_err::File::open(file)
        .and_then(|file| file.take(MAX_FILE_SIZE.0).read_to_end(&mut bytes))
        .context("cannot read the key")
        .map_err(|error| Diagnostic::from_error(&error).refuse())?;
    let text = String::from_utf8_lossy(&bytes);
    Ok(text.trim_start_matches('\u{feff}').trim().lines().last().unwrap_or("").trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_changed_byte_of_a_signature_is_refused() {
        let key = SigningKey(KeyPair::generate_unencrypted_keypair().unwrap().sk);
        let (trust, signature) = (key.trust().unwrap(), key.sign(b"text", "a comment").unwrap());
        assert_eq!(trust.verify("file", b"text", &signature), Ok(key.id()));
        for index in 0..signature.len() {
            let mut changed = signature.clone();
            changed[index] ^= 1;
            assert!(trust.verify("file", b"text", &changed).is_err(), "byte {index}");
            assert!(trust.verify("file", b"text", &signature[..index]).is_err(), "cut at {index}");
        }
    }
}
