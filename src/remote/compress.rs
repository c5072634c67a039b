//! Archives as files. The same tree gives the same bytes, so it is stored and sent once.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Seek, Write},
    num::NonZero,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Result, bail};
use tar::{EntryType, Header};

use super::Archive;
use crate::model::{ByteSize, ContentDigest};

/// Past this level zstd gets much slower and little smaller.
const LEVEL: i32 = 9;
/// Each worker holds about 100 MiB.
const MAX_WORKERS: usize = 8;

/// A file that holds `archive`, ready to be read from its start.
pub struct CompressedFile {
    pub(super) file: File,
    pub archive: Archive,
}

impl CompressedFile {
    /// Compresses what `write` writes and flushes, into a file with no name in `scratch`.
    pub fn new(scratch: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Self> {
        let mut file = tempfile::tempfile_in(scratch).or_else(|_| tempfile::tempfile())?;
        let mut compressor = zstd::Encoder::new(file.try_clone()?, LEVEL)?;
        // zstd writes the same bytes with any number of workers above zero.
        let workers = std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_WORKERS);
        compressor.multithread(workers as u32)?;
        let mut counted = Counted { inner: compressor, count: 0 };
        write(&mut BufWriter::with_capacity(256 << 10, &mut counted))?;
        let unpacked = ByteSize(counted.count);
        counted.inner.finish()?;
        let size = ByteSize(file.stream_position()?);
        file.rewind()?;
        let sha256 = ContentDigest::of_reader(&file)?;
        file.rewind()?;
        Ok(Self { file, archive: Archive { sha256, size, unpacked } })
    }

    /// Its tar file, up to the size that was signed.
    pub fn decompress(self) -> io::Result<impl Read + Send> {
        // With zstd's own limit on the window, 128 MiB, which sources may need to pass.
        Ok(zstd::Decoder::new(self.file)?.take(self.archive.unpacked.0))
    }
}

pub fn write_tar(tree: &Path, output: impl Write) -> Result<()> {
    let mut tar = tar::Builder::new(output);
    for entry in walkdir::WalkDir::new(tree).min_depth(1).sort_by_file_name() {
        let entry = entry?;
        let path = entry.path();
        let metadata = fs_err::symlink_metadata(path)?;
        let name = path.strip_prefix(tree)?;
        let mut header = Header::new_gnu();
        header.set_mode(if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 });
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header.set_size(0);
        if metadata.is_dir() {
            header.set_entry_type(EntryType::Directory);
            tar.append_data(&mut header, name, io::empty())?;
        } else if metadata.is_symlink() {
            header.set_entry_type(EntryType::Symlink);
            append_link(&mut tar, header, name, &fs_err::read_link(path)?)?;
        } else if metadata.is_file() {
            header.set_entry_type(EntryType::Regular);
            header.set_size(metadata.len());
            tar.append_data(&mut header, name, fs_err::File::open(path)?)?;
        } else {
            bail!("{} is not a file, a directory or a link", path.display());
        }
    }
    Ok(tar.into_inner()?.flush()?)
}

/// `Builder::append_link` would tidy a target such as `./a//b`, and so change the tree's digest.
fn append_link(
    tar: &mut tar::Builder<impl Write>,
    mut header: Header,
    name: &Path,
    target: &Path,
) -> io::Result<()> {
    let target = target.as_os_str().as_encoded_bytes();
    if header.set_link_name_literal(target).is_err() {
        let mut long = Header::new_gnu();
        long.set_entry_type(EntryType::GNULongLink);
        long.set_mode(0o644);
        long.set_size(target.len() as u64 + 1);
        tar.append_data(&mut long, "@LongLink", &[target, b"\0"].concat()[..])?;
    }
    tar.append_data(&mut header, name, io::empty())
}

struct Counted<W> {
    inner: W,
    count: u64,
}

impl<W: Write> Write for Counted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).inspect(|&written| self.count += written as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
