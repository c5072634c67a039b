//! The copy of a `dev` work tree that builds run on.
//!
//! make and ninja go by mtimes, and people's files have any mtime. Projects also write into their
//! source directory. So a build gets a copy, in which each edit has the present time, and which is
//! thrown away with all that was built in it when the build tool could overlook a change.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

use super::file_role::{FileRole, is_by_product};
use crate::{
    model::{ContentDigest, EPOCH},
    source,
    sys::{files, git::Git},
};

const INDEX: &str = "sources.json";
/// Present while steps run. If it is found later, a killed command may have left half a file.
const UNFINISHED: &str = "unfinished";
const NANOSECONDS: i64 = 1_000_000_000;
/// Some file systems count whole seconds, so a second edit this soon may leave the times as they were.
const CLOCK_TICK: Duration = Duration::from_secs(2);

pub struct DevSources<'a> {
    pub work_tree: &'a Path,
    /// The copy is its `src`.
    pub build_dir: &'a Path,
    /// Whether the build tool knows each object's headers and command line, as ninja does.
    pub tool_is_exact: bool,
}

/// What an existing build directory is still good for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reusable {
    All,
    /// The objects, once the project has been configured again.
    Objects,
    Nothing,
}

#[derive(Serialize, Deserialize)]
struct SourceIndex {
    format: u32,
    /// By [`key_of`].
    files: BTreeMap<String, CopiedFile>,
}

impl SourceIndex {
    const FORMAT: u32 = 1;
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct CopiedFile {
    original: EntryState,
    /// `None` if the configure step has removed it.
    copy: Option<EntryState>,
    /// The mtime that the copy was given, in nanoseconds.
    time: i64,
    tracked: bool,
    /// The configure step has changed the copy, and later steps count on that.
    configured: bool,
    /// The configure step has read it, as many read a version from a header.
    read_by_configure: bool,
    /// The original changed within [`CLOCK_TICK`] of the copying, so only its bytes can tell.
    racy: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum EntryState {
    Dir,
    /// The inode and the ctime. Unlike the mtime, no program can set that back.
    Link(u64, i64),
    /// The same, and the size.
    File(u64, i64, u64),
}

impl EntryState {
    fn of(found: &Metadata) -> Self {
        let changed = found.ctime() * NANOSECONDS + found.ctime_nsec();
        match found.file_type() {
            kind if kind.is_dir() => Self::Dir,
            kind if kind.is_symlink() => Self::Link(found.ino(), changed),
            _ => Self::File(found.ino(), changed, found.size()),
        }
    }

    fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::of)
    }

    fn is_racy(self) -> bool {
        let Self::File(_, changed, _) = self else { return false };
        UNIX_EPOCH + Duration::from_nanos(changed.max(0) as u64) + CLOCK_TICK > SystemTime::now()
    }
}

#[derive(Default)]
struct CopyUpdate<'a> {
    /// Each is a path, and the time to give its new copy.
    to_copy: Vec<(&'a Path, Option<i64>)>,
    /// Those whose bytes differ.
    edited: Vec<&'a Path>,
    changes_index: bool,
}

/// Such a file may hold a module, which others use.
fn is_fortran(path: &Path) -> bool {
    path.extension().is_some_and(|it| matches!(it.as_bytes().first(), Some(b'f' | b'F')))
}

/// JSON's keys are text, and a name need not be.
fn key_of(relative: &Path) -> String {
    relative.as_os_str().as_bytes().escape_ascii().to_string()
}

fn set_time(path: &Path, nanoseconds: i64) -> Result<()> {
    files::set_time(path, nanoseconds / NANOSECONDS, nanoseconds % NANOSECONDS)
}

/// Whether a plain file has been read since its times were set.
fn was_read(path: &Path) -> bool {
    let has_moved = |it: Metadata| (it.atime(), it.atime_nsec()) > (it.mtime(), it.mtime_nsec());
    path.symlink_metadata().is_ok_and(|it| it.is_file() && has_moved(it))
}

fn have_same_content(first: &Path, second: &Path) -> Result<bool> {
    let content = |path: &Path| -> Result<_> {
        let file = fs_err::File::open(path)?;
        Ok((file.metadata()?.mode() & 0o100, ContentDigest::of_reader(file)?))
    };
    Ok(content(first)? == content(second)?)
}

