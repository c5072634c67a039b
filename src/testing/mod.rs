//! Runs the `[[test]]`s of installed packages.
//!
//! A [`TestCase`] is all that one test needs, as data, and a [`TestRunner`] runs one somewhere. The
//! [`Suite`] decides what runs when, and what each run means.

mod local;
mod metrics;
pub mod samples;
mod suite;

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    model::{Advice, Metric, Name},
    store::environment::Environment,
};
pub use local::LocalRunner;
pub use suite::{GpuAccess, Suite};

const BUILD: &str = "(build)";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestCase {
    pub package: Name,
    pub name: String,
    /// For `bash -euo pipefail`.
    pub script: String,
    /// On top of the environment of whoever runs it.
    pub env: Environment,
    pub gpu: bool,
    pub timeout: Duration,
    pub metrics: BTreeMap<String, Metric>,
    pub advice: Vec<Advice>,
}

/// What one run of a case left.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CaseOutput {
    /// As a shell reports it. `None` if the test was stopped at its time limit.
    pub exit_code: Option<u8>,
    pub seconds: f64,
    /// The end of its stdout and stderr.
    pub output: String,
    /// What it wrote to `$METRICS`.
    pub metrics: String,
    /// Its scratch directory, if that was kept.
    pub kept: Option<String>,
}

/// A place to run tests: this machine, or a cluster's nodes.
pub trait TestRunner: Sync {
    /// Blocks until the test and all that it started have ended.
    fn run(&self, case: &TestCase) -> Result<CaseOutput>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TestVerdict {
    Passed,
    Failed,
    Skipped,
}

#[derive(Clone, Debug, Serialize)]
pub struct TestResult {
    pub package: Name,
    pub name: String,
    pub result: TestVerdict,
    /// Why it failed or was skipped.
    pub reason: Option<String>,
    pub seconds: f64,
    pub metrics: BTreeMap<String, f64>,
    pub output: String,
    pub advice: Vec<Advice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<String>,
    /// Whether it was not run because there is no GPU.
    #[serde(skip)]
    pub lacked_gpu: bool,
}

impl TestResult {
    pub fn unrun(package: &Name, name: &str, result: TestVerdict, reason: String) -> Self {
        Self {
            package: package.clone(),
            name: name.into(),
            result,
            reason: Some(reason),
            seconds: 0.0,
            metrics: BTreeMap::new(),
            output: String::new(),
            advice: Vec::new(),
            kept: None,
            lacked_gpu: false,
        }
    }

    /// The failure that stands for the tests of a package that is not installed.
    pub fn unbuilt(package: &Name) -> Self {
        Self::unrun(package, BUILD, TestVerdict::Failed, "it was not built, so no test ran".into())
    }

    pub fn is_build(&self) -> bool {
        self.name == BUILD
    }

    pub fn has_failed(&self) -> bool {
        self.result == TestVerdict::Failed
    }
}
