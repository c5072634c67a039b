//! Finds out what a command and its children looked at, and what they wrote.
//!
//! `observer.c` is preloaded into each of them, and writes the [`log`]. [`analysis`] turns that into
//! facts: `lookups` follows each path as the kernel did, and `programs` judges the processes.

pub mod analysis;
pub mod log;
mod lookups;
mod programs;

/// `observer.c`, as build.rs compiled it.
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/observer.so"));
