//! A guess at why two builds of one file differ, from the bytes around the first difference.

use std::{io::Read, path::Path};

use object::{Object, ObjectSection};
use regex_lite::Regex;

use crate::{model::placeholder, store::stored_file};

/// Only so much of each file is compared.
const READ_LIMIT: u64 = 256 << 20;

/// Each pattern is matched against the words that differ.
const SIGNS: [(&str, &str); 4] = [
    (r"tmpxft_|_GLOBAL__N__|_INTERNAL_", "a name that nvcc made from its pid or a file's mtime"),
    (
        r"\d\d:\d\d|\d{4}-\d\d-\d\d|\b[12]\d{9}(\d{9}|\.\d+)?\b",
        "a timestamp: have the build use $SOURCE_DATE_EPOCH",
    ),
    (r"/tmp/|\btmp\.", "the name of a temporary file"),
    (r"-j\s*\d|(?i)jobs|threads|cores", "the number of jobs"),
];

pub(super) fn likely([first, second]: [&Path; 2], path: &Path) -> String {
    let read = |tree: &Path| {
        let mut bytes = Vec::new();
        let (_, file) =
            stored_file::open(tree, path).ok().filter(|_| !tree.join(path).is_symlink())?;
        file.take(READ_LIMIT).read_to_end(&mut bytes).ok().map(|_| bytes)
    };
    let (Some(first), Some(second)) = (read(first), read(second)) else {
        return "its kind, or its link's target, varies".into();
    };
    let at = first_difference(&first, &second);
    match first.as_slice() {
        [0x1f, 0x8b, ..] if (4..8).contains(&at) => "a timestamp in the gzip header: use `gzip -n`".into(),
        [b'P', b'K', 3, 4, ..] => "timestamps, or the order of the files, in a zip archive".into(),
        bytes if bytes.get(257..262) == Some(b"ustar") => {
            "timestamps, or the order of the files, in a tar archive: use `--mtime` and `--sort=name`".into()
        }
        bytes if bytes.starts_with(b"!<arch>\n") && (24..36).contains(&at) => {
            "timestamps in an archive: use `ar D`".into()
        }
        _ => match differing_section(&first, &second) {
            Some((name, first, second)) => format!("in its {name} section, {}", from_content(first, second)),
            None => from_content(&first, &second),
        },
    }
}

fn first_difference(first: &[u8], second: &[u8]) -> usize {
    first.iter().zip(second).take_while(|(a, b)| a == b).count()
}

/// The build id follows from the rest, so it is never the cause.
fn differing_section<'a>(
    first: &'a [u8],
    second: &'a [u8],
) -> Option<(String, &'a [u8], &'a [u8])> {
    let (first, second) = (object::File::parse(first).ok()?, object::File::parse(second).ok()?);
    first.sections().find_map(|section| {
        let name = section.name().ok().filter(|name| !name.starts_with(".note"))?;
        let (old, new) = (section.data().ok()?, second.section_by_name(name)?.data().ok()?);
        (old != new).then(|| (name.into(), old, new))
    })
}

fn from_content(first: &[u8], second: &[u8]) -> String {
    fn sorted_lines(bytes: &[u8]) -> Vec<&[u8]> {
        let mut lines: Vec<_> = bytes.split(|&byte| byte == b'\n').collect();
        lines.sort_unstable();
        lines
    }
    if !first.contains(&0) && sorted_lines(first) == sorted_lines(second) {
        return "the order of its lines: sort what comes from a directory listing or from parallel jobs".into();
    }
    let at = first_difference(first, second);
    let (old, new) = (text_around(first, at), text_around(second, at));
    if (old.len() < 2 && first.contains(&0)) || old.is_empty() || old == new {
        return format!(
            "bytes from offset {at} that are not text: perhaps a random seed or uninitialised data"
        );
    }
    let sign =
        SIGNS.iter().find(|(pattern, _)| Regex::new(pattern).is_ok_and(|sign| sign.is_match(&old)));
    let cause = sign.map_or("a random value, a pid or a timestamp", |(_, cause)| cause);
    format!("{cause} ({old:?} became {new:?})")
}

fn text_around(bytes: &[u8], at: usize) -> String {
    const REACH: usize = 40;
    let is_text = |byte: &&u8| byte.is_ascii_graphic() || **byte == b' ';
    let (before, after) = bytes.split_at(at.min(bytes.len()));
    let start = before.len() - before.iter().rev().take(REACH).take_while(is_text).count();
    let end = before.len() + after.iter().take(REACH).take_while(is_text).count();
    String::from_utf8_lossy(&bytes[start..end]).replace(placeholder::FILLER, "")
}
