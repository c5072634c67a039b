//! Our jobs in one directory: submitting them, one squeue for all of them, and cancelling them.

use std::{
    collections::HashMap,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak, atomic::AtomicBool},
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{
    commands::{self, FailedSubmission, QueueEntry, SlurmState},
    job::JobDirectory,
    reasons::SubmitRefusal,
};
use crate::{
    config::SlurmSettings,
    model::{ByteSize, Diagnostic, Events, Name},
    schedule::cluster::Allocation,
    store::RootPath,
    sys::{files, interrupt},
};

const SCRIPT: &str = "job.sh";
const PROGRAM: &str = "gpudist";

pub(super) struct SlurmQueue {
    pub settings: SlurmSettings,
    pub ceiling: Allocation,
    pub events: Events,
    /// For sbatch, from the site's settings.
    pub arguments: Vec<String>,
    /// Once set, jobs that have not started are cancelled.
    pub is_stopping: AtomicBool,
    dir: PathBuf,
    /// Held during every Slurm command, so that nothing is submitted once all is cancelled.
    listing: Mutex<QueueListing>,
}

#[derive(Default)]
struct QueueListing {
    jobs: HashMap<String, QueueEntry>,
    /// When the squeue that gave `jobs` began.
    taken: Option<Instant>,
    tried: Option<Instant>,
    failing_since: Option<Instant>,
    /// When we last submitted a job, which an older listing lacks.
    submitted: Option<Instant>,
}

pub(super) enum JobStatus {
    /// No listing is new enough to say.
    Unknown,
    Listed(QueueEntry),
    Absent,
}

impl SlurmQueue {
    /// Refuses settings with which Slurm would take no job.
    pub fn open(dir: PathBuf, mut settings: SlurmSettings, events: Events) -> Result<Arc<Self>> {
        commands::check_arguments(&settings.args)?;
        commands::require()?;
        settings.partition = settings
            .partition
            .or(std::env::var("SBATCH_PARTITION").ok().filter(|it| !it.is_empty()));
        let (node, minutes) = commands::largest_node(settings.partition.as_deref())?;
        let ceiling = Allocation::ceiling(&settings, node, minutes);
        let SlurmSettings { partition, account, qos, constraint, args, .. } = &settings;
        let named = [
            ("partition", partition),
            ("account", account),
            ("qos", qos),
            ("constraint", constraint),
        ];
        let named =
            named.iter().filter_map(|(flag, it)| Some(format!("--{flag}={}", it.as_ref()?)));
        let arguments: Vec<_> = named.chain(args.iter().cloned()).collect();

        let smallest = Allocation { cores: 1, memory: ByteSize::gib(1), minutes: 10 };
        let mut trial = commands::sbatch(&arguments, PROGRAM, smallest.within(ceiling));
        trial.args(["--test-only", "--wrap=true"]);
        if let Err(FailedSubmission { refusal, printed }) = commands::submit(&mut trial)?
            && refusal == SubmitRefusal::Final
        {
            let problem = Diagnostic::error("Slurm takes no job with these settings")
                .note("arguments", arguments.join(" "))
                .note("cause", printed);
            Err(problem.help("change them under [slurm] or [slurm.gpu] in the config").refuse())?;
        }

        // Nodes may not see this program where it is, and it may be replaced while jobs wait.
        files::write_whole(&dir.join(SCRIPT), include_bytes!("job.sh"))?;
        files::remove(&dir.join(PROGRAM))?;
        fs_err::copy("/proc/self/exe", dir.join(PROGRAM))?;
        let (listing, is_stopping) = Default::default();
        let queue =
            Arc::new(Self { settings, ceiling, events, arguments, is_stopping, dir, listing });
        cancel_on_ctrl_c(&queue)?;
        Ok(queue)
    }

    fn lock(&self) -> MutexGuard<'_, QueueListing> {
        self.listing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn interval(&self) -> Duration {
        Duration::from_secs(self.settings.poll_seconds.get().into())
    }

