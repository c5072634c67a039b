//! Measures the running jobs' processes for the policy, and kills those that it stops.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use super::{shared::ServerShared, state::ServerState};
use crate::{
    model::ByteSize,
    schedule::{JobId, Millis, trace::Sample},
    sys::{
        limits::{self, Budget},
        processes::{self, Processes},
    },
};

/// What waits outnumbers what runs and hardly changes, so it is measured only this often.
const FULL_INTERVAL: Millis = 500;
/// A job is idle until it has used this much CPU time. A loop that polls for a file uses less in
/// the time that the policy takes for a stall.
const BUSY_CPU: Millis = 1500;

#[derive(Default)]
pub(super) struct Sampler {
    sampled: Millis,
    fully_sampled: Millis,
    /// What the build's other processes hold: build tools, and those that wait for a grant.
    tools: ByteSize,
    /// What others on the machine have taken from the budget since the start.
    lost: ByteSize,
}

/// The running jobs of one moment.
struct JobProcesses {
    attempts: Vec<SampledAttempt>,
    launchers: HashSet<i32>,
    commands: HashSet<i32>,
}

struct SampledAttempt {
    id: JobId,
    pid: i32,
    start: Millis,
    runs_compiler: bool,
    holds_cores: bool,
}

struct Measurement {
    pids: Vec<i32>,
    memory: ByteSize,
    /// Only in a full sample.
    cpu: Option<Millis>,
}

impl JobProcesses {
    fn of(state: &ServerState) -> Self {
        let attempts = state.jobs.iter().filter_map(|(&id, job)| {
            let (start, runs_compiler) = (job.running.as_ref()?.start, job.kind.runs_compiler());
            let holds_cores = runs_compiler || state.policy.holds_cores(id);
            Some(SampledAttempt { id, pid: job.pid, start, runs_compiler, holds_cores })
        });
        let attempts: Vec<_> = attempts.collect();
        let pids = |runs_compiler: bool| {
            attempts
                .iter()
                .filter(|it| it.runs_compiler == runs_compiler)
                .map(|it| it.pid)
                .collect()
        };
        Self { launchers: pids(true), commands: pids(false), attempts }
    }

    /// A compile has all that is below its launcher. A command has what is in no job below it.
    fn members(&self, attempt: &SampledAttempt, tree: &Processes) -> Vec<i32> {
        if attempt.runs_compiler {
            return tree.descendants(attempt.pid);
        }
        let (mut found, mut next) = (vec![attempt.pid], 0);
        while let Some(&pid) = found.get(next) {
            if !self.launchers.contains(&pid) {
                found.extend(
                    tree.children(pid).into_iter().filter(|it| !self.commands.contains(it)),
                );
            }
            next += 1;
        }
        found
    }

    fn measure(&self, attempt: &SampledAttempt, tree: &Processes, is_full: bool) -> Measurement {
        let pids = self.members(attempt, tree);
        let memory = processes::memory(pids.iter().copied());
        // A command may be many small programs, which share their libraries.
        let memory = if attempt.runs_compiler { memory.resident } else { memory.private };
        let cpu = is_full.then(|| pids.iter().copied().filter_map(processes::cpu_millis).sum());
        Measurement { pids, memory, cpu }
    }
}

impl Sampler {
    /// Returns the time to the next sample.
    pub fn sample_if_due(&mut self, shared: &ServerShared) -> Duration {
        let interval = {
            let policy = &shared.lock().policy;
            if policy.is_idle() { FULL_INTERVAL } else { policy.next_sample_in(shared.now()) }
        };
        let wait = (self.sampled + interval).saturating_sub(shared.now());
        if wait == 0 {
            self.sample(shared);
        }
        Duration::from_millis(wait)
    }

    fn sample(&mut self, shared: &ServerShared) {
        let is_full = shared.now() >= self.fully_sampled + FULL_INTERVAL;
        let (jobs, tree) = (JobProcesses::of(&shared.lock()), Processes::now());
        let due = jobs.attempts.iter().filter(|attempt| is_full || attempt.holds_cores);
        let mut measured: HashMap<_, _> =
            due.map(|attempt| (attempt.id, jobs.measure(attempt, &tree, is_full))).collect();
        if is_full {
            let in_jobs = ByteSize(measured.values().map(|it| it.memory.0).sum());
            self.measure_overhead(shared, &tree, in_jobs);
            end_abandoned_commands(shared, &jobs);
        }

        let state = &mut *shared.lock();
        let now = shared.now();
        self.sampled = now;
        for attempt in &jobs.attempts {
            let Some(measurement) = measured.get(&attempt.id) else { continue };
            let running = state.jobs.get_mut(&attempt.id).and_then(|job| job.running.as_mut());
            let Some(running) = running.filter(|running| running.start == attempt.start) else {
                // That attempt has ended since.
                measured.remove(&attempt.id);
                continue;
            };
            running.peak = running.peak.max(measurement.memory);
            let Some(cpu) = measurement.cpu else { continue };
            running.cpu = running.cpu.max(cpu);
            if !attempt.holds_cores || running.cpu >= running.cpu_when_busy + BUSY_CPU {
                (running.busy, running.cpu_when_busy) = (now, running.cpu);
            }
            state.policy.note_idle(attempt.id, now.saturating_sub(running.busy));
        }
        let resident = |id| measured.get(&id).map(|it| it.memory);
        for id in state.policy.observe(resident, self.tools.max(self.lost), now) {
            if let Some(running) = state.jobs.get_mut(&id).and_then(|job| job.running.as_mut()) {
                running.is_stopping = true;
            }
        }
        // Again at each sample, for a compiler that had not started yet or was just forking.
        // Under the lock, so that no kill can reach the job's next attempt.
        for (id, measurement) in measured {
            if state.jobs[&id].running.as_ref().is_some_and(|running| running.is_stopping) {
                processes::kill(measurement.pids);
            }
        }
        let used = ByteSize(state.policy.resident() + self.tools.0);
        state.trace.sample(Sample { at: now, used, reserved: state.policy.reserved(now) });
        state.admit(now);
    }

    fn measure_overhead(&mut self, shared: &ServerShared, tree: &Processes, in_jobs: ByteSize) {
        let everything = tree.descendants(std::process::id() as i32);
        // Read after the walk, so that a compiler which started during it is not taken for a tool.
        let jobs = JobProcesses::of(&shared.lock());
        let members: HashSet<_> =
            jobs.attempts.iter().flat_map(|it| jobs.members(it, tree)).collect();
        let tools = everything.into_iter().filter(|pid| !members.contains(pid));
        self.tools = processes::memory(tools).private;
        self.lost = lost_to_others(&shared.budget, in_jobs);
        self.fully_sampled = shared.now();
    }
}

/// Ends the commands whose connection is kept open only by a daemon that they left behind.
fn end_abandoned_commands(shared: &ServerShared, jobs: &JobProcesses) {
    for command in jobs.attempts.iter().filter(|it| !it.runs_compiler && it.holds_cores) {
        if processes::parent(command.pid).is_none() {
            shared.lock().hang_up(command.id, shared.now());
        }
    }
}

/// How much of a detected budget is neither free nor held by `jobs`, once half the margin is gone.
fn lost_to_others(budget: &Budget, jobs: ByteSize) -> ByteSize {
    let Some(at_start) = &budget.memory_from else { return ByteSize(0) };
    let within_reach = limits::tightest_memory().free().0 + jobs.0;
    ByteSize((budget.memory.0 + at_start.margin().0 / 2).saturating_sub(within_reach))
}
