//! The helper where namespaces are denied. It adopts every orphan, and kills them all at the end.

use std::{
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    sync::atomic::{AtomicI32, Ordering},
};

use anyhow::Result;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};

use super::command::{SandboxedCommand, end_with, exit_code};

static COMMAND: AtomicI32 = AtomicI32::new(0);

extern "C" fn end_command(_: libc::c_int) {
    match Pid::from_raw(COMMAND.load(Ordering::SeqCst).max(0)) {
        Some(command) => _ = kill_process(command, Signal::KILL),
        None => COMMAND.store(-1, Ordering::SeqCst),
    }
}

pub(super) fn run(job: &SandboxedCommand, parent: i32) -> Result<u8> {
    set_child_subreaper(Some(getpid()))?;
    // SAFETY: the handler makes one system call, and touches one atomic.
    unsafe { libc::signal(libc::SIGTERM, end_command as *const () as libc::sighandler_t) };
    end_with(parent, Signal::TERM)?;
    let command = job.spawn()?.id() as i32;
    let already_told_to_end = COMMAND.swap(command, Ordering::SeqCst) != 0;
    if already_told_to_end {
        end_command(0);
    }
    let mut code = None;
    while let Ok(Some((ended, status))) = wait(WaitOptions::empty()) {
        if ended.as_raw_nonzero().get() == command {
            COMMAND.store(0, Ordering::SeqCst);
            code = Some(exit_code(ExitStatus::from_raw(status.as_raw())));
        }
        if code.is_some() {
            children().for_each(|orphan| _ = kill_process(orphan, Signal::KILL));
        }
    }
    Ok(code.unwrap_or(1))
}

fn children() -> impl Iterator<Item = Pid> {
    let parent_line = format!("\nPPid:\t{}\n", std::process::id());
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let status = std::fs::read(entry.path().join("status")).ok()?;
        memchr::memmem::find(&status, parent_line.as_bytes()).map(|_| pid)
    })
}
