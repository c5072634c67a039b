//! The grant server: it feeds real launchers and real samples to the policy.
//!
//! One [`GrantServer`] serves a whole build, and one [`PackageSession`] each package. Their
//! methods block only for a lock. tokio serves the launchers' sockets and nothing else. All that
//! samples processes, writes a file or prints runs on the threads of [`monitor`], and never under the
//! lock.

mod command_names;
mod connection;
mod demand;
pub mod files;
mod monitor;
pub mod ninja_log;
mod oom_guard;
mod problems;
mod remaining;
mod sampler;
mod shared;
mod state;

use std::{
    os::unix::net::UnixListener,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    runtime::{Handle, Runtime},
    task::JoinHandle,
};

use self::{monitor::Monitors, shared::ServerShared};
use crate::{
    config::LimitSettings,
    launcher::protocol,
    model::{CompileCounts, Diagnostic, Events, Name, Recipe},
    schedule::{
        JobKind, cluster,
        history::History,
        trace::{AttemptOutcome, Trace},
    },
    sys::limits::Budget,
};

pub struct GrantServer {
    shared: Arc<ServerShared>,
    runtime: Runtime,
    _monitors: Monitors,
}

impl GrantServer {
    /// `state_dir` keeps the history and the last build's trace. The caller holds the root's lock.
    pub fn start(
        budget: Budget,
        settings: &LimitSettings,
        state_dir: &Path,
        events: Events,
    ) -> Result<Self> {
        allow_a_socket_per_waiter();
        let history = files::load_history(state_dir, settings, &events)?;
        let shared = Arc::new(ServerShared::new(budget, history, state_dir, events));
        let runtime = (tokio::runtime::Builder::new_multi_thread().worker_threads(1))
            .thread_name("scheduler")
            .enable_all()
            .build()
            .context("cannot start the scheduler")?;
        Ok(Self { _monitors: Monitors::start(&shared), shared, runtime })
    }

    /// Says what will be built, dependencies first.
    pub fn expect(&self, recipes: &[Arc<Recipe>]) {
        self.shared.lock().expect(recipes);
    }

    /// Of the packages that are ready, the highest should start first.
    pub fn priority(&self, name: &Name) -> u64 {
        self.shared.lock().remaining.priority(name)
    }

    /// How many commands this package's build tool should offer at once.
    pub fn queue(&self, name: &Name) -> usize {
        self.shared.lock().remaining.queue(name, self.shared.budget.capacity())
    }

    /// Says that an expected package will not be opened, so that the time left leaves it out.
    pub fn skip(&self, name: &Name) {
        self.shared.lock().remaining.close(name);
    }

    /// Serves a package's launchers at `socket`. `src` and `build` are as the build sees them.
    pub fn open(
        &self,
        recipe: &Arc<Recipe>,
        socket: &Path,
        src: &Path,
        build: &Path,
    ) -> Result<PackageSession> {
        let listener = listen(socket, self.runtime.handle())
            .with_context(|| format!("cannot listen at {}", socket.display()))?;
        let package = self.shared.lock().open(recipe, src, build, self.shared.now());
        let server = self.runtime.spawn(connection::accept(self.shared.clone(), package, listener));
        Ok(PackageSession { shared: self.shared.clone(), package, socket: socket.into(), server })
    }

    /// A build that failed does not show what a package takes, nor one that the compile cache
    /// served with files that were never measured.
    pub fn note_result(&self, name: &Name, succeeded: bool, run: u64, cached: u64) {
        let mut state = self.shared.lock();
        if succeeded
            && let Some(history) = state.history.packages.get_mut(name)
            && cached <= run.max(history.files.len() as u64)
        {
            history.is_complete = true;
            state.history_is_saved = false;
        }
    }

    /// What is known of one package.
    pub fn history_of(&self, name: &Name) -> History {
        let known = self.shared.lock().history.packages.get(name).cloned();
        History {
            packages: known.map(|it| (name.clone(), it)).into_iter().collect(),
            ..History::default()
        }
    }

