//! What the launcher, the scheduler and the reports all say about compiles.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompileCounts {
    /// Source files compiled, once each. Configure probes are left out.
    pub run: u64,
    /// Source files that the compile cache served.
    pub cached: u64,
    /// Attempts that were killed and queued again.
    pub retried: u64,
}

impl AddAssign for CompileCounts {
    fn add_assign(&mut self, more: Self) {
        self.run += more.run;
        self.cached += more.cached;
        self.retried += more.retried;
    }
}

/// How one attempt at a compile or link ended, as far as its launcher can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobExit {
    Success,
    Error,
    /// The compiler, or one of its stages, died of SIGKILL.
    Killed,
}
