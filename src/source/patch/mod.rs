//! Applies unified and context diffs, as `patch --fuzz=0` does, with git's new, deleted and renamed
//! files, modes and links. A patch is worked out in memory, and written only if all of it applies.

mod diff;
mod error;
mod hunks;
mod lines;
mod names;
mod parse;
#[cfg(test)]
mod tests;
mod times;
mod tree;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{
    merge,
    stage::{changed_since_planning, fix_times},
};
use crate::{
    model::{ContentDigest, Diagnostic, EPOCH, Patch, PatchText},
    sys::files,
};
use diff::FileDiff;
pub use error::{PatchError, PatchErrorKind};
pub use times::delays as patched_file_delays;
use tree::PatchedTree;

/// A patch that does not apply is tried at the levels up to this one, to name the right one.
const HIGHEST_USUAL_STRIP: usize = 6;

/// Applies `patches` in order, and gives every file in `src` the time that a build sees.
pub fn apply_patches(patches: &[Patch], src: &Path) -> Result<()> {
    let mut written = Vec::new();
    for patch in patches {
        written.extend(apply(patch, src)?);
    }
    fix_times(src)?;
    let delays = times::delays(&written).into_iter();
    let mut remaining = delays.filter(|(path, _)| path.symlink_metadata().is_ok());
    remaining.try_for_each(|(path, delay)| files::set_time(path, (EPOCH + delay) as i64, 0))
}

/// Applies `patch` in the source directory `src`, wholly or not at all.
pub fn apply_patch(patch: &Patch, src: &Path) -> Result<()> {
    apply(patch, src).map(drop)
}

/// Returns the files that it wrote, or for a series those of each of its patches.
fn apply(patch: &Patch, src: &Path) -> Result<Vec<Vec<PathBuf>>> {
    let failed = || format!("cannot apply patch {}", patch.name);
    let dir = merge::locate(src, Path::new(&patch.dir)).with_context(failed)?;
    if !dir.is_dir() {
        let cause = format!("the source has no directory `{}`", patch.dir);
        return Err(PatchError::new(PatchErrorKind::Conflict, 0, cause).of_patch(&patch.name));
    }
    let (mut tree, name) = (PatchedTree::new(&dir), &patch.name);
    let strip = patch.strip.map(usize::from);
    let written = match &patch.text {
        PatchText::File { path, sha256 } => {
            let text = Patch::normalize(&fs_err::read(path)?);
            if ContentDigest::of(&text) != *sha256 {
                bail!(changed_since_planning(path));
            }
            vec![apply_text(&mut tree, name, &text, strip)?]
        }
        PatchText::InSource if is_series(patch) => {
            apply_series(&mut tree, src, name, strip.unwrap_or(1))?
        }
        PatchText::InSource => vec![apply_text(&mut tree, name, &read(src, name)?, strip)?],
    };
    tree.write().with_context(failed)?;
    Ok(written)
}

/// Whether `patch` names a list of patches.
pub fn is_series(patch: &Patch) -> bool {
    patch.text == PatchText::InSource && patch.name.rsplit(['/', '.']).next() == Some("series")
}

/// A quilt series: a patch on each line, perhaps with `-pN`, and `#` comments.
fn apply_series(
    tree: &mut PatchedTree<'_>,
    src: &Path,
    series: &str,
    default_strip: usize,
) -> Result<Vec<Vec<PathBuf>>> {
    let (dir, mut written) = (Path::new(series).parent().unwrap_or(Path::new("")), Vec::new());
    for (index, line) in String::from_utf8_lossy(&read(src, series)?).lines().enumerate() {
        let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        let Some(file) = words.next() else { continue };
        let mut strip = default_strip;
        for option in words {
            strip = option.strip_prefix("-p").and_then(|count| count.parse().ok()).ok_or_else(
                || {
                    let cause = format!("the option {option} is not supported");
                    PatchError::new(PatchErrorKind::Malformed, index + 1, cause).of_patch(series)
                },
            )?;
        }
        let name = dir.join(file).display().to_string();
        written.push(apply_text(tree, &name, &read(src, &name)?, Some(strip))?);
    }
    Ok(written)
}

