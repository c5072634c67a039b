//! Reads the dynamic section of an ELF file, and gives the file a new run path.

use std::{
    fs::Permissions,
    os::unix::fs::{FileExt, MetadataExt, PermissionsExt},
    path::Path,
};

use anyhow::Result;
use object::{
    LittleEndian, U64,
    elf::{self, Dyn64, DynamicTag, FileHeader64, ProgramHeader64},
    endian::{I64, U32},
    pod::{bytes_of, bytes_of_slice},
    read::elf::{FileHeader, ProgramHeader},
};

const LE: LittleEndian = LittleEndian;
/// The most that a program may grow to keep its headers where old kernels look for them.
const MAX_PADDING: u64 = 256 << 20;

/// Bytes to write, each at its offset.
pub type Writes = Vec<(u64, Vec<u8>)>;

/// Where a table lies in the file and in memory.
#[derive(Clone, Copy)]
struct TablePlace {
    offset: u64,
    address: u64,
    size: u64,
}

impl TablePlace {
    fn followed_by(self, size: usize) -> Self {
        let (offset, address) = (self.offset + self.size, self.address + self.size);
        Self { offset, address, size: size as u64 }
    }

    fn describe(self, segment: &mut ProgramHeader64<LittleEndian>) {
        segment.p_offset.set(LE, self.offset);
        segment.p_vaddr.set(LE, self.address);
        segment.p_paddr.set(LE, self.address);
        segment.p_filesz.set(LE, self.size);
        segment.p_memsz.set(LE, self.size);
    }
}

/// A dynamically linked program or library.
pub struct DynamicFile<'a> {
    bytes: &'a [u8],
    header: &'a FileHeader64<LittleEndian>,
    segments: &'a [ProgramHeader64<LittleEndian>],
    /// Without the final `DT_NULL`.
    entries: &'a [Dyn64<LittleEndian>],
    strings: &'a [u8],
}

impl<'a> DynamicFile<'a> {
    /// `None` for any other file, and for one that `cpu` cannot load, such as a cubin.
    pub fn parse(bytes: &'a [u8], cpu: &str) -> Option<Self> {
        let header = FileHeader64::<LittleEndian>::parse(bytes)
            .ok()
            .filter(|header| header.is_little_endian())?;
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

    fn string(&self, offset: u64) -> Option<&'a str> {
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

    fn interpreter(&self) -> Option<&'a str> {
        let find = |segment: &ProgramHeader64<_>| segment.interpreter(LE, self.bytes).ok()?;
        str::from_utf8(self.segments.iter().find_map(find)?).ok()
    }

    /// The versions of cuBLAS that a part of cuDNN names for `dlopen`. No `DT_NEEDED` shows them.
    pub fn named_cublas(&self) -> Vec<&'a str> {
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

