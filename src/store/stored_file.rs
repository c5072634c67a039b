//! The files of a stored tree, where a large one is kept once although installing changes it.
//!
//! The tree then holds a hard link to the installed file, and `TREE.undo` beside it has the few bytes
//! that turn that back. So whatever needs a tree's exact bytes must read them through this module.

use std::{
    fs::File,
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use memmap2::{Mmap, MmapMut, MmapOptions};
use serde::{Deserialize, Serialize};

use super::layout::{self, RootPath, UNDO};
use crate::{
    finish::runpath::LARGE_FILE,
    model::{ContentDigest, placeholder},
    sys::files,
};

/// Files of equal length are compared in blocks of so many bytes.
const BLOCK: usize = 128;

/// What turns an installed file back into its tree's.
///
/// It is written before the file is exchanged, and must do no harm in between. So it applies only to
/// a file of its `size`. If the original has that size too, applying it there changes nothing.
#[derive(Serialize, Deserialize)]
pub(super) struct Undo {
    format: u32,
    path: String,
    size: u64,
    splices: Vec<Splice>,
}

/// `len` bytes at `offset` of the installed file stand for `original`.
#[derive(Serialize, Deserialize)]
struct Splice {
    offset: usize,
    len: usize,
    #[serde(with = "hex::serde")]
    original: Vec<u8>,
}

impl Undo {
    const FORMAT: u32 = 1;

    /// `None` if `installed` is no relocated `original`, or differs so much that little is saved.
    pub fn between(path: &str, original: &[u8], installed: &[u8]) -> Option<Self> {
        let splices = match original.len() == installed.len() {
            true => changed_blocks(original, installed),
            false => replaced_placeholders(original, installed)?,
        };
        let kept: usize = splices.iter().map(|splice| splice.original.len()).sum();
        let size = installed.len() as u64;
        (kept < installed.len() / 4).then(|| Self {
            format: Self::FORMAT,
            path: path.into(),
            size,
            splices,
        })
    }

    /// Puts it on the disk.
    pub fn save(&self, tree: &Path) -> Result<()> {
        files::write_durably(&undo_file(tree, &self.path), &serde_json::to_vec(self)?)
    }

    /// The one that applies to `path` in `dir`, which has `size` bytes.
    fn load(dir: &Path, path: &str, size: u64) -> Result<Option<Self>> {
        let is_in_store = || dir.parent().is_some_and(|it| it.ends_with(RootPath::Trees.name()));
        if size < LARGE_FILE as u64 || !is_in_store() {
            return Ok(None);
        }
        let undo = files::read_json::<Self>(&undo_file(dir, path), Self::FORMAT)?;
        Ok(undo.filter(|undo| undo.size == size))
    }

    fn apply(&self, file: &File) -> Result<Mmap> {
        // SAFETY: nothing writes to a stored tree, and writes to this mapping stay private.
        let mut bytes = unsafe { MmapOptions::new().no_reserve_swap().map_copy(file) }?;
        let mut end = 0;
        for Splice { offset, len, .. } in &self.splices {
            let fits = end <= *offset && offset.saturating_add(*len) <= bytes.len();
            ensure!(fits, "its undo file is damaged");
            end = offset + len;
        }
        if self.splices.iter().all(|splice| splice.len == splice.original.len()) {
            for Splice { offset, len, original } in &self.splices {
                bytes[*offset..][..*len].copy_from_slice(original);
            }
            return Ok(bytes.make_read_only()?);
        }
        let (mut parts, mut done) = (Vec::<&[u8]>::new(), 0);
        for Splice { offset, len, original } in &self.splices {
            parts.extend([&bytes[done..*offset], original]);
            done = offset + len;
        }
        parts.push(&bytes[done..]);
        let (mut whole, mut at) = (MmapMut::map_anon(parts.iter().map(|it| it.len()).sum())?, 0);
        for part in parts {
            whole[at..][..part.len()].copy_from_slice(part);
            at += part.len();
        }
        Ok(whole.make_read_only()?)
    }
}

fn changed_blocks(original: &[u8], installed: &[u8]) -> Vec<Splice> {
    let mut splices = Vec::<Splice>::new();
    let blocks = original.chunks(BLOCK).zip(installed.chunks(BLOCK)).enumerate();
    for (index, (block, _)) in blocks.filter(|(_, (old, new))| old != new) {
        match splices.last_mut().filter(|last| last.offset + last.len == index * BLOCK) {
            Some(last) => {
                last.original.extend(block);
                last.len += block.len();
            }
            None => splices.push(Splice {
                offset: index * BLOCK,
                len: block.len(),
                original: block.into(),
            }),
        }
    }
    splices
}

/// For text. What lies between placeholders is found again in order, and any match will do.
fn replaced_placeholders(original: &[u8], installed: &[u8]) -> Option<Vec<Splice>> {
    let found: Vec<_> = placeholder::occurrences(placeholder::parent(), original).collect();
    let (head, tail) = (&original[..found.first()?.start], &original[found.last()?.end()..]);
    let end = head.len() + installed.strip_prefix(head)?.strip_suffix(tail)?.len();
    let (mut splices, mut offset) = (Vec::new(), head.len());
    for (index, this) in found.iter().enumerate() {
        let (between, len) = match found.get(index + 1) {
            Some(next) => {
                let between = &original[this.end()..next.start];
                (between.len(), memchr::memmem::find(&installed[offset..end], between)?)
            }
            None => (0, end - offset),
        };
        splices.push(Splice { offset, len, original: original[this.start..this.end()].into() });
        offset += len + between;
    }
    Some(splices)
}

pub(super) fn undo_dir(tree: &Path) -> PathBuf {
    tree.with_extension(UNDO)
}

fn undo_file(tree: &Path, path: &str) -> PathBuf {
    undo_dir(tree).join(ContentDigest::of(path).to_string())
}

/// Whether `path` in `tree`, which has `size` bytes, may be an installed file.
pub(super) fn is_relocated(tree: &Path, path: &str, size: u64) -> bool {
    Undo::load(tree, path, size).is_ok_and(|undo| undo.is_some())
}

/// The paths in `tree` whose files may be installed ones.
pub fn relocated_paths(tree: &Path) -> Result<Vec<String>> {
    let mut paths = Vec::new();
    for file in layout::children(&undo_dir(tree))? {
        if layout::name_of(&file).parse::<ContentDigest>().is_ok() {
            paths.extend(files::read_json::<Undo>(&file, Undo::FORMAT)?.map(|undo| undo.path));
        }
    }
    Ok(paths)
}

fn open_with_undo(dir: &Path, path: &Path) -> Result<(File, Option<Undo>)> {
    let whole = dir.join(path);
    loop {
        let file = fs_err::File::open(&whole)?;
        let opened = file.metadata()?;
        let undo = path.to_str().map(|path| Undo::load(dir, path, opened.len())).transpose()?;
        // An install may have exchanged the file meanwhile, and then the undo is the new one's.
        if opened.len() < LARGE_FILE as u64 || fs_err::metadata(&whole)?.ino() == opened.ino() {
            return Ok((file.into(), undo.flatten()));
        }
    }
}

/// The bytes that `path` in `dir` had when it was built. `dir` need not be a stored tree.
pub fn map(dir: &Path, path: impl AsRef<Path>) -> Result<Mmap> {
    let mapped = match open_with_undo(dir, path.as_ref())? {
        (file, Some(undo)) => undo.apply(&file),
        // SAFETY: no build writes to a finished tree.
        (file, None) => Ok(unsafe { Mmap::map(&file) }?),
    };
    mapped.with_context(|| format!("cannot read {}", dir.join(path).display()))
}

/// As [`map`], to be read once, with its length.
pub fn open(dir: &Path, path: &Path) -> Result<(u64, Box<dyn Read>)> {
    Ok(match open_with_undo(dir, path)? {
        (file, Some(undo)) => {
            let bytes = undo.apply(&file)?;
            (bytes.len() as u64, Box::new(std::io::Cursor::new(bytes)))
        }
        (file, None) => (file.metadata()?.len(), Box::new(file)),
    })
}

/// Writes those bytes to the new file `to`, with the mode and time that they have in `dir`.
pub fn copy(dir: &Path, path: &str, to: &Path) -> Result<()> {
    let (mut file, undo) = open_with_undo(dir, path.as_ref())?;
    let (found, mut copy) = (file.metadata()?, fs_err::File::create_new(to)?);
    let written = match undo {
        Some(undo) => std::io::copy(&mut &undo.apply(&file)?[..], copy.file_mut()),
        None => std::io::copy(&mut file, copy.file_mut()),
    };
    written.with_context(|| format!("cannot write {}", to.display()))?;
    copy.set_permissions(found.permissions())?;
    Ok(files::set_modified(copy.file(), found.modified()?)?)
}

/// Copies each relocated file of `tree` into `scratch`, as it was built, so that a sandbox can show
/// it in the other's place. Returns their paths in the tree, each with its copy.
pub fn restore_all(tree: &Path, scratch: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut restored = Vec::new();
    for path in relocated_paths(tree)? {
        // Several names may lead to one file.
        let inode = fs_err::metadata(tree.join(&path))?.ino();
        let to = scratch.join(format!("{}.{inode}", layout::name_of(tree)));
        if !restored.iter().any(|(_, known)| *known == to) {
            files::remove(&to)?;
            copy(tree, &path, &to)?;
        }
        restored.push((path, to));
    }
    Ok(restored)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn undoing_gives_the_original(
            parts in prop::collection::vec("[/a:]{0,4}", 2..6),
            prefix in "/[/a]{0,6}|/{320}",
        ) {
            let text = |prefix: &str| "x".repeat(9000) + &parts.join(prefix);
            let (original, installed) = (text(&placeholder::of(&"zlib".parse().unwrap())), text(&prefix));
            let undo = Undo::between("file", original.as_bytes(), installed.as_bytes()).unwrap();
            let mut file = tempfile::tempfile().unwrap();
            std::io::Write::write_all(&mut file, installed.as_bytes()).unwrap();
            prop_assert_eq!(&undo.apply(&file).unwrap()[..], original.as_bytes());
        }
    }
}
