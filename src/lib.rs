//! gpudist builds a GPU software stack reproducibly. `docs/architecture.md` maps these modules.

#![deny(clippy::print_stdout, clippy::print_stderr)]

pub mod backport;
pub mod build;
pub mod cli;
pub mod config;
pub mod exec;
pub mod export;
pub mod finish;
pub mod grants;
pub mod launcher;
pub mod model;
pub mod ops;
pub mod plan;
pub mod remote;
pub mod schedule;
pub mod slurm;
pub mod source;
pub mod spec;
pub mod store;
pub mod sys;
pub mod testing;
pub mod workspace;
