//! One result of one command, as a file: a zstd frame with a checksum.
//!
//! It holds the length of a header in 8 bytes, the header, and then the bytes of each output. The
//! header has the key, the facts, the messages, and the outputs' paths, modes and sizes. The key and
//! the facts hold only names and digests, so source text can be only in the messages and outputs.

use std::{
    ffi::OsStr,
    fs::{File, Permissions},
    io::{self, BufReader, Read, Write},
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use super::probe_names::ProbeNames;
use crate::{
    launcher::{compiler_call::CompilerMessages, facts::Facts, wire},
    model::ContentDigest,
};

pub struct EntryHeader {
    pub key: ContentDigest,
    pub facts: Facts,
    pub messages: CompilerMessages,
    pub outputs: Vec<OutputFile>,
    /// False for links, probes and preprocessing.
    pub compiles_sources: bool,
    /// Whether the command wrote to standard error, and a pack has left that out.
    pub lacks_warnings: bool,
}

pub struct OutputFile {
    pub path: PathBuf,
    pub mode: u32,
    pub size: u64,
}

impl OutputFile {
    pub fn at(path: PathBuf) -> io::Result<Self> {
        let found = path.metadata()?;
        Ok(Self { path, mode: found.mode() & 0o777, size: found.len() })
    }
}

/// Compresses an entry of `size` bytes into `file`.
pub fn encoder<W: Write>(file: W, size: u64) -> io::Result<zstd::Encoder<'static, W>> {
    let mut encoder = zstd::Encoder::new(file, 1)?;
    encoder.include_checksum(true)?;
    // This sizes the buffers, and fails the write if an output is cut short meanwhile.
    encoder.set_pledged_src_size(Some(size))?;
    Ok(encoder)
}

impl EntryHeader {
    /// All of the entry that comes before its outputs.
    pub fn encode(&self, names: &ProbeNames) -> Vec<u8> {
        let outputs = self.outputs.iter().map(|OutputFile { path, mode, size }| {
            wire::join([path.as_os_str().as_bytes(), &mode.to_le_bytes(), &size.to_le_bytes()])
        });
        let CompilerMessages { stdout, stderr } = &self.messages;
        let (facts, outputs) = (self.facts.encode(), wire::join(outputs));
        let flags = [self.compiles_sources, self.lacks_warnings].map(u8::from);
        let header =
            names.to_fixed(wire::join([&self.key.0[..], &facts, stdout, stderr, &outputs, &flags]));
        [&(header.len() as u64).to_le_bytes()[..], &header].concat()
    }

    pub fn size_of_outputs(&self) -> u64 {
        self.outputs.iter().map(|output| output.size).sum()
    }

    /// Writes the entry, with the outputs as they are on the disk.
    pub fn write(&self, names: &ProbeNames, file: impl Write) -> io::Result<()> {
        let start = self.encode(names);
        let mut encoder = encoder(file, start.len() as u64 + self.size_of_outputs())?;
        encoder.write_all(&start)?;
        for output in &self.outputs {
            if names.is_empty() {
                io::copy(&mut File::open(&output.path)?, &mut encoder)?;
            } else {
                encoder.write_all(&names.to_fixed(std::fs::read(&output.path)?))?;
            }
        }
        encoder.finish().map(drop)
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let [key, facts, stdout, stderr, outputs, flags] = wire::exactly(bytes)?;
        let &[compiles_sources, lacks_warnings] = flags else { return None };
        let outputs = wire::fields(outputs).map(|output| {
            let [path, mode, size] = wire::exactly(output)?;
            Some(OutputFile {
                path: OsStr::from_bytes(path).into(),
                mode: u32::from_le_bytes(mode.try_into().ok()?),
                size: u64::from_le_bytes(size.try_into().ok()?),
            })
        });
        Some(Self {
            key: ContentDigest(key.try_into().ok()?),
            facts: Facts::decode(facts)?,
            messages: CompilerMessages { stdout: stdout.into(), stderr: stderr.into() },
            outputs: outputs.collect::<Option<_>>()?,
            compiles_sources: compiles_sources != 0,
            lacks_warnings: lacks_warnings != 0,
        })
    }
}

/// An entry that has been read up to its outputs. Its checksum comes after those.
pub struct EntryReader<'a> {
    pub header: EntryHeader,
    names: &'a ProbeNames,
    rest: zstd::Decoder<'static, BufReader<&'a File>>,
}

impl<'a> EntryReader<'a> {
    pub fn new(file: &'a File, names: &'a ProbeNames) -> io::Result<Self> {
        let mut rest = zstd::Decoder::new(file)?;
        let mut length = [0; 8];
        rest.read_exact(&mut length)?;
        let header = names.to_this_run(read_part(&mut rest, u64::from_le_bytes(length))?);
        let header = EntryHeader::decode(&header).ok_or(io::ErrorKind::InvalidData)?;
        Ok(Self { header, names, rest })
    }

    /// The header, and the outputs' bytes one after another.
    pub fn into_parts(self) -> (EntryHeader, impl Read) {
        (self.header, self.rest)
    }

    /// Puts the outputs in place, but none unless the whole entry is sound.
    pub fn restore(mut self) -> io::Result<EntryHeader> {
        let mut staged = Vec::new();
        for OutputFile { path, mode, size } in &self.header.outputs {
            // The compiler would write through a link or into a device.
            if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            let mut file =
                tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new("/")))?;
            if !self.names.is_empty() {
                file.write_all(&self.names.to_this_run(read_part(&mut self.rest, *size)?))?;
            } else {
                let mut writer = io::BufWriter::with_capacity(128 << 10, file.as_file());
                if io::copy(&mut self.rest.by_ref().take(*size), &mut writer)? != *size {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                writer.flush()?;
            }
            file.as_file().set_permissions(Permissions::from_mode(*mode))?;
            staged.push((file.into_temp_path(), path));
        }
        if self.rest.read(&mut [0])? != 0 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        staged.into_iter().try_for_each(|(file, path)| file.persist(path))?;
        Ok(self.header)
    }
}

/// A damaged `length` allocates no more than is there.
fn read_part(reader: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut part = Vec::with_capacity(length.min(1 << 20) as usize);
    let is_whole = reader.take(length).read_to_end(&mut part)? as u64 == length;
    if is_whole { Ok(part) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
