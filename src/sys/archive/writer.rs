//! Puts an archive's entries on disk. Every safety rule is here, so that no format can miss one.

use std::{
    collections::HashSet,
    fs::{File, Permissions},
    io::{self, BufWriter, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

use anyhow::{Result, bail, ensure};

use super::UnpackLimits;

const SETUID_OR_SETGID: u32 = 0o6000;

/// Makes a directory with mode 755, whatever the umask.
pub fn create_dir(path: &Path) -> io::Result<()> {
    fs_err::create_dir(path)?;
    fs_err::set_permissions(path, Permissions::from_mode(0o755))
}

/// Makes a new file with mode 644 or 755, whatever the umask. It never follows a link at `path`.
pub fn create_file(path: &Path, executable: bool) -> io::Result<File> {
    let file = fs_err::OpenOptions::new().write(true).create_new(true).open(path)?;
    file.set_permissions(Permissions::from_mode(if executable { 0o755 } else { 0o644 }))?;
    Ok(file.into_parts().0)
}

pub struct EntryWriter<'a> {
    root: &'a Path,
    limits: UnpackLimits,
    /// Known to be real directories. Nothing ever replaces one.
    dirs: HashSet<PathBuf>,
    size: u64,
    entries: u64,
}

impl<'a> EntryWriter<'a> {
    pub fn new(root: &'a Path, limits: UnpackLimits) -> Self {
        Self { root, limits, dirs: HashSet::from([PathBuf::new()]), size: 0, entries: 0 }
    }

    pub fn dir(&mut self, name: &Path) -> Result<()> {
        self.count_entry()?;
        self.enter(&self.checked(name)?, name)
    }

    pub fn file(&mut self, name: &Path, mode: u32, size: u64, content: impl Read) -> Result<()> {
        ensure!(mode & SETUID_OR_SETGID == 0, "{name:?} is setuid or setgid");
        self.size = self.size.saturating_add(size);
        ensure!(self.size <= self.limits.size.0, "it unpacks to more than {}", self.limits.size);
        let file = create_file(&self.vacate(name)?, mode & 0o100 != 0)?;
        let mut file = BufWriter::with_capacity(size.clamp(8 << 10, 256 << 10) as usize, file);
        // Asking for one more byte makes a zip reader check its CRC.
        let written = io::copy(&mut content.take(size.saturating_add(1)), &mut file)?;
        ensure!(written == size, "{name:?} is cut short or damaged");
        Ok(file.flush()?)
    }

    pub fn symlink(&mut self, name: &Path, target: &Path) -> Result<()> {
        Ok(fs_err::os::unix::fs::symlink(target, self.vacate(name)?)?)
    }

    pub fn hard_link(&mut self, name: &Path, target: &Path) -> Result<()> {
        let original = self.checked(target)?;
        let is_inside = original.parent().is_some_and(|parent| self.dirs.contains(parent));
        let path = self.root.join(&original);
        ensure!(
            is_inside && path.symlink_metadata().is_ok_and(|meta| !meta.is_dir()),
            "{name:?} is a hard link to {target:?}, which is not an earlier file of the archive"
        );
        // GNU tar writes a file that it was given twice as a link to itself.
        if original != self.checked(name)? {
            fs_err::hard_link(path, self.vacate(name)?)?;
        }
        Ok(())
    }

    fn count_entry(&mut self) -> Result<()> {
        self.entries += 1;
        let most = self.limits.entries;
        ensure!(self.entries.max(self.dirs.len() as u64 - 1) <= most, "it has over {most} entries");
        Ok(())
    }

    /// `name` as a plain relative path.
    fn checked(&self, name: &Path) -> Result<PathBuf> {
        let mut path = PathBuf::new();
        for component in name.components() {
            match component {
                Component::Normal(part) => path.push(part),
                Component::CurDir => {}
                Component::ParentDir => bail!("{name:?} has `..` in its path"),
                _ => bail!("{name:?} is an absolute path"),
            }
        }
        let most = self.limits.depth;
        ensure!(path.iter().count() <= most, "it nests more than {most} directories deep");
        Ok(path)
    }

    /// Makes sure that `dir` and all above it are real directories, on behalf of the entry `name`.
    fn enter(&mut self, dir: &Path, name: &Path) -> Result<()> {
        if self.dirs.contains(dir) {
            return Ok(());
        }
        self.enter(dir.parent().unwrap_or(Path::new("")), name)?;
        let path = self.root.join(dir);
        match path.symlink_metadata() {
            Ok(meta) if meta.is_dir() => {}
            Ok(meta) if meta.is_symlink() => bail!("{name:?} is written through the link {dir:?}"),
            Ok(_) => bail!("{dir:?} is both a file and a directory"),
            Err(_) => create_dir(&path)?,
        }
        self.dirs.insert(dir.into());
        Ok(())
    }

    /// The free place for the entry `name`. As in tar, a later entry replaces an earlier one.
    fn vacate(&mut self, name: &Path) -> Result<PathBuf> {
        self.count_entry()?;
        let relative = self.checked(name)?;
        ensure!(!self.dirs.contains(&relative), "{name:?} is both a file and a directory");
        self.enter(relative.parent().unwrap_or(Path::new("")), name)?;
        let path = self.root.join(relative);
        match fs_err::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(path),
        }
    }
}
