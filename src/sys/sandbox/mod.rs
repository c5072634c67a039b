//! Runs a command so that all that it starts ends with it, and with us.
//!
//! A threaded process cannot enter a user namespace, so each command goes through a helper: this
//! same program, started with [`ENTRY`] and a file that holds the [`SandboxedCommand`].

mod mounts;
mod namespaces;
mod supervisor;

use std::{
    collections::BTreeMap,
    os::{
        fd::AsRawFd,
        unix::process::{CommandExt, ExitStatusExt},
    },
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

pub use namespaces::run_as_first_process;

/// The first argument that makes this program the helper.
pub const ENTRY: &str = "__sandbox";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SandboxedCommand {
    pub command: Vec<String>,
    pub dir: PathBuf,
    pub env: BTreeMap<String, String>,
    /// What the command sees beside the host's system directories. `None` runs it without namespaces.
    pub mounts: Option<Vec<Mount>>,
    /// Whether it keeps the user's terminal.
    pub interactive: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mount {
    ReadOnly { from: PathBuf, at: PathBuf },
    Writable { from: PathBuf, at: PathBuf },
    Empty { at: PathBuf },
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

    fn spawn(&self) -> Result<std::process::Child> {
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

/// Why namespaces are denied here, if they are. `scratch` is a directory to try them on.
pub fn denial(scratch: &Path) -> Result<Option<String>> {
    let job = SandboxedCommand {
        command: vec!["/bin/sh".into(), "-c".into(), ":".into()],
        dir: "/tmp".into(),
        env: BTreeMap::new(),
        mounts: Some(vec![Mount::Writable { from: scratch.into(), at: "/tmp".into() }]),
        interactive: false,
    };
    let file = tempfile::NamedTempFile::new_in(scratch)?;
    let output = job.helper(file.path())?.stdin(Stdio::null()).output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    Ok((!output.status.success()).then(|| said.trim().trim_start_matches("gpudist: ").into()))
}

/// The helper's `main`. Its arguments are the pid of its parent and the job's file.
pub fn helper_main(arguments: &[std::ffi::OsString]) -> Result<u8> {
    let [parent, file] = arguments else { bail!("{ENTRY} is for gpudist's own use") };
    let parent = parent.to_string_lossy().parse()?;
    let file = Path::new(file);
    let job: SandboxedCommand = serde_json::from_slice(&fs_err::read(file)?)?;
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    if !job.interactive {
        leave_terminal()?;
    }
    match &job.mounts {
        Some(mounts) => namespaces::run(&job, mounts, parent),
        None => supervisor::run(&job, parent),
    }
}

/// So that no prompt waits for an answer, and Ctrl-C reaches gpudist alone. A new session
/// would do that too, but Linux would then schedule it apart, whatever `nice` the user gave.
fn leave_terminal() -> Result<()> {
    if let Ok(terminal) = std::fs::File::open("/dev/tty") {
        // SAFETY: this request takes no argument.
        unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY) };
    }
    Ok(rustix::process::setpgid(None, None)?)
}

/// Asks for `signal` when `parent` ends.
fn end_with(parent: i32, signal: rustix::process::Signal) -> Result<()> {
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
