//! SHA-256 digests, each meaning with a type of its own.
//!
//! The encoding that feeds them: a version and the digest's purpose first, then the values. Each is
//! its length (8 bytes, little-endian) followed by its bytes. Callers sort their maps.

use std::{fmt, io, str::FromStr};

use sha2::{Digest, Sha256};

/// Raise this when the same recipe may give other bytes than in the last release. That moves every
/// package hash and action key, and no other digest.
pub const SCHEME: u32 = 2;

macro_rules! digest_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub [u8; 32]);

        impl $name {
            /// Enough digits for people to tell two apart.
            #[allow(dead_code, reason = "not every kind of digest is shown")]
            pub fn short(&self) -> String {
                hex::encode(&self.0[..6])
            }
        }

        impl From<Encoder> for $name {
            fn from(encoder: Encoder) -> Self {
                Self(encoder.0.finalize().into())
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let mut bytes = [0; 32];
                hex::decode_to_slice(text, &mut bytes).map_err(|_| {
                    format!("{text:?} is not a SHA-256: write the 64 hex digits that `sha256sum` prints")
                })?;
                Ok(Self(bytes))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut digits = [0; 64];
                hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
                f.pad(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        super::serde_as_string!($name);
    };
}

digest_type! {
    /// The plain SHA-256 of a file's bytes.
    ContentDigest
}
digest_type! {
    /// Names a prefix, and is known before building: a recipe and its dependencies' hashes.
    PackageHash
}
digest_type! {
    /// A result's sorted paths, kinds, executable bits, contents and link targets.
    TreeDigest
}
digest_type! {
    /// All that the executor sees. A known key reuses its tree unbuilt.
    ActionKey
}

impl ContentDigest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The digest of all that `reader` yields, in bounded memory.
    pub fn of_reader(mut reader: impl io::Read) -> io::Result<Self> {
        let mut hasher = Sha256::new();
        let mut buffer = vec![0; 128 << 10];
        loop {
            match reader.read(&mut buffer) {
                Ok(0) => return Ok(Self(hasher.finalize().into())),
                Ok(count) => hasher.update(&buffer[..count]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }
}

/// Feeds values to a digest so that no two different lists of values read the same.
pub struct Encoder(Sha256);

impl Encoder {
    /// For a digest of content. It never changes, since roots and signed releases hold such digests.
    pub fn new(purpose: &str) -> Self {
        Self::versioned(1, purpose)
    }

    /// For a digest of what is to be built, which moves with the scheme.
    pub fn under_scheme(purpose: &str) -> Self {
        Self::versioned(SCHEME, purpose)
    }

    fn versioned(version: u32, purpose: &str) -> Self {
        let mut encoder = Self(Sha256::new());
        encoder.add(format!("gpudist-{version}")).add(purpose);
        encoder
    }

    pub fn add(&mut self, value: impl AsRef<[u8]>) -> &mut Self {
        let value = value.as_ref();
        self.0.update((value.len() as u64).to_le_bytes());
        self.0.update(value);
        self
    }
}
