//! What the dynamic loader reads of an ELF file.

use std::path::Path;

use anyhow::{Context, Result};
use memmap2::Mmap;
use object::{
    LittleEndian,
    elf::{self, Dyn64, DynamicTag, FileHeader64, ProgramHeader64},
    read::elf::{FileHeader, ProgramHeader},
};

use crate::model::{path::normalize, placeholder};

pub const LE: LittleEndian = LittleEndian;
pub type ElfHeader = FileHeader64<LittleEndian>;

/// A file's bytes, mapped, since one library can be gigabytes and most of it is never read.
pub fn map_file(path: &Path) -> Result<Mmap> {
    let file = fs_err::File::open(path)?;
    // SAFETY: no build writes to a finished tree.
    unsafe { Mmap::map(file.file()) }.with_context(|| format!("cannot map {}", path.display()))
}

/// What to write at the start of the string `old` of a string table, to make it the shorter `new`.
/// The last name in it stays, since a linker lets a symbol share the end of another string.
pub fn overwritten(old: &str, new: &str) -> Option<Vec<u8>> {
    let last = old.rsplit(['/', ':']).next()?;
    let shared = if last.contains(placeholder::FILLER) { last.split_once('-')?.1 } else { last };
    let mut bytes = vec![0; old.len() - shared.len()];
    bytes.get_mut(..=new.len())?[..new.len()].copy_from_slice(new.as_bytes());
    Some(bytes)
}

/// A dynamically linked program or library.
pub struct DynamicSection<'a> {
    pub bytes: &'a [u8],
    pub header: &'a ElfHeader,
    pub segments: &'a [ProgramHeader64<LittleEndian>],
    /// Without the final `DT_NULL`.
    pub entries: &'a [Dyn64<LittleEndian>],
    pub strings: &'a [u8],
}

impl<'a> DynamicSection<'a> {
    /// `None` for any other file, and for one that `cpu` cannot load, such as a cubin.
    pub fn parse(bytes: &'a [u8], cpu: &str) -> Option<Self> {
        let machine = match cpu {
            "aarch64" => elf::EM_AARCH64,
            "ppc64le" => elf::EM_PPC64,
            "riscv64" => elf::EM_RISCV,
            _ => elf::EM_X86_64,
        };
        Self::of_any_cpu(bytes).filter(|found| found.header.e_machine(LE) == machine)
    }

    pub fn of_any_cpu(bytes: &'a [u8]) -> Option<Self> {
        let header = ElfHeader::parse(bytes).ok().filter(|header| header.is_little_endian())?;
        let segments = header.program_headers(LE, bytes).ok()?;
        let entries = segments.iter().find_map(|segment| segment.dynamic(LE, bytes).ok()?)?;
        let end = entries.iter().position(|entry| entry.d_tag.get(LE) == elf::DT_NULL)?;
        let mut found = Self { bytes, header, segments, entries: &entries[..end], strings: &[] };
        let address = found.values(elf::DT_STRTAB).next()?;
        let size = found.values(elf::DT_STRSZ).next()?;
        found.strings = segments
            .iter()
            .filter(|segment| segment.p_type(LE) == elf::PT_LOAD)
            .find_map(|segment| segment.data_range(LE, bytes, address, size).ok()?)?;
        Some(found)
    }

    fn values(&self, tag: DynamicTag) -> impl Iterator<Item = u64> + use<'a> {
        let entries = self.entries.iter().filter(move |entry| entry.d_tag.get(LE) == tag);
        entries.map(|entry| entry.d_val.get(LE))
    }

    pub fn string(&self, offset: u64) -> Option<&'a str> {
        let rest = self.strings.get(usize::try_from(offset).ok()?..)?;
        str::from_utf8(&rest[..memchr::memchr(0, rest)?]).ok()
    }

    pub fn needed(&self) -> Vec<&'a str> {
        self.values(elf::DT_NEEDED).filter_map(|offset| self.string(offset)).collect()
    }

    /// The loader ignores `DT_RPATH` where there is a `DT_RUNPATH`.
    pub fn joined_run_path(&self) -> Option<&'a str> {
        self.string(self.values(elf::DT_RUNPATH).chain(self.values(elf::DT_RPATH)).next()?)
    }

    pub fn run_path(&self) -> Vec<&'a str> {
        let joined = self.joined_run_path().filter(|path| !path.is_empty());
        joined.map_or_else(Vec::new, |joined| joined.split(':').collect())
    }

    /// Whether its run path leads from `$ORIGIN` to another directory, which a link would change.
    pub fn searches_around_itself(&self) -> bool {
        self.run_path().iter().any(|entry| {
            let rest = entry.strip_prefix("$ORIGIN").or_else(|| entry.strip_prefix("${ORIGIN}"));
            rest.is_some_and(|rest| normalize(Path::new(&format!("lib{rest}"))) != Path::new("lib"))
        })
    }

    /// The strings in which the loader finds paths, each with its offset in the file.
    pub fn paths(&self) -> Vec<(u64, &'a str)> {
        let paths = self.needed().into_iter().chain(self.joined_run_path());
        paths.map(|path| (self.offset_of(path.as_bytes()), path)).collect()
    }

    /// Where `part`, a slice of the file, starts in it.
    pub fn offset_of(&self, part: &[u8]) -> u64 {
        (part.as_ptr().addr() - self.bytes.as_ptr().addr()) as u64
    }

    /// A program that relocates itself. It aborts if it has a run path.
    pub fn is_static_pie(&self) -> bool {
        const DF_1_PIE: u64 = 0x0800_0000;
        self.interpreter().is_none() && self.values(elf::DT_FLAGS_1).any(|it| it & DF_1_PIE != 0)
    }

    pub fn interpreter(&self) -> Option<&'a str> {
        let find = |segment: &ProgramHeader64<_>| segment.interpreter(LE, self.bytes).ok()?;
        str::from_utf8(self.segments.iter().find_map(find)?).ok()
    }

    /// The versions of cuBLAS that a part of cuDNN names for `dlopen`. No `DT_NEEDED` shows them.
    pub fn loaded_lazily(&self, file: &Path) -> Vec<&'a str> {
        if !file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libcudnn")) {
            return Vec::new();
        }
        let soname_at = |start: usize| {
            let rest = &self.bytes[start..self.bytes.len().min(start + 32)];
            let name = str::from_utf8(&rest[..memchr::memchr(0, rest)?]).ok()?;
            name.split_once(".so.")?.1.parse::<u8>().is_ok().then_some(name)
        };
        let mut names: Vec<_> =
            memchr::memmem::find_iter(self.bytes, "libcublas").filter_map(soname_at).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}
