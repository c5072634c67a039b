//! A `.deb` is an `ar` file, whose member `data.tar.*` holds what it installs.

use std::io::{self, Read};

use anyhow::{Context, Result, ensure};

use super::{EntryWriter, tar};

pub fn unpack(mut file: impl Read, writer: &mut EntryWriter<'_>) -> Result<()> {
    let mut magic = [0; 8];
    let is_ar = file.read_exact(&mut magic).is_ok() && magic == *b"!<arch>\n";
    ensure!(is_ar, "it is not a Debian package");
    loop {
        let mut header = [0; 60];
        file.read_exact(&mut header).context("it ends before its data.tar")?;
        let size = String::from_utf8_lossy(&header[48..58]).trim().parse::<u64>();
        let size = size.context("a member's header is damaged")?;
        if header.starts_with(b"data.tar") {
            return tar::unpack(file.take(size), writer);
        }
        io::copy(&mut file.by_ref().take(size.next_multiple_of(2)), &mut io::sink())?;
    }
}
