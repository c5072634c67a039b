//! Follows one job to its end. Every wait here has a limit.

use std::{
    fmt, slice,
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use humantime::format_duration;

use super::{
    commands::SlurmState,
    job::{JobDirectory, JobEvent, JobResult},
    queue::{JobStatus, SlurmQueue},
    reasons::{self, QueueOutlook},
};
use crate::{
    exec::diagnose,
    model::Diagnostic,
    schedule::cluster::{Allocation, Interruption},
    sys::files,
};

/// How often a job's directory is read. Slurm is asked far less often.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);

/// The job was cancelled before it started, since another package failed.
#[derive(Debug)]
pub struct Withdrawn;

impl fmt::Display for Withdrawn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("its job was cancelled before it started")
    }
}

impl std::error::Error for Withdrawn {}

pub(super) enum JobEnd {
    Answered(JobResult),
    Interrupted(Interruption),
    /// It left no result, and another job would leave none either.
    Broken(Diagnostic),
}

pub(super) struct WatchedJob {
    pub end: JobEnd,
    /// Such as `job 17 on n1`.
    pub title: String,
    /// Whether we saw it queued or running.
    pub was_live: bool,
}

struct JobWatcher<'a> {
    queue: &'a SlurmQueue,
    job: &'a JobDirectory,
    size: Allocation,
    show: &'a dyn Fn(JobEvent),
    id: Option<u64>,
    node: Option<String>,
    began: Instant,
    /// When the worker last wrote an event.
    last_heard: Instant,
    /// When it was last queued for a reason that other jobs would end.
    last_moving: Instant,
    shown_reason: String,
}

/// Shows the job's events until it is over. After an error it is cancelled, unless Slurm is away.
pub(super) fn watch(
    queue: &SlurmQueue,
    job: &JobDirectory,
    size: Allocation,
    show: &dyn Fn(JobEvent),
) -> Result<WatchedJob> {
    let began = Instant::now();
    let mut watcher = JobWatcher {
        queue,
        job,
        size,
        show,
        id: None,
        node: None,
        began,
        last_heard: began,
        last_moving: began,
        // Slurm's word for a job that it has not looked at yet.
        shown_reason: "None".into(),
    };
    let (mut offset, mut was_live) = (0, false);
    loop {
        // In this order, so that a job which is over has left all that it will.
        let status = queue.status(job, began);
        let result = job.result()?;
        for event in job.read_events(&mut offset) {
            watcher.last_heard = Instant::now();
            show(event);
        }
        if let JobStatus::Listed(listed) = &status {
            watcher.id = Some(listed.id);
            was_live |= !listed.state.is_over();
            if let SlurmState::Running(node) = &listed.state
                && !node.is_empty()
            {
                watcher.node = Some(node.clone());
            }
        }
        match watcher.end(status, result)? {
            Some(end) => return Ok(WatchedJob { end, title: watcher.title(), was_live }),
            None => std::thread::sleep(LOOK_INTERVAL),
        }
    }
}

