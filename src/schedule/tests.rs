//! From a trace to history, a workload and a simulated build.

use proptest::{prelude::*, test_runner::RngSeed};

use super::{
    history::{FileHistory, History, PackageHistory, Shape},
    simulate::{simulate, simulate_fixed},
    trace::{Attempt, AttemptOutcome, PackageRun, Sample, Trace},
    workload::{Bounds, Workload},
    *,
};
use crate::model::ByteSize;

fn machine(cores: usize, mib: u64) -> Capacity {
    Capacity { cores, memory: ByteSize::mib(mib) }
}

/// `times` are those of asking, starting and ending.
fn attempt(file: &str, kind: JobKind, times: [Millis; 3], mib: u64) -> Attempt {
    let ([asked, start, end], peak) = (times, ByteSize::mib(mib));
    let outcome = AttemptOutcome::Succeeded;
    Attempt {
        file: file.into(),
        kind,
        asked,
        start,
        end,
        threads: 1,
        reserved: peak,
        peak,
        outcome,
    }
}

/// A package whose files, each a time and a size, were all offered at once.
fn package(name: &str, needs: &[&str], files: &[(Millis, u64)]) -> PackageRun {
    let compile =
        |(index, &(time, mib))| attempt(&format!("{index}.cc"), JobKind::Cxx, [0, 0, time], mib);
    PackageRun {
        name: name.parse().unwrap(),
        version: "1".parse().unwrap(),
        needs: needs.iter().map(|need| need.parse().unwrap()).collect(),
        archs: 1,
        start: 0,
        end: files.iter().map(|(time, _)| *time).max().unwrap_or(0),
        phases: Vec::new(),
        attempts: files.iter().enumerate().map(compile).collect(),
    }
}

fn trace(packages: Vec<PackageRun>) -> Trace {
    Trace { packages, ..Trace::new(0, machine(2, 1000), String::new()) }
}

#[test]
fn a_shape_keeps_serial_work_and_drops_waiting() {
    let attempts = vec![
        attempt("conftest.c", JobKind::Probe, [100, 900, 950], 1),
        Attempt {
            outcome: AttemptOutcome::Stopped,
            ..attempt("b.c", JobKind::C, [1001, 1001, 1100], 1)
        },
        attempt("a.c", JobKind::C, [1000, 1000, 1500], 1),
        attempt("tool", JobKind::Link, [1510, 1510, 1600], 1),
        attempt("liba.so", JobKind::Link, [1520, 1600, 1700], 1),
        attempt("b.c", JobKind::C, [1001, 1500, 2000], 1),
        attempt("generated.c", JobKind::C, [2300, 2300, 2400], 1),
    ];
    let shape = Shape::of(&PackageRun { attempts, end: 2470, ..package("a", &[], &[]) });
    let stages: Vec<_> = shape.stages.iter().map(|it| (it.delay, it.files.join(" "))).collect();
    let expected = [(200, "a.c b.c"), (0, "liba.so"), (0, "tool"), (300, "generated.c")];
    assert_eq!(stages, expected.map(|(delay, files)| (delay, files.to_string())));
    assert_eq!(shape.tail, 70);
}

fn usage(kind: JobKind) -> FileHistory {
    FileHistory { kind, memory: ByteSize::mib(1000), time: 6000, archs: 2, age: 0 }
}

#[test]
fn only_cuda_history_scales_with_archs() {
    let scaled = |kind, archs| {
        let scaled = usage(kind).for_archs(archs);
        (scaled.time, scaled.memory.0 >> 20)
    };
    assert_eq!(scaled(JobKind::Cuda, 6), (18_000, 1200));
    assert_eq!(scaled(JobKind::Cuda, 1), (3000, 1000));
    assert_eq!(scaled(JobKind::Cxx, 6), (6000, 1000));
}

#[test]
fn cached_builds_forget_nothing_and_full_ones_forget_removed_files() {
    let mut history = PackageHistory::default();
    for index in 0..10 {
        history.record(&format!("{index}.cc"), usage(JobKind::Cxx), false);
    }
    history.finish(&package("a", &[], &[(1, 1); 10]));
    let full = history.clone();
    for _ in 0..10 {
        history.finish(&package("a", &[], &[(1, 1)]));
    }
    assert_eq!(history, full);
    for _ in 0..4 {
        history.finish(&package("a", &[], &[(1, 1); 9]));
    }
    assert_eq!(history.files.len(), 9);
}

#[test]
fn shared_history_fills_gaps_only() {
    let mut own = History::of(&trace(vec![package("a", &[], &[(5, 1)])]));
    own.fill_from(History::of(&trace(vec![package("a", &[], &[(7, 1), (9, 1)])])));
    let times: Vec<_> = own.packages["a"].files.values().map(|file| file.time).collect();
    assert_eq!(times, [5, 9]);
}

