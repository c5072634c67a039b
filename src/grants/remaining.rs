//! What a running build has left to do.

use std::collections::HashMap;

use super::demand::TimeAfter;
use crate::{
    model::Name,
    schedule::{
        Capacity, Millis,
        trace::PackageRun,
        workload::{Rank, Workload, WorkloadPackage},
    },
};

#[derive(Clone, Copy)]
enum PackageProgress {
    Waiting,
    /// With its position in the trace.
    Open(usize),
    Closed,
}

/// The expected packages of a running build.
#[derive(Default)]
pub(super) struct RemainingWork {
    workload: Workload,
    ranks: Vec<Rank>,
    statuses: Vec<PackageProgress>,
    positions: HashMap<Name, usize>,
}

impl RemainingWork {
    pub fn new(workload: Workload, capacity: Capacity) -> Self {
        let names = workload.packages.iter().map(|package| package.name.clone());
        Self {
            ranks: workload.ranks(capacity),
            statuses: vec![PackageProgress::Waiting; workload.packages.len()],
            positions: names.zip(0..).collect(),
            workload,
        }
    }

    pub fn priority(&self, name: &Name) -> Millis {
        self.positions.get(name).map_or(0, |&position| self.ranks[position].from_start)
    }

    pub fn queue(&self, name: &Name, capacity: Capacity) -> usize {
        let package = self.positions.get(name).map(|&position| &self.workload.packages[position]);
        package.map_or(capacity.queue(), |package| package.queue(capacity))
    }

    pub fn open(&mut self, name: &Name, in_trace: usize, capacity: Capacity) -> TimeAfter {
        let Some(&position) = self.positions.get(name) else { return TimeAfter::default() };
        self.statuses[position] = PackageProgress::Open(in_trace);
        let (package, rank) = (&self.workload.packages[position], &self.ranks[position]);
        let stages = package.stages.iter().zip(&rank.after_stage);
        let by_file = stages.flat_map(|(stage, &after)| {
            let jobs = stage.jobs.iter().zip(stage.inherited_times(capacity));
            jobs.map(move |(job, inherited)| (job.file.clone(), after + inherited))
        });
        let widest = package.widest_stage().map(|stage| rank.after_stage[stage]);
        TimeAfter { by_file: by_file.collect(), otherwise: widest.unwrap_or(rank.after_end) }
    }

    pub fn close(&mut self, name: &Name) {
        if let Some(&position) = self.positions.get(name) {
            self.statuses[position] = PackageProgress::Closed;
        }
    }

    /// What is left to build; `None` while some of it has no history. For a position in `runs`,
    /// `requested` gives the file of each job that is waiting or running, and how long it has run.
    pub fn left<'a>(
        &self,
        runs: &[PackageRun],
        requested: impl Fn(usize) -> HashMap<&'a str, Millis>,
        now: Millis,
    ) -> Option<Workload> {
        let Self { workload, statuses, .. } = self;
        let mut packages = Vec::new();
        for (package, &status) in workload.packages.iter().zip(statuses) {
            packages.push(match status {
                PackageProgress::Closed => {
                    let (name, needs) = (package.name.clone(), Vec::new());
                    WorkloadPackage { name, needs, has_history: true, stages: Vec::new(), tail: 0 }
                }
                _ if !package.has_history => return None,
                PackageProgress::Waiting => package.clone(),
                PackageProgress::Open(in_trace) => {
                    rest_of(package, &runs[in_trace], &requested(in_trace), now)
                }
            });
        }
        (!packages.is_empty()).then_some(Workload { packages })
    }
}

