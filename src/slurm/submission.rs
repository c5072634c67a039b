//! One piece of work, through as many jobs as it takes.

use std::{
    fmt, slice,
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{
    commands::{SlurmState, setting_behind},
    job::{JobDescription, JobDirectory, JobEvent, JobResult, JobWork},
    queue::{JobStatus, SlurmQueue},
};
use crate::{
    exec::diagnose,
    model::Diagnostic,
    schedule::cluster::{Allocation, Interruption},
    sys::files,
};

/// How often a job's directory is read. Slurm is asked far less often.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);

pub(super) trait Submission {
    type Done;
    /// Puts in the job's directory whatever the order names there.
    fn order(&self, job: &JobDirectory) -> Result<JobWork>;
    fn show(&self, news: JobEvent);
    /// Takes what is worth keeping of a job that will be submitted again.
    fn salvage(&self, _job: &JobDirectory) {}
    fn collect(
        &self,
        job: &JobDirectory,
        answer: JobResult,
        size: Allocation,
    ) -> Result<Self::Done, Interruption>;
}

/// The job was cancelled before it started, since another package failed.
#[derive(Debug)]
pub struct Withdrawn;

impl fmt::Display for Withdrawn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("its job was cancelled before it started")
    }
}

impl std::error::Error for Withdrawn {}

enum JobEnd {
    Answered(JobResult),
    Mishap(Interruption),
    /// It gave no answer, and another job would give none either.
    Broken(Diagnostic),
}

struct WatchedJob {
    end: JobEnd,
    /// Such as `job 17 on n1`.
    title: String,
    /// Whether we saw it queued or running.
    was_live: bool,
}

impl SlurmQueue {
    /// Begins with `adopted`, a job of an earlier coordinator for the same ticket, if there is one.
    pub fn run<E: Submission>(
        &self,
        submission: &E,
        mut ticket: JobDescription,
        mut adopted: Option<JobDirectory>,
    ) -> Result<E::Done> {
        loop {
            let is_adopted = adopted.is_some();
            let job = adopted.take().map_or_else(|| self.start(submission, &ticket), Ok)?;
            let WatchedJob { end, title, was_live } = self.watch(submission, &job, ticket.size)?;
            // What failed before we came may have been mended since.
            let is_stale = is_adopted && !was_live;
            let outcome = match end {
                JobEnd::Answered(answer) if answer.is_success() || !is_stale => {
                    submission.collect(&job, answer, ticket.size).map(Ok).map_err(Some)
                }
                JobEnd::Broken(problem) if !is_stale => Ok(Err(problem.into())),
                JobEnd::Mishap(interruption) => Err(Some(interruption)),
                JobEnd::Answered(_) | JobEnd::Broken(_) => Err(None),
            };
            if outcome.is_err() {
                submission.salvage(&job);
            }
            _ = files::remove(&job.dir);
            let interruption = match outcome {
                Ok(done) => return done,
                Err(None) => continue,
                Err(Some(interruption)) => interruption,
            };
            let what = format!("{}: {title} {interruption}", ticket.package);
            ticket.size = self.next_size(&ticket, interruption, &what)?;
            ticket.retries += 1;
            self.events.note(format!("{what}; submitting it again with {}", ticket.size));
        }
    }

    fn next_size(
        &self,
        ticket: &JobDescription,
        interruption: Interruption,
        what: &str,
    ) -> Result<Allocation, Diagnostic> {
        let size = ticket.size.after(interruption, self.ceiling).ok_or_else(|| {
            Diagnostic::error(format!(
                "{what}, with the {} that a job may have",
                ticket.size.memory
            ))
            .help("raise `max-memory` under [slurm], or choose a partition with larger nodes")
        })?;
        if ticket.retries >= self.settings.retries {
            return Err(Diagnostic::error(format!("{what}, and no retry is left"))
                .note("asked for", ticket.size.to_string())
                .help("run the command again, or raise `retries` under [slurm]"));
        }
        Ok(size)
    }

    fn start(&self, submission: &impl Submission, ticket: &JobDescription) -> Result<JobDirectory> {
        let job = self.create(&ticket.package)?;
        (submission.order(&job))
            .and_then(|order| job.issue(&order, ticket))
            .and_then(|()| self.submit(&job, ticket.size))
            .inspect_err(|_| _ = files::remove(&job.dir))?;
        submission.show(JobEvent::Phase(format!("submitted with {}", ticket.size)));
        Ok(job)
    }

    fn withdraw(&self, job: &JobDirectory) -> Result<()> {
        self.cancel(slice::from_ref(job))?;
        files::remove(&job.dir)
    }

    fn watch(
        &self,
        submission: &impl Submission,
        job: &JobDirectory,
        size: Allocation,
    ) -> Result<WatchedJob> {
        let since = Instant::now();
        let (mut title, mut was_live) = (String::from("its job"), false);
        let (mut offset, mut shown_reason) = (0, String::from("None"));
        loop {
            // In this order, so that a job which is over has left all that it will.
            let status = self.status(job, since);
            let answer = job.answer()?;
            job.news(&mut offset).into_iter().for_each(|news| submission.show(news));
            let (listed, is_absent) = match status {
                JobStatus::Listed(listed) => (Some(listed), false),
                other => (None, matches!(other, JobStatus::Absent)),
            };
            match listed.as_ref().map(|listed| (listed.id, &listed.state)) {
                Some((id, SlurmState::Running(node))) if !node.is_empty() => {
                    title = format!("job {id} on {node}");
                }
                Some((id, _)) if title == "its job" => title = format!("job {id}"),
                _ => {}
            }
            let state = listed.map(|listed| listed.state);
            was_live |= state.as_ref().is_some_and(|state| !state.is_over());
            // Slurm's signal fails a build too, so a failure waits for Slurm's account of it.
            let end = match (answer, state) {
                (Some(answer), _) if answer.is_success() => Some(JobEnd::Answered(answer)),
                (_, Some(SlurmState::Interrupted(interruption))) => {
                    Some(JobEnd::Mishap(interruption))
                }
                (_, Some(SlurmState::Stopped(word))) => Some(JobEnd::Broken(
                    Diagnostic::error(format!("{title} was stopped from outside ({word})"))
                        .help("run the command again"),
                )),
                (_, Some(SlurmState::Queued(_))) if self.is_stopping.load(Ordering::Relaxed) => {
                    self.withdraw(job)?;
                    return Err(Withdrawn.into());
                }
                (_, Some(SlurmState::Queued(reason)))
                    if let Some(setting) = setting_behind(&reason) =>
                {
                    self.withdraw(job)?;
                    let problem = Diagnostic::error(format!(
                        "{title}, for {size}, can never start ({reason})"
                    ));
                    return Err(problem.help(format!("lower `{setting}` under [slurm]")).into());
                }
                (_, Some(SlurmState::Queued(reason))) => {
                    if reason != shown_reason {
                        submission.show(JobEvent::Phase(format!(
                            "queued as {title} for {size} ({reason})"
                        )));
                        shown_reason = reason;
                    }
                    None
                }
                (_, Some(SlurmState::Running(_))) => None,
                (_, None) if !is_absent => None,
                (Some(answer), _) => Some(JobEnd::Answered(answer)),
                (None, Some(SlurmState::Exited)) => {
                    Some(JobEnd::Broken(never_answered(job, &title)))
                }
                (None, None) => Some(JobEnd::Mishap(Interruption::Vanished)),
            };
            match end {
                Some(end) => return Ok(WatchedJob { end, title, was_live }),
                None => std::thread::sleep(LOOK_INTERVAL),
            }
        }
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
