use std::{
    ffi::OsStr,
    io::{Read, Seek},
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

use anyhow::{Context, Result, bail, ensure};
use zip::ZipArchive;

use super::{EntryWriter, tar};

const MAX_LINK_TARGET: u64 = 4096;

pub fn unpack(file: impl Read + Seek, writer: &mut EntryWriter<'_>) -> Result<()> {
    let mut archive = ZipArchive::new(file).context("it is damaged or cut short")?;
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        // Info-ZIP on Unix writes UTF-8 without saying so.
        let name = match str::from_utf8(entry.name_raw()) {
            Ok(name) => name.to_owned(),
            Err(_) => entry.name()?.into_owned(),
        };
        let name = name.replace('\\', "/");
        let is_dir = name.ends_with('/');
        let name = PathBuf::from(name);
        let mode = entry.unix_mode().unwrap_or(0o644);
        match mode & libc::S_IFMT {
            _ if is_dir => writer.dir(&name)?,
            libc::S_IFDIR => writer.dir(&name)?,
            0 | libc::S_IFREG => writer.file(&name, mode, entry.size(), entry)?,
            libc::S_IFLNK => {
                let mut target = Vec::new();
                entry.take(MAX_LINK_TARGET).read_to_end(&mut target)?;
                writer.symlink(&name, OsStr::from_bytes(&target).as_ref())?;
            }
            _ => bail!("{name:?} is a device or another special file"),
        }
    }
    Ok(())
}

/// A `.conda` file is a zip of two tar files: `pkg-*.tar.zst` and `info-*.tar.zst`. This unpacks
/// those whose names begin with `start`.
pub fn unpack_conda(
    file: impl Read + Seek,
    start: &str,
    writer: &mut EntryWriter<'_>,
) -> Result<()> {
    let mut archive = ZipArchive::new(file).context("it is damaged or cut short")?;
    let mut has_files = false;
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        if entry.name_raw().ends_with(b".tar.zst") {
            has_files |= entry.name_raw().starts_with(b"pkg-");
            if entry.name_raw().starts_with(start.as_bytes()) {
                tar::unpack(entry, writer)?;
            }
        }
    }
    ensure!(has_files, "it is not a conda package: it holds no pkg-*.tar.zst");
    Ok(())
}
