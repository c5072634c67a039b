//! Builds and GPU tests as Slurm jobs.
//!
//! A job is a directory that both ends see, and Slurm knows it by that directory's name. The
//! coordinator writes the work there and submits it. The worker, which is a copy of this program,
//! works on its node's scratch disk, appends events as it goes, and renames its result into place
//! last. No socket or lock crosses nodes, so a new coordinator can take over from the directories.

mod builds;
mod commands;
mod gpu_tests;
mod job;
mod loads;
mod queue;
mod reasons;
mod sizing;
mod submission;
mod watch;
pub mod worker;

pub use builds::{SharedSetup, SlurmExecutor};
pub use gpu_tests::GpuTests;
pub use loads::NodeLoads;
pub use watch::Withdrawn;
