use std::{
    cell::Cell,
    io::{self, BufReader, Cursor, Read, Seek},
    os::unix::ffi::OsStrExt,
};

use anyhow::{Context, Result, bail, ensure};
use liblzma::stream::Stream;
use tar::EntryType;

use super::EntryWriter;

/// The tar crate holds an entry's long name and attributes in memory.
const MAX_HEADER_SIZE: u64 = 16 << 20;

pub fn unpack(stream: impl Read, writer: &mut EntryWriter<'_>) -> Result<()> {
    let mut plain = decompress(stream)?;
    let start = first_bytes(&mut plain).context("it is damaged or cut short")?;
    ensure!(is_header(&start) || start == [0; 512], "it is not an archive: {}", describe(&start));

    let allowance = Cell::new(0);
    let inner = Cursor::new(start).chain(plain);
    let mut archive = tar::Archive::new(Metered { inner, allowance: &allowance });
    let mut entries = archive.entries()?;
    loop {
        allowance.set(MAX_HEADER_SIZE);
        let Some(entry) = entries.next() else { return Ok(()) };
        let entry = entry.context("it is damaged or cut short")?;
        allowance.set(u64::MAX);
        write(entry, writer)?;
    }
}

/// Whether `stream` starts as a tar file does, compressed or not.
pub fn is_tar(stream: impl Read) -> bool {
    decompress(stream).and_then(|mut plain| first_bytes(&mut plain)).is_ok_and(|it| is_header(&it))
}

fn write(entry: tar::Entry<'_, impl Read>, writer: &mut EntryWriter<'_>) -> Result<()> {
    let name = entry.path()?.into_owned();
    let target = || entry.link_name()?.with_context(|| format!("the link {name:?} has no target"));
    match entry.header().entry_type() {
        EntryType::Directory => writer.dir(&name),
        // The oldest format marks a directory by its final slash alone.
        EntryType::Regular if name.as_os_str().as_bytes().ends_with(b"/") => writer.dir(&name),
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            writer.file(&name, entry.header().mode()?, entry.size(), entry)
        }
        EntryType::Symlink => writer.symlink(&name, &target()?),
        EntryType::Link => writer.hard_link(&name, &target()?),
        EntryType::XGlobalHeader => Ok(()),
        _ => bail!("{name:?} is a device or another special file"),
    }
}

fn decompress<'a>(mut stream: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
    let start = first_bytes(&mut stream)?;
    let stream = BufReader::with_capacity(128 << 10, Cursor::new(start.clone()).chain(stream));
    let decoder: Box<dyn Read> = match start[..] {
        _ if is_header(&start) => return Ok(Box::new(stream)),
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(stream)),
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(stream)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(stream))
        }
        [b'L', b'Z', b'I', b'P', ..] => {
            let lzip = Stream::new_lzip_decoder(u64::MAX, liblzma::stream::CONCATENATED)?;
            Box::new(liblzma::bufread::XzDecoder::new_stream(stream, lzip))
        }
        // The format before xz has no magic number, but its settings are always these.
        [0x5d, 0, 0, ..] => Box::new(liblzma::bufread::XzDecoder::new_stream(
            stream,
            Stream::new_lzma_decoder(u64::MAX)?,
        )),
        // A frame, or the skippable frame that pzstd starts with.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(stream)?;
            decoder.window_log_max(31)?;
            Box::new(decoder)
        }
        _ => return Ok(Box::new(stream)),
    };
    Ok(decoder)
}

/// A tar file starts with a file's name, which can look like any other format's magic.
pub fn starts_with_header(file: &mut (impl Read + Seek)) -> Result<bool> {
    let start = first_bytes(file)?;
    file.rewind()?;
    Ok(is_header(&start))
}

fn is_header(block: &[u8]) -> bool {
    if block.len() != 512 {
        return false;
    }
    let written = tar::Header::from_byte_slice(block);
    let mut computed = written.clone();
    computed.set_cksum();
    written.cksum().is_ok_and(|sum| computed.cksum().is_ok_and(|right| sum == right))
}

fn describe(start: &[u8]) -> String {
    match start {
        [] => "it is empty".into(),
        _ => format!("it starts with \"{}\"", start[..start.len().min(32)].escape_ascii()),
    }
}

/// Fails once more than the allowance is read.
struct Metered<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("an entry's header is too long"))?);
        Ok(count)
    }
}

/// One tar block, or less at the end.
pub fn first_bytes(stream: &mut impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.take(512).read_to_end(&mut bytes)?;
    Ok(bytes)
}
