//! Which commands of a `dev` build directory read which of its files.
//!
//! A build tool runs a command again only for the inputs that its rule lists. So after the steps,
//! each command that read a file which has since changed must be seen to have read it again.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ffi::OsStr,
    fmt,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::Result;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};

use super::file_role::FileRole;
use crate::{
    launcher::reads::{self, NotedAccess, ReadNote},
    sys::files,
};

const FILE: &str = "readers.json";
/// JSON holds text, and a path need not be.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

#[derive(Serialize, Deserialize)]
pub struct ReaderIndex {
    format: u32,
    files: Vec<ReadFile>,
    /// By id.
    commands: BTreeMap<String, ReadingCommand>,
}

#[derive(Serialize, Deserialize)]
struct ReadFile {
    /// From the build's directory, and [`ESCAPED`].
    path: String,
    /// Its mtime and size when the last build ended.
    stamp: Option<(i64, i64, u64)>,
}

#[derive(Default, Serialize, Deserialize)]
struct ReadingCommand {
    text: String,
    is_compiler: bool,
    step: usize,
    /// Indexes into the files.
    reads: BTreeSet<usize>,
    writes: BTreeSet<usize>,
    /// Those of `reads` that have changed since it read them.
    changed: BTreeSet<usize>,
}

/// A command whose result may be stale. As an error, it says to start afresh.
#[derive(Debug)]
pub struct SkippedCommand {
    text: String,
    input: PathBuf,
}

impl fmt::Display for SkippedCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} has changed, and the build tool left out {}", self.input.display(), self.text)
    }
}

impl std::error::Error for SkippedCommand {}

impl ReadFile {
    fn path(&self) -> PathBuf {
        OsStr::from_bytes(&Vec::from_iter(percent_decode_str(&self.path))).into()
    }
}

fn stamp_of(path: &Path) -> Option<(i64, i64, u64)> {
    let found = path.metadata().ok().filter(|it| it.is_file())?;
    Some((found.mtime(), found.mtime_nsec(), found.size()))
}

impl ReaderIndex {
    const FORMAT: u32 = 1;

    /// For a new build directory.
    pub fn create(dir: &Path) -> Result<()> {
        Self { format: Self::FORMAT, files: Vec::new(), commands: BTreeMap::new() }.save(dir)
    }

    /// Not synced: without a whole index, the build only starts afresh.
    fn save(&self, dir: &Path) -> Result<()> {
        Ok(fs_err::write(dir.join(FILE), serde_json::to_vec(self)?)?)
    }

    /// The index in `dir`, with the notes of the steps that have run since it was saved. Those name
    /// that directory `real_dir`.
    pub fn update(dir: &Path, real_dir: &str) -> Result<Option<Self>> {
        let loaded = files::read_json::<Self>(&dir.join(FILE), Self::FORMAT);
        let Some(mut index) = loaded.ok().flatten() else { return Ok(None) };
        let log = dir.join(reads::LOG);
        if log.exists() {
            index.note_changes(dir);
            index.note_runs(&fs_err::read(&log)?, dir, &format!("{real_dir}/"));
            index.save(dir)?;
            files::remove(&log)?;
        }
        Ok(Some(index))
    }

    fn note_changes(&mut self, dir: &Path) {
        let mut changed = BTreeSet::new();
        for (at, file) in self.files.iter_mut().enumerate() {
            let stamp = stamp_of(&dir.join(file.path()));
            if std::mem::replace(&mut file.stamp, stamp) != stamp {
                changed.insert(at);
            }
        }
        for command in self.commands.values_mut() {
            command.changed.extend(command.reads.intersection(&changed));
        }
    }

    fn note_runs(&mut self, log: &[u8], dir: &Path, prefix: &str) {
        let known = self.files.iter().map(ReadFile::path).zip(0..);
        let mut positions: HashMap<_, _> =
            known.map(|(path, at)| (path.into_os_string(), at)).collect();
        let (mut step, mut ran, mut new) = (0, HashSet::new(), HashSet::new());
        for note in reads::parse(log) {
            let (id, access, text, paths) = match note {
                ReadNote::Command { id, access, text, paths } => (id, access, text, paths),
                ReadNote::Step(index) => {
                    step = index;
                    continue;
                }
            };
            let (id, is_compiler) = (String::from_utf8_lossy(id), access == NotedAccess::Compile);
            // A compiler reads all its inputs each time. A script may skip its work.
            if ran.insert(id.clone()) && is_compiler {
                self.commands.remove(&*id);
            }
            let command = self.commands.entry(id.to_string()).or_insert_with(|| {
                new.insert(id.into_owned());
                let text = String::from_utf8_lossy(text).trim_end().replace(char::is_control, " ");
                ReadingCommand { text, is_compiler, step, ..Default::default() }
            });
            for bytes in paths.iter().filter_map(|path| path.strip_prefix(prefix.as_bytes())) {
                let path = OsStr::from_bytes(bytes);
                // A link copies nothing from a shared library, so Meson repeats none for one.
                if is_compiler && is_shared_library(path) {
                    continue;
                }
                let at = positions.get(path).copied().unwrap_or_else(|| {
                    let stamp = stamp_of(&dir.join(path));
                    self.files
                        .push(ReadFile { path: percent_encode(bytes, ESCAPED).to_string(), stamp });
                    positions.insert(path.into(), self.files.len() - 1);
                    self.files.len() - 1
                });
                command.changed.remove(&at);
                if access == NotedAccess::Write { &mut command.writes } else { &mut command.reads }
                    .insert(at);
            }
        }
        // A rule whose text has changed is a new command, which writes what the old one wrote.
        let rewritten: HashSet<_> =
            new.iter().flat_map(|id| &self.commands[id].writes).copied().collect();
        self.commands.retain(|id, command| {
            let mut outputs =
                command.writes.iter().filter(|&&at| self.files[at].stamp.is_some()).peekable();
            let is_replaced = outputs.peek().is_some() && outputs.all(|at| rewritten.contains(at));
            let is_idle = command.reads.is_empty() && command.writes.is_empty();
            !is_idle && (!is_replaced || ran.contains(id.as_str()))
        });
    }

    /// A command that should have run again, and has not.
    ///
    /// After a failure most such commands were only not reached. So it gives only one that may be
    /// the cause: a generator of the steps so far, whose source has changed.
    pub fn skipped(&self, failed_step: Option<usize>) -> Option<SkippedCommand> {
        self.commands.values().find_map(|command| {
            let may_matter = |input: &PathBuf| {
                let is_code =
                    matches!(FileRole::of(input), FileRole::TranslationUnit | FileRole::Header);
                failed_step
                    .is_none_or(|last| command.step <= last && !command.is_compiler && is_code)
            };
            let input = command.changed.iter().map(|&at| self.files[at].path()).find(may_matter)?;
            let text = match command.is_compiler {
                true => format!("the compiler's run for {}", command.text),
                false => format!("`{}`", command.text),
            };
            Some(SkippedCommand { text, input })
        })
    }

    /// Whether the compile of another file has read `path`, which is from the source directory.
    pub fn is_included(&self, path: &Path) -> bool {
        let wanted = Path::new("src").join(path);
        self.files.iter().position(|file| file.path() == wanted).is_some_and(|at| {
            let readers =
                self.commands.values().filter(|it| it.is_compiler && it.reads.contains(&at));
            readers.map(|it| Path::new(&it.text).file_name()).any(|name| name != path.file_name())
        })
    }
}

fn is_shared_library(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').ends_with(".so")
}
