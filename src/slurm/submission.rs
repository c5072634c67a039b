//! One piece of work, through as many jobs as it takes.

use anyhow::Result;

use super::{
    job::{JobDescription, JobDirectory, JobEvent, JobResult, JobWork},
    queue::SlurmQueue,
    watch::{JobEnd, WatchedJob, watch},
};
use crate::{
    model::Diagnostic,
    schedule::cluster::{Allocation, Interruption},
    sys::files,
};

pub(super) trait Submission {
    type Done;
    /// Puts in the job's directory whatever the work names there.
    fn prepare(&self, job: &JobDirectory) -> Result<JobWork>;
    fn show(&self, event: JobEvent);
    /// Takes what is worth keeping of a job that will be submitted again.
    fn salvage(&self, _job: &JobDirectory) {}
    fn collect(
        &self,
        job: &JobDirectory,
        result: JobResult,
        size: Allocation,
    ) -> Result<Self::Done, Interruption>;
}

impl SlurmQueue {
    /// Begins with `adopted`, a job of an earlier coordinator for the same description, if there is one.
    pub fn run<E: Submission>(
        &self,
        submission: &E,
        mut description: JobDescription,
        mut adopted: Option<JobDirectory>,
    ) -> Result<E::Done> {
        loop {
            let is_adopted = adopted.is_some();
            let job = adopted.take().map_or_else(|| self.start(submission, &description), Ok)?;
            let WatchedJob { end, title, was_live } =
                watch(self, &job, description.size, &|event| submission.show(event))?;
            // What failed before we came may have been mended since.
            let is_stale = is_adopted && !was_live;
            let outcome = match end {
                JobEnd::Answered(result) if result.is_success() || !is_stale => {
                    submission.collect(&job, result, description.size).map(Ok).map_err(Some)
                }
                JobEnd::Broken(problem) if !is_stale => Ok(Err(problem.into())),
                JobEnd::Interrupted(interruption) => Err(Some(interruption)),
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
            let what = format!("{}: {title} {interruption}", description.package);
            description.size = self.next_size(&description, interruption, &what)?;
            description.retries += 1;
            self.events.note(format!("{what}; submitting it again with {}", description.size));
        }
    }

    fn next_size(
        &self,
        description: &JobDescription,
        interruption: Interruption,
        what: &str,
    ) -> Result<Allocation, Diagnostic> {
        let size = description.size.after(interruption, self.ceiling).ok_or_else(|| {
            if !description.size.counts_memory() {
                return Diagnostic::error(format!("{what}, on a cluster where no job can ask for more"))
                    .help("add \"--exclusive\" to `args` under [slurm], or choose a partition with larger nodes");
            }
            Diagnostic::error(format!(
                "{what}, with the {} that a job may have",
                description.size.memory
            ))
            .help("raise `max-memory` under [slurm], or choose a partition with larger nodes")
        })?;
        if description.retries >= self.settings.retries {
            return Err(Diagnostic::error(format!("{what}, and no retry is left"))
                .note("asked for", description.size.to_string())
                .help("run the command again, or raise `retries` under [slurm]"));
        }
        Ok(size)
    }

    fn start(
        &self,
        submission: &impl Submission,
        description: &JobDescription,
    ) -> Result<JobDirectory> {
        let job = self.create(&description.package)?;
        (submission.prepare(&job))
            .and_then(|work| job.write_work(&work, description))
            .and_then(|()| self.submit(&job, description.size))
            .inspect_err(|_| _ = files::remove(&job.dir))?;
        submission.show(JobEvent::Phase(format!("submitted with {}", description.size)));
        Ok(job)
    }
}