#[test]
fn the_critical_path_goes_first_across_packages() {
    let workload = Workload::replay(&trace(vec![
        package("wide", &[], &[(100, 1); 8]),
        package("base", &[], &[(50, 1); 2]),
        package("top", &["base"], &[(800, 1)]),
    ]));
    let bounds = Bounds { work: 850, memory_time: 17, critical_path: 850 };
    assert_eq!(workload.bounds(machine(2, 100)), bounds);
    // `top` waits for one job of `wide`. In the order of asking, it would wait for all: 1250.
    assert_eq!(simulate(&workload, machine(2, 100)).time, 950);
}

#[test]
fn a_few_huge_files_do_not_narrow_the_rest() {
    let mut files = vec![(60_000, 4500); 20];
    files.extend([(10_000, 400); 1000]);
    let (workload, node) =
        (Workload::replay(&trace(vec![package("torch", &[], &files)])), machine(20, 32_000));
    let simulated = simulate(&workload, node);
    assert_eq!(simulated.peak_cores, 20);
    assert!(simulated.time * 100 <= workload.bounds(node).greatest() * 115, "{simulated:?}");
}

#[test]
fn a_fixed_j_must_hold_the_heaviest_files_at_once_and_takes_them_in_order() {
    let files = [(10, 100), (10, 100), (10, 500), (10, 100), (30, 400)];
    let workload = Workload::replay(&trace(vec![package("a", &[], &files)]));
    let safe = [(8, 499), (8, 899), (8, 900), (8, 1100), (8, 1200), (2, 1200)]
        .map(|(cores, mib)| workload.safe_jobs(machine(cores, mib)));
    assert_eq!(safe, [1, 1, 2, 4, 8, 2]);
    assert_eq!(simulate_fixed(&workload, 2).time, 50);
    assert_eq!(simulate(&workload, machine(2, 1200)).time, 40);
}

#[test]
fn the_queue_deepens_only_for_a_long_job_that_comes_late() {
    let node = machine(16, 32_000);
    let with_long_job_at = |position: usize| {
        let mut files = vec![(1000, 100); 320];
        files[position].0 = 20_000;
        let workload = Workload::replay(&trace(vec![package("a", &[], &files)]));
        (workload.packages[0].queue(node), simulate(&workload, node).time)
    };
    assert_eq!(with_long_job_at(10), (64, 22_000));
    let (queue, time) = with_long_job_at(250);
    assert!((200..=251).contains(&queue) && time == 22_000, "{queue} {time}");
}

#[test]
fn short_jobs_clear_the_way_for_a_long_one_beyond_the_deepest_queue() {
    let node = machine(4, 1024);
    let mut files = [[(4000, 1), (100, 1), (100, 1), (100, 1), (100, 1), (100, 1)]; 8].concat();
    files.push((12_000, 1));
    let workload = Workload::replay(&trace(vec![package("a", &[], &files)]));
    assert!(workload.packages[0].queue(node) < files.len() / 2);
    // With the longest known job first, it would start after 8 s.
    let time = simulate(&workload, node).time;
    assert!(time * 100 <= workload.bounds(node).greatest() * 115, "{time}");
}

#[test]
fn the_critical_path_of_a_trace_follows_what_ended_last() {
    let trace = trace(vec![
        package("early", &[], &[(10, 1)]),
        package("late", &[], &[(20, 1)]),
        package("aside", &[], &[(25, 1)]),
        package("top", &["early", "late", "installed"], &[(30, 1)]),
    ]);
    let names: Vec<_> = trace.critical_path().iter().map(|run| run.name.as_str()).collect();
    assert_eq!(names, ["late", "top"]);
}

#[test]
fn a_long_build_keeps_few_samples_and_its_peak() {
    let mut trace = trace(Vec::new());
    for at in 0..100_000 {
        let used = ByteSize(if at == 777 { 9 } else { 1 });
        trace.sample(Sample { at, used, reserved: used });
    }
    assert!(trace.samples.len() <= 4096);
    assert_eq!(trace.peak(), ByteSize(9));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_simulation_lies_between_its_lower_bound_and_one_job_at_a_time(
        cores in 1..9usize,
        mib in 500..3000u64,
        packages in prop::collection::vec(
            (prop::collection::vec((1..900u64, 1..500u64), 0..12), any::<usize>()),
            1..8,
        ),
    ) {
        let run = |(index, (files, need)): (usize, &(Vec<_>, usize))| {
            package(&format!("p{index}"), &[&format!("p{}", need % 8)], files)
        };
        let workload = Workload::replay(&trace(packages.iter().enumerate().map(run).collect()));
        let capacity = machine(cores, mib);
        let simulated = simulate(&workload, capacity);
        let serial = packages.iter().flat_map(|(files, _)| files).map(|(time, _)| time).sum();
        prop_assert!((workload.bounds(capacity).greatest()..=serial).contains(&simulated.time));
        prop_assert!(simulated.peak_memory <= capacity.memory && simulated.peak_cores <= cores);
        let fixed = simulate_fixed(&workload, workload.safe_jobs(capacity));
        prop_assert!((workload.bounds(capacity).greatest()..=serial).contains(&fixed.time));
        prop_assert!(fixed.peak_memory <= capacity.memory && fixed.peak_cores <= cores);
    }
}
