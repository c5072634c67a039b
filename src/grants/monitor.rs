//! The grant server's periodic work, each on a thread: sampling memory, showing the load, saving
//! history, and keeping ahead of the kernel's kill.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::{oom_guard::OomGuard, shared::ServerShared};
use crate::{
    model::{ByteSize, Event},
    schedule::{JobId, Millis, simulate::simulate, trace::Sample},
    sys::{
        limits::{self, Budget},
        panics,
        processes::{self, Processes},
    },
};

/// Waiting launchers outnumber running ones and hardly change, so they are measured less often.
const OVERHEAD_INTERVAL: Millis = 500;
const LOAD_INTERVAL: Duration = Duration::from_millis(250);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(3);

/// The threads end when this is dropped.
#[derive(Default)]
pub(super) struct Monitors {
    threads: Vec<JoinHandle<()>>,
    has_ended: Arc<AtomicBool>,
}

impl Monitors {
    pub fn start(shared: &Arc<ServerShared>) -> Self {
        let mut monitors = Self::default();
        let (mut sampler, mut load) = (Sampler::default(), LoadDisplay::default());
        let thread = monitors.repeat(shared, move |shared| sampler.sample_if_due(shared));
        shared.sampler.get_or_init(|| thread);
        monitors.repeat(shared, move |shared| load.show(shared));
        monitors.repeat(shared, checkpoint);
        if let Some(mut guard) = shared.budget.group_kill.clone().map(OomGuard::new) {
            monitors.repeat(shared, move |shared| guard.check(&shared.events));
        }
        monitors
    }

    /// Calls `work` again after each pause that it returns, or as soon as its thread is unparked.
    fn repeat(
        &mut self,
        shared: &Arc<ServerShared>,
        mut work: impl FnMut(&ServerShared) -> Duration + Send + 'static,
    ) -> thread::Thread {
        let (shared, has_ended) = (shared.clone(), self.has_ended.clone());
        let handle = thread::spawn(move || {
            panics::test_point("monitor");
            while !has_ended.load(Ordering::SeqCst) {
                let pause = work(&shared);
                // `work` may have waited on something, and so used up the last unpark.
                if !has_ended.load(Ordering::SeqCst) {
                    thread::park_timeout(pause);
                }
            }
        });
        let thread = handle.thread().clone();
        self.threads.push(handle);
        thread
    }
}

impl Drop for Monitors {
    fn drop(&mut self) {
        self.has_ended.store(true, Ordering::SeqCst);
        for handle in self.threads.drain(..) {
            handle.thread().unpark();
            _ = handle.join();
        }
    }
}

#[derive(Default)]
struct Sampler {
    sampled: Millis,
    overhead_sampled: Millis,
    /// What the build's other processes hold: build tools, generators, waiting launchers.
    tools: ByteSize,
    /// What others on the machine have taken from the budget since the start.
    lost: ByteSize,
}

impl Sampler {
    /// Returns the time to the next sample.
    fn sample_if_due(&mut self, shared: &ServerShared) -> Duration {
        let interval = {
            let policy = &shared.lock().policy;
            if policy.is_idle() { OVERHEAD_INTERVAL } else { policy.next_sample_in() }
        };
        let wait = (self.sampled + interval).saturating_sub(shared.now());
        if wait == 0 {
            self.sample(shared);
        }
        Duration::from_millis(wait)
    }