/// `package` without what `run` has done. `out` says for how long each asked-for job has run.
fn rest_of(
    package: &WorkloadPackage,
    run: &PackageRun,
    out: &HashMap<&str, Millis>,
    now: Millis,
) -> WorkloadPackage {
    let mut done: HashMap<&str, usize> = HashMap::new();
    for attempt in run.attempts.iter().filter(|attempt| !attempt.was_retried()) {
        *done.entry(&attempt.file).or_default() += 1;
    }
    let mut rest = package.clone();
    rest.needs.clear();
    // The first stage that is not over is under way, or in its delay.
    let mut last_work = run.start;
    let mut reached = 0;
    for (position, stage) in rest.stages.iter_mut().enumerate() {
        let before = stage.jobs.len();
        stage.jobs.retain(|job| match done.get_mut(job.file.as_str()) {
            Some(count @ 1..) => {
                *count -= 1;
                false
            }
            _ => true,
        });
        let mut has_begun = stage.jobs.len() < before;
        for job in &mut stage.jobs {
            if let Some(ran) = out.get(job.file.as_str()) {
                job.time = job.time.saturating_sub(*ran);
                has_begun = true;
            }
        }
        if has_begun {
            (stage.delay, reached) = (0, position);
            last_work = run.attempts.last().map_or(now, |attempt| attempt.end);
        }
    }
    // What was not asked for before the first job that is out, the compile cache served. A later
    // stage may well have begun too, as when one small library needs few files.
    let first_out = rest.stages.iter().enumerate().find_map(|(position, stage)| {
        Some((position, stage.jobs.iter().position(|job| out.contains_key(job.file.as_str()))?))
    });
    if let Some((stage, job)) = first_out {
        rest.stages[stage].jobs.drain(..job);
        reached = stage;
    }
    rest.stages.drain(..reached);
    rest.stages.retain(|stage| !stage.jobs.is_empty());
    let delay = rest.stages.first_mut().map_or(&mut rest.tail, |stage| &mut stage.delay);
    *delay = delay.saturating_sub(now.saturating_sub(last_work));
    rest
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::ByteSize,
        schedule::{
            JobKind,
            simulate::simulate,
            trace::{Attempt, AttemptOutcome},
            workload::{WorkloadJob, WorkloadStage},
        },
    };

    /// On one core, of 1 s to configure, two compiles of 10 s, a link of 2 s and 3 s to install.
    fn time_left(done: &[(&str, Millis)], out: &[(&str, Millis)], now: Millis) -> Millis {
        let (name, kind, memory): (Name, _, _) = ("a".parse().unwrap(), JobKind::C, ByteSize(1));
        let job = |file: &str, time| WorkloadJob { file: file.into(), kind, time, memory };
        let stages = vec![
            WorkloadStage { delay: 1000, jobs: vec![job("a.c", 10_000), job("b.c", 10_000)] },
            WorkloadStage { delay: 0, jobs: vec![job("app", 2000)] },
        ];
        let package = WorkloadPackage {
            name: name.clone(),
            needs: vec![],
            has_history: true,
            stages,
            tail: 3000,
        };
        let attempt = |&(file, end): &(&str, Millis)| Attempt {
            file: file.into(),
            kind,
            asked: 0,
            start: 0,
            end,
            threads: 1,
            reserved: memory,
            peak: memory,
            outcome: AttemptOutcome::Succeeded,
        };
        let run = PackageRun {
            name,
            version: "1".parse().unwrap(),
            needs: vec![],
            archs: 1,
            start: 0,
            end: 0,
            phases: vec![],
            attempts: done.iter().map(attempt).collect(),
        };
        let rest = rest_of(&package, &run, &out.iter().copied().collect(), now);
        simulate(&Workload { packages: vec![rest] }, Capacity { cores: 1, memory: ByteSize(9) })
            .time
    }

    #[test]
    fn real_jobs_inherit_the_time_of_a_long_one_that_they_keep_out_of_the_queue() {
        let (name, memory): (Name, _) = ("a".parse().unwrap(), ByteSize(1));
        let job =
            |(n, time)| WorkloadJob { file: format!("{n}.c"), kind: JobKind::C, time, memory };
        let times = [90, 90, 90, 90, 5, 90, 90, 90, 2000];
        let stages = vec![WorkloadStage { delay: 0, jobs: (0..).zip(times).map(job).collect() }];
        let package = WorkloadPackage {
            name: name.clone(),
            needs: vec![],
            has_history: true,
            stages,
            tail: 30,
        };
        let capacity = Capacity { cores: 2, memory: ByteSize::mib(100) };
        let mut remaining = RemainingWork::new(Workload { packages: vec![package] }, capacity);
        let after = remaining.open(&name, 0, capacity).by_file;
        assert_eq!([after["3.c"], after["4.c"], after["8.c"]], [30, 2030, 30]);
    }

    #[test]
    fn the_time_left_falls_as_the_package_advances() {
        let compiled = [("a.c", 11_000), ("b.c", 21_000), ("app", 23_000)];
        assert_eq!(time_left(&[], &[], 400), 25_600);
        assert_eq!(time_left(&[], &[("a.c", 4000), ("b.c", 0)], 5000), 21_000);
        assert_eq!(time_left(&compiled[..1], &[("b.c", 1000)], 12_000), 14_000);
        assert_eq!(time_left(&compiled, &[], 24_000), 2000);
        // An early link says nothing of the files that are still out.
        assert_eq!(time_left(&[("app", 3000)], &[("a.c", 2000)], 3000), 21_000);
        assert_eq!(time_left(&[], &[("b.c", 1000)], 2000), 14_000);
        // The link shows that the compile cache served both files.
        assert_eq!(time_left(&[], &[("app", 500)], 1600), 4500);
    }
}
