//! One piece of work, through as many jobs as it takes.

use std::{
    fmt, slice,
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{
    commands::{State, setting_behind},
    job::{Answer, Job, News, Order, Ticket},
    queue::{Queue, Status},
};
use crate::{
    model::Diagnostic,
    schedule::cluster::{Allocation, Mishap},
    sys::files,
};

/// How often a job's directory is read. Slurm is asked far less often.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);

pub(super) trait Errand {
    type Done;
    /// Puts in the job's directory whatever the order names there.
    fn order(&self, job: &Job) -> Result<Order>;
    fn show(&self, news: News);
    /// Takes what is worth keeping of a job that will be submitted again.
    fn salvage(&self, _job: &Job) {}
    fn collect(&self, job: &Job, answer: Answer, size: Allocation) -> Result<Self::Done, Mishap>;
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

enum End {
    Answered(Answer),
    Mishap(Mishap),
    /// It gave no answer, and another job would give none either.
    Broken(Diagnostic),
}

struct Watched {
    end: End,
    /// Such as `job 17 on n1`.
    title: String,
    /// Whether we saw it queued or running.
    was_live: bool,
}

impl Queue {
    /// Begins with `adopted`, a job of an earlier coordinator for the same ticket, if there is one.
    pub fn run<E: Errand>(
        &self,
        errand: &E,
        mut ticket: Ticket,
        mut adopted: Option<Job>,
    ) -> Result<E::Done> {
        loop {
            let is_adopted = adopted.is_some();
            let job = adopted.take().map_or_else(|| self.start(errand, &ticket), Ok)?;
            let Watched { end, title, was_live } = self.watch(errand, &job, ticket.size)?;
            // What failed before we came may have been mended since.
            let is_stale = is_adopted && !was_live;
            let outcome = match end {
                End::Answered(answer) if answer.is_success() || !is_stale => {
                    errand.collect(&job, answer, ticket.size).map(Ok).map_err(Some)
                }
                End::Broken(problem) if !is_stale => Ok(Err(problem.into())),
                End::Mishap(mishap) => Err(Some(mishap)),
                End::Answered(_) | End::Broken(_) => Err(None),
            };
            if outcome.is_err() {
                errand.salvage(&job);
            }
            _ = files::remove(&job.dir);
            let mishap = match outcome {
                Ok(done) => return done,
                Err(None) => continue,
                Err(Some(mishap)) => mishap,
            };
            let what = format!("{}: {title} {mishap}", ticket.package);
            ticket.size = self.next_size(&ticket, mishap, &what)?;
            ticket.retries += 1;
            self.events.note(format!("{what}; submitting it again with {}", ticket.size));
        }
    }

    fn next_size(
        &self,
        ticket: &Ticket,
        mishap: Mishap,
        what: &str,
    ) -> Result<Allocation, Diagnostic> {
        let size = ticket.size.after(mishap, self.ceiling).ok_or_else(|| {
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

    fn start(&self, errand: &impl Errand, ticket: &Ticket) -> Result<Job> {
        let job = self.create(&ticket.package)?;
        (errand.order(&job))
            .and_then(|order| job.issue(&order, ticket))
            .and_then(|()| self.submit(&job, ticket.size))
            .inspect_err(|_| _ = files::remove(&job.dir))?;
        errand.show(News::Phase(format!("submitted with {}", ticket.size)));
        Ok(job)
    }

    fn withdraw(&self, job: &Job) -> Result<()> {
        self.cancel(slice::from_ref(job))?;
        files::remove(&job.dir)
    }

    fn watch(&self, errand: &impl Errand, job: &Job, size: Allocation) -> Result<Watched> {
        let since = Instant::now();
        let (mut title, mut was_live) = (String::from("its job"), false);
        let (mut offset, mut shown_reason) = (0, String::from("None"));
        loop {
            // In this order, so that a job which is over has left all that it will.
            let status = self.status(job, since);
            let answer = job.answer()?;
            job.news(&mut offset).into_iter().for_each(|news| errand.show(news));
            let (listed, is_absent) = match status {
                Status::Listed(listed) => (Some(listed), false),
                other => (None, matches!(other, Status::Absent)),
            };
            match listed.as_ref().map(|listed| (listed.id, &listed.state)) {
                Some((id, State::Running(node))) if !node.is_empty() => {
                    title = format!("job {id} on {node}");
                }
                Some((id, _)) if title == "its job" => title = format!("job {id}"),
                _ => {}
            }
            let state = listed.map(|listed| listed.state);
            was_live |= state.as_ref().is_some_and(|state| !state.is_over());
            // Slurm's signal fails a build too, so a failure waits for Slurm's account of it.
            let end = match (answer, state) {
                (Some(answer), _) if answer.is_success() => Some(End::Answered(answer)),
                (_, Some(State::Interrupted(mishap))) => Some(End::Mishap(mishap)),
                (_, Some(State::Stopped(word))) => Some(End::Broken(
                    Diagnostic::error(format!("{title} was stopped from outside ({word})"))
                        .help("run the command again"),
                )),
                (_, Some(State::Queued(_))) if self.is_stopping.load(Ordering::Relaxed) => {
                    self.withdraw(job)?;
                    return Err(Withdrawn.into());
                }
                (_, Some(State::Queued(reason))) if let Some(setting) = setting_behind(&reason) => {
                    self.withdraw(job)?;
                    let problem = Diagnostic::error(format!(
                        "{title}, for {size}, can never start ({reason})"
                    ));
                    return Err(problem.help(format!("lower `{setting}` under [slurm]")).into());
                }
                (_, Some(State::Queued(reason))) => {
                    if reason != shown_reason {
                        errand
                            .show(News::Phase(format!("queued as {title} for {size} ({reason})")));
                        shown_reason = reason;
                    }
                    None
                }
                (_, Some(State::Running(_))) => None,
                (_, None) if !is_absent => None,
                (Some(answer), _) => Some(End::Answered(answer)),
                (None, Some(State::Exited)) => Some(End::Broken(never_answered(job, &title))),
                (None, None) => Some(End::Mishap(Mishap::Vanished)),
            };
            match end {
                Some(end) => return Ok(Watched { end, title, was_live }),
                None => std::thread::sleep(LOOK_INTERVAL),
            }
        }
    }
}

fn never_answered(job: &Job, title: &str) -> Diagnostic {
    let problem = Diagnostic::error(format!("{title} ended without an answer"));
    let Ok(output) = std::fs::read(job.output()) else {
        let dir = job.dir.parent().unwrap_or(&job.dir).display();
        return problem.help(format!("every node must be able to write to {dir}, by that path"));
    };
    let output = String::from_utf8_lossy(&output);
    let lines: Vec<_> = output.lines().collect();
    problem.note("it printed", lines[lines.len().saturating_sub(10)..].join("\n"))
}
