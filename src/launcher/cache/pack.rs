//! A pack: those entries of one build that may be published, in a tar file.
//!
//! Each member is an entry under its id, not compressed, so that the whole compresses well. An entry
//! is let in by what its outputs hold, whatever flags made them, and it loses its warnings.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use super::{
    entry::{self, EntryHeader, EntryReader, OutputFile},
    loose,
    probe_names::ProbeNames,
    store::{EntryId, EntryStore},
};
use crate::sys::archive::TarWriter;

/// No list of headers is longer.
const MAX_DEPENDENCY_LIST: u64 = 16 << 20;

pub struct PackMember {
    id: EntryId,
    file: PathBuf,
    first_output: PathBuf,
    /// False for links and probes.
    pub compiles_sources: bool,
}

/// The [`loose`] entries in `dir` that may be published. A damaged one is left out.
pub fn members(dir: &Path) -> io::Result<Vec<PackMember>> {
    let member = |(id, file): (EntryId, PathBuf)| {
        let EntryHeader { outputs, compiles_sources, .. } = publishable(&file).ok()??;
        Some(PackMember { id, file, first_output: outputs.first()?.path.clone(), compiles_sources })
    };
    let mut members: Vec<_> = loose::list(dir)?.into_iter().filter_map(member).collect();
    // Neighbours in a project have the most in common.
    members.sort_by(|a, b| (&a.first_output, a.id).cmp(&(&b.first_output, b.id)));
    Ok(members)
}

/// The entry's header, if the entry is sound and has nothing that must stay out.
fn publishable(file: &Path) -> io::Result<Option<EntryHeader>> {
    let (file, names) = (File::open(file)?, ProbeNames::default());
    let (header, mut contents) = EntryReader::new(&file, &names)?.into_parts();
    let mut has_code = false;
    for output in &header.outputs {
        let mut content = contents.by_ref().take(output.size);
        match OutputKind::of(output, &mut content)? {
            OutputKind::Code => has_code = true,
            OutputKind::Companion => {}
            OutputKind::Other => return Ok(None),
        }
        io::copy(&mut content, &mut io::sink())?;
    }
    // Reading past the end checks the checksum.
    let is_sound = contents.read(&mut [0])? == 0;
    Ok((is_sound && has_code && header.messages.stdout.is_empty()).then_some(header))
}

#[derive(Debug, PartialEq, Eq)]
enum OutputKind {
    /// An object, a library or a program.
    Code,
    /// A list of dependencies, a Fortran module or an empty file. It travels only beside code.
    Companion,
    /// Such as a precompiled header, preprocessed source or assembly.
    Other,
}

impl OutputKind {
    fn of(output: &OutputFile, content: &mut impl Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        content.by_ref().take(18).read_to_end(&mut bytes)?;
        let is_module = output.path.extension().is_some_and(|it| it == "mod" || it == "smod");
        Ok(match bytes[..] {
            // By `e_type`, since GCC's C++ modules are ELF files of no type.
            [0x7f, b'E', b'L', b'F', .., 1..=3, 0] => Self::Code,
            // LLVM's bitcode, and CUDA's fat binaries.
            [b'B', b'C', 0xc0, 0xde, ..] | [0x50, 0xed, 0x55, 0xba, ..] => Self::Code,
            [0x1f, 0x8b, ..] if is_module => Self::Companion,
            _ if output.size > MAX_DEPENDENCY_LIST => Self::Other,
            _ => {
                content.read_to_end(&mut bytes)?;
                let is_list = str::from_utf8(&bytes).is_ok_and(is_dependency_list);
                if is_list { Self::Companion } else { Self::Other }
            }
        })
    }
}

/// Whether `text` is make rules with no recipes, as `-MD` writes them.
fn is_dependency_list(text: &str) -> bool {
    let is_rule = |line: &str| line.contains(':') && !line.contains([';', '{', '"', '#', '\0']);
    text.replace("\\\n", " ").lines().all(|line| line.trim().is_empty() || is_rule(line))
}

pub fn write<'a>(
    members: impl IntoIterator<Item = &'a PackMember>,
    output: impl Write,
) -> io::Result<()> {
    let (mut tar, names) = (TarWriter::new(output, 0), ProbeNames::default());
    for member in members {
        let file = File::open(&member.file)?;
        let (mut header, contents) = EntryReader::new(&file, &names)?.into_parts();
        // They quote the source.
        header.lacks_warnings |= !std::mem::take(&mut header.messages.stderr).is_empty();
        let start = header.encode(&names);
        let size = start.len() as u64 + header.size_of_outputs();
        tar.add_file(member.id.to_string().as_ref(), 0o644, size, start.chain(contents))?;
    }
    tar.finish()
}

/// Adds to `store` those of the pack's entries that it lacks, and returns the ids of all.
pub fn import(pack: impl Read, store: &EntryStore) -> io::Result<Vec<EntryId>> {
    let mut ids = Vec::new();
    for member in tar::Archive::new(pack).entries()? {
        let mut member = member?;
        let id = str::from_utf8(&member.path_bytes()).ok().and_then(EntryId::parse);
        let id = id.ok_or(io::ErrorKind::InvalidData)?;
        if !store.holds(id) {
            store.add(id, |file| {
                let mut encoder = entry::encoder(file, member.size())?;
                io::copy(&mut member, &mut encoder)?;
                encoder.finish().map(drop)
            })?;
        }
        ids.push(id);
    }
    Ok(ids)
}

#[cfg(test)]
mod tests {
    use super::{OutputKind::*, *};

    #[test]
    fn outputs_are_told_by_their_bytes() {
        let elf = |kind: u8| [&b"\x7fELF"[..], &[0; 12], &[kind, 0, 0x3e, 0]].concat();
        for (name, bytes, kind) in [
            ("a.o", &elf(1)[..], Code),
            ("liba.so", &elf(3), Code),
            ("a.gcm", &elf(0), Other),
            ("a.o", b"gpch+014", Other),
            ("a.mod", b"\x1f\x8b\x08", Companion),
            ("a.i.gz", b"\x1f\x8b\x08", Other),
            ("a.d", b"a.o: a.c \\\n /usr/my\\ b.h\n\n/usr/my\\ b.h:\n", Companion),
            ("a.d", b"# 0 \"a:b.c\"\n", Other),
            ("a.s", b"main:\n\tret\n", Other),
            ("a.i", b"int a = b ? c : d;\n", Other),
        ] {
            let output = OutputFile { path: name.into(), mode: 0o644, size: bytes.len() as u64 };
            assert_eq!(OutputKind::of(&output, &mut &*bytes).unwrap(), kind, "{name}");
        }
    }
}
