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
    commands::{self, QueueEntry},
    job::JobDirectory,
};
use crate::{
    config::SlurmSettings,
    model::{ByteSize, Diagnostic, Events, Name},
    schedule::cluster::Allocation,
    store::RootPath,
    sys::{child, files, interrupt},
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
    is_failing: bool,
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
        if let Err(error) = child::output(trial.args(["--test-only", "--wrap=true"]))
            && !commands::may_pass(&error)
        {
            let problem = Diagnostic::error("Slurm takes no job with these settings")
                .note("arguments", arguments.join(" "))
                .note("cause", error.to_string());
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

    /// Waits while the controller is away or the queue is full.
    pub fn submit(&self, job: &JobDirectory, size: Allocation) -> Result<()> {
        let mut sbatch = commands::sbatch(&self.arguments, &job.name(), size);
        sbatch.args([self.dir.join(SCRIPT), job.dir.clone()]).args(&self.settings.scratch);
        let mut has_said = false;
        loop {
            let submitted = {
                let _listing = self.lock();
                child::output(&mut sbatch)
            };
            let Err(error) = submitted else { return Ok(()) };
            if !commands::may_pass(&error) {
                let problem = Diagnostic::error(format!("Slurm refused a job of {size}"));
                let help = "lower `max-cores`, `max-memory` or `max-minutes` under [slurm]";
                return Err(problem.note("cause", error.to_string()).help(help).into());
            }
            if !std::mem::replace(&mut has_said, true) {
                self.events.note(format!("waiting to submit {}: {error}", job.name()));
            }
            // A request that timed out may have arrived all the same.
            let failed = Instant::now();
            loop {
                std::thread::sleep(self.interval());
                match self.status(job, failed) {
                    JobStatus::Listed(_) => return Ok(()),
                    JobStatus::Absent => break,
                    JobStatus::Unknown => {}
                }
            }
        }
    }

    /// By a listing from after `since`. However many ask, squeue runs once per interval.
    pub fn status(&self, job: &JobDirectory, since: Instant) -> JobStatus {
        let mut listing = self.lock();
        if listing.tried.is_none_or(|tried| tried.elapsed() >= self.interval()) {
            let began = Instant::now();
            match commands::squeue() {
                Ok(jobs) => {
                    *listing = QueueListing { jobs, taken: Some(began), ..QueueListing::default() }
                }
                Err(error) if !std::mem::replace(&mut listing.is_failing, true) => {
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
            |job: &&JobDirectory| job.tree().exists() && matches!(job.answer(), Ok(Some(_)));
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
