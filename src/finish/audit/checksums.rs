//! Finds the files that installing will change, and that a checksum or signature covers.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::Result;
use memmap2::Mmap;
use regex::bytes::Regex;

use crate::{
    finish::{binary::is_binary, debug_files, runpath::closure::split_placeholder},
    model::{ContentDigest, path::normalize},
};

/// The endings of files that vouch for the one beside them.
const ENDINGS: &str = "md5 md5sum sha1 sha1sum sha256 sha256sum sha512 sha512sum hmac chk sig asc \
    minisig";
/// How PNG, Ogg, Dalvik, git's index and cpio with sums start. HDF5 has sums from its version 2.
#[rustfmt::skip]
const FORMATS: [&[u8]; 7] = [
    b"\x89PNG", b"OggS", b"dex\n", b"DIRC\0", b"070702", b"\x89HDF\r\n\x1a\n\x02", b"\x89HDF\r\n\x1a\n\x03",
];
/// No larger file is read as a list of checksums.
const LARGEST_LIST: usize = 4 << 20;
/// Of MD5, SHA-1 and SHA-2, in hex.
const DIGEST_LENGTHS: [usize; 6] = [32, 40, 56, 64, 96, 128];
/// A list's line has little more than a digest and a name.
const LONGEST_LINE: usize = 700;

#[derive(Default)]
pub struct Checksums {
    /// The files that installing changes, each with whether it has a checksum inside.
    changed: Vec<(PathBuf, bool)>,
    /// What lists say: the files that stand beside a digest, and each digest that may be a SHA-256.
    listed: BTreeSet<PathBuf>,
    digests: BTreeSet<ContentDigest>,
}

impl Checksums {
    pub fn add_changed(&mut self, file: &Path, bytes: &[u8]) {
        // Installing seals gpudist's own debug files again.
        if !debug_files::is_for_debugging(&file.to_string_lossy()) {
            let has_one = FORMATS.iter().any(|it| bytes.starts_with(it)) || ends_in_its_sum(bytes);
            self.changed.push((file.into(), has_one));
        }
    }

    /// Reads `file` as a list of checksums, which most are not.
    pub fn add_list(&mut self, file: &Path, bytes: &[u8]) {
        static HEX: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("(?-u)[0-9a-fA-F]{32,}").expect("the pattern is valid"));
        if bytes.len() > LARGEST_LIST || is_binary(bytes) {
            return;
        }
        for found in HEX.find_iter(bytes).filter(|it| DIGEST_LENGTHS.contains(&it.len())) {
            let digest = String::from_utf8_lossy(found.as_bytes()).to_lowercase();
            self.digests.extend(digest.parse::<ContentDigest>());
            let near = found.start().saturating_sub(LONGEST_LINE);
            let start = memchr::memrchr(b'\n', &bytes[near..found.start()]);
            let line = &bytes[start.map_or(near, |at| near + at + 1)..];
            let line = line[..line.len().min(LONGEST_LINE)].split(|&byte| byte == b'\n').next();
            let Some(name) = line.and_then(|line| listed_name(str::from_utf8(line).ok()?)) else {
                continue;
            };
            let name = split_placeholder(name).map_or(name, |(_, rest)| rest);
            self.listed.extend([normalize(&file.with_file_name(name)), normalize(name.as_ref())]);
        }
    }

    pub fn covered(
        self,
        tree: &Path,
        read: &dyn Fn(&Path) -> Result<Mmap>,
    ) -> Result<Vec<PathBuf>> {
        let mut covered = Vec::new();
        for (file, has_one) in self.changed {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            // NSS has `libx.chk` for `libx.so`.
            let stems = [format!("{name}"), format!(".{name}"), name.replace(".so", "")];
            let beside = |ending| stems.iter().map(move |stem| format!("{stem}.{ending}"));
            let is_there = |other: String| {
                other != name && tree.join(file.with_file_name(other)).symlink_metadata().is_ok()
            };
            if has_one
                || self.listed.contains(&file)
                || ENDINGS.split_whitespace().flat_map(beside).any(is_there)
                || !self.digests.is_empty()
                    && self.digests.contains(&ContentDigest::of(&read(&file)?[..]))
            {
                covered.push(file);
            }
        }
        Ok(covered)
    }
}

/// The name in a line of `sha256sum` and its like: `DIGEST  NAME`, or `SHA256 (NAME) = DIGEST`.
fn listed_name(line: &str) -> Option<&str> {
    let (first, rest) = line.trim().split_once(' ')?;
    match first.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => Some(rest.trim_start_matches([' ', '*'])),
        false => Some(line.split_once('(')?.1.rsplit_once(')')?.0),
    }
}

/// Whether the last bytes are the CRC-32 or the SHA-256 of all before them.
fn ends_in_its_sum(bytes: &[u8]) -> bool {
    let by_crc = |(body, end): (&[u8], &[u8; 4])| {
        let mut crc = flate2::Crc::new();
        crc.update(body);
        [crc.sum().to_le_bytes(), crc.sum().to_be_bytes()].contains(end)
    };
    let by_sha = |(body, end): (&[u8], &[u8; 32])| ContentDigest::of(body).0 == *end;
    bytes.split_last_chunk().is_some_and(by_crc) || bytes.split_last_chunk().is_some_and(by_sha)
}
