//! Wall time, CPU time and peak memory of commands.

use std::{
    io::{Read, Seek},
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub seconds: f64,
    /// Of it and all that it waited for, in user and system mode.
    pub cpu_seconds: f64,
    /// The peak resident size of its largest process.
    pub megabytes: f64,
}

impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.seconds {
            short if short < 1.0 => write!(f, "{:.1} ms", short * 1e3),
            long => write!(f, "{long:.2} s"),
        }?;
        write!(f, ", {:.0} MB", self.megabytes)
    }
}

/// Runs `command`, which must succeed.
pub fn once(command: &mut Command) -> Result<Cost> {
    measure(command, None)?.context("it was stopped")
}

/// As [`once`], or `None` if it had to be stopped after `seconds`, with all that it started.
pub fn within(seconds: f64, command: &mut Command) -> Result<Option<Cost>> {
    measure(command.process_group(0), Some(Duration::from_secs_f64(seconds)))
}

fn measure(command: &mut Command, limit: Option<Duration>) -> Result<Option<Cost>> {
    let mut said = tempfile::tempfile()?;
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(said.try_clone()?);
    // A child made by vfork would start with our own peak.
    // SAFETY: the closure does nothing.
    unsafe { command.pre_exec(|| Ok(())) };
    let started = Instant::now();
    let child =
        command.spawn().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    let (ended, ending) = mpsc::channel::<()>();
    let group = -(child.id() as i32);
    let watchdog = limit.map(|limit| {
        std::thread::spawn(move || {
            let is_late = ending.recv_timeout(limit) == Err(RecvTimeoutError::Timeout);
            // SAFETY: the call has no preconditions, and the group is our child's own.
            is_late && unsafe { libc::kill(group, libc::SIGKILL) } == 0
        })
    });
    let mut status = 0;
    // SAFETY: all zeros is a valid `rusage`, and the child is ours to wait for.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    let seconds = started.elapsed().as_secs_f64();
    drop(ended);
    if watchdog.is_some_and(|watchdog| watchdog.join().is_ok_and(|stopped| stopped)) {
        return Ok(None);
    }
    let mut stderr = String::new();
    said.rewind()?;
    said.read_to_string(&mut stderr)?;
    ensure!(status == 0, "{command:?} failed:\n{stderr}");
    let times = [usage.ru_utime, usage.ru_stime];
    let cpu_seconds = times.iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum();
    Ok(Some(Cost { seconds, cpu_seconds, megabytes: usage.ru_maxrss as f64 * 1024.0 / 1e6 }))
}

/// Each command's median, after one warm-up. They take turns, so that drift touches all alike.
pub fn medians<const N: usize>(
    rounds: usize,
    mut commands: [&mut Command; N],
) -> Result<[Cost; N]> {
    let mut costs: [Vec<Cost>; N] = std::array::from_fn(|_| Vec::new());
    for round in 0..=rounds {
        for (command, costs) in commands.iter_mut().zip(&mut costs) {
            let cost = once(command)?;
            costs.extend((round > 0).then_some(cost));
        }
    }
    Ok(costs.map(median))
}

pub fn median(mut costs: Vec<Cost>) -> Cost {
    costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    costs[costs.len() / 2]
}
