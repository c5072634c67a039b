//! A job's directory: all that passes between the coordinator and a worker.

use std::{
    io::{Read, Seek, SeekFrom, Write},
    num::NonZero,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    exec::Task,
    launcher::facts::files::FileFacts,
    model::{ByteSize, CompileCounts, Diagnostic, Name, Severity, TreeDigest},
    schedule::cluster::Allocation,
    sys::files,
    testing::{CaseOutput, TestCase},
};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct JobDescription {
    pub package: Name,
    /// Jobs with the same key do the same work.
    pub key: String,
    /// The site's, for sbatch.
    pub arguments: Vec<String>,
    pub size: Allocation,
    /// How many jobs came before this one.
    pub retries: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) enum JobWork {
    Build(Box<BuildWork>),
    Test { case: Box<TestCase>, keep_failed: bool },
}

#[derive(Serialize, Deserialize)]
pub(super) struct BuildWork {
    pub task: Task,
    /// The root and its upstream.
    pub layers: Vec<PathBuf>,
    pub sources: PathBuf,
    pub sandboxed: bool,
    #[serde(default)]
    pub max_silent_seconds: Option<NonZero<u32>>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum JobResult {
    /// The files are in the job's `tree`.
    Built {
        tree: TreeDigest,
        compiles: CompileCounts,
        #[serde(default)]
        host_files: FileFacts,
    },
    Tested(CaseOutput),
    Failed {
        problem: JobDiagnostic,
        compiles: CompileCounts,
        out_of_memory: bool,
    },
}

impl JobResult {
    pub fn is_success(&self) -> bool {
        matches!(self, Self::Built { .. } | Self::Tested(CaseOutput { exit_code: Some(0), .. }))
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum JobEvent {
    Phase(String),
    Auditing,
    Note(String),
    Steps { done: u64, total: u64 },
    Load(NodeLoad),
    Problem(JobDiagnostic),
}

/// What is in use, of the budget.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct NodeLoad {
    pub cores: (usize, usize),
    pub memory: (ByteSize, ByteSize),
}

/// A diagnostic of a build, which points into no spec.
#[derive(Serialize, Deserialize)]
pub(super) struct JobDiagnostic {
    pub severity: Severity,
    pub message: String,
    pub notes: Vec<(String, String)>,
}

impl From<Diagnostic> for JobDiagnostic {
    fn from(Diagnostic { severity, message, notes, .. }: Diagnostic) -> Self {
        Self { severity, message, notes }
    }
}

impl From<JobDiagnostic> for Diagnostic {
    fn from(JobDiagnostic { severity, message, notes }: JobDiagnostic) -> Self {
        Self { notes, ..Self::new(severity, message) }
    }
}

#[derive(Serialize, Deserialize)]
struct StoredJob<T> {
    format: u32,
    content: T,
}

#[derive(Clone)]
pub(super) struct JobDirectory {
    pub dir: PathBuf,
}

impl JobDirectory {
    /// As Slurm lists it.
    pub fn name(&self) -> String {
        self.dir.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The history and the trace of its scheduler.
    pub fn state_dir(&self) -> PathBuf {
        self.dir.join("state")
    }

    pub fn tree(&self) -> PathBuf {
        self.dir.join("tree")
    }

    /// Entries of the compile cache that came from a pack, for the worker.
    pub fn pack(&self) -> PathBuf {
        self.dir.join("pack")
    }

    /// The results of the worker's compiles.
    pub fn compiled(&self) -> PathBuf {
        self.dir.join("compiled")
    }

    /// A build directory that is to be kept.
    pub fn work(&self) -> PathBuf {
        self.dir.join("work")
    }

    /// What the batch script printed.
    pub fn output(&self) -> PathBuf {
        self.dir.join("output")
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        // Opening the directory makes NFS forget that the file was absent.
        _ = std::fs::File::open(&self.dir);
        let stored = files::read_json::<StoredJob<T>>(&self.dir.join(name), FORMAT)?;
        Ok(stored.map(|stored| stored.content))
    }

    fn write(&self, name: &str, content: &impl Serialize) -> Result<()> {
        files::write_json(&self.dir.join(name), &StoredJob { format: FORMAT, content })
    }

    /// A directory with a description may have been submitted.
    pub fn write_work(&self, work: &JobWork, description: &JobDescription) -> Result<()> {
        self.write("order.json", work)?;
        self.write("ticket.json", description)
    }

    pub fn description(&self) -> Result<Option<JobDescription>> {
        self.read("ticket.json")
    }

    pub fn read_work(&self) -> Result<JobWork> {
        self.read("order.json")?.context("the job has been withdrawn")
    }

    pub fn result(&self) -> Result<Option<JobResult>> {
        self.read("answer.json")
    }

    pub fn write_result(&self, result: &JobResult) -> Result<()> {
        self.write("answer.json", result)
    }

    /// The file is closed after each line, since only then does NFS show it to others.
    pub fn append_event(&self, event: &JobEvent) -> Result<()> {
        let mut file =
            fs_err::File::options().create(true).append(true).open(self.dir.join("news"))?;
        Ok(file.write_all((serde_json::to_string(event)? + "\n").as_bytes())?)
    }

    /// The whole lines from `offset` on, which moves past them.
    pub fn read_events(&self, offset: &mut u64) -> Vec<JobEvent> {
        let mut bytes = Vec::new();
        if let Ok(mut file) = std::fs::File::open(self.dir.join("news")) {
            _ = file.seek(SeekFrom::Start(*offset)).and_then(|_| file.read_to_end(&mut bytes));
        }
        let whole = memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1);
        *offset += whole as u64;
        let lines = bytes[..whole].split(|&byte| byte == b'\n');
        lines.filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }
}

/// With its links, and with its times, so that a build directory can be built on.
pub(super) fn copy_dir(from: &Path, to: &Path) -> Result<()> {
    let mut cp = crate::sys::child::command("cp");
    cp.args(["-RPT", "--preserve=timestamps,links", "--"]).args([from, to]);
    crate::sys::child::output(&mut cp).map(drop)
}