    /// Appends a segment with longer copies of the program headers, the dynamic section and its
    /// strings. `None` if the file's headers make no sense.
    pub fn with_run_path(&self, run_path: &str) -> Option<Writes> {
        let strings = [self.strings, run_path.as_bytes(), b"\0"].concat();
        let entry = |tag, value| Dyn64 { d_tag: I64::new(LE, tag), d_val: U64::new(LE, value) };
        let has_runpath = self.entries.iter().any(|old| old.d_tag.get(LE) == elf::DT_RUNPATH);
        let mut entries = self.entries.to_vec();
        entries.retain(|old| ![elf::DT_RPATH, elf::DT_RUNPATH].contains(&old.d_tag.get(LE)));
        let tag = if has_runpath { elf::DT_RUNPATH } else { elf::DT_RPATH };
        entries.extend([entry(tag, self.strings.len() as u64), entry(elf::DT_NULL, 0)]);

        let page = if self.header.e_machine(LE) == elf::EM_X86_64 { 0x1000 } else { 0x10000 };
        let start = free_space(self, page)?;
        let headers =
            start.followed_by(size_of_val(self.segments) + size_of_val(&self.segments[0]));
        let dynamic = headers.followed_by(size_of_val(entries.as_slice()));
        let table = dynamic.followed_by(strings.len());
        for entry in &mut entries {
            match entry.d_tag.get(LE) {
                elf::DT_STRTAB => entry.d_val.set(LE, table.address),
                elf::DT_STRSZ => entry.d_val.set(LE, table.size),
                _ => {}
            }
        }

        let mut segments = self.segments.to_vec();
        for segment in &mut segments {
            match segment.p_type(LE) {
                elf::PT_PHDR => headers.describe(segment),
                elf::PT_DYNAMIC => dynamic.describe(segment),
                _ => {}
            }
        }
        let last_load = segments.iter().rposition(|segment| segment.p_type(LE) == elf::PT_LOAD)?;
        let mut load = segments[last_load];
        TablePlace { size: headers.size + dynamic.size + table.size, ..start }.describe(&mut load);
        // The loader writes to the dynamic section.
        load.p_flags = U32::new(LE, elf::PF_R | elf::PF_W);
        load.p_align.set(LE, page);
        segments.insert(last_load + 1, load);

        let mut header = *self.header;
        header.e_phoff.set(LE, headers.offset);
        header.e_phnum.set(LE, u16::try_from(segments.len()).ok()?);
        let mut writes = vec![
            (headers.offset, bytes_of_slice(&segments).to_vec()),
            (dynamic.offset, bytes_of_slice(&entries).to_vec()),
            (table.offset, strings),
            (0, bytes_of(&header).to_vec()),
        ];
        writes.extend(moved_sections(self, dynamic, table));
        Some(writes)
    }
}

pub fn write(path: &Path, writes: Writes) -> Result<()> {
    let metadata = fs_err::metadata(path)?;
    if metadata.nlink() > 1 {
        // The other names keep their bytes, and get an edit of their own.
        let copy = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
        fs_err::copy(path, copy.path())?;
        copy.persist(path)?;
    }
    fs_err::set_permissions(path, Permissions::from_mode(0o600))?;
    let file = fs_err::OpenOptions::new().write(true).open(path)?;
    for (offset, bytes) in writes {
        file.file().write_all_at(&bytes, offset)?;
    }
    Ok(fs_err::set_permissions(path, metadata.permissions())?)
}

/// The first page past both the end of the file and the end of its memory image.
fn free_space(file: &DynamicFile<'_>, page: u64) -> Option<TablePlace> {
    let loads = || file.segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD);
    let first = loads().next()?;
    let base = first.p_vaddr(LE).checked_sub(first.p_offset(LE))?;
    let end = loads().map(|load| load.p_vaddr(LE).saturating_add(load.p_memsz(LE))).max()?;
    let address = Some(end).filter(|&end| end < 1 << 62)?.next_multiple_of(page);
    let offset = (file.bytes.len() as u64).next_multiple_of(page);
    // Linux before 5.18 tells a program that its headers are at its base plus their file offset.
    let in_step = offset.max(address.checked_sub(base)?);
    Some(if file.interpreter().is_some() && in_step - offset <= MAX_PADDING {
        TablePlace { offset: in_step, address: base + in_step, size: 0 }
    } else {
        TablePlace { offset, address, size: 0 }
    })
}

/// The linker finds the same tables through section headers, where a file has any.
fn moved_sections(
    file: &DynamicFile<'_>,
    dynamic: TablePlace,
    strings: TablePlace,
) -> Option<(u64, Vec<u8>)> {
    let mut sections = file.header.section_headers(LE, file.bytes).ok()?.to_vec();
    let index = sections.iter().position(|section| section.sh_type.get(LE) == elf::SHT_DYNAMIC)?;
    for (index, extent) in [(index, dynamic), (sections[index].sh_link.get(LE) as usize, strings)] {
        let section = sections.get_mut(index)?;
        section.sh_offset.set(LE, extent.offset);
        section.sh_addr.set(LE, extent.address);
        section.sh_size.set(LE, extent.size);
    }
    Some((file.header.e_shoff(LE), bytes_of_slice(&sections).to_vec()))
}
