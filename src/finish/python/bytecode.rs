//! Keeps a tree's .pyc files valid once it is installed.
//!
//! Python writes a stale one again wherever it may, as root may everywhere, and otherwise compiles
//! the module at each start. Installing gives every source one mtime, and a prefix to some.

use std::{
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use memchr::memmem;
use walkdir::WalkDir;

use crate::model::{EPOCH, Recipe, SourceFormat, SourceOrigin, placeholder};

/// The magic numbers of Python 3.7 and later, whose header is that of PEP 552.
const MAGIC_NUMBERS: std::ops::Range<u32> = 3392..20_000;
/// The header's flags, which say how Python compares the file with its source.
const BY_TIME: u32 = 0;
const UNCHECKED: u32 = 1;
const BY_HASH: u32 = 3;

/// Run it while the sources have the times that the build gave them. Bytecode that is stale already
/// is removed.
pub fn settle_all(tree: &Path, recipe: &Recipe) -> Result<()> {
    // Unpacking loses the times. A conda package's bytecode is that of its sources, whereas any
    // other archive or directory may hold some from before an edit.
    let is_from_conda = !recipe.sources.is_empty()
        && recipe.sources.iter().all(|source| match &source.origin {
            SourceOrigin::Download(it) => {
                source.format.or(it.format()) == Some(SourceFormat::Conda)
            }
            _ => false,
        });
    for entry in WalkDir::new(tree).into_iter().collect::<Result<Vec<_>, _>>()? {
        if entry.file_type().is_file()
            && let Some(source) = source_of(entry.path())
        {
            settle(entry.path(), &source, is_from_conda)?;
        }
    }
    Ok(())
}

/// `M.py`, for `__pycache__/M.TAG.pyc`.
pub fn source_of(path: &Path) -> Option<PathBuf> {
    let (module, _tag) = path.file_name()?.to_str()?.strip_suffix(".pyc")?.split_once('.')?;
    let cache = path.parent().filter(|dir| dir.ends_with("__pycache__"))?;
    Some(cache.with_file_name(format!("{module}.py")))
}

fn settle(path: &Path, source: &Path, is_from_conda: bool) -> Result<()> {
    let mut header = [[0; 4]; 4];
    let read = fs_err::File::open(path)?.read_exact(header.as_flattened_mut());
    let (Ok(()), Ok(text)) = (read, std::fs::read(source)) else { return Ok(()) };
    let [magic, flags, time, size] = header.map(u32::from_le_bytes);
    if !MAGIC_NUMBERS.contains(&(magic & 0xffff)) || ![BY_TIME, BY_HASH].contains(&flags) {
        return Ok(());
    }
    if flags == BY_TIME {
        let now = fs_err::metadata(source)?.mtime() as u64;
        if size != text.len() as u32 || time != now as u32 && !(is_from_conda && now == EPOCH) {
            return Ok(fs_err::remove_file(path)?);
        }
    }
    let holds = |mark: &str| memmem::find(&text, mark.as_bytes()).is_some();
    let settled = match flags {
        // The bytecode gets the same prefix as its source does.
        _ if holds(placeholder::BASE) || holds(placeholder::FILLER) => [magic, UNCHECKED, 0, 0],
        BY_TIME => [magic, flags, EPOCH as u32, size],
        _ => return Ok(()),
    };
    let mut bytes = fs_err::read(path)?;
    bytes[..size_of_val(&header)].copy_from_slice(settled.map(u32::to_le_bytes).as_flattened());
    mark_prefixes_as_utf8(&mut bytes);
    fs_err::remove_file(path)?;
    Ok(fs_err::write(path, bytes)?)
}

/// A string that holds a placeholder is stored as ASCII, which would garble a root's accents. The form
/// for UTF-8 differs only in its first byte. Four bytes of length follow that, and the last is 0.
fn mark_prefixes_as_utf8(bytecode: &mut [u8]) {
    const IS_REFERENCED: u8 = 0x80;
    let places: Vec<_> = memmem::find_iter(bytecode, placeholder::BASE).collect();
    for place in places {
        let start = memchr::memrchr(0, &bytecode[..place]).map_or(0, |nul| nul + 1);
        let Some([kind, length @ ..]) = bytecode[..start].last_chunk_mut::<5>() else { continue };
        if start + u32::from_le_bytes(*length) as usize > place {
            *kind = match *kind & !IS_REFERENCED {
                b'a' => b'u',
                b'A' => b't',
                other => other,
            } | *kind & IS_REFERENCED;
        }
    }
}
