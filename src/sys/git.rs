//! The `git` program.

use std::{
    ffi::{OsStr, OsString},
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result, bail};

use super::{child, host};
use crate::model::{Address, Diagnostic, Login};

/// A hook that runs gpudist sets these, and they would point every command at its repository.
const REPOSITORY_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
];

/// Git, run in one directory.
#[derive(Clone, Debug)]
pub struct Git {
    dir: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    File { executable: bool },
    Link,
    Submodule,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeEntry {
    pub path: PathBuf,
    pub kind: EntryKind,
    /// The id of the blob, or of the submodule's commit.
    pub id: String,
}

impl Git {
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into() }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Fails, with the fix, where git is not installed.
    pub fn require() -> Result<()> {
        let missing = || Diagnostic::error("git is not installed").help("install git");
        host::find("git").ok_or_else(missing)?;
        Ok(())
    }

    /// `git`, ready for its arguments. It never prompts, and dies with the thread that starts it.
    pub fn command(&self) -> Command {
        let mut command = child::command("git");
        for variable in REPOSITORY_VARIABLES {
            command.env_remove(variable);
        }
        command.env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C").arg("-C").arg(&self.dir);
        command
    }

    /// As [`Self::command`], and what to call `address` in its arguments. Every user of a machine
    /// can read those, so a login for a web server goes through the environment.
    pub fn command_for(&self, address: &Address) -> (Command, String) {
        let mut command = self.command();
        let (bare, login) = address.split_login();
        let Some(Login { user, password }) = login.filter(|_| bare.public().starts_with("http"))
        else {
            return (command, address.expose().into());
        };
        let server = bare.public().split('/').take(3).collect::<Vec<_>>().join("/");
        // This is how git hands `-c` settings to its own children, in every version.
        let mut settings = std::env::var("GIT_CONFIG_PARAMETERS").unwrap_or_default();
        let mut set = |setting: String| {
            let space = if settings.is_empty() { "" } else { " " };
            settings += &format!("{space}'{}'", setting.replace('\'', r"'\''"));
        };
        if password.is_some() {
            // The user's own helpers would answer first, and would store the password.
            set("credential.helper=".into());
        }
        set(format!("credential.{server}.username={}", String::from_utf8_lossy(&user)));
        set(format!(r#"credential.{server}.helper=!printf 'password=%s\n' "$GPUDIST_PASSWORD" #"#));
        command.env("GIT_CONFIG_PARAMETERS", settings);
        command.env("GPUDIST_PASSWORD", OsString::from_vec(password.unwrap_or_default()));
        (command, bare.expose().into())
    }

    /// What git prints. If it fails, the error quotes it.
    pub fn bytes(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Vec<u8>> {
        child::output(self.command().args(args))
    }

    /// As [`Self::bytes`], as text without its final newline.
    pub fn text(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(args)?).trim_end_matches('\n').to_owned())
    }

    /// Every file of `tree`, such as `HEAD` or `HEAD:specs`, with paths from that tree's top.
    pub fn list(&self, tree: &str) -> Result<Vec<TreeEntry>> {
        let listing =
            self.bytes(["ls-tree", "-r", "-z", "--full-tree", "--end-of-options", tree])?;
        let records = listing.split(|&byte| byte == 0).filter(|record| !record.is_empty());
        records.map(|record| parse_entry(record).context("cannot read git's listing")).collect()
    }

    /// A reader of many objects through one process. Use it on the thread that makes it.
    pub fn objects(&self) -> Result<Objects> {
        let mut command = self.command();
        command.args(["cat-file", "--batch"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::null()).spawn().context("cannot run git")?;
        let requests = child.stdin.take().context("git has no input")?;
        let replies = BufReader::new(child.stdout.take().context("git has no output")?);
        Ok(Objects { child, requests, replies })
    }
}

/// `MODE TYPE ID\tPATH`
fn parse_entry(record: &[u8]) -> Option<TreeEntry> {
    let tab = memchr::memchr(b'\t', record)?;
    let mut words = str::from_utf8(&record[..tab]).ok()?.split(' ');
    let kind = match words.next()? {
        "120000" => EntryKind::Link,
        "160000" => EntryKind::Submodule,
        mode => EntryKind::File { executable: mode == "100755" },
    };
    let path = OsString::from_vec(record[tab + 1..].into()).into();
    Some(TreeEntry { path, kind, id: words.nth(1)?.into() })
}

pub struct Objects {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Objects {
    /// The bytes of an object, named by id or as `REVISION:PATH`. `None` if there is none.
    pub fn read(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        self.stream(name, read_whole)
    }

    /// Hands an object's size and bytes to `consume`. `None` if there is no such object.
    pub fn stream<T>(
        &mut self,
        name: &str,
        consume: impl FnOnce(u64, &mut dyn Read) -> io::Result<T>,
    ) -> Result<Option<T>> {
        if name.contains('\n') {
            return Ok(None);
        }
        self.requests.write_all(format!("{name}\n").as_bytes()).context("git stopped")?;
        self.reply(name, consume)
    }

    /// As [`Self::read`] for each of `ids`, without waiting for one before asking for the next.
    pub fn read_all(&mut self, ids: &[&str]) -> Result<Vec<Option<Vec<u8>>>> {
        let mut all = Vec::with_capacity(ids.len());
        // A batch fits the smallest pipe, so that writing it never waits for our own reading.
        for batch in ids.chunks(60) {
            self.requests.write_all((batch.join("\n") + "\n").as_bytes()).context("git stopped")?;
            for id in batch {
                all.push(self.reply(id, read_whole)?);
            }
        }
        Ok(all)
    }

    fn reply<T>(
        &mut self,
        name: &str,
        consume: impl FnOnce(u64, &mut dyn Read) -> io::Result<T>,
    ) -> Result<Option<T>> {
        let mut header = String::new();
        if self.replies.read_line(&mut header)? == 0 {
            bail!("git stopped while reading {name} in its repository");
        }
        // `ID TYPE SIZE`, or `NAME missing`.
        let Some(size) = header.trim_end().rsplit(' ').next().and_then(|size| size.parse().ok())
        else {
            return Ok(None);
        };
        let mut content = self.replies.by_ref().take(size);
        let consumed = consume(size, &mut content)?;
        io::copy(&mut content, &mut io::sink())?;
        self.replies.read_exact(&mut [0]).context("git stopped in the middle of an object")?;
        Ok(Some(consumed))
    }
}

fn read_whole(size: u64, content: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size.min(1 << 20) as usize);
    content.read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Drop for Objects {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
