//! Releases and binary caches: one signed format, in a directory, on a web server or in S3.
//!
//! | Path | Holds |
//! |---|---|
//! | `releases/NAME/`, `cache/HASH/` | pointers `1`, `2`…, and `DIGEST.json` with its `.minisig` |
//! | `packs/FORMAT/PLATFORM/NAME/KEY/` | labels, and `DIGEST.json` with its `.minisig` |
//! | `archives/DIGEST.tar.zst` | one tree or pack, shared by all that name it |
//! | `sha256/DIGEST` | one source, where a mirror of the source cache has it |
//!
//! A reader checks, in this order: the signature, the name and platform, the archive's digest, the
//! rules of the unpacker, and the tree's digest. Only then does a tree enter a root.

mod archives;
mod cache;
mod compress;
mod installed;
mod manifest;
mod packs;
mod repository;
mod signatures;
mod transport;

pub use archives::Upload;
pub use cache::{BinaryCaches, CacheHit, PackHit};
pub use compress::CompressedFile;
pub use installed::InstalledRelease;
pub use manifest::{
    Archive, FORMAT, Manifest, ManifestPackage, ManifestStack, PackedCommit, PublishedSource,
    Remake, RuntimePart, Subject,
};
pub use packs::{PackLabel, pack_of};
pub use repository::{Repository, Signed};
pub use signatures::{KeyId, PASSWORD_VARIABLE, SigningKey, Trust, public_path};
pub use transport::Unreachable;
