//! gpudist builds a GPU software stack reproducibly. `docs/architecture.md` maps these modules.

#![deny(clippy::print_stdout, clippy::print_stderr)]

mod backport;
mod build;
mod cli;
mod config;
mod exec;
mod export;
mod finish;
mod grants;
mod launcher;
mod model;
mod ops;
mod plan;
mod remake;
mod remote;
mod schedule;
mod slurm;
mod source;
mod spec;
mod store;
mod sys;
mod systems;
mod testing;
mod workspace;

pub use cli::main;
