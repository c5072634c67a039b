//! Who runs when. Nothing here reads a clock or a process, so the coordinator and the simulator
//! run the same code.

pub mod cluster;
mod demand;
pub mod forecast;
pub mod history;
pub mod policy;
mod queue;
pub mod simulate;
#[cfg(test)]
mod tests;
pub mod trace;
pub mod workload;

pub use crate::model::Capacity;
pub use demand::{Demand, Estimate, FASTEST_GROWTH, JobId, JobKind, Millis};
use demand::{MAX_JOB_MEMORY, MAX_THREADS, MAX_TIME};
