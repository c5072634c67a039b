//! All that the grant server knows, behind one lock.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use tokio::sync::mpsc::UnboundedSender;

use super::{demand::Estimator, problems, remaining::RemainingWork};
use crate::{
    launcher::{
        gate::{CommandRequest, CommandRole},
        protocol::{GrantReply, GrantRequest, UsageReport},
    },
    model::{ByteSize, CompileCounts, Diagnostic, JobExit, Recipe},
    schedule::{
        Demand, JobId, JobKind, Millis,
        history::{FileHistory, History},
        policy::{AdmissionPolicy, Grant, RetryDecision},
        trace::{Attempt, AttemptOutcome, PackageRun, Trace},
        workload::{Workload, arch_count},
    },
    sys::limits::Budget,
};

/// A command that takes less than both of these is left out of the history and the trace.
const NOTABLE_MEMORY: ByteSize = ByteSize::mib(32);
const NOTABLE_CPU: Millis = 500;

pub(super) enum JobRequest {
    Compile(GrantRequest),
    Command(CommandRequest),
}

pub(super) struct ServerState {
    pub policy: AdmissionPolicy,
    pub remaining: RemainingWork,
    pub trace: Trace,
    /// In step with the trace's packages.
    pub packages: Vec<OpenPackage>,
    pub jobs: HashMap<JobId, RequestedJob>,
    /// Of packages that were built on other machines.
    pub remote_traces: Vec<Trace>,
    pub history: History,
    pub history_is_saved: bool,
    /// Not shown yet, since printing can block.
    pub warnings: Vec<Diagnostic>,
    asked: usize,
}

pub(super) struct OpenPackage {
    pub compiles: CompileCounts,
    pub verdict: Option<Diagnostic>,
    /// `None` once it is closed.
    estimator: Option<Estimator>,
    /// The files that this build has put in the history.
    recorded: HashSet<String>,
    has_warned: bool,
    is_cancelled: bool,
}

pub(super) struct RequestedJob {
    pub package: usize,
    pub file: String,
    /// Of its launcher, or of a command's first process.
    pub pid: i32,
    /// Whether it is a command inside which other jobs have asked.
    has_had_children: bool,
    pub running: Option<GrantedJob>,
    pub kind: JobKind,
    archs: usize,
    /// Its source files, until it first starts.
    uncounted: u64,
    asked: Millis,
    /// The most that any attempt took.
    pub reached: ByteSize,
    replies: UnboundedSender<GrantReply>,
}

pub(super) struct GrantedJob {
    pub start: Millis,
    pub peak: ByteSize,
    pub is_stopping: bool,
    /// Its CPU time so far.
    pub cpu: Millis,
    /// When it last counted as busy, and its CPU time then.
    pub busy: Millis,
    pub cpu_when_busy: Millis,
    grant: Grant,
}

impl RequestedJob {
    fn attempt(&self, running: &GrantedJob, end: Millis) -> Attempt {
        Attempt {
            file: self.file.clone(),
            kind: self.kind,
            asked: self.asked,
            start: running.start,
            end,
            threads: running.grant.threads,
            reserved: running.grant.memory,
            peak: running.peak,
            outcome: AttemptOutcome::Succeeded,
        }
    }
}