    fn sample(&mut self, shared: &ServerShared) {
        let attempts: Vec<(JobId, i32, Millis)> = (shared.lock().jobs.iter())
            .filter_map(|(id, job)| Some((*id, job.launcher, job.running.as_ref()?.start)))
            .collect();
        let tree = Processes::now();
        let (mut members, mut resident) = (HashMap::new(), HashMap::new());
        for &(id, launcher, _) in &attempts {
            let pids = tree.descendants(launcher);
            resident.insert(id, processes::memory(pids.iter().copied()).resident);
            members.insert(id, pids);
        }
        let jobs = ByteSize(resident.values().map(|memory| memory.0).sum());
        if shared.now() >= self.overhead_sampled + OVERHEAD_INTERVAL {
            self.measure_overhead(shared, &tree, jobs);
        }

        let state = &mut *shared.lock();
        let now = shared.now();
        self.sampled = now;
        for (id, _, start) in attempts {
            match state.jobs.get_mut(&id).and_then(|job| job.running.as_mut()) {
                Some(running) if running.start == start => {
                    running.peak = running.peak.max(resident[&id]);
                }
                // That attempt has ended since.
                _ => _ = (resident.remove(&id), members.remove(&id)),
            }
        }
        let overhead = self.tools.max(self.lost);
        for id in state.policy.observe(|id| resident.get(&id).copied(), overhead, now) {
            if let Some(running) = state.jobs.get_mut(&id).and_then(|job| job.running.as_mut()) {
                running.is_stopping = true;
            }
        }
        // Again at each sample, for a compiler that had not started yet or was just forking.
        // Under the lock, so that no kill can reach the job's next attempt.
        for (id, pids) in members {
            if state.jobs[&id].running.as_ref().is_some_and(|running| running.is_stopping) {
                processes::kill(pids);
            }
        }
        let used = ByteSize(jobs.0 + self.tools.0);
        state.trace.sample(Sample { at: now, used, reserved: state.policy.reserved(now) });
        state.admit(now);
    }

    fn measure_overhead(&mut self, shared: &ServerShared, tree: &Processes, jobs: ByteSize) {
        let everything = tree.descendants(std::process::id() as i32);
        // Read after the walk, so that a compiler which started during it is not taken for a tool.
        let launchers: Vec<_> = (shared.lock().jobs.values())
            .filter_map(|job| job.running.as_ref().map(|_| job.launcher))
            .collect();
        let compilers: HashSet<_> =
            launchers.into_iter().flat_map(|launcher| tree.descendants(launcher)).collect();
        let tools = everything.into_iter().filter(|pid| !compilers.contains(pid));
        self.tools = processes::memory(tools).private;
        self.lost = lost_to_others(&shared.budget, jobs);
        self.overhead_sampled = shared.now();
    }
}

/// How much of a detected budget is neither free nor held by `jobs`, once half the margin is gone.
fn lost_to_others(budget: &Budget, jobs: ByteSize) -> ByteSize {
    let Some(at_start) = &budget.memory_from else { return ByteSize(0) };
    let within_reach = limits::tightest_memory().free().0 + jobs.0;
    ByteSize((budget.memory.0 + at_start.margin().0 / 2).saturating_sub(within_reach))
}

/// At least `least`, and so long that work which began at `began` takes 1% of the time.
fn pause_after(began: Instant, least: Duration) -> Duration {
    (began.elapsed() * 100).max(least)
}

#[derive(Default)]
struct LoadDisplay {
    expected_end: Option<Millis>,
    next_forecast: Option<Instant>,
}

impl LoadDisplay {
    fn show(&mut self, shared: &ServerShared) -> Duration {
        let began = Instant::now();
        // The first forecast waits until the server has been told what to expect.
        if began >= *self.next_forecast.get_or_insert(began + LOAD_INTERVAL) {
            self.expected_end = forecast_end(shared);
            self.next_forecast = Some(began + pause_after(began, Duration::from_secs(1)));
        }
        shared.show_warnings();
        let (cores, used) = {
            let state = shared.lock();
            (state.policy.cores_in_use(), state.trace.samples.last().map(|sample| sample.used))
        };
        let time_left = self.expected_end.map(|end| end.saturating_sub(shared.now()));
        shared.events.send(Event::Load {
            cores: (cores, shared.budget.cores),
            memory: (used.unwrap_or_default(), shared.budget.memory),
            time_left: time_left.map(Duration::from_millis),
        });
        LOAD_INTERVAL
    }
}

fn forecast_end(shared: &ServerShared) -> Option<Millis> {
    let now = shared.now();
    let remaining = shared.lock().work_left(now)?;
    Some(now + simulate(&remaining, shared.budget.capacity()).time)
}

/// Saves the history, so that a build which is killed still improves the next one's estimates.
fn checkpoint(shared: &ServerShared) -> Duration {
    let began = Instant::now();
    // The save at the end tries again, and reports what is wrong.
    if shared.save_history().is_err() {
        shared.lock().history_is_saved = false;
    }
    pause_after(began, CHECKPOINT_INTERVAL)
}
