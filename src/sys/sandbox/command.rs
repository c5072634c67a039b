//! A command to run in a sandbox, and how its helper is started and ended.

use std::{
    collections::BTreeMap,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

/// The first argument that makes this program the helper.
pub const ENTRY: &str = "__sandbox";
/// Every build runs as this user and group, whoever started it.
pub(super) const BUILDER_ID: u32 = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SandboxedCommand {
    /// With none, the sandbox is only set up.
    pub command: Vec<String>,
    pub dir: PathBuf,
    pub env: BTreeMap<String, String>,
    /// What it sees beside the system directories. `None` runs it without namespaces.
    pub mounts: Option<Vec<Mount>>,
    /// Whether it keeps the user's terminal.
    pub interactive: bool,
    /// Whether its variables name a proxy that prints and refuses each download.
    pub has_proxy: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mount {
    ReadOnly {
        from: PathBuf,
        at: PathBuf,
    },
    Writable {
        from: PathBuf,
        at: PathBuf,
    },
    Empty {
        at: PathBuf,
    },
    /// A directory of links, by their names. It is in memory, as a long link takes a block of a disk.
    Links {
        at: PathBuf,
        targets: BTreeMap<String, String>,
    },
    /// What is seen as /usr, in place of all the host's system directories.
    Base {
        usr: PathBuf,
    },
}

impl SandboxedCommand {
    /// The command that runs this job, which is written to `file`. The job ends with the thread
    /// that spawns it.
    pub fn helper(&self, file: &Path) -> Result<Command> {
        fs_err::write(file, serde_json::to_vec(self)?)?;
        let mut helper = Command::new("/proc/self/exe");
        helper.arg0("gpudist").arg(ENTRY).arg(std::process::id().to_string()).arg(file).env_clear();
        Ok(helper)
    }

    pub(super) fn spawn(&self) -> Result<std::process::Child> {
        let (program, arguments) = self.command.split_first().context("the command is empty")?;
        std::env::set_current_dir(&self.dir)
            .with_context(|| format!("cannot enter {}", self.dir.display()))?;
        let mut command = Command::new(program);
        match command.args(arguments).envs(&self.env).spawn() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                bail!("{program}: command not found")
            }
            other => other.with_context(|| format!("cannot run {program}")),
        }
    }
}

/// Runs an interactive job's helper. A shell in a PID namespace cannot name the process group that
/// had the terminal, so it is given back here.
pub fn run_interactive(helper: &mut Command) -> Result<u8> {
    let owner = rustix::termios::tcgetpgrp(std::io::stderr());
    let status = helper.status()?;
    if let Ok(owner) = owner {
        // SAFETY: ignoring a signal runs no code. Without that, the next call would stop us.
        unsafe { libc::signal(libc::SIGTTOU, libc::SIG_IGN) };
        let _ = rustix::termios::tcsetpgrp(std::io::stderr(), owner);
    }
    Ok(exit_code(status))
}

/// Ends a running helper, with all that its job started.
pub fn end(helper: &mut std::process::Child, job: &SandboxedCommand) {
    use rustix::process::{Pid, Signal, kill_process};
    let signal = if job.mounts.is_some() { Signal::KILL } else { Signal::TERM };
    let _ = kill_process(Pid::from_child(helper), signal);
}

/// Asks for `signal` when `parent` ends.
pub(super) fn end_with(parent: i32, signal: rustix::process::Signal) -> Result<()> {
    rustix::process::set_parent_process_death_signal(Some(signal))?;
    if rustix::process::Pid::as_raw(rustix::process::getppid()) != parent {
        bail!("the build has ended");
    }
    Ok(())
}

/// As a shell reports it.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}
