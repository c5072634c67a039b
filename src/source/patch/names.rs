//! The file names in a patch's headers, read as GNU patch reads them.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

/// What follows `---`, `+++` or `***`.
#[derive(Clone, Debug, Default)]
pub struct HeaderName {
    /// Empty for `/dev/null`. With no tab in the line, a name ends at its first space; since an
    /// editor may have trimmed that tab, the whole line is then a second reading.
    pub readings: Vec<Vec<u8>>,
    /// `diff -N` gives an absent file the time 0, in the zone of its machine.
    pub has_time_zero: bool,
}

impl HeaderName {
    pub fn parse(field: &[u8]) -> Self {
        let field = field.trim_ascii_start();
        let first_space = || field.iter().position(u8::is_ascii_whitespace).unwrap_or(field.len());
        let (mut readings, rest) = if let Some((name, rest)) = quoted(field) {
            (vec![name], rest)
        } else if let Some(tab) = memchr::memchr(b'\t', field) {
            (vec![field[..tab].trim_ascii_end().into()], &field[tab..])
        } else {
            let (word, rest) = field.split_at(first_space());
            let mut readings = vec![word.into()];
            if !rest.trim_ascii().is_empty() && !is_time(rest.trim_ascii()) {
                readings.push(field.trim_ascii_end().into());
            }
            (readings, rest)
        };
        if readings[0] == b"/dev/null" {
            readings.clear();
        }
        let time = String::from_utf8_lossy(rest);
        let has_time_zero = match time.split_whitespace().collect::<Vec<_>>()[..] {
            ["1970-01-01" | "1969-12-31", ..] => true,
            [_, "Jan", "1" | "01", _, ref year @ ..] => year.contains(&"1970"),
            [_, "Dec", "31", _, ref year @ ..] => year.contains(&"1969"),
            _ => false,
        };
        Self { readings, has_time_zero }
    }
}

/// A date, or Subversion's `(revision 12)`.
fn is_time(text: &[u8]) -> bool {
    let is_iso_date =
        text.len() >= 10 && text[..4].iter().all(u8::is_ascii_digit) && b"-/".contains(&text[4]);
    let days = ["Mon ", "Tue ", "Wed ", "Thu ", "Fri ", "Sat ", "Sun "];
    is_iso_date
        || days.iter().any(|day| text.starts_with(day.as_bytes()))
        || text.starts_with(b"(") && text.ends_with(b")")
}

/// `name` without its first `count` directories. `None` if it has too few.
pub fn strip(mut name: &[u8], count: usize) -> Option<PathBuf> {
    for _ in 0..count {
        name = &name[memchr::memchr(b'/', name)?..];
        name = &name[name.iter().position(|&byte| byte != b'/')?..];
    }
    let parts = Path::new(OsStr::from_bytes(name)).components();
    let path: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
    (!path.as_os_str().is_empty()).then_some(path)
}

pub fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_)))
}

/// The two names of a `diff --git` line. Where they hold spaces, they can be told apart only if
/// they are equally long, as they are but for a rename or a copy.
pub fn of_git_line(field: &[u8]) -> [Vec<u8>; 2] {
    let field = field.trim_ascii();
    let is_space = |byte: &u8| *byte == b' ';
    let middle = match field.iter().position(is_space) {
        Some(only) if field.iter().rposition(is_space) == Some(only) => only,
        _ => field.len() / 2,
    };
    let (old, new) = field.split_at(middle);
    [unquote(old), unquote(new.trim_ascii_start())]
}

pub fn unquote(written: &[u8]) -> Vec<u8> {
    quoted(written).map_or_else(|| written.into(), |(name, _)| name)
}

/// Git and diff write an unusual name as a C string. This is that name, and what follows it.
fn quoted(written: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let (mut name, mut rest) = (Vec::new(), written.strip_prefix(b"\"")?);
    loop {
        let (byte, tail) = match rest {
            [] => return None,
            [b'"', tail @ ..] => return Some((name, tail)),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', tail @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), tail)
            }
            [b'\\', escaped, tail @ ..] => {
                let control = b"abtnvfr".iter().position(|letter| letter == escaped);
                (control.map_or(*escaped, |index| 7 + index as u8), tail)
            }
            [byte, tail @ ..] => (*byte, tail),
        };
        name.push(byte);
        rest = tail;
    }
}
