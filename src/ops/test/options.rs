//! What `test` is asked for.

use std::time::Duration;

use crate::{build::BuildOptions, testing::TestResult};

pub struct TestOptions<'a> {
    /// Whether all that the targets need is tested too.
    pub deps: bool,
    /// What the names of the tests to run must hold.
    pub name: Option<&'a str>,
    /// The packages to leave out, with their dependents.
    pub skip: &'a [String],
    pub require_gpu: bool,
    /// For tests that state none.
    pub timeout: Duration,
    pub keep: bool,
    pub baseline: Option<&'a str>,
    pub repeats: usize,
    /// Where it builds on Slurm, GPU tests go there too.
    pub build: BuildOptions<'a>,
    /// Gets each of the work tree's results as it comes.
    pub finished: &'a (dyn Fn(&TestResult) + Sync),
}
