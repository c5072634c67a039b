//! The grant server's periodic tasks: sampling memory, showing the load and saving history.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{task::spawn_blocking, time::sleep};

use super::ServerShared;
use crate::{
    model::{ByteSize, Event},
    schedule::{JobId, Millis, simulate::simulate, trace::Sample},
    sys::{
        limits::{self, Budget},
        processes::{self, Processes},
    },
};

/// Waiting launchers outnumber running ones and hardly change, so they are measured less often.
const OVERHEAD_INTERVAL: Millis = 500;
const LOAD_INTERVAL: Duration = Duration::from_millis(250);

pub(super) async fn sample(shared: Arc<ServerShared>) {
    let mut sampler = Sampler::default();
    loop {
        let interval = {
            let policy = &shared.lock().policy;
            if policy.is_idle() { OVERHEAD_INTERVAL } else { policy.next_sample_in() }
        };
        let wait = (sampler.sampled + interval).saturating_sub(shared.now());
        if wait == 0 {
            sampler.sample(&shared);
            continue;
        }
        tokio::select! {
            () = sleep(Duration::from_millis(wait)) => {}
            () = shared.activity.notified() => {}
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
    fn sample(&mut self, shared: &ServerShared) {
        let attempts: Vec<(JobId, i32, Millis)> = (shared.lock().jobs.iter())
            .filter_map(|(id, job)| Some((*id, job.launcher, job.running.as_ref()?.start)))
            .collect();
        let tree = Processes::now();
        let mut resident = HashMap::new();
        for &(id, launcher, _) in &attempts {
            resident.insert(id, processes::memory(tree.descendants(launcher)).resident);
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
                _ => _ = resident.remove(&id),
            }
        }
        let overhead = self.tools.max(self.lost);
        for id in state.policy.observe(|id| resident.get(&id).copied(), overhead, now) {
            if let Some(running) = state.jobs.get_mut(&id).and_then(|job| job.running.as_mut()) {
                running.is_stopping = true;
            }
        }
        // Again at each sample, for a compiler that had not started yet or was just forking.
        for job in state.jobs.values() {
            if job.running.as_ref().is_some_and(|running| running.is_stopping) {
                processes::kill_descendants(job.launcher);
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

pub(super) async fn show_load(shared: Arc<ServerShared>) {
    let mut expected_end = None;
    let mut next_forecast = Instant::now();
    loop {
        sleep(LOAD_INTERVAL).await;
        let began = Instant::now();
        if began >= next_forecast {
            let shared = shared.clone();
            expected_end = spawn_blocking(move || forecast_end(&shared)).await.ok().flatten();
            next_forecast = began + pause_after(began, Duration::from_secs(1));
        }
        let (cores, used) = {
            let state = shared.lock();
            (state.policy.cores_in_use(), state.trace.samples.last().map(|sample| sample.used))
        };
        let time_left = expected_end.map(|end: Millis| end.saturating_sub(shared.now()));
        shared.events.send(Event::Load {
            cores: (cores, shared.budget.cores),
            memory: (used.unwrap_or_default(), shared.budget.memory),
            time_left: time_left.map(Duration::from_millis),
        });
    }
}

fn forecast_end(shared: &ServerShared) -> Option<Millis> {
    let now = shared.now();
    let remaining = super::remaining::remaining(&shared.lock(), now)?;
    Some(now + simulate(&remaining, shared.budget.capacity()).time)
}

/// So that a build which is killed has still taught the next one.
pub(super) async fn checkpoint(shared: Arc<ServerShared>) {
    let mut began = Instant::now();
    loop {
        sleep(pause_after(began, Duration::from_secs(3))).await;
        began = Instant::now();
        let shared = shared.clone();
        // The save at the end reports what is wrong.
        _ = spawn_blocking(move || {
            shared.save_history().inspect_err(|_| shared.lock().history_is_saved = false)
        })
        .await;
    }
}
