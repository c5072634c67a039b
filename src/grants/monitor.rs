//! The grant server's periodic work, each on a thread: sampling memory, showing the load, saving
//! history, and keeping ahead of the kernel's kill.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::{oom_guard::OomGuard, sampler::Sampler, shared::ServerShared};
use crate::{
    model::Event,
    schedule::{Millis, simulate::simulate},
    sys::panics,
};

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
