//! The packages to build, as history predicts them, and which of them are the most urgent.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use super::{
    Capacity, JobKind, Millis,
    history::{FileHistory, History, PackageHistory},
    trace::Trace,
};
use crate::model::{ByteSize, Name, Recipe};

/// For ranking only: a package with no history still delays those that need it.
const UNKNOWN_LENGTH: Millis = 10_000;

#[derive(Clone, Debug, Default)]
pub struct Workload {
    /// Dependencies before dependents.
    pub packages: Vec<WorkloadPackage>,
}

#[derive(Clone, Debug)]
pub struct WorkloadPackage {
    pub name: Name,
    /// Positions in the workload.
    pub needs: Vec<usize>,
    pub has_history: bool,
    pub stages: Vec<WorkloadStage>,
    pub tail: Millis,
}

#[derive(Clone, Debug, Default)]
pub struct WorkloadStage {
    pub delay: Millis,
    pub jobs: Vec<WorkloadJob>,
}

#[derive(Clone, Debug)]
pub struct WorkloadJob {
    pub file: String,
    pub kind: JobKind,
    pub time: Millis,
    pub memory: ByteSize,
}

/// The least time from some point of a package to the end of the whole build.
#[derive(Clone, Debug, Default)]
pub struct Rank {
    pub from_start: Millis,
    pub after_stage: Vec<Millis>,
    pub after_end: Millis,
}

/// Three times that no schedule can beat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Bounds {
    /// All jobs, spread evenly over the cores.
    pub work: Millis,
    /// Each job's peak for its whole time, spread evenly over the memory.
    pub memory_time: Millis,
    /// With no limit on either.
    pub critical_path: Millis,
}

impl Bounds {
    pub fn greatest(self) -> Millis {
        self.work.max(self.memory_time).max(self.critical_path)
    }

    /// Of jobs that could all run at once.
    pub(super) fn of<'a>(jobs: impl Iterator<Item = &'a WorkloadJob>, capacity: Capacity) -> Self {
        let memory = capacity.memory.0.max(1);
        let (mut work, mut memory_time, mut longest) = (0, 0, 0);
        for job in jobs {
            work += job.time;
            memory_time += u128::from(job.time) * u128::from(job.memory.0.min(memory));
            longest = longest.max(job.time);
        }
        let memory_time = (memory_time / u128::from(memory)) as Millis;
        Self { work: work / capacity.cores as u64, memory_time, critical_path: longest }
    }
}

impl Workload {
    /// `recipes` has dependencies first. Those that it lacks count as built.
    pub fn predict<'a>(recipes: impl IntoIterator<Item = &'a Recipe>, history: &History) -> Self {
        let mut builder = WorkloadBuilder::default();
        for recipe in recipes {
            let needs = recipe.dependencies.iter().chain(&recipe.build_dependencies);
            let package = builder.add(&recipe.name, needs, history, arch_count(recipe));
            // A build that failed early says little of the whole, and a meta package has nothing to learn.
            package.has_history &=
                history.packages.get(&recipe.name).is_some_and(|it| it.is_complete);
            package.has_history |= recipe.system.is_none();
        }
        builder.workload
    }

    /// The build in `trace`, to run again on another machine.
    pub fn replay(trace: &Trace) -> Self {
        Self::replay_from(trace, History::default())
    }

    /// The packages in `trace`, as `history` knows them, or else as the trace does.
    pub fn replay_from(trace: &Trace, mut history: History) -> Self {
        history.fill_from(History::of(trace));
        let mut builder = WorkloadBuilder::default();
        for run in &trace.packages {
            builder.add(&run.name, run.needs.iter(), &history, run.archs);
        }
        builder.workload
    }

    pub fn ranks(&self, capacity: Capacity) -> Vec<Rank> {
        let length = |stage: &WorkloadStage| Bounds::of(stage.jobs.iter(), capacity).greatest();
        self.chains(length, UNKNOWN_LENGTH)
    }

    pub fn bounds(&self, capacity: Capacity) -> Bounds {
        let chains = self.chains(|stage| Bounds::of(stage.jobs.iter(), capacity).critical_path, 0);
        let critical_path = chains.iter().map(|rank| rank.from_start).max().unwrap_or(0);
        Bounds {
            critical_path,
            ..Bounds::of(self.packages.iter().flat_map(WorkloadPackage::jobs), capacity)
        }
    }

    /// The highest fixed `-j` that fits the memory even when the heaviest jobs meet, and at least 1.
    pub fn safe_jobs(&self, capacity: Capacity) -> usize {
        let jobs = self.packages.iter().flat_map(WorkloadPackage::jobs);
        let mut peaks: Vec<_> = jobs.map(|job| job.memory.0).collect();
        peaks.sort_unstable_by_key(|peak| Reverse(*peak));
        let mut together = 0;
        let first_too_many = peaks.iter().take(capacity.cores).position(|peak| {
            together = peak.saturating_add(together);
            together > capacity.memory.0
        });
        first_too_many.unwrap_or(capacity.cores).max(1)
    }

    fn chains(&self, length: impl Fn(&WorkloadStage) -> Millis, unknown: Millis) -> Vec<Rank> {
        let mut ranks = vec![Rank::default(); self.packages.len()];
        for (position, package) in self.packages.iter().enumerate().rev() {
            let rank = &mut ranks[position];
            let mut left =
                rank.after_end + if package.has_history { package.tail } else { unknown };
            for stage in package.stages.iter().rev() {
                rank.after_stage.push(left);
                left += stage.delay + length(stage);
            }
            rank.after_stage.reverse();
            rank.from_start = left;
            for &need in &package.needs {
                ranks[need].after_end = ranks[need].after_end.max(left);
            }
        }
        ranks
    }
}

