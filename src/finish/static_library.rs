//! Static libraries without the time and the user of their build, which many an `ar` records.

use std::{
    fs::{File, Permissions},
    io,
    os::unix::fs::{FileExt, PermissionsExt},
    path::Path,
};

use anyhow::{Context, Result};
use walkdir::WalkDir;

const MAGIC: &[u8; 8] = b"!<arch>\n";
const HEADER_LEN: usize = 60;
/// A member's time, user and group as `ar D` writes them, and where they start in its header.
const NO_STAMP: (&[u8; 24], usize) = (b"0           0     0     ", 16);

pub fn unstamp_all(tree: &Path) -> Result<()> {
    for entry in WalkDir::new(tree) {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type().is_file() && path.extension().is_some_and(|it| it == "a") {
            unstamp(path).with_context(|| format!("cannot rewrite {}", path.display()))?;
        }
    }
    Ok(())
}

/// What is not an archive, or not from some point on, stays as it is.
fn unstamp(path: &Path) -> io::Result<()> {
    let mode = path.metadata()?.permissions().mode();
    std::fs::set_permissions(path, Permissions::from_mode(mode | 0o600))?;
    let file = File::options().read(true).write(true).open(path)?;
    let (mut magic, mut header) = ([0; MAGIC.len()], [0; HEADER_LEN]);
    if file.read_exact_at(&mut magic, 0).is_err() || magic != *MAGIC {
        return Ok(());
    }
    let mut at = MAGIC.len() as u64;
    while file.read_exact_at(&mut header, at).is_ok()
        && let Some(size) = member_size(&header)
    {
        let (blank, offset) = NO_STAMP;
        // The table of long names has no such fields.
        if header[offset] != b' ' {
            file.write_all_at(blank, at + offset as u64)?;
        }
        at += HEADER_LEN as u64 + size.next_multiple_of(2);
    }
    Ok(())
}

fn member_size(header: &[u8; HEADER_LEN]) -> Option<u64> {
    let digits = header[48..].strip_suffix(b"`\n")?;
    str::from_utf8(digits).ok()?.trim_end().parse().ok()
}
