//! Files of debug information, which gdb finds in `.debug` beside the program that names them.
//!
//! gdb takes one only if it has the CRC that the program states, and relocation changes its bytes.
//! So each ends with the CRC of all before it. That gives every such file the same CRC, which is all
//! that a program need state.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use flate2::CrcReader;
use object::{Endianness, Object, ObjectSection, read::elf::ElfFile64};

use crate::model::placeholder;

/// The directory of debug files. The one at the top of a prefix also holds the sources.
pub const DIR: &str = ".debug";
const CRC_OF_SEALED: u32 = 0x2144_df1c;

/// `path` is relative to a prefix.
pub fn is_for_debugging(path: &str) -> bool {
    path.split('/').any(|name| name == DIR)
}

fn crc_of(content: impl Read) -> io::Result<u32> {
    let mut reader = CrcReader::new(content);
    io::copy(&mut reader, &mut io::sink())?;
    Ok(reader.crc().sum())
}

pub fn seal(path: &Path) -> io::Result<()> {
    let crc = crc_of(File::open(path)?)?;
    File::options().append(true).open(path)?.write_all(&crc.to_le_bytes())
}

/// If `original` is a sealed debug file, this seals its relocated `copy` anew.
pub fn reseal(original: &[u8], copy: &Path) -> io::Result<()> {
    let is_in_place = copy.parent().is_some_and(|dir| dir.ends_with(DIR));
    if !is_in_place || crc_of(original)? != CRC_OF_SEALED {
        return Ok(());
    }
    let mut file = File::options().read(true).write(true).open(copy)?;
    drop_padding(original, &file)?;
    let crc = crc_of((&file).take(file.metadata()?.len().saturating_sub(4)))?;
    file.seek(SeekFrom::End(-4))?;
    file.write_all(&crc.to_le_bytes())
}

/// Rewrites each path that relocation padded with slashes, since a debugger prints it. The end of the
/// old string stays, which other strings may share.
fn drop_padding(original: &[u8], copy: &File) -> io::Result<()> {
    let Ok(elf) = ElfFile64::<Endianness>::parse(original) else { return Ok(()) };
    for section in [".debug_str", ".debug_line_str"].iter().filter_map(|it| elf.section_by_name(it))
    {
        let Some((mut offset, _)) = section.file_range() else { continue };
        for text in section.data().unwrap_or_default().split_inclusive(|&byte| byte == 0) {
            if text.starts_with(placeholder::parent().as_bytes()) {
                let mut padded = vec![0; text.len()];
                copy.read_exact_at(&mut padded, offset)?;
                let slashes = padded.iter().take_while(|&&byte| byte == b'/').count();
                let plain = &padded[slashes.saturating_sub(1)..];
                if plain.len() <= placeholder::LEN {
                    copy.write_all_at(plain, offset)?;
                }
            }
            offset += text.len() as u64;
        }
    }
    Ok(())
}
