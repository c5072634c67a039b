//! Gives an ELF file a new run path.
//!
//! Nothing that is loaded moves. A shorter run path is written over the old one. For a longer one,
//! a segment is appended with a copy of the program headers, the dynamic section and its strings;
//! the headers are then pointed at it.

use std::{
    fs::Permissions,
    os::unix::fs::{FileExt, MetadataExt, PermissionsExt},
    path::Path,
};

use anyhow::Result;
use object::{
    LittleEndian, U64,
    elf::{self, Dyn64, ProgramHeader64},
    endian::{I64, U32},
    pod::{bytes_of, bytes_of_slice},
    read::elf::{FileHeader, ProgramHeader, SectionHeader},
};

use super::elf::{DynamicSection, LE, overwritten};

/// The most that a program may grow to keep its headers where old kernels look for them.
const MAX_PADDING: u64 = 256 << 20;

/// Bytes to write, each at its offset.
pub struct ElfEdit(Vec<(u64, Vec<u8>)>);

/// Where a table lies in the file and in memory.
#[derive(Clone, Copy)]
struct Extent {
    offset: u64,
    address: u64,
    size: u64,
}

impl Extent {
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

impl ElfEdit {
    /// `None` if the file's headers make no sense.
    pub fn set_run_path(file: &DynamicSection<'_>, run_path: &str) -> Option<Self> {
        let Some(mut writes) = over_run_path(file, run_path).map(|write| vec![write]) else {
            return Self::append(file, run_path, &[]);
        };
        if run_path.is_empty() {
            let mut entries = bytes_of_slice(&without_run_path(file)).to_vec();
            entries.resize(size_of_val(file.entries), 0);
            writes.push((file.offset_of(bytes_of_slice(file.entries)), entries));
        }
        Some(Self(writes))
    }

    /// As [`Self::set_run_path`], and the file also needs `libraries`, after those that it did.
    pub fn append(file: &DynamicSection<'_>, run_path: &str, libraries: &[String]) -> Option<Self> {
        let mut strings = [file.strings, run_path.as_bytes(), b"\0"].concat();
        // A placeholder that stayed behind would make every install write the file again.
        let erased = over_run_path(file, "");
        if let Some((offset, zeros)) = &erased {
            let start = (offset - file.offset_of(file.strings)) as usize;
            strings[start..start + zeros.len()].fill(0);
        }
        let entry = |tag, value| Dyn64 { d_tag: I64::new(LE, tag), d_val: U64::new(LE, value) };
        let has_runpath = file.entries.iter().any(|old| old.d_tag.get(LE) == elf::DT_RUNPATH);
        let mut entries = without_run_path(file);
        for library in libraries {
            entries.push(entry(elf::DT_NEEDED, strings.len() as u64));
            strings.extend(library.bytes().chain([0]));
        }
        let tag = if has_runpath { elf::DT_RUNPATH } else { elf::DT_RPATH };
        entries.extend([entry(tag, file.strings.len() as u64), entry(elf::DT_NULL, 0)]);

        let page = if file.header.e_machine(LE) == elf::EM_X86_64 { 0x1000 } else { 0x10000 };
        let start = free_space(file, page)?;
        let headers =
            start.followed_by(size_of_val(file.segments) + size_of_val(&file.segments[0]));
        let dynamic = headers.followed_by(size_of_val(entries.as_slice()));
        let table = dynamic.followed_by(strings.len());
        for entry in &mut entries {
            match entry.d_tag.get(LE) {
                elf::DT_STRTAB => entry.d_val.set(LE, table.address),
                elf::DT_STRSZ => entry.d_val.set(LE, table.size),
                _ => {}
            }
        }

        let mut segments = file.segments.to_vec();
        for segment in &mut segments {
            match segment.p_type(LE) {
                elf::PT_PHDR => headers.describe(segment),
                elf::PT_DYNAMIC => dynamic.describe(segment),
                _ => {}
            }
        }
        let last_load = segments.iter().rposition(|segment| segment.p_type(LE) == elf::PT_LOAD)?;
        let mut load = segments[last_load];
        Extent { size: headers.size + dynamic.size + table.size, ..start }.describe(&mut load);
        // The loader writes to the dynamic section.
        load.p_flags = U32::new(LE, elf::PF_R | elf::PF_W);
        load.p_align.set(LE, page);
        segments.insert(last_load + 1, load);

        let mut header = *file.header;
        header.e_phoff.set(LE, headers.offset);
        header.e_phnum.set(LE, u16::try_from(segments.len()).ok()?);
        let mut writes = vec![
            (headers.offset, bytes_of_slice(&segments).to_vec()),
            (dynamic.offset, bytes_of_slice(&entries).to_vec()),
            (table.offset, strings),
            (0, bytes_of(&header).to_vec()),
        ];
        writes.extend(erased.into_iter().chain(moved_sections(file, dynamic, table)));
        // Programs find such data from their own end, or at its old offset. Both still work.
        writes.push((table.offset + table.size, trailer(file).to_vec()));
        Some(Self(writes))
    }

