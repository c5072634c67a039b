use std::{num::NonZero, path::PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::ByteSize;

/// How builds and tests are submitted to Slurm.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct SlurmSettings {
    pub partition: Option<String>,
    pub account: Option<String>,
    pub qos: Option<String>,
    /// The features that a node must have.
    pub constraint: Option<String>,
    /// More arguments for sbatch.
    pub args: Vec<String>,
    /// A directory on each node's own disk. By default the job's `SLURM_TMPDIR` or `TMPDIR`.
    pub scratch: Option<PathBuf>,
    /// A package that history expects to take less than this, on one core, gets no job.
    pub local_seconds: u32,
    /// How many jobs are queued or running at once.
    pub max_jobs: NonZero<u16>,
    /// The most that one job asks for, unless the partition's largest node has less.
    pub max_cores: NonZero<u16>,
    /// By default nine tenths of the partition's largest node.
    pub max_memory: Option<ByteSize>,
    /// By default the partition's limit.
    pub max_minutes: Option<NonZero<u32>>,
    /// What a package with no history asks for.
    pub first_cores: NonZero<u16>,
    /// By default 2 GiB per core, or more if the spec's `[resources]` say so.
    pub first_memory: Option<ByteSize>,
    pub first_minutes: NonZero<u32>,
    /// How often a job that the cluster ended is submitted again.
    pub retries: u32,
    /// The time between two calls of squeue.
    pub poll_seconds: NonZero<u32>,
    /// How long to wait for a controller that is away, a queue that others have filled, or a job
    /// that only a person can release.
    pub stall_seconds: NonZero<u32>,
    /// How long one job may wait in the queue, for any reason.
    pub queue_seconds: NonZero<u32>,
    pub gpu: SlurmGpuSettings,
}

/// The jobs of GPU tests. They share the account, QOS and limits of builds.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct SlurmGpuSettings {
    /// By default that of builds.
    pub partition: Option<String>,
    pub gres: String,
    pub constraint: Option<String>,
    /// More arguments for sbatch, after those of builds.
    pub args: Vec<String>,
    pub cores: NonZero<u16>,
    pub memory: ByteSize,
}

impl Default for SlurmSettings {
    fn default() -> Self {
        Self {
            partition: None,
            account: None,
            qos: None,
            constraint: None,
            args: Vec::new(),
            scratch: None,
            local_seconds: 30,
            max_jobs: const { NonZero::new(100).unwrap() },
            max_cores: const { NonZero::new(64).unwrap() },
            max_memory: None,
            max_minutes: None,
            first_cores: const { NonZero::new(8).unwrap() },
            first_memory: None,
            first_minutes: const { NonZero::new(240).unwrap() },
            retries: 5,
            poll_seconds: const { NonZero::new(10).unwrap() },
            stall_seconds: const { NonZero::new(60 * 60).unwrap() },
            queue_seconds: const { NonZero::new(7 * 24 * 60 * 60).unwrap() },
            gpu: SlurmGpuSettings::default(),
        }
    }
}

impl Default for SlurmGpuSettings {
    fn default() -> Self {
        Self {
            partition: None,
            gres: "gpu:1".into(),
            constraint: None,
            args: Vec::new(),
            cores: const { NonZero::new(2).unwrap() },
            memory: ByteSize::gib(8),
        }
    }
}