impl DevSources<'_> {
    fn copy_of(&self, relative: &Path) -> PathBuf {
        self.build_dir.join("src").join(relative)
    }

    /// The work tree's files, each directory before what it holds.
    fn list(&self, is_tracked: impl Fn(&Path) -> bool) -> Result<Vec<(PathBuf, EntryState)>> {
        let relative = |entry: &DirEntry| -> PathBuf {
            entry.path().strip_prefix(self.work_tree).unwrap_or(entry.path()).into()
        };
        let is_wanted = |entry: &DirEntry| {
            let kind = entry.file_type();
            (kind.is_file() || kind.is_dir() || kind.is_symlink())
                && (is_tracked(&relative(entry)) || !is_by_product(entry))
        };
        let entries = WalkDir::new(self.work_tree).min_depth(1).into_iter().filter_entry(is_wanted);
        let describe = |entry: DirEntry| {
            Ok((relative(&entry), EntryState::of(&fs_err::symlink_metadata(entry.path())?)))
        };
        entries.map(|entry| describe(entry?)).collect()
    }

    /// Copies one entry anew. Without a `time` it gets the file system's present one.
    fn put(&self, relative: &Path, file: &mut CopiedFile, time: Option<i64>) -> Result<()> {
        let (from, to) = (self.work_tree.join(relative), self.copy_of(relative));
        files::remove(&to)?;
        file.racy = file.original.is_racy();
        match file.original {
            EntryState::Dir => fs_err::create_dir(&to)?,
            EntryState::Link(..) => fs_err::os::unix::fs::symlink(fs_err::read_link(from)?, &to)?,
            EntryState::File(..) => _ = fs_err::copy(from, &to)?,
        }
        time.map_or(Ok(()), |time| set_time(&to, time))?;
        let made = fs_err::symlink_metadata(&to)?;
        file.copy = Some(EntryState::of(&made));
        file.time = made.mtime() * NANOSECONDS + made.mtime_nsec();
        Ok(())
    }

    /// Under `relatime`, a read moves the atime only while that is no later than the mtime.
    fn mark_unread(&self, relative: &Path, file: &mut CopiedFile) -> Result<()> {
        let copy = self.copy_of(relative);
        if was_read(&copy) && !file.configured && EntryState::at(&copy) == file.copy {
            set_time(&copy, file.time)?;
            file.copy = EntryState::at(&copy);
        }
        Ok(())
    }

    fn load(&self) -> Result<Option<SourceIndex>> {
        files::read_json(&self.build_dir.join(INDEX), SourceIndex::FORMAT)
    }

    /// Not synced: without a whole index, the build only starts afresh.
    fn save(&self, index: &SourceIndex) -> Result<()> {
        Ok(fs_err::write(self.build_dir.join(INDEX), serde_json::to_vec(index)?)?)
    }

    /// The files of each commit after the unpatched sources, and then those edited since.
    fn changes(&self) -> Result<Vec<Vec<PathBuf>>> {
        let git = Git::at(self.work_tree);
        let log = git.bytes([
            "log",
            "--reverse",
            "--min-parents=1",
            "--format=%x01",
            "--name-only",
            "-z",
        ])?;
        let edited = git.bytes(["diff", "--name-only", "-z", "HEAD", "--"])?;
        let paths = |listed: &[u8]| {
            let names = listed.split(|&byte| byte == 0).map(<[u8]>::trim_ascii_start);
            names.map(|name| std::ffi::OsStr::from_bytes(name).into()).collect()
        };
        Ok(log.split(|&byte| byte == 1).skip(1).chain([&edited[..]]).map(paths).collect())
    }

    /// Fills the empty `src` of a new build directory.
    pub fn copy(&self) -> Result<()> {
        let listed = Git::at(self.work_tree).bytes(["ls-files", "-z"])?;
        let paths = listed.split(|&byte| byte == 0).map(std::ffi::OsStr::from_bytes);
        let tracked: BTreeSet<_> = paths.flat_map(|path| Path::new(path).ancestors()).collect();
        let changes = self.changes()?;
        let delays = source::patched_file_delays(&changes);
        let mut index = SourceIndex { format: SourceIndex::FORMAT, files: BTreeMap::new() };
        for (path, original) in self.list(|path| tracked.contains(path))? {
            let tracked = tracked.contains(&*path);
            // Tracked files have a clean build's time. The rest may be left from a build by hand,
            // so each is older than whatever it could have been made from.
            let age = match FileRole::of(&path) {
                _ if tracked => delays.get(&*path).map_or(0, |&delay| -(delay as i64)),
                FileRole::TranslationUnit | FileRole::Header => 1,
                _ => 2,
            };
            let time = (EPOCH as i64 - age) * NANOSECONDS;
            let mut file = CopiedFile {
                original,
                copy: None,
                time,
                tracked,
                configured: false,
                read_by_configure: false,
                racy: false,
            };
            self.put(&path, &mut file, Some(time))?;
            index.files.insert(key_of(&path), file);
        }
        self.save(&index)
    }

    /// Brings the copy of an earlier build up to date, unless nothing of that build can be trusted.
    /// `is_included` says whether the compile of another file reads a source file.
    pub fn update(&self, is_included: &dyn Fn(&Path) -> bool) -> Result<Reusable> {
        let Some(mut index) = self.trusted_index() else { return Ok(Reusable::Nothing) };
        let is_tracked = |path: &Path| index.files.get(&key_of(path)).is_some_and(|it| it.tracked);
        let listed = self.list(is_tracked)?;
        let Some(mut update) = self.compare(&listed, &mut index)? else {
            return Ok(Reusable::Nothing);
        };
        let has_edited = |role| update.edited.iter().any(|path| FileRole::of(path) == role);
        let is_described_anew = has_edited(FileRole::BuildDescription)
            || update.edited.iter().any(|path| index.files[&key_of(path)].read_by_configure);
        // Rules often leave out a generator's script or data, under any build tool.
        if has_edited(FileRole::Other) || (is_described_anew && !self.tool_is_exact) {
            return Ok(Reusable::Nothing);
        }
        // Many Makefiles do not list headers. The compile cache finds the units that have changed.
        let reaches_others = |path: &&Path| {
            FileRole::of(path) == FileRole::Header || is_fortran(path) || is_included(path)
        };
        if !self.tool_is_exact && update.edited.iter().any(reaches_others) {
            let is_unit = |(path, state): &&(PathBuf, EntryState)| {
                matches!(state, EntryState::File(..))
                    && FileRole::of(path) == FileRole::TranslationUnit
                    && !index.files[&key_of(path)].configured
            };
            update.to_copy.extend(listed.iter().filter(is_unit).map(|(path, _)| (&**path, None)));
        }
        let to_mark_unread = if is_described_anew { &listed[..] } else { &[] };
        self.apply(&update, to_mark_unread, &mut index)?;
        Ok(if is_described_anew { Reusable::Objects } else { Reusable::All })
    }

    fn trusted_index(&self) -> Option<SourceIndex> {
        let was_cut_short = self.build_dir.join(UNFINISHED).exists() && !self.tool_is_exact;
        // A shell without a sandbox puts a link to the work tree there.
        let has_copy = EntryState::at(&self.build_dir.join("src")) == Some(EntryState::Dir);
        self.load().ok().flatten().filter(|_| has_copy && !was_cut_short)
    }

    /// What the copy needs to match the `listed` work tree, or `None` if only a new one will do.
    fn compare<'p>(
        &self,
        listed: &'p [(PathBuf, EntryState)],
        index: &mut SourceIndex,
    ) -> Result<Option<CopyUpdate<'p>>> {
        // A new file may hide a header or match a pattern, and no build tool notices either.
        if listed.len() != index.files.len() {
            return Ok(None);
        }
        let mut update = CopyUpdate::default();
        for (path, original) in listed {
            let Some(file) = index.files.get_mut(&key_of(path)) else { return Ok(None) };
            let (before, copy) = (*file, self.copy_of(path));
            let (is_touched, is_intact) =
                (*original != file.original, EntryState::at(&copy) == file.copy);
            let is_plain =
                matches!((original, file.original), (EntryState::File(..), EntryState::File(..)));
            let is_overwritten = file.configured || (!is_intact && !file.tracked);
            if is_touched && (!is_plain || is_overwritten) {
                return Ok(None);
            }
            (file.original, file.racy) = (*original, file.racy && original.is_racy());
            let is_edited = match (is_touched || before.racy) && is_intact && !file.configured {
                true => !have_same_content(&self.work_tree.join(path), &copy)?,
                false => is_touched,
            };
            if is_edited || is_touched {
                update.to_copy.push((path, None));
                update.edited.extend(is_edited.then_some(path.as_path()));
            } else if !is_intact && !file.configured {
                // A step changed or removed it, and will expect the original again.
                update.to_copy.push((path, Some(file.time)));
            }
            update.changes_index |= *file != before;
        }
        Ok(Some(update))
    }

    fn apply(
        &self,
        update: &CopyUpdate<'_>,
        to_mark_unread: &[(PathBuf, EntryState)],
        index: &mut SourceIndex,
    ) -> Result<()> {
        if !update.changes_index && update.to_copy.is_empty() {
            return Ok(());
        }
        files::remove(&self.build_dir.join(INDEX))?;
        for (path, _) in to_mark_unread {
            if let Some(file) = index.files.get_mut(&key_of(path)) {
                self.mark_unread(path, file)?;
            }
        }
        for &(path, time) in &update.to_copy {
            if let Some(file) = index.files.get_mut(&key_of(path)) {
                self.put(path, file, time)?;
            }
        }
        self.save(index)
    }

    /// Notes what the configure step read, and takes its changes to the copy as lasting, since
    /// that step runs only once.
    pub fn note_configured(&self) -> Result<()> {
        let Some(mut index) = self.load()? else { return Ok(()) };
        let is_tracked = |path: &Path| index.files.get(&key_of(path)).is_some_and(|it| it.tracked);
        for (path, _) in self.list(is_tracked)? {
            if let Some(file) = index.files.get_mut(&key_of(&path)) {
                let copy = EntryState::at(&self.copy_of(&path));
                file.configured |= copy != file.copy;
                file.copy = copy;
                file.read_by_configure |= was_read(&self.copy_of(&path));
            }
        }
        // It must have read something. If no file shows that, the file system keeps no atimes.
        if !index.files.values().any(|file| file.read_by_configure) {
            index.files.values_mut().for_each(|file| file.read_by_configure = true);
        }
        self.save(&index)
    }

    pub fn note_unfinished(&self) -> Result<()> {
        Ok(fs_err::write(self.build_dir.join(UNFINISHED), "")?)
    }

    pub fn note_finished(&self) -> Result<()> {
        files::remove(&self.build_dir.join(UNFINISHED))
    }
}