pub fn arch_count(recipe: &Recipe) -> usize {
    recipe.archs.as_ref().map_or(1, |archs| archs.list.len().max(1))
}

impl WorkloadPackage {
    pub fn jobs(&self) -> impl Iterator<Item = &WorkloadJob> {
        self.stages.iter().flat_map(|stage| &stage.jobs)
    }

    /// The position of the stage with the most jobs.
    pub fn widest_stage(&self) -> Option<usize> {
        (0..self.stages.len()).rev().max_by_key(|&position| self.stages[position].jobs.len())
    }

    fn fill(&mut self, history: &PackageHistory, archs: usize) {
        let Some(shape) = &history.shape else { return };
        let job = |file: &String, usage: &FileHistory| {
            // A project may compile a file for fewer archs than the stack lists.
            let usage = usage.for_archs(usage.archs.saturating_mul(archs) / shape.archs.max(1));
            WorkloadJob {
                file: file.clone(),
                kind: usage.kind,
                time: usage.time,
                memory: usage.memory,
            }
        };
        for stage in &shape.stages {
            let jobs =
                stage.files.iter().filter_map(|file| Some(job(file, history.files.get(file)?)));
            self.stages.push(WorkloadStage { delay: stage.delay, jobs: jobs.collect() });
        }
        (self.has_history, self.tail) = (true, shape.tail);

        // The compile cache served these when the shape was taken.
        let placed: HashSet<_> = shape.files().collect();
        let others = history.files.iter().filter(|(file, _)| !placed.contains(file));
        if let Some(widest) = self.widest_stage() {
            self.stages[widest].jobs.extend(others.map(|(file, usage)| job(file, usage)));
        }
    }
}

#[derive(Default)]
struct WorkloadBuilder {
    workload: Workload,
    positions: HashMap<Name, usize>,
}

impl WorkloadBuilder {
    fn add<'a>(
        &mut self,
        name: &Name,
        needs: impl Iterator<Item = &'a Name>,
        history: &History,
        archs: usize,
    ) -> &mut WorkloadPackage {
        let needs = needs.filter_map(|need| self.positions.get(need).copied()).collect();
        let mut package = WorkloadPackage {
            name: name.clone(),
            needs,
            has_history: false,
            stages: Vec::new(),
            tail: 0,
        };
        if let Some(history) = history.packages.get(name) {
            package.fill(history, archs);
        }
        self.positions.insert(name.clone(), self.workload.packages.len());
        self.workload.packages.push_mut(package)
    }
}
