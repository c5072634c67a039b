//! Helper programs, such as git and pip, that must not outlive gpudist.

use std::{
    ffi::OsStr,
    io,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Output, Stdio},
};

use anyhow::{Context, Result};
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};

use crate::model::{Diagnostic, secrets};

/// How many of a failed program's last lines an error quotes.
const QUOTED_LINES: usize = 12;

/// A command with no input. The kernel kills it when the *thread* that started it ends.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    let parent = getpid();
    let die_with_parent = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if getppid() == Some(parent) { Ok(()) } else { Err(io::ErrorKind::Interrupted.into()) }
    };
    // SAFETY: the closure makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(die_with_parent) };
    command.stdin(Stdio::null());
    command
}

/// What `command` prints. If it fails, the error quotes its last words.
pub fn output(command: &mut Command) -> Result<Vec<u8>> {
    let program = PathBuf::from(command.get_program());
    let output = command.output().with_context(|| format!("cannot run {}", program.display()))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(failure(command, &output).into())
}

/// The error of a `command` that has failed.
pub fn failure(command: &Command, output: &Output) -> Diagnostic {
    let name =
        std::path::Path::new(command.get_program()).file_name().unwrap_or_default().display();
    Diagnostic::error(format!("{name} failed ({}): {}", output.status, last_words(output)))
}

fn last_words(output: &Output) -> String {
    let said = if output.stderr.trim_ascii().is_empty() { &output.stdout } else { &output.stderr };
    let said = String::from_utf8_lossy(said);
    let lines: Vec<_> = said.lines().filter(|line| !line.trim().is_empty()).collect();
    secrets::hide(&lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n"))
}