impl ServerState {
    pub fn new(budget: &Budget, history: History) -> Self {
        let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            policy: AdmissionPolicy::new(budget.capacity()),
            remaining: RemainingWork::default(),
            trace: Trace::new(started.as_millis() as u64, budget.capacity(), budget.explain()),
            packages: Vec::new(),
            jobs: HashMap::new(),
            remote_traces: Vec::new(),
            history,
            history_is_saved: true,
            asked: 0,
            warnings: Vec::new(),
        }
    }

    pub fn expect(&mut self, recipes: &[Arc<Recipe>]) {
        let workload = Workload::predict(recipes.iter().map(Arc::as_ref), &self.history);
        self.remaining = RemainingWork::new(workload, self.trace.capacity);
    }

    pub fn work_left(&self, now: Millis) -> Option<Workload> {
        let requested = |package| {
            let jobs = self.jobs.values().filter(|job| job.package == package);
            let ran = |running: &GrantedJob| now.saturating_sub(running.start);
            jobs.map(|job| (&*job.file, job.running.as_ref().map_or(0, ran))).collect()
        };
        self.remaining.left(&self.trace.packages, requested, now)
    }

    pub fn take_unsaved_history(&mut self) -> Option<History> {
        (!std::mem::replace(&mut self.history_is_saved, true)).then(|| self.history.clone())
    }

    pub fn open(&mut self, recipe: &Recipe, src: &Path, build: &Path, now: Millis) -> usize {
        let package = self.packages.len();
        self.trace.packages.push(PackageRun {
            name: recipe.name.clone(),
            version: recipe.version.clone(),
            needs: recipe.dependencies.union(&recipe.build_dependencies).cloned().collect(),
            archs: arch_count(recipe),
            start: now,
            end: now,
            phases: Vec::new(),
            attempts: Vec::new(),
        });
        let estimator = Estimator {
            src: src.into(),
            build: build.into(),
            resources: recipe.resources,
            time_after: self.remaining.open(&recipe.name, package, self.trace.capacity),
        };
        self.packages.push(OpenPackage {
            compiles: CompileCounts::default(),
            verdict: None,
            estimator: Some(estimator),
            recorded: HashSet::new(),
            has_warned: false,
            is_cancelled: false,
        });
        package
    }

    pub fn close(&mut self, package: usize, now: Millis) {
        for (id, _) in self.jobs.extract_if(|_, job| job.package == package) {
            self.policy.withdraw(id);
        }
        self.packages[package].estimator = None;
        self.packages[package].recorded = HashSet::new();
        let run = &mut self.trace.packages[package];
        run.end = now;
        self.remaining.close(&run.name);
        self.history.packages.entry(run.name.clone()).or_default().finish(run);
        self.history_is_saved = false;
        self.admit(now);
    }

    pub fn cancel_waiting(&mut self, package: usize, now: Millis) {
        self.packages[package].is_cancelled = true;
        let is_waiting =
            |_: &JobId, job: &mut RequestedJob| job.package == package && job.running.is_none();
        for (id, job) in self.jobs.extract_if(is_waiting) {
            self.policy.withdraw(id);
            _ = job.replies.send(GrantReply::Cancelled);
        }
        self.admit(now);
    }

    /// By pid. Of two with one pid, the later has replaced the other's program.
    pub fn running_commands(&self, package: usize) -> HashMap<i32, JobId> {
        let mut commands = HashMap::new();
        for (&id, job) in self.running_of(package).filter(|(_, job)| !job.kind.runs_compiler()) {
            commands.entry(job.pid).and_modify(|other| *other = id.max(*other)).or_insert(id);
        }
        commands
    }

    pub fn running_step(&self, package: usize) -> Option<JobId> {
        let steps = self.running_of(package).filter(|(_, job)| job.kind == JobKind::Step);
        steps.map(|(&id, _)| id).max()
    }

    fn running_of(&self, package: usize) -> impl Iterator<Item = (&JobId, &RequestedJob)> {
        self.jobs.iter().filter(move |(_, job)| job.package == package && job.running.is_some())
    }

    /// `None` if the package has ended, or if this is a command that needs no grant of its own.
    pub fn ask(
        &mut self,
        package: usize,
        request: JobRequest,
        pid: i32,
        parent: Option<JobId>,
        replies: UnboundedSender<GrantReply>,
        now: Millis,
    ) -> Option<JobId> {
        let estimator = self.packages[package].estimator.as_ref()?;
        let history = self.history.packages.get(&self.trace.packages[package].name);
        let parent = parent.filter(|parent| self.jobs.contains_key(parent));
        let (file, demand, archs, uncounted) = match request {
            JobRequest::Compile(request) => {
                let file = estimator.file(&request);
                let demand = estimator.demand(package, &request, &file, history);
                let sources = if request.is_probe { 0 } else { request.sources as u64 };
                (file, demand, request.archs, sources)
            }
            // What the script has started beside it may be waiting for this one, and never end.
            JobRequest::Command(CommandRequest { role: CommandRole::ScriptCommand, .. })
                if parent.is_some_and(|step| !self.policy.holds_cores(step)) =>
            {
                return None;
            }
            JobRequest::Command(request) => {
                let (name, demand) = estimator.command_demand(package, &request, history);
                (name, demand, 1, 0)
            }
        };
        if let Some(parent) = parent.and_then(|parent| self.jobs.get_mut(&parent)) {
            parent.has_had_children = true;
        }
        let id = JobId(self.asked);
        self.asked += 1;
        let job = RequestedJob {
            package,
            file,
            pid,
            has_had_children: false,
            running: None,
            kind: demand.kind,
            archs,
            uncounted,
            asked: now,
            reached: ByteSize(0),
            replies,
        };
        self.jobs.insert(id, job);
        self.policy.ask(id, Demand { parent, ..demand }, now);
        if self.packages[package].is_cancelled {
            self.cancel_waiting(package, now);
        }
        self.admit(now);
        Some(id)
    }

    pub fn admit(&mut self, now: Millis) {
        for grant in self.policy.admit(now) {
            let Some(job) = self.jobs.get_mut(&grant.job) else { continue };
            job.running = Some(GrantedJob {
                start: now,
                peak: ByteSize(0),
                is_stopping: false,
                cpu: 0,
                busy: now,
                cpu_when_busy: 0,
                grant,
            });
            self.packages[job.package].compiles.run += std::mem::take(&mut job.uncounted);
            _ = job.replies.send(GrantReply::Run { threads: grant.threads });
        }
    }

    /// Whether the attempt that ended so was killed, by us or by the kernel.
    pub fn was_killed(&self, id: JobId, exit: JobExit) -> bool {
        let running = self.jobs.get(&id).and_then(|job| job.running.as_ref());
        exit == JobExit::Killed
            || exit == JobExit::Error && running.is_some_and(|running| running.is_stopping)
    }

    pub fn report(&mut self, id: JobId, report: UsageReport, now: Millis) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let Some(running) = job.running.take() else { return };
        let peak = running.peak.max(report.largest_process);
        job.reached = job.reached.max(peak);
        let outcome = match self.policy.end(id, report.exit, peak, now) {
            RetryDecision::Done if report.exit == JobExit::Success => AttemptOutcome::Succeeded,
            RetryDecision::Done => AttemptOutcome::Failed,
            RetryDecision::Stopped => AttemptOutcome::Stopped,
            RetryDecision::Killed => AttemptOutcome::Killed,
            RetryDecision::GiveUp => AttemptOutcome::GaveUp,
        };
        let attempt = Attempt { peak, outcome, ..job.attempt(&running, now) };
        let package = job.package;
        if attempt.was_retried() {
            self.packages[package].compiles.retried += 1;
        } else if let Some(job) = self.jobs.remove(&id) {
            self.conclude(job, &attempt, report);
        }
        self.trace.packages[package].attempts.push(attempt);
        self.admit(now);
    }

    fn conclude(&mut self, job: RequestedJob, attempt: &Attempt, report: UsageReport) {
        let package = &mut self.packages[job.package];
        let budget = self.trace.capacity.memory;
        if attempt.outcome == AttemptOutcome::GaveUp {
            package.verdict.get_or_insert_with(|| {
                problems::killed_alone(job.kind, &job.file, job.reached, budget)
            });
            _ = job.replies.send(GrantReply::GiveUp);
            return;
        }
        _ = job.replies.send(GrantReply::Done);
        if attempt.outcome != AttemptOutcome::Succeeded || job.kind == JobKind::Probe {
            return;
        }
        let (memory, time) = match attempt.threads {
            1 => (attempt.peak, attempt.time()),
            _ => (report.largest_process, attempt.time().max(report.cpu_millis)),
        };
        self.record(&job, memory, time);
    }

    fn record(&mut self, job: &RequestedJob, memory: ByteSize, time: Millis) {
        let package = &mut self.packages[job.package];
        let name = &self.trace.packages[job.package].name;
        let budget = self.trace.capacity.memory;
        if memory > budget && !std::mem::replace(&mut package.has_warned, true) {
            self.warnings.push(problems::over_budget(name, &job.file, memory, budget));
        }
        let usage = FileHistory { kind: job.kind, memory, time, archs: job.archs, age: 0 };
        let again = !package.recorded.insert(job.file.clone());
        self.history.packages.entry(name.clone()).or_default().record(&job.file, usage, again);
        self.history_is_saved = false;
    }

    fn end_command(&mut self, id: JobId, job: &RequestedJob, running: &GrantedJob, now: Millis) {
        self.policy.end(id, JobExit::Success, running.peak, now);
        let attempt = job.attempt(running, now);
        let is_heavy = running.peak >= NOTABLE_MEMORY;
        match job.kind {
            JobKind::Step => {}
            // Its time was mostly its children's, which are in the trace themselves.
            _ if job.has_had_children && is_heavy => self.record(job, running.peak, 0),
            _ if !job.has_had_children && (is_heavy || running.cpu >= NOTABLE_CPU) => {
                self.record(job, running.peak, attempt.time());
                self.trace.packages[job.package].attempts.push(attempt);
            }
            _ => {}
        }
    }

    /// The connection is closed. That ends a command; a compile that is still known gave no verdict.
    pub fn hang_up(&mut self, id: JobId, now: Millis) {
        let Some(job) = self.jobs.remove(&id) else { return };
        if job.kind == JobKind::Probe {
            self.packages[job.package]
                .verdict
                .get_or_insert_with(|| problems::probe_lost(&job.file));
        }
        match job.running.as_ref().filter(|_| !job.kind.runs_compiler()) {
            Some(running) => self.end_command(id, &job, running, now),
            None => self.policy.withdraw(id),
        }
        self.admit(now);
    }
}
