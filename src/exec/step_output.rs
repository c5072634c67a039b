//! A command's output, on its way to the log and the progress display, and the watch on its silence.

use std::{
    collections::BTreeSet,
    io::{PipeReader, Read, Write},
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{build::PackageBuild, diagnose};
use crate::{
    grants::{PackageSession, ninja_log::NinjaLog},
    model::Event,
    sys::processes::{self, Processes},
};

/// A longer line is logged in pieces.
const LINE_LIMIT: usize = 4 << 20;
/// How often a silent step is looked at.
const TICK: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
const FIRST_NOTICE: Duration = Duration::from_secs(60);
/// The time between two notices doubles up to this.
const NOTICE_INTERVAL: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct RunningStep<'a> {
    pub name: &'a str,
    pub session: Option<&'a PackageSession>,
    /// Whether it is a ninja that starts nothing more after an error.
    pub stops_at_errors: bool,
}

/// Reads the `output` of the process `pid` to its end. After an error the caller ends that process.
pub fn copy_to_log(
    build: &PackageBuild<'_>,
    step: RunningStep<'_>,
    pid: u32,
    mut output: PipeReader,
    log: &mut impl Write,
) -> Result<()> {
    let mut ninja = step.session.filter(|_| step.stops_at_errors).map(NinjaLog::new);
    let mut write = |lines: &[u8]| {
        if let Some((done, total)) = last_progress(lines) {
            let package = build.recipe.name.clone();
            build.shared.events.send(Event::Steps { package, done, total });
        }
        let text = match &mut ninja {
            Some(ninja) => {
                let lines = lines.split_inclusive(|&byte| byte == b'\n');
                build
                    .shorten_paths(&lines.map(|line| ninja.pass(line)).collect::<Vec<_>>().concat())
            }
            None => build.shorten_paths(lines),
        };
        log.write_all(text.as_bytes())
    };
    let mut silence = SilenceWatch::new(build, step, pid);
    let (mut chunk, mut unfinished_line) = (vec![0; 64 << 10], Vec::new());
    let mut ends_line = true;
    loop {
        if !is_readable(&output)? {
            // It may be a question that the step waits to have answered.
            if !unfinished_line.is_empty() {
                write(&std::mem::take(&mut unfinished_line))?;
            }
            silence.check()?;
            continue;
        }
        let count = output.read(&mut chunk)?;
        if count == 0 {
            break;
        }
        silence.reset();
        ends_line = chunk[count - 1] == b'\n';
        let end_of_lines = memchr::memrchr(b'\n', &chunk[..count]).map_or(0, |at| at + 1);
        unfinished_line.extend_from_slice(&chunk[..end_of_lines]);
        if end_of_lines > 0 || unfinished_line.len() >= LINE_LIMIT {
            write(&unfinished_line)?;
            unfinished_line.clear();
        }
        unfinished_line.extend_from_slice(&chunk[end_of_lines..count]);
    }
    // The next step's opening must start a line.
    if !ends_line {
        unfinished_line.push(b'\n');
    }
    write(&unfinished_line)?;
    let held = ninja.map(NinjaLog::finish).unwrap_or_default();
    Ok(log.write_all(build.shorten_paths(&held).as_bytes())?)
}

/// False if nothing came for one tick.
fn is_readable(output: &PipeReader) -> Result<bool> {
    let wait = || poll(&mut [PollFd::new(output, PollFlags::IN)], Some(&TICK));
    Ok(rustix::io::retry_on_intr(wait)? > 0)
}

struct SilenceWatch<'a> {
    build: &'a PackageBuild<'a>,
    step: RunningStep<'a>,
    pid: u32,
    limit: Option<Duration>,
    since: Instant,
    /// The silence at which the user was last told of it.
    noticed: Option<Duration>,
}

impl<'a> SilenceWatch<'a> {
    fn new(build: &'a PackageBuild<'a>, step: RunningStep<'a>, pid: u32) -> Self {
        let limit = build.shared.limits.max_silent_seconds;
        let limit = limit.map(|seconds| Duration::from_secs(seconds.get().into()));
        Self { build, step, pid, limit, since: Instant::now(), noticed: None }
    }

    fn reset(&mut self) {
        (self.since, self.noticed) = (Instant::now(), None);
    }

    fn check(&mut self) -> Result<()> {
        // Waiting for cores or memory that other packages hold is no fault of this one.
        if self.step.session.is_some_and(PackageSession::is_held_back) {
            self.reset();
        }
        let (silent, name) = (self.since.elapsed(), self.step.name);
        if let Some(limit) = self.limit.filter(|&limit| silent >= limit) {
            bail!(diagnose::too_silent(&self.build.failed(), name, limit, &self.running()));
        }
        let due = match self.noticed {
            Some(noticed) => noticed + noticed.min(NOTICE_INTERVAL),
            None => self.limit.map_or(FIRST_NOTICE, |limit| FIRST_NOTICE.min(limit / 2)),
        };
        if silent >= due {
            self.noticed = Some(due);
            self.build.shared.events.note(format!(
                "{}: {name} has printed nothing for {} (running: {})",
                self.build.recipe.name,
                humantime::format_duration(due),
                self.running()
            ));
        }
        Ok(())
    }

    /// The programs that the step is waiting for.
    fn running(&self) -> String {
        let leaves = Processes::now().leaves(self.pid as i32);
        let names: BTreeSet<_> = leaves.into_iter().map(processes::name).collect();
        names.into_iter().take(8).collect::<Vec<_>>().join(", ")
    }
}

fn last_progress(lines: &[u8]) -> Option<(u64, u64)> {
    let starts = memchr::memmem::rfind_iter(lines, "\n[").map(|at| at + 1).chain([0]);
    starts.into_iter().find_map(|start| progress(&lines[start..]))
}

/// The count in ninja's `[12/340]`, or in the `[ 42%]` of CMake's makefiles.
fn progress(line: &[u8]) -> Option<(u64, u64)> {
    let end = line.iter().take(20).position(|&byte| byte == b']')?;
    let count = str::from_utf8(line[..end].strip_prefix(b"[")?).ok()?.trim();
    let (done, total) =
        count.split_once('/').or_else(|| Some((count.strip_suffix('%')?, "100")))?;
    Some((done.parse().ok()?, total.parse().ok()?))
}
