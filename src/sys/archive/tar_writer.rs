//! Writes tar files whose bytes depend on nothing but the names and contents of their files.

use std::{
    io::{self, Read, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Result, bail};
use tar::{Builder, EntryType, Header};

pub struct TarWriter<W: Write> {
    tar: Builder<W>,
    mtime: u64,
}

impl<W: Write> TarWriter<W> {
    pub fn new(output: W, mtime: u64) -> Self {
        Self { tar: Builder::new(output), mtime }
    }

    fn header(&self, kind: EntryType, mode: u32, size: u64) -> Header {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(self.mtime);
        header.set_size(size);
        header
    }

    pub fn add_dir(&mut self, name: &Path, mode: u32) -> io::Result<()> {
        let mut header = self.header(EntryType::Directory, mode, 0);
        self.tar.append_data(&mut header, name, io::empty())
    }

    pub fn add_file(
        &mut self,
        name: &Path,
        mode: u32,
        size: u64,
        content: impl Read,
    ) -> io::Result<()> {
        let mut header = self.header(EntryType::Regular, mode, size);
        self.tar.append_data(&mut header, name, content)
    }

    /// `Builder::append_link` would tidy a target such as `./a//b`, and so change a tree's digest.
    pub fn add_link(&mut self, name: &Path, target: &Path) -> io::Result<()> {
        let mut header = self.header(EntryType::Symlink, 0o755, 0);
        let target = target.as_os_str().as_encoded_bytes();
        if header.set_link_name_literal(target).is_err() {
            let mut long = Header::new_gnu();
            long.set_entry_type(EntryType::GNULongLink);
            long.set_mode(0o644);
            long.set_size(target.len() as u64 + 1);
            self.tar.append_data(&mut long, "@LongLink", &[target, b"\0"].concat()[..])?;
        }
        self.tar.append_data(&mut header, name, io::empty())
    }

    /// Adds all that `dir` holds, in the order of the names, with `under` before each.
    pub fn add_contents(&mut self, dir: &Path, under: &Path) -> Result<()> {
        self.add_contents_with(dir, under, |file| {
            let file = fs_err::File::open(dir.join(file))?;
            Ok((file.metadata()?.len(), file))
        })
    }

    /// As [`Self::add_contents`]. `open` gives the size and the bytes of a file, by its path in `dir`.
    pub fn add_contents_with<R: Read>(
        &mut self,
        dir: &Path,
        under: &Path,
        open: impl Fn(&Path) -> Result<(u64, R)>,
    ) -> Result<()> {
        for entry in walkdir::WalkDir::new(dir).min_depth(1).sort_by_file_name() {
            let entry = entry?;
            let path = entry.path();
            let metadata = fs_err::symlink_metadata(path)?;
            let name = &under.join(path.strip_prefix(dir)?);
            let mode = if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 };
            if metadata.is_dir() {
                self.add_dir(name, mode)?;
            } else if metadata.is_symlink() {
                self.add_link(name, &fs_err::read_link(path)?)?;
            } else if metadata.is_file() {
                let (size, content) = open(path.strip_prefix(dir)?)?;
                self.add_file(name, mode, size, content)?;
            } else {
                bail!("{} is not a file, a directory or a link", path.display());
            }
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<()> {
        self.tar.into_inner()?.flush()
    }
}
