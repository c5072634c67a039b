//! The one unpacker: tar with any compression, zip, wheel, conda and deb.
//!
//! It refuses absolute and `..` paths, devices, setuid and setgid files, and any write through a
//! link. A link may point anywhere, since none is followed. Files get mode 644 or 755, and
//! directories 755, whatever the archive and the umask say. After an error the directory holds
//! part of the archive, so callers unpack into one that they can throw away.

mod deb;
mod limits;
mod tar;
mod tar_writer;
#[cfg(test)]
mod tests;
mod writer;
mod zip;

use std::{
    io::{BufReader, Read, Seek},
    path::Path,
};

use anyhow::Result;

pub use self::tar_writer::TarWriter;
pub use limits::UnpackLimits;
pub use tar::is_tar;
use writer::EntryWriter;
pub use writer::{create_dir, create_file};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArchiveFormat {
    /// A tar file, compressed or not, or a zip file such as a wheel. Its first bytes say which.
    Plain,
    /// A `.conda` or older `.tar.bz2` package, with its `info` directory.
    Conda,
    /// Its `info` directory, and the rest only where that is not packed apart.
    CondaInfo,
    /// The files that a `.deb` installs.
    Deb,
}

/// Unpacks `file` into the existing directory `dir`.
pub fn unpack(
    file: impl Read + Seek,
    format: ArchiveFormat,
    dir: &Path,
    limits: UnpackLimits,
) -> Result<()> {
    let mut file = BufReader::with_capacity(128 << 10, file);
    let is_zip = tar::first_bytes(&mut file)?.starts_with(b"PK");
    file.rewind()?;
    let writer = &mut EntryWriter::new(dir, limits);
    match format {
        ArchiveFormat::Deb => deb::unpack(file, writer),
        ArchiveFormat::Conda if is_zip => zip::unpack_conda(file, "", writer),
        ArchiveFormat::CondaInfo if is_zip => zip::unpack_conda(file, "info-", writer),
        ArchiveFormat::Plain if is_zip && !tar::starts_with_header(&mut file)? => {
            zip::unpack(file, writer)
        }
        ArchiveFormat::Plain | ArchiveFormat::Conda | ArchiveFormat::CondaInfo => {
            tar::unpack(file, writer)
        }
    }
}

/// Unpacks a tar stream, compressed or not, into the existing directory `dir`.
/// It may leave the last bytes of `stream` unread.
pub fn unpack_tar(stream: impl Read, dir: &Path, limits: UnpackLimits) -> Result<()> {
    tar::unpack(stream, &mut EntryWriter::new(dir, limits))
}
