//! Files of debug information, which gdb finds in `.debug` beside the program that names them.
//!
//! gdb takes one only if it has the CRC that the program states, and relocation changes its bytes.
//! So each ends with the CRC of all before it. That gives every such file the same CRC, which is all
//! that a program need state.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
};

use flate2::CrcReader;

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
pub fn reseal(original: &Path, copy: &Path) -> io::Result<()> {
    let is_in_place = original.parent().is_some_and(|dir| dir.ends_with(DIR));
    if !is_in_place || crc_of(File::open(original)?)? != CRC_OF_SEALED {
        return Ok(());
    }
    let mut file = File::options().read(true).write(true).open(copy)?;
    let crc = crc_of((&file).take(file.metadata()?.len().saturating_sub(4)))?;
    file.seek(SeekFrom::End(-4))?;
    file.write_all(&crc.to_le_bytes())
}
