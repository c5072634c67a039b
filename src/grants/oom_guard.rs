//! Stands in for the kernel's out-of-memory kill where that would take the whole build.
//!
//! With `memory.oom.group`, which Kubernetes sets, the kernel kills every process of the cgroup, so
//! nothing is left to retry or to explain. The policy keeps jobs within the budget, but never stops
//! a lone compile, or any other command. So just below the limit we kill the build's
//! largest process, and the build goes on as it does elsewhere after the kernel's kill.

use std::time::{Duration, Instant};

use super::problems;
use crate::{
    model::Events,
    schedule::FASTEST_GROWTH,
    sys::{
        limits::GroupKill,
        parallel,
        processes::{self, Processes},
    },
};

/// How long a killed process may take to give its memory back.
const TIME_TO_FREE: Duration = Duration::from_millis(500);

pub(super) struct OomGuard {
    group: GroupKill,
    /// When we last killed, until that has made room.
    killed: Option<Instant>,
}

impl OomGuard {
    pub fn new(group: GroupKill) -> Self {
        Self { group, killed: None }
    }

    /// Returns the time to the next check.
    pub fn check(&mut self, events: &Events) -> Duration {
        let room = self.group.room().0;
        if room > 0 {
            self.killed = None;
        } else if self.killed.is_none_or(|killed| killed.elapsed() >= TIME_TO_FREE) {
            self.killed = Some(Instant::now());
            self.kill_largest(events);
        }
        Duration::from_millis((room / FASTEST_GROWTH / parallel::cores() as u64).clamp(5, 100))
    }

    fn kill_largest(&self, events: &Events) {
        let ours = Processes::now().descendants(std::process::id() as i32);
        let sizes = ours.into_iter().map(|pid| (processes::memory([pid]).private, pid));
        let Some((held, pid)) = sizes.max() else { return };
        let program = processes::name(pid);
        processes::kill([pid]);
        let GroupKill { setting, limit, .. } = &self.group;
        events.report(problems::killed_before_kernel(&program, held, limit.total, setting));
    }
}
