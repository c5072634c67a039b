//! Runs a command so that all that it starts ends with it, and with us.
//!
//! A threaded process cannot enter a user namespace, so each command goes through a helper: this
//! same program, started with [`ENTRY`] and a file that holds the [`SandboxedCommand`].

mod command;
mod denial;
mod mounts;
mod namespaces;
mod network;
mod proxy;
mod supervisor;

use std::{os::fd::AsRawFd, path::Path};

use anyhow::{Result, bail};
pub use command::{ENTRY, Mount, SandboxedCommand, end, exit_code, run_interactive};
pub use denial::denial;
pub use mounts::HOST_DIRS;
pub use proxy::REFUSED_REQUEST;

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