    pub fn apply(self, path: &Path) -> Result<()> {
        let metadata = fs_err::metadata(path)?;
        if metadata.nlink() > 1 {
            // The other names keep their bytes, and get an edit of their own.
            let copy = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
            fs_err::copy(path, copy.path())?;
            copy.persist(path)?;
        }
        fs_err::set_permissions(path, Permissions::from_mode(0o600))?;
        let file = fs_err::OpenOptions::new().write(true).open(path)?;
        for (offset, bytes) in self.0 {
            file.file().write_all_at(&bytes, offset)?;
        }
        Ok(fs_err::set_permissions(path, metadata.permissions())?)
    }
}

fn over_run_path(file: &DynamicSection<'_>, run_path: &str) -> Option<(u64, Vec<u8>)> {
    let old = file.joined_run_path()?;
    Some((file.offset_of(old.as_bytes()), overwritten(old, run_path)?))
}

fn without_run_path(file: &DynamicSection<'_>) -> Vec<Dyn64<LittleEndian>> {
    let mut entries = file.entries.to_vec();
    entries.retain(|old| ![elf::DT_RPATH, elf::DT_RUNPATH].contains(&old.d_tag.get(LE)));
    entries
}

/// The data after all that the headers describe.
fn trailer<'a>(file: &DynamicSection<'a>) -> &'a [u8] {
    let sections = file.header.section_headers(LE, file.bytes).unwrap_or_default();
    let table = (file.header.e_shoff(LE), size_of_val(sections) as u64);
    let ranges = (file.segments.iter().map(|segment| segment.file_range(LE)))
        .chain(sections.iter().filter_map(|section| section.file_range(LE)))
        .chain([table]);
    let end = ranges.map(|(offset, size)| offset.saturating_add(size)).max().unwrap_or(0);
    file.bytes.get(end as usize..).unwrap_or_default()
}

/// The first page past both the end of the file and the end of its memory image.
fn free_space(file: &DynamicSection<'_>, page: u64) -> Option<Extent> {
    let loads = || file.segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD);
    let first = loads().next()?;
    let base = first.p_vaddr(LE).checked_sub(first.p_offset(LE))?;
    let end = loads().map(|load| load.p_vaddr(LE).saturating_add(load.p_memsz(LE))).max()?;
    let address = Some(end).filter(|&end| end < 1 << 62)?.next_multiple_of(page);
    let offset = (file.bytes.len() as u64).next_multiple_of(page);
    // Linux before 5.18 tells a program that its headers are at its base plus their file offset.
    let in_step = offset.max(address.checked_sub(base)?);
    Some(if file.interpreter().is_some() && in_step - offset <= MAX_PADDING {
        Extent { offset: in_step, address: base + in_step, size: 0 }
    } else {
        Extent { offset, address, size: 0 }
    })
}

/// The linker finds the same tables through section headers, where a file has any.
fn moved_sections(
    file: &DynamicSection<'_>,
    dynamic: Extent,
    strings: Extent,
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
