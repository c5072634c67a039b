//! Applies unified diffs, as `patch -p1 --fuzz=0` does, with git's new, deleted and renamed files,
//! modes and links. A patch is worked out in memory, and written only if all of it applies.

mod error;
mod hunks;
mod parse;
#[cfg(test)]
mod tests;
mod tree;

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::{merge, stage::changed_since_planning};
use crate::model::{ContentDigest, Diagnostic, Patch, PatchText};
pub use error::{PatchError, PatchErrorKind};
use parse::FileDiff;
use tree::PatchedTree;

/// Applies `patch` in the source directory `src`, wholly or not at all.
pub fn apply_patch(patch: &Patch, src: &Path) -> Result<()> {
    let failed = || format!("cannot apply patch {}", patch.name);
    let dir = merge::locate(src, Path::new(&patch.dir)).with_context(failed)?;
    if !dir.is_dir() {
        let cause = format!("the source has no directory `{}`", patch.dir);
        return Err(PatchError::new(PatchErrorKind::Conflict, 0, cause).of_patch(&patch.name));
    }
    let mut tree = PatchedTree::new(&dir);
    match &patch.text {
        PatchText::File { path, sha256 } => {
            let text = Patch::normalize(&fs_err::read(path)?);
            if ContentDigest::of(&text) != *sha256 {
                bail!(changed_since_planning(path));
            }
            apply_text(&mut tree, &patch.name, &text, 1)?;
        }
        PatchText::InSource if is_series(patch) => apply_series(&mut tree, src, &patch.name)?,
        PatchText::InSource => apply_text(&mut tree, &patch.name, &read(src, &patch.name)?, 1)?,
    }
    tree.write().with_context(failed)
}

/// Whether `patch` names a list of patches.
pub fn is_series(patch: &Patch) -> bool {
    patch.text == PatchText::InSource && patch.name.rsplit(['/', '.']).next() == Some("series")
}

/// A quilt series: a patch on each line, perhaps with `-pN`, and `#` comments.
fn apply_series(tree: &mut PatchedTree<'_>, src: &Path, series: &str) -> Result<()> {
    let dir = Path::new(series).parent().unwrap_or(Path::new(""));
    for (index, line) in String::from_utf8_lossy(&read(src, series)?).lines().enumerate() {
        let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        let Some(file) = words.next() else { continue };
        let mut strip = 1;
        for option in words {
            strip = option.strip_prefix("-p").and_then(|count| count.parse().ok()).ok_or_else(
                || {
                    let cause = format!("the option {option} is not supported");
                    PatchError::new(PatchErrorKind::Malformed, index + 1, cause).of_patch(series)
                },
            )?;
        }
        let name = dir.join(file).display().to_string();
        apply_text(tree, &name, &read(src, &name)?, strip)?;
    }
    Ok(())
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

fn apply_text(tree: &mut PatchedTree<'_>, name: &str, text: &[u8], strip: usize) -> Result<()> {
    // Some editors save a file without its last newline.
    let text = [text, if text.ends_with(b"\n") { b"" } else { b"\n" }].concat();
    let diffs = parse::parse(&text, strip).map_err(|error| error.of_patch(name))?;
    let mut changed = tree.layer();
    let Err(error) = diffs.iter().try_for_each(|diff| changed.apply(diff)) else {
        let changes = changed.into_changes();
        tree.absorb(changes);
        return Ok(());
    };
    let error =
        error.downcast::<PatchError>().with_context(|| format!("cannot apply patch {name}"))?;
    let mut undone = tree.layer();
    if diffs.iter().rev().map(FileDiff::reversed).all(|diff| undone.apply(&diff).is_ok()) {
        let cause = "the source has all of its changes";
        return Err(PatchError::new(PatchErrorKind::AlreadyApplied, 0, cause).of_patch(name));
    }
    Err(error.of_patch(name))
}
