//! Writes all of a backport, or none of it.
//!
//! A journal in the git directory holds each file as it was. An error or a signal restores them at
//! once; after a kill or a power cut, the next backport does.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::File,
    io::Write,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{
    model::{Diagnostic, Events},
    spec::{Edits, FileContent, FileKind, StackFiles},
    sys::{
        child,
        files::{read_json, sync},
        git::Git,
        interrupt::Deferred,
        lock,
    },
    workspace::{files, files::DiskFiles, revision::StackRepository},
};

pub struct Transaction<'a> {
    git: &'a Git,
    git_dir: PathBuf,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct BackportJournal {
    format: u32,
    head: String,
    /// Whether the files go into git's index too.
    commits: bool,
    files: Vec<JournalEntry>,
}

#[derive(Serialize, Deserialize)]
struct JournalEntry {
    path: PathBuf,
    before: Option<FileContent>,
    after: Option<FileContent>,
}

const JOURNAL_FORMAT: u32 = 1;

impl<'a> Transaction<'a> {
    /// Waits for any other backport in this work tree, and undoes one that was killed.
    pub fn begin(repository: &'a StackRepository, events: &Events) -> Result<Self> {
        let mut git_dir = repository.git.bytes(["rev-parse", "--absolute-git-dir"])?;
        git_dir.pop();
        let git_dir = PathBuf::from(OsString::from_vec(git_dir));
        let waiting = || events.note("waiting for another backport in this repository");
        let lock = lock::exclusive(&git_dir.join("gpudist-backport.lock"), waiting)?;
        let transaction = Self { git: &repository.git, git_dir, _lock: lock };
        let path = transaction.journal_path();
        let journal = read_json::<BackportJournal>(&path, JOURNAL_FORMAT).map_err(|error| {
            let message = format!("an earlier backport was cut short here, and {error:#}");
            let help = format!(
                "run that gpudist again, or check `git status` and delete {}",
                path.display()
            );
            Diagnostic::error(message).help(help).refuse()
        })?;
        if let Some(journal) = journal
            && transaction.undo(&journal)?
        {
            events.report(Diagnostic::warning(
                "an earlier backport was cut short, and is now undone",
            ));
        }
        Ok(transaction)
    }

    fn journal_path(&self) -> PathBuf {
        self.git_dir.join("gpudist-backport.json")
    }

    fn head(&self) -> Result<String> {
        self.git.text(["rev-parse", "HEAD"])
    }

    /// With a message, this also commits the edits and nothing else, and returns the commit.
    pub fn apply(self, edits: &Edits, message: Option<&str>) -> Result<Option<String>> {
        let entry = |(path, after): (&PathBuf, &Option<FileContent>)| -> Result<_> {
            // A spec that is a link stays one.
            let is_spec =
                after.is_some() && path.extension().is_some_and(|extension| extension == "toml");
            let real =
                path.canonicalize().ok().filter(|real| is_spec && real.starts_with(self.git.dir()));
            let path = real.unwrap_or_else(|| path.clone());
            Ok(JournalEntry {
                before: DiskFiles.content(&path, false)?,
                after: after.clone(),
                path,
            })
        };
        let files = edits.iter().map(entry).collect::<Result<_>>()?;
        let journal = BackportJournal {
            format: JOURNAL_FORMAT,
            head: self.head()?,
            commits: message.is_some(),
            files,
        };

        let signals = Deferred::start();
        let bytes = serde_json::to_vec(&journal)?;
        files::write(
            &self.journal_path(),
            &FileContent { kind: FileKind::File { executable: false }, bytes },
        )?;
        sync(std::slice::from_ref(&self.git_dir))?;
        if let Err(error) = self.write(&journal, message, &signals) {
            self.undo(&journal).context("cannot restore the work tree: run the backport again")?;
            return Err(error.context("the backport is undone"));
        }
        self.drop_journal()?;
        message.map(|_| self.head()).transpose()
    }

    fn write(
        &self,
        journal: &BackportJournal,
        message: Option<&str>,
        signals: &Deferred,
    ) -> Result<()> {
        let (deleted, written): (Vec<_>, Vec<_>) =
            journal.files.iter().partition(|file| file.after.is_none());
        for file in deleted.into_iter().chain(written) {
            self.put(&file.path, file.after.as_ref())?;
        }
        // Once there is a commit, nothing is undone, so the files must be on the disk before it.
        self.sync_edits(journal)?;
        ensure!(!signals.has_arrived(), "it was interrupted");
        let Some(message) = message else { return Ok(()) };
        self.git_on(journal, &["add", "--force"])?;
        ensure!(!signals.has_arrived(), "it was interrupted");
        self.git_on(journal, &["commit", "--quiet", "--only", "--message", message])
    }

    /// A file's data is synced as it is written. This does the same for the names.
    fn sync_edits(&self, journal: &BackportJournal) -> Result<()> {
        let above = journal.files.iter().flat_map(|file| file.path.ancestors().skip(1));
        let dirs: BTreeSet<_> = above.filter(|dir| dir.starts_with(self.git.dir())).collect();
        sync(&dirs.into_iter().filter(|dir| dir.is_dir()).map(PathBuf::from).collect::<Vec<_>>())
    }

    /// A journal that came back after a power cut would undo a backport that had succeeded.
    fn drop_journal(&self) -> Result<()> {
        fs_err::remove_file(self.journal_path())?;
        sync(std::slice::from_ref(&self.git_dir))
    }

    /// Runs git with the journal's files as its paths.
    fn git_on(&self, journal: &BackportJournal, arguments: &[&str]) -> Result<()> {
        let mut list = tempfile::NamedTempFile::new_in(&self.git_dir)?;
        for file in &journal.files {
            list.write_all(
                &[b":(literal)", file.path.as_os_str().as_encoded_bytes(), b"\0"].concat(),
            )?;
        }
        let mut command = self.git.command();
        command
            .args(["-c", "core.fsync=all"])
            .args(arguments)
            .args(["--pathspec-file-nul", "--pathspec-from-file"])
            .arg(list.path());
        child::output(&mut command).map(drop)
    }

    /// Whether there was anything to undo. A file that someone has changed since stays as it is.
    fn undo(&self, journal: &BackportJournal) -> Result<bool> {
        let is_pending = self.head()? == journal.head;
        if is_pending {
            let (added, others): (Vec<_>, Vec<_>) =
                journal.files.iter().partition(|file| file.before.is_none());
            for file in added.into_iter().chain(others) {
                if DiskFiles.content(&file.path, false)? == file.after {
                    self.put(&file.path, file.before.as_ref())?;
                }
            }
            self.sync_edits(journal)?;
            if journal.commits {
                self.git_on(journal, &["reset", "--quiet"])?;
            }
        }
        self.drop_journal()?;
        Ok(is_pending)
    }

    fn put(&self, path: &Path, content: Option<&FileContent>) -> Result<()> {
        let Some(content) = content else {
            fs_err::remove_file(path)?;
            // As git does, leave no empty directory behind.
            let mut dirs = path.ancestors().skip(1).take_while(|dir| *dir != self.git.dir());
            let _ = dirs.try_for_each(std::fs::remove_dir);
            return Ok(());
        };
        files::write(path, content).with_context(|| format!("cannot write {}", path.display()))
    }
}
