//! Archives as files. The same tree gives the same bytes, so it is stored and sent once.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Seek, Write},
    num::NonZero,
    path::Path,
};

use anyhow::Result;

use super::Archive;
use crate::{
    model::{ByteSize, ContentDigest},
    store::stored_file,
    sys::archive::TarWriter,
};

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
    let mut tar = TarWriter::new(output, 0);
    tar.add_contents_with(tree, Path::new(""), |file| stored_file::open(tree, file))?;
    Ok(tar.finish()?)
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