fn read(src: &Path, name: &str) -> Result<Vec<u8>> {
    let path = merge::locate(src, Path::new(name))?;
    if !path.is_file() {
        bail!(
            Diagnostic::error(format!("the source has no patch {name}"))
                .help("`source-file` is a path from the source directory, whatever `dir` says")
        );
    }
    Ok(Patch::normalize(&fs_err::read(path)?))
}

/// Without a `strip` level it takes 1, unless the patch may just as well be meant for 0.
fn apply_text(
    tree: &mut PatchedTree<'_>,
    name: &str,
    text: &[u8],
    strip: Option<usize>,
) -> Result<Vec<PathBuf>> {
    // Some editors save a file without its last newline.
    let text = [text, if text.ends_with(b"\n") { b"" } else { b"\n" }].concat();
    let try_level = |level| -> Result<_> {
        let (commits, mut changed) = (parse::parse(&text, level)?, tree.layer());
        commits.iter().try_for_each(|diffs| changed.apply(diffs))?;
        Ok((commits, changed))
    };
    let refuse = |kind, cause: String| Err(PatchError::new(kind, 0, cause).of_patch(name));
    let level = strip.unwrap_or(1);
    let error = match try_level(level) {
        Ok((commits, changed)) => {
            let diffs: Vec<_> = commits.iter().flatten().collect();
            if let Some(path) = meant_for_level_0(&diffs, tree).filter(|_| strip.is_none()) {
                let short: PathBuf = path.iter().skip(1).collect();
                let (whole, short) = (path.display(), short.display());
                let cause = format!("it may mean {whole} (strip = 0) or {short} (strip = 1)");
                return refuse(PatchErrorKind::StripLevel, cause);
            }
            if diffs.iter().all(|diff| diff.hunks.is_empty()) && changed.is_unchanged() {
                return refuse(
                    PatchErrorKind::AlreadyApplied,
                    "its files have their new modes".into(),
                );
            }
            let changes = changed.into_changes();
            let written = changes.keys().cloned().collect();
            tree.absorb(changes);
            return Ok(written);
        }
        Err(error) => {
            error.downcast::<PatchError>().with_context(|| format!("cannot apply patch {name}"))?
        }
    };
    let mut undone = tree.layer();
    let undoes = |diffs: &Vec<FileDiff>| {
        undone.apply(&diffs.iter().rev().map(FileDiff::reversed).collect::<Vec<_>>()).is_ok()
    };
    if parse::parse(&text, level).is_ok_and(|commits| commits.iter().rev().all(undoes)) {
        return refuse(PatchErrorKind::AlreadyApplied, "the source has all of its changes".into());
    }
    // New files fit at any level, so they prove nothing.
    let fits = |other: &usize| {
        let changes_a_file = |diff: &FileDiff| diff.hunks.iter().any(|hunk| !hunk.old.is_empty());
        try_level(*other).is_ok_and(|(commits, _)| commits.iter().flatten().any(changes_a_file))
    };
    match (0..=HIGHEST_USUAL_STRIP).filter(|&other| other != level).find(fits) {
        Some(other) => refuse(
            PatchErrorKind::StripLevel,
            format!("it applies with strip = {other}, and not with {level}"),
        ),
        None => Err(error.of_patch(name)),
    }
}

/// The first file's whole name, if every name starts with a directory that the source has. Those of
/// a patch for -p1 start with made-up ones, such as `a` and `b`.
fn meant_for_level_0<'d>(diffs: &[&'d FileDiff], tree: &PatchedTree<'_>) -> Option<&'d Path> {
    let is_whole = |diff: &&FileDiff| {
        let tops: Vec<_> = diff.unstripped.iter().filter_map(|name| name.iter().next()).collect();
        let is_made_up = match tops[..] {
            [only] => only == "a" || only == "b" || only == ".",
            [old, new] => old != new || old == ".",
            _ => true,
        };
        let creates = diff.hunks.iter().all(|hunk| hunk.starts_from_nothing());
        !is_made_up
            && tree.has_directory(Path::new(tops[0]))
            && (creates || diff.unstripped.iter().any(|name| tree.has_file(name)))
    };
    diffs.iter().all(is_whole).then(|| diffs[0].unstripped.last().map(PathBuf::as_path)).flatten()
}
