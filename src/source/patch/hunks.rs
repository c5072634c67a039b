//! Finds each hunk's place in a file: the nearest at which all of its lines match.

use std::path::Path;

use super::{
    diff::Hunk,
    error::{PatchError, PatchErrorKind},
};

/// The lines of context that GNU patch would ignore at each end by default.
const USUAL_FUZZ: usize = 2;

type Lines<'a> = [&'a [u8]];

pub fn apply(content: &[u8], hunks: &[Hunk], path: &Path) -> Result<Vec<u8>, PatchError> {
    let lines: Vec<_> = content.split_inclusive(|&byte| byte == b'\n').collect();
    let mut patched = Vec::with_capacity(content.len());
    let mut write = |line: &[u8]| {
        // A line that was the last, and lacked its newline, no longer is.
        patched.extend(patched.last().is_some_and(|&byte| byte != b'\n').then_some(b'\n'));
        patched.extend_from_slice(line);
    };
    // Lines up to `done` are written. A hunk's trailing context is not, so the next may share it.
    let (mut done, mut offset) = (0, 0);
    for hunk in hunks {
        let expected = hunk.old_start.saturating_add_signed(offset);
        let start =
            find(&lines, hunk, expected, done).ok_or_else(|| explain(&lines, hunk, path))?;
        offset = start as isize - hunk.old_start as isize;
        lines[done..start + hunk.leading].iter().for_each(|line| write(line));
        hunk.new[hunk.leading..hunk.new.len() - hunk.trailing].iter().for_each(|line| write(line));
        done = start + hunk.old.len() - hunk.trailing;
    }
    lines[done..].iter().for_each(|line| write(line));
    Ok(patched)
}

fn find(lines: &Lines<'_>, hunk: &Hunk, expected: usize, done: usize) -> Option<usize> {
    let first = done.saturating_sub(hunk.leading);
    let last = lines.len().checked_sub(hunk.old.len())?;
    let fits = |&start: &usize| {
        (first..=last).contains(&start) && hunk.old.iter().zip(&lines[start..]).all(|(a, b)| a == b)
    };
    if hunk.old.is_empty() {
        return Some(expected).filter(fits);
    }
    // Less context on one side means that the file ends there, or that someone trimmed the hunk.
    let edge = if hunk.leading < hunk.trailing && hunk.old_start == 0 {
        Some(0)
    } else {
        (hunk.trailing < hunk.leading).then_some(last)
    };
    if let Some(edge) = edge.filter(|edge| fits(edge) || hunk.leading.min(hunk.trailing) == 0) {
        return Some(edge).filter(fits);
    }
    let expected = expected.min(last);
    let around = |distance| [Some(expected + distance), expected.checked_sub(distance)];
    (0..=last).flat_map(around).flatten().find(fits)
}

fn explain(lines: &Lines<'_>, hunk: &Hunk, path: &Path) -> PatchError {
    let place = format!("{}:{}", path.display(), hunk.old_start + 1);
    let holds = |wanted: &[Vec<u8>], same: fn(&[u8], &[u8]) -> bool| {
        let matches = |window: &Lines<'_>| window.iter().zip(wanted).all(|(a, b)| same(a, b));
        !wanted.is_empty() && lines.windows(wanted.len()).any(matches)
    };
    let core = hunk.leading.min(USUAL_FUZZ)..hunk.old.len() - hunk.trailing.min(USUAL_FUZZ);
    let (kind, cause) = if hunk.is_padded {
        (PatchErrorKind::Malformed, "it ends inside this hunk".into())
    } else if !hunk.new.is_empty() && find(lines, &hunk.reversed(), 0, 0).is_some() {
        (
            PatchErrorKind::Conflict,
            format!("the change to {place} is already there, but not all others are"),
        )
    } else if !holds(&hunk.old, |a, b| a == b) && holds(&hunk.old, |a, b| bare(a) == bare(b)) {
        (PatchErrorKind::LineEndings, format!("the hunk for {place} matches but for CR and LF"))
    } else if holds(&hunk.old[core], |a, b| a == b) {
        (PatchErrorKind::NeedsFuzz, format!("the lines around the change to {place} differ"))
    } else {
        (PatchErrorKind::Conflict, format!("the hunk for {place} matches nowhere"))
    };
    PatchError::new(kind, hunk.line, cause)
}

fn bare(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}
