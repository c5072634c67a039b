//! Prefixes that installing cannot rewrite, or would break a file by rewriting.

use std::{path::Path, sync::LazyLock};

use base64::Engine;
use memchr::memmem;
use regex::bytes::Regex;

use super::{compressed, finding::AuditFinding};
use crate::{
    finish::runpath::{closure::LINKS, elf::DynamicSection},
    model::{
        FindingKind,
        placeholder::{self, FILLER, SHORT_LINKS},
    },
};

/// What is compressed here is only read by people.
const MANUALS: [&str; 4] = ["share/man", "share/info", "share/doc", "man"];
/// The filler in EBCDIC, and in UTF-7.
const OTHER_ENCODINGS: [&str; 2] =
    [r"(?-u:\x6d\x87\x97\xa4\x84\x89\xa2\xa3\x6d\x97\x81\x84)", r"gpudist\+AF8-pad"];

static SPELLINGS: LazyLock<Regex> = LazyLock::new(spellings);

/// The filler as it is, as UTF-16 and UTF-32 of either byte order, as hex and as base64.
fn spellings() -> Regex {
    let spaced = |gap: &str| FILLER.chars().map(String::from).collect::<Vec<_>>().join(gap);
    let mut all =
        vec![FILLER.into(), SHORT_LINKS.into(), spaced(r"\x00"), spaced(&r"\x00".repeat(3))];
    all.extend([hex::encode(FILLER), hex::encode_upper(FILLER)]);
    all.extend(OTHER_ENCODINGS.map(String::from));
    let (twice, base64) = (FILLER.repeat(2), base64::engine::general_purpose::STANDARD);
    all.extend((0..3).map(|shift| regex::escape(&base64.encode(&twice[shift..][..FILLER.len()]))));
    Regex::new(&all.join("|")).expect("these are literals")
}

/// The first prefix in `bytes` that is not a whole, plain placeholder.
pub fn unwritable(mut bytes: &[u8]) -> Option<AuditFinding> {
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

pub fn compressed(file: &Path, bytes: &[u8]) -> Option<AuditFinding> {
    let has_prefix =
        |data: &[u8]| SPELLINGS.find_iter(data).any(|it| it.as_bytes() != SHORT_LINKS.as_bytes());
    let is_manual = MANUALS.iter().any(|dir| file.starts_with(dir));
    (!is_manual && compressed::holds(bytes, &has_prefix))
        .then(|| broken("in compressed or archived data,"))
}

/// Whether a file holds a prefix, or was given a run path through links in place of one.
pub fn is_changed_by_installing(bytes: &[u8]) -> bool {
    let run_path = DynamicSection::of_any_cpu(bytes).and_then(|elf| elf.joined_run_path());
    run_path.is_some_and(|it| it.contains(LINKS))
        || memmem::find(bytes, FILLER.as_bytes()).is_some()
}

pub fn under_checksum() -> AuditFinding {
    broken("under a checksum,")
}
