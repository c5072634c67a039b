//! Prefixes that installing cannot rewrite, or would break a file by rewriting.

use std::{
    io::{Cursor, Read},
    path::Path,
    sync::LazyLock,
};

use base64::Engine;
use memchr::memmem;
use regex::bytes::Regex;

use super::finding::AuditFinding;
use crate::model::{
    FindingKind,
    placeholder::{self, FILLER, SHORT_LINKS},
};

/// What is compressed here is only read by people.
const MANUALS: [&str; 4] = ["share/man", "share/info", "share/doc", "man"];
/// The endings of files that vouch for the one beside them.
const CHECKSUMS: [&str; 8] = ["md5", "sha1", "sha256", "sha256sum", "sha512", "hmac", "sig", "asc"];
/// An archive in an archive is opened if it is no larger than this.
const BLOCK: u64 = 32 << 20;
const MAX_NESTING: u32 = 4;

/// The filler as it is, as UTF-16 and UTF-32 of either byte order, as hex and as base64.
fn spellings() -> Regex {
    let spaced = |gap: &str| FILLER.chars().map(String::from).collect::<Vec<_>>().join(gap);
    let mut all =
        vec![FILLER.into(), SHORT_LINKS.into(), spaced(r"\x00"), spaced(&r"\x00".repeat(3))];
    all.extend([hex::encode(FILLER), hex::encode_upper(FILLER)]);
    let (twice, base64) = (FILLER.repeat(2), base64::engine::general_purpose::STANDARD);
    all.extend((0..3).map(|shift| regex::escape(&base64.encode(&twice[shift..][..FILLER.len()]))));
    Regex::new(&all.join("|")).expect("these are literals")
}

/// The first prefix in `bytes` that is not a whole, plain placeholder.
pub fn unwritable(mut bytes: &[u8]) -> Option<AuditFinding> {
    static SPELLINGS: LazyLock<Regex> = LazyLock::new(spellings);
    loop {
        let found = SPELLINGS.find(bytes)?;
        let end = if found.as_bytes() == FILLER.as_bytes() {
            let start = found.start().checked_sub(placeholder::BASE.len() + 1);
            match start
                .and_then(|start| Some(start + placeholder::at_start(&bytes[start..])?.end()))
            {
                Some(end) => end,
                None => return Some(piece()),
            }
        } else if found.as_bytes() == SHORT_LINKS.as_bytes() {
            let path = bytes[found.start()..].split(|byte| !byte.is_ascii_graphic()).next()?;
            // Assertions and debug information name headers, and nothing opens those.
            if memmem::find(path, b"/include").is_none() {
                return Some(short_link(&String::from_utf8_lossy(path)));
            }
            found.end()
        } else {
            return Some(broken("in an encoding, such as UTF-16 or base64,"));
        };
        bytes = &bytes[end..];
    }
}

fn piece() -> AuditFinding {
    AuditFinding {
        kind: FindingKind::BrokenPrefix,
        subject: FILLER.into(),
        predicate: "holds a piece of a prefix, which installing cannot rewrite".into(),
        help: format!(
            "a prefix has {} bytes while it builds, and here one was cut, wrapped, made relative or \
             split by the optimiser: search the file for {FILLER}. If a buffer cut it, set \
             `prefix-length = 240` under [build]",
            placeholder::LEN,
        ),
    }
}

fn short_link(path: &str) -> AuditFinding {
    AuditFinding {
        kind: FindingKind::BuildPath,
        subject: path.into(),
        predicate: format!("has the build path {path} compiled in"),
        help: "a build with many dependencies searches them by short links, which are gone after \
               it: give the project this path by its $NAME_ROOT"
            .into(),
    }
}

fn broken(how: &str) -> AuditFinding {
    AuditFinding {
        kind: FindingKind::BrokenPrefix,
        subject: FILLER.into(),
        predicate: format!("holds a prefix {how} where installing cannot rewrite it"),
        help: "keep the path in a plain file, or have the program find it when it runs".into(),
    }
}

/// A prefix in a file that is compressed, or that a checksum covers.
pub fn sealed(tree: &Path, file: &Path, bytes: &[u8]) -> Option<AuditFinding> {
    if MANUALS.iter().any(|dir| file.starts_with(dir)) {
        return None;
    }
    if packs_a_prefix(bytes, 0) {
        return Some(broken("in compressed or archived data,"));
    }
    let name = file.file_name()?.to_str()?;
    let beside =
        CHECKSUMS.iter().flat_map(|end| [format!("{name}.{end}"), format!(".{name}.{end}")]);
    let is_vouched_for =
        || beside.into_iter().any(|it| tree.join(file.with_file_name(it)).exists());
    (has_filler(bytes) && (bytes.starts_with(b"\x89PNG") || is_vouched_for()))
        .then(|| broken("under a checksum,"))
}

fn has_filler(bytes: &[u8]) -> bool {
    memmem::find(bytes, FILLER.as_bytes()).is_some()
}

fn packs_a_prefix(bytes: &[u8], depth: u32) -> bool {
    // A zip file may follow a program or a script, so it is known by its last record.
    let ends_as_zip = bytes.last_chunk::<22>().is_some_and(|end| end.starts_with(b"PK\x05\x06"));
    match bytes {
        _ if depth > MAX_NESTING => false,
        [0x1f, 0x8b, ..] => unpacks_a_prefix(flate2::bufread::MultiGzDecoder::new(bytes), depth),
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => {
            unpacks_a_prefix(flate2::bufread::ZlibDecoder::new(bytes), depth)
        }
        [b'B', b'Z', b'h', ..] => unpacks_a_prefix(bzip2::read::MultiBzDecoder::new(bytes), depth),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            unpacks_a_prefix(liblzma::read::XzDecoder::new_multi_decoder(bytes), depth)
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            zstd::Decoder::new(bytes).is_ok_and(|data| unpacks_a_prefix(data, depth))
        }
        _ if ends_as_zip || bytes.starts_with(b"PK\x03\x04") => {
            zip::ZipArchive::new(Cursor::new(bytes)).is_ok_and(|mut zip| {
                (0..zip.len())
                    .any(|at| zip.by_index(at).is_ok_and(|it| unpacks_a_prefix(it, depth)))
            })
        }
        _ => false,
    }
}

/// What cannot be decoded was no such file, or is damaged whatever installing does.
fn unpacks_a_prefix(mut data: impl Read, depth: u32) -> bool {
    let mut block = Vec::new();
    let mut read = |block: &mut Vec<u8>| data.by_ref().take(BLOCK).read_to_end(block).unwrap_or(0);
    let mut count = read(&mut block);
    if packs_a_prefix(&block, depth + 1) {
        return true;
    }
    // A placeholder repeats its filler, so the end of a block hides none.
    while count > 0 && !has_filler(&block) {
        block.clear();
        count = read(&mut block);
    }
    count > 0
}