    /// Every job that has a directory here.
    pub fn jobs(&self) -> Vec<JobDirectory> {
        let entries = std::fs::read_dir(&self.dir).into_iter().flatten().flatten();
        let dirs = entries.map(|entry| entry.path()).filter(|dir| RootPath::Slurm.is_ours(dir));
        dirs.map(|dir| JobDirectory { dir }).collect()
    }

    /// An empty job. The random end of its name is what makes it ours.
    pub fn create(&self, package: &Name) -> Result<JobDirectory> {
        let dir = (tempfile::Builder::new().prefix(&format!("gpudist-{package}-")).rand_bytes(10))
            .permissions(std::fs::Permissions::from_mode(0o755))
            .tempdir_in(&self.dir)?
            .keep();
        let (program, own) = (self.dir.join(PROGRAM), dir.join(PROGRAM));
        if std::fs::hard_link(&program, &own).is_err() {
            fs_err::copy(program, own)?;
        }
        Ok(JobDirectory { dir })
    }

    /// Waits while the controller is away or the queue is full. That lasts for `stall-seconds` at
    /// most, not counting the time in which jobs of ours fill the queue: they will end.
    pub fn submit(&self, job: &JobDirectory, size: Allocation) -> Result<()> {
        let mut sbatch = commands::sbatch(&self.arguments, &job.name(), size);
        sbatch.args([self.dir.join(SCRIPT), job.dir.clone()]).args(&self.settings.scratch);
        let (mut stalled_since, mut has_waited) = (Instant::now(), false);
        loop {
            let (submitted, user_had_no_job) = {
                let mut listing = self.lock();
                let user_had_no_job = has_waited
                    && listing.submitted < listing.taken
                    && listing.jobs.values().all(|job| job.state.is_over());
                let submitted = commands::submit(&mut sbatch)?;
                if submitted.is_ok() {
                    listing.submitted = Some(Instant::now());
                }
                (submitted, user_had_no_job)
            };
            let Err(FailedSubmission { refusal, printed }) = submitted else { return Ok(()) };
            let fail = |message: String, help: &str| {
                Err(Diagnostic::error(message).note("cause", &printed).help(help).into())
            };
            match refusal {
                SubmitRefusal::Final => {
                    let help = "lower `max-cores`, `max-memory` or `max-minutes` under [slurm]";
                    return fail(format!("Slurm refused a job of {size}"), help);
                }
                SubmitRefusal::UserLimit if user_had_no_job => {
                    let message =
                        "Slurm lets you submit no job, although you have none in the queue";
                    return fail(
                        message.into(),
                        "set `account` or `qos` under [slurm] to one that you may use",
                    );
                }
                SubmitRefusal::UserLimit | SubmitRefusal::Busy => {}
            }
            if !std::mem::replace(&mut has_waited, true) {
                self.events.note(format!("waiting to submit {}: {printed}", job.name()));
            }
            // A request that timed out may have arrived all the same.
            let failed = Instant::now();
            loop {
                std::thread::sleep(self.interval());
                let status = self.status(job, failed);
                match status {
                    JobStatus::Listed(_) => return Ok(()),
                    JobStatus::Absent if self.has_live_job() => stalled_since = Instant::now(),
                    JobStatus::Absent | JobStatus::Unknown => {}
                }
                if stalled_since.elapsed() >= self.stall_limit() {
                    let limit = humantime::format_duration(self.stall_limit());
                    let help = "check `account` under [slurm], or raise `stall-seconds` there to wait longer";
                    return fail(format!("Slurm has taken no job for {limit}"), help);
                }
                if matches!(status, JobStatus::Absent) {
                    break;
                }
            }
        }
    }

    pub fn stall_limit(&self) -> Duration {
        Duration::from_secs(self.settings.stall_seconds.get().into())
    }

