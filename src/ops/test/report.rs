//! What `test` found.

use serde::Serialize;

use super::{baseline::BaselineComparison, scope::LeftOut};
use crate::testing::{TestResult, TestVerdict};

#[derive(Serialize)]
pub struct TestReport {
    pub tests: Vec<TestResult>,
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    /// The packages that `--skip` left out.
    pub left_out: Vec<LeftOut>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<BaselineComparison>,
}

impl TestReport {
    pub(super) fn new(
        mut tests: Vec<TestResult>,
        left_out: Vec<LeftOut>,
        baseline: Option<BaselineComparison>,
    ) -> Self {
        tests.sort_by(|a, b| a.package.cmp(&b.package));
        let count = |verdict| tests.iter().filter(|test| test.result == verdict).count();
        let [passed, failed, skipped] =
            [TestVerdict::Passed, TestVerdict::Failed, TestVerdict::Skipped].map(count);
        Self { tests, passed, failed, skipped, left_out, baseline }
    }

    pub fn succeeded(&self) -> bool {
        self.baseline.as_ref().map_or(self.failed == 0, |baseline| !baseline.has_regressed())
    }
}