impl JobWatcher<'_> {
    fn title(&self) -> String {
        match (self.id, &self.node) {
            (Some(id), Some(node)) => format!("job {id} on {node}"),
            (Some(id), None) => format!("job {id}"),
            (None, _) => "its job".into(),
        }
    }

    /// `None` while the job is worth waiting for.
    fn end(&mut self, status: JobStatus, result: Option<JobResult>) -> Result<Option<JobEnd>> {
        // Slurm's signal fails a build too, so a failure waits for Slurm's account of it.
        if result.as_ref().is_some_and(JobResult::is_success) {
            return Ok(result.map(JobEnd::Answered));
        }
        let state = match status {
            JobStatus::Unknown => return self.wait_for_slurm().map(|()| None),
            JobStatus::Listed(listed) => Some(listed.state),
            JobStatus::Absent => None,
        };
        Ok(Some(match (state, result) {
            (Some(SlurmState::Queued(reason)), _) => {
                return self.wait_in_queue(reason).map(|()| None);
            }
            (Some(SlurmState::Running(_)), _) => return self.wait_for_end().map(|()| None),
            (Some(SlurmState::Interrupted(interruption)), _) => JobEnd::Interrupted(interruption),
            (Some(SlurmState::Stopped(word)), _) => JobEnd::Broken(
                Diagnostic::error(format!("{} was stopped from outside ({word})", self.title()))
                    .help("run the command again"),
            ),
            (Some(SlurmState::Exited) | None, Some(result)) => JobEnd::Answered(result),
            (Some(SlurmState::Exited), None) => {
                JobEnd::Broken(never_answered(self.job, &self.title()))
            }
            (None, None) => JobEnd::Interrupted(Interruption::Vanished),
        }))
    }

    /// A job that still writes events needs no controller. One that we give up on may be running,
    /// so it is left for the next build to adopt.
    fn wait_for_slurm(&self) -> Result<()> {
        let limit = self.queue.stall_limit();
        if self.queue.unanswered_for().min(self.last_heard.elapsed()) >= limit {
            let message = format!(
                "Slurm has not answered for {}, and {} has not been heard from",
                format_duration(limit),
                self.title()
            );
            bail!(Diagnostic::error(message).help("run the command again when `squeue` works"));
        }
        Ok(())
    }

    fn wait_in_queue(&mut self, reason: String) -> Result<()> {
        self.wait_for_slurm()?;
        if self.queue.is_stopping.load(Ordering::Relaxed) {
            return self.withdraw(Withdrawn.into());
        }
        let (title, size) = (self.title(), self.size);
        let give_up = |limit: Duration, setting: &str| {
            let message = format!(
                "{title}, for {size}, has not started in {} ({reason})",
                format_duration(limit)
            );
            Diagnostic::error(message)
                .help(format!("mend that cause, or raise `{setting}` under [slurm] to wait longer"))
        };
        // The reason is about one partition, and the job may yet start in another.
        let has_one_partition =
            self.queue.settings.partition.as_ref().is_none_or(|list| !list.contains(','));
        match reasons::outlook(&reason, self.queue.user_runs_jobs()) {
            QueueOutlook::Moving => self.last_moving = Instant::now(),
            QueueOutlook::Never(help) if has_one_partition => {
                let message = format!("{title}, for {size}, can never start ({reason})");
                return self.withdraw(Diagnostic::error(message).help(help).into());
            }
            _ if self.last_moving.elapsed() >= self.queue.stall_limit() => {
                return self.withdraw(give_up(self.queue.stall_limit(), "stall-seconds").into());
            }
            QueueOutlook::Never(_) | QueueOutlook::Stalled => {}
        }
        if self.began.elapsed() >= self.queue_limit() {
            return self.withdraw(give_up(self.queue_limit(), "queue-seconds").into());
        }
        if reason != self.shown_reason {
            (self.show)(JobEvent::Phase(format!("queued as {title} for {size} ({reason})")));
            self.shown_reason = reason;
        }
        Ok(())
    }

    /// Slurm ends a job at its time limit, but not one that is suspended or stuck in its epilog.
    fn wait_for_end(&self) -> Result<()> {
        self.wait_for_slurm()?;
        let limit = self.queue_limit()
            + Duration::from_secs(self.size.minutes * 60)
            + self.queue.stall_limit();
        if self.began.elapsed() >= limit {
            let message = format!(
                "{} has not ended in {}, long past its time limit",
                self.title(),
                format_duration(limit)
            );
            return self.withdraw(Diagnostic::error(message).help("run the command again").into());
        }
        Ok(())
    }

    fn queue_limit(&self) -> Duration {
        Duration::from_secs(self.queue.settings.queue_seconds.get().into())
    }

    /// Cancels the job, and fails with `cause`.
    fn withdraw(&self, cause: anyhow::Error) -> Result<()> {
        self.queue.cancel(slice::from_ref(self.job))?;
        files::remove(&self.job.dir)?;
        Err(cause)
    }
}

fn never_answered(job: &JobDirectory, title: &str) -> Diagnostic {
    let problem = Diagnostic::error(format!("{title} ended without an answer"));
    let Ok(output) = diagnose::end_of(&job.output(), 4096) else {
        let dir = job.dir.parent().unwrap_or(&job.dir).display();
        return problem.help(format!("every node must be able to write to {dir}, by that path"));
    };
    let output = String::from_utf8_lossy(&output);
    let lines: Vec<_> = output.lines().collect();
    problem.note("it printed", lines[lines.len().saturating_sub(10)..].join("\n"))
}