    /// By the last listing: whether one of our jobs is queued or running.
    fn has_live_job(&self) -> bool {
        let (ours, listing) = (self.jobs(), self.lock());
        ours.iter().filter_map(|job| listing.jobs.get(&job.name())).any(|job| !job.state.is_over())
    }

    /// By the last listing: whether any job of this user is running.
    pub fn user_runs_jobs(&self) -> bool {
        self.lock().jobs.values().any(|job| matches!(job.state, SlurmState::Running(_)))
    }

    /// How long squeue has failed without a break.
    pub fn unanswered_for(&self) -> Duration {
        self.lock().failing_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// By a listing from after `since`. However many ask, squeue runs once per interval.
    pub fn status(&self, job: &JobDirectory, since: Instant) -> JobStatus {
        let mut listing = self.lock();
        if listing.tried.is_none_or(|tried| tried.elapsed() >= self.interval()) {
            let began = Instant::now();
            match commands::squeue() {
                Ok(jobs) => {
                    (listing.jobs, listing.taken, listing.failing_since) = (jobs, Some(began), None)
                }
                Err(error) if listing.failing_since.is_none() => {
                    listing.failing_since = Some(began);
                    self.events.note(format!("waiting for Slurm to answer: {error}"));
                }
                Err(_) => {}
            }
            listing.tried = Some(Instant::now());
        }
        match listing.jobs.get(&job.name()) {
            _ if listing.taken < Some(since) => JobStatus::Unknown,
            Some(listed) => JobStatus::Listed(listed.clone()),
            None => JobStatus::Absent,
        }
    }

    /// Cancels those of `jobs` that are not over, and says how many that was.
    pub fn cancel(&self, jobs: &[JobDirectory]) -> Result<usize> {
        let listed = commands::squeue()?;
        let ours = jobs.iter().filter_map(|job| listed.get(&job.name()));
        let ids: Vec<_> = ours.filter(|it| !it.state.is_over()).map(|it| it.id).collect();
        commands::scancel(&ids)?;
        Ok(ids.len())
    }

    /// Cancels every job, and keeps only finished trees. All else waits while the guard lives.
    fn abandon(&self) -> MutexGuard<'_, QueueListing> {
        let listing = self.lock();
        let jobs = self.jobs();
        match self.cancel(&jobs) {
            Ok(1) => self.events.note("interrupted: cancelled 1 Slurm job"),
            Ok(count) => self.events.note(format!("interrupted: cancelled {count} Slurm jobs")),
            Err(error) => self.events.note(format!("interrupted, and cannot cancel: {error}")),
        }
        let has_tree =
            |job: &&JobDirectory| job.tree().exists() && matches!(job.result(), Ok(Some(_)));
        jobs.iter().filter(|job| !has_tree(job)).for_each(|job| _ = files::remove(&job.dir));
        self.tidy();
        listing
    }

    fn tidy(&self) {
        _ = [SCRIPT, PROGRAM].map(|name| std::fs::remove_file(self.dir.join(name)));
        _ = std::fs::remove_dir(&self.dir);
    }
}

/// Any other end, such as a dropped connection, leaves the jobs to be adopted.
fn cancel_on_ctrl_c(queue: &Arc<SlurmQueue>) -> Result<()> {
    /// A signal handler lasts as long as the process, so one serves every queue.
    static QUEUES: Mutex<Vec<Weak<SlurmQueue>>> = Mutex::new(Vec::new());
    let lock = || QUEUES.lock().unwrap_or_else(PoisonError::into_inner);
    let mut queues = lock();
    if queues.is_empty() {
        interrupt::on_ctrl_c(move || {
            let known = lock();
            let open: Vec<_> = known.iter().filter_map(Weak::upgrade).collect();
            let _halted: Vec<_> = open.iter().map(|queue| queue.abandon()).collect();
            interrupt::die();
        })?;
    }
    queues.push(Arc::downgrade(queue));
    Ok(())
}

impl Drop for SlurmQueue {
    fn drop(&mut self) {
        self.tidy();
    }
}
