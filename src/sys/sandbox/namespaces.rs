//! The helper where namespaces are allowed. When a PID namespace's first process ends, the kernel
//! kills all the others.

use std::{io, os::unix::process::ExitStatusExt, process::ExitStatus};

use anyhow::{Context, Result};
use rustix::{
    process::{Signal, getgid, getuid, set_parent_process_death_signal},
    thread::UnshareFlags,
};

use super::{
    command::{BUILDER_ID, Mount, SandboxedCommand, end_with, exit_code},
    mounts, network, proxy,
};

fn enter(namespaces: UnshareFlags) -> io::Result<()> {
    let (user, group) = (getuid().as_raw(), getgid().as_raw());
    // SAFETY: the file table stays shared, and this process has one thread.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER | namespaces) }?;
    fs_err::write("/proc/self/setgroups", "deny")?;
    fs_err::write("/proc/self/uid_map", format!("{BUILDER_ID} {user} 1"))?;
    fs_err::write("/proc/self/gid_map", format!("{BUILDER_ID} {group} 1"))
}

pub(super) fn run(job: &SandboxedCommand, view: &[Mount], parent: i32) -> Result<u8> {
    let namespaces =
        UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWUTS | UnshareFlags::NEWIPC;
    enter(namespaces).context("cannot create namespaces")?;
    let has_loopback = network::cut_off()?;
    end_with(parent, Signal::KILL)?;
    let (lifeline, held) = io::pipe()?;
    // SAFETY: this process has one thread, so the child may go on as it likes.
    let first = unsafe { libc::fork() };
    if first < 0 {
        return Err(io::Error::last_os_error()).context("cannot start a process");
    }
    if first > 0 {
        return reap_until(first);
    }
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // Our parent has no pid in here. Its end of the pipe tells whether it died before that call.
    drop(held);
    rustix::io::ioctl_fionbio(&lifeline, true)?;
    if rustix::io::read(&lifeline, &mut [0; 1]) == Ok(0) {
        return Ok(1);
    }
    mounts::replace_root(view)?;
    rustix::system::sethostname(b"localhost")?;
    if job.command.is_empty() {
        return Ok(0);
    }
    let mut job = job.clone();
    if has_loopback && job.has_proxy {
        job.env.extend(proxy::start().context("cannot start the sandbox's proxy")?);
    }
    reap_until(job.spawn()?.id() as i32)
}

fn reap_until(child: i32) -> Result<u8> {
    loop {
        match rustix::process::wait(rustix::process::WaitOptions::empty()) {
            Ok(Some((ended, status))) if ended.as_raw_nonzero().get() == child => {
                return Ok(exit_code(ExitStatus::from_raw(status.as_raw())));
            }
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}
