//! GPU tests, one job each.

use std::{path::Path, sync::Arc};

use anyhow::{Result, anyhow};

use super::{
    job::{JobDescription, JobDirectory, JobEvent, JobResult, JobWork},
    queue::SlurmQueue,
    submission::Submission,
};
use crate::{
    config::SlurmSettings,
    model::{Diagnostic, Events},
    schedule::cluster::{Allocation, Interruption},
    testing::{CaseOutput, TestCase, TestRunner},
};

/// Beyond a test's own limit, which its worker keeps.
const SPARE_MINUTES: u64 = 5;

pub struct GpuTests {
    queue: Arc<SlurmQueue>,
    keep_failed: bool,
    _dir: tempfile::TempDir,
}

impl GpuTests {
    /// The jobs' directories go under `shared_dir`, since the root may be read-only.
    pub fn open(
        shared_dir: &Path,
        settings: &SlurmSettings,
        keep_failed: bool,
        events: Events,
    ) -> Result<Self> {
        let (gpu, mut settings) = (settings.gpu.clone(), settings.clone());
        settings.partition = gpu.partition.or(settings.partition);
        settings.constraint = gpu.constraint;
        settings.args.extend((!gpu.gres.is_empty()).then(|| format!("--gres={}", gpu.gres)));
        settings.args.extend(gpu.args);
        fs_err::create_dir_all(shared_dir)?;
        let dir = tempfile::Builder::new().prefix("tests-").tempdir_in(shared_dir)?;
        let queue = SlurmQueue::open(dir.path().into(), settings, events)?;
        Ok(Self { queue, keep_failed, _dir: dir })
    }

    pub fn max_jobs(&self) -> usize {
        self.queue.settings.max_jobs.get().into()
    }
}

impl TestRunner for GpuTests {
    fn run(&self, case: &TestCase) -> Result<CaseOutput> {
        let gpu = &self.queue.settings.gpu;
        let minutes = case.timeout.as_secs().div_ceil(60) + SPARE_MINUTES;
        let size = Allocation { cores: gpu.cores.get().into(), memory: gpu.memory, minutes };
        let (package, key) = (case.package.clone(), case.name.clone());
        let (arguments, size) = (self.queue.arguments.clone(), size.within(self.queue.ceiling));
        let description = JobDescription { package, key, arguments, size, retries: 0 };
        let ran = self.queue.run(&Testing { tests: self, case }, description, None).flatten();
        // A result has room for one line, and the cause and the fix take more.
        ran.inspect_err(|error| self.queue.events.report(Diagnostic::from_error(error)))
    }
}

struct Testing<'a> {
    tests: &'a GpuTests,
    case: &'a TestCase,
}

impl Submission for Testing<'_> {
    type Done = Result<CaseOutput>;

    fn prepare(&self, _: &JobDirectory) -> Result<JobWork> {
        Ok(JobWork::Test { case: self.case.clone().into(), keep_failed: self.tests.keep_failed })
    }

    fn show(&self, event: JobEvent) {
        if let JobEvent::Phase(phase) = event {
            let TestCase { package, name, .. } = self.case;
            self.tests.queue.events.note(format!("{package} {name}: {phase}"));
        }
    }

    fn collect(
        &self,
        _: &JobDirectory,
        result: JobResult,
        _: Allocation,
    ) -> Result<Result<CaseOutput>, Interruption> {
        Ok(match result {
            JobResult::Tested(ran) => Ok(ran),
            JobResult::Failed { problem, .. } => Err(Diagnostic::from(problem).into()),
            JobResult::Built { .. } => Err(anyhow!("a test was answered as a build")),
        })
    }
}
