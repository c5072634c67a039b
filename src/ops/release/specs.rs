//! The files that a release was built from: copying them, and asking git about them.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    io,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::{
    model::Record,
    model::path::normalize,
    spec,
    spec::Stack,
    sys::{archive, git::Git},
    workspace::files::DiskFiles,
};

pub struct ReleasedSpecs {
    /// The deepest directory that holds all of them. They keep their places under it, so that
    /// `patches` and `extends` still lead where they did.
    top: PathBuf,
    /// The directory of `stack.toml`.
    dir: PathBuf,
    /// Each with whether it is copied as a link, should it be one.
    files: BTreeMap<PathBuf, bool>,
    local_directories: Vec<PathBuf>,
    /// The text to publish for each file that has a secret in an address.
    without_secrets: BTreeMap<PathBuf, String>,
}

/// How the specs stand to git.
pub struct SpecsCommit {
    pub commit: Option<String>,
    /// Files that differ from their commit, and directories that have none.
    pub uncommitted: Vec<PathBuf>,
}

fn absolute(path: &Path) -> PathBuf {
    normalize(&std::path::absolute(path).unwrap_or_else(|_| path.into()))
}

impl ReleasedSpecs {
    pub fn of(stack: &Stack) -> Self {
        let mut files: BTreeMap<_, _> =
            stack.files().iter().map(|file| (absolute(file), false)).collect();
        let sources = stack.specs.values().flat_map(|spec| spec.local_sources.iter().flatten());
        let mut local_directories = Vec::new();
        for source in sources.filter(|source| source.is_directory) {
            files.extend(source.paths().map(|file| (absolute(&file), true)));
            local_directories.push(absolute(&source.path));
        }
        let dir = absolute(stack.dir());
        let mut top = dir.parent().unwrap_or(&dir).to_owned();
        for path in files.keys().chain(&local_directories) {
            while !path.starts_with(&top) && top.pop() {}
        }
        let without_secrets = stack.files_without_secrets().into_iter();
        let without_secrets = without_secrets.map(|(file, text)| (absolute(&file), text)).collect();
        Self { top, dir, files, local_directories, without_secrets }
    }

    /// The files of a copy that differ from the originals, by lacking their secrets.
    pub fn redacted(&self) -> Vec<String> {
        self.without_secrets.keys().map(|file| self.relative(file).display().to_string()).collect()
    }

    fn relative(&self, path: &Path) -> PathBuf {
        let path = absolute(path);
        path.strip_prefix(&self.top).unwrap_or(&path).into()
    }

    /// Where `stack.toml` is in a copy.
    pub fn directory(&self) -> Result<String> {
        let directory = self.relative(&self.dir);
        Ok(directory.to_str().with_context(|| format!("{directory:?} is not UTF-8"))?.into())
    }

    pub fn copy_to(&self, copy: &Path) -> Result<()> {
        for dir in &self.local_directories {
            fs_err::create_dir_all(copy.join(self.relative(dir)))?;
        }
        for (file, &as_link) in &self.files {
            let to = copy.join(self.relative(file));
            fs_err::create_dir_all(to.parent().unwrap_or(copy))?;
            if as_link && file.is_symlink() {
                fs_err::os::unix::fs::symlink(fs_err::read_link(file)?, to)?;
            } else if let Some(text) = self.without_secrets.get(file) {
                io::copy(&mut text.as_bytes(), &mut archive::create_file(&to, false)?)?;
            } else {
                let mut from = fs_err::File::open(file)?;
                let executable = from.metadata()?.permissions().mode() & 0o100 != 0;
                io::copy(&mut from, &mut archive::create_file(&to, executable)?)?;
            }
        }
        Ok(())
    }

    /// A file that the stack in `copy` does not find there, as when a spec gives an absolute path.
    pub fn out_of_reach(&self, copy: &Path) -> Option<&Path> {
        let stack = spec::load(&DiskFiles, &copy.join(self.relative(&self.dir)));
        let found = stack.map(|stack| stack.files()).unwrap_or_default();
        let mut files = self.files.keys().map(PathBuf::as_path);
        files.find(|file| !found.contains(&copy.join(self.relative(file))))
    }

    /// `record` as it is published, with no path of this machine.
    pub fn portable(&self, record: Record) -> Record {
        record.with_paths(|path| self.relative(path))
    }

    pub fn revision(&self) -> SpecsCommit {
        let mut used: BTreeSet<_> = self.files.keys().cloned().collect();
        // Git knows a link by its text, and a copy has what it leads to.
        let followed = self.files.iter().filter(|&(file, &as_link)| {
            let mut below_top = file.ancestors().take_while(|dir| *dir != self.top);
            !(as_link && file.is_symlink()) && below_top.any(Path::is_symlink)
        });
        used.extend(followed.filter_map(|(file, _)| file.canonicalize().ok()));
        // An overlay's base may be in another repository, so each place is asked by itself.
        let mut places: Vec<&Path> = Vec::new();
        let parents: BTreeSet<_> = used.iter().filter_map(|file| file.parent()).collect();
        for parent in parents {
            if !places.last().is_some_and(|place| parent.starts_with(place)) {
                places.push(parent);
            }
        }
        let changes =
            |place: &&Path| changes_in(place, &used).unwrap_or_else(|_| vec![place.into()]);
        SpecsCommit {
            commit: Git::at(&self.dir).text(["rev-parse", "--verify", "HEAD"]).ok(),
            uncommitted: places.iter().flat_map(changes).collect(),
        }
    }
}

fn changes_in(place: &Path, used: &BTreeSet<PathBuf>) -> Result<Vec<PathBuf>> {
    let git = Git::at(place);
    let inside = git.text(["rev-parse", "--show-prefix"])?;
    let status = "--no-optional-locks status --porcelain -z --no-renames --ignored -uall .";
    let change = |line: &[u8]| {
        let (state, path) = line.split_at_checked(3)?;
        let path = path.strip_prefix(inside.as_bytes()).unwrap_or_default();
        let path = place.join(OsStr::from_bytes(path));
        let next_file = used.range(path.clone()..).next();
        let is_used = next_file.is_some_and(|file| file.starts_with(&path));
        (is_used || state.contains(&b'D')).then_some(path)
    };
    Ok(git.bytes(status.split(' '))?.split(|&byte| byte == 0).filter_map(change).collect())
}