    /// Takes back a history that another machine has added to.
    pub fn learn(&self, history: History) {
        let mut state = self.shared.lock();
        state.history.packages.extend(history.packages);
        state.history_is_saved = false;
    }

    /// Takes another machine's build as having just ended, since its clock may differ from ours.
    pub fn add_trace(&self, mut trace: Trace) {
        let mut state = self.shared.lock();
        trace.started = (state.trace.started + self.shared.now()).saturating_sub(trace.end());
        state.remote_traces.push(trace);
    }

    /// Saves the history, and the trace if anything was built.
    pub fn finish(&self) -> Result<()> {
        self.shared.save_history()?;
        let trace = {
            let state = self.shared.lock();
            cluster::merge(state.trace.clone(), &state.remote_traces)
        };
        if trace.packages.is_empty() {
            return Ok(());
        }
        files::save_trace(&self.shared.state_dir, &trace)
    }
}

/// One package's build. Dropping it ends whatever compiles it has left.
pub struct PackageSession {
    shared: Arc<ServerShared>,
    package: usize,
    socket: PathBuf,
    server: JoinHandle<()>,
}

impl PackageSession {
    pub fn phase(&self, name: &str) {
        let now = self.shared.now();
        self.shared.lock().trace.packages[self.package].phases.push((name.into(), now));
    }

    /// Why the package must fail even if its step exited 0: a configure step reads a killed probe
    /// as a missing feature.
    pub fn verdict(&self) -> Option<Diagnostic> {
        self.shared.lock().packages[self.package].verdict.clone()
    }

    /// Whether the package has asked for grants and holds no core, so that only others keep it idle.
    pub fn is_held_back(&self) -> bool {
        let state = self.shared.lock();
        let mut jobs = state.jobs.iter().filter(|(_, job)| job.package == self.package).peekable();
        jobs.peek().is_some() && jobs.all(|(&id, _)| !state.policy.holds_cores(id))
    }

    /// The start of the first compile or link that failed in the current phase.
    pub fn first_failed_compile(&self) -> Option<SystemTime> {
        let state = self.shared.lock();
        let run = &state.trace.packages[self.package];
        let (_, phase) = run.phases.last()?;
        let failed = (run.attempts.iter())
            .filter(|it| it.outcome == AttemptOutcome::Failed && it.kind != JobKind::Probe);
        let start = failed.map(|attempt| attempt.start).filter(|start| start >= phase).min()?;
        Some(SystemTime::now() - Duration::from_millis(self.shared.now() - start))
    }

    /// The build tool has met an error and only waits for its commands: those that have not
    /// started fail at once, so that the error is not held up by a whole queue.
    pub fn cancel_waiting(&self) {
        self.shared.lock().cancel_waiting(self.package, self.shared.now());
    }

    /// The compiles that ran. Those that the cache served never ask for a grant.
    pub fn finish(self) -> CompileCounts {
        // A launcher leaves without waiting for its last report to be read.
        let has_jobs = || self.shared.lock().jobs.values().any(|job| job.package == self.package);
        for _ in (0..200).take_while(|_| has_jobs()) {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.shared.show_warnings();
        self.shared.lock().packages[self.package].compiles
    }
}

impl Drop for PackageSession {
    fn drop(&mut self) {
        self.server.abort();
        _ = std::fs::remove_file(&self.socket);
        self.shared.lock().close(self.package, self.shared.now());
    }
}

fn listen(socket: &Path, runtime: &Handle) -> std::io::Result<tokio::net::UnixListener> {
    // A killed build leaves its socket behind.
    _ = std::fs::remove_file(socket);
    let listener = protocol::with_short_path(socket, |path| UnixListener::bind(path))?;
    listener.set_nonblocking(true)?;
    let _context = runtime.enter();
    tokio::net::UnixListener::from_std(listener)
}

/// The usual limit of 1,024 open files is less than the queues of a large machine.
fn allow_a_socket_per_waiter() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(1 << 16);
    if current.is_some_and(|current| current < wanted) {
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
