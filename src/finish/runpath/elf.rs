//! What the dynamic loader reads of an ELF file.

use std::path::Path;

use anyhow::{Context, Result};
use memmap2::Mmap;
use object::{
    LittleEndian,
    elf::{self, Dyn64, DynamicTag, FileHeader64, ProgramHeader64},
    read::elf::{FileHeader, ProgramHeader},
};

pub const LE: LittleEndian = LittleEndian;
pub type ElfHeader = FileHeader64<LittleEndian>;

/// A file's bytes, mapped, since one library can be gigabytes and most of it is never read.
pub fn map_file(path: &Path) -> Result<Mmap> {
    let file = fs_err::File::open(path)?;
    // SAFETY: no build writes to a finished tree.
    unsafe { Mmap::map(file.file()) }.with_context(|| format!("cannot map {}", path.display()))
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
        let header = ElfHeader::parse(bytes).ok().filter(|header| header.is_little_endian())?;
        let machine = match cpu {
            "aarch64" => elf::EM_AARCH64,
            "ppc64le" => elf::EM_PPC64,
            "riscv64" => elf::EM_RISCV,
            _ => elf::EM_X86_64,
        };
        if header.e_machine(LE) != machine {
            return None;
        }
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
    pub fn run_path(&self) -> Vec<&'a str> {
        let offset = self.values(elf::DT_RUNPATH).chain(self.values(elf::DT_RPATH)).next();
        let joined = offset.and_then(|offset| self.string(offset)).filter(|path| !path.is_empty());
        joined.map_or_else(Vec::new, |joined| joined.split(':').collect())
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
