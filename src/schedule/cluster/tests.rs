use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::schedule::{
    JobKind,
    trace::{PackageRun, Sample, Trace},
    workload::{WorkloadJob, WorkloadStage},
};

const NODE: Capacity = Capacity { cores: 32, memory: ByteSize::gib(100) };

fn ceiling() -> Allocation {
    Allocation::ceiling(&SlurmSettings::default(), NODE, Some(600))
}

/// `files` compiles of a minute each.
fn package(files: usize, gib: u64, needs: Vec<usize>) -> WorkloadPackage {
    let memory = ByteSize::gib(gib);
    let job = |at| WorkloadJob { file: format!("{at}"), kind: JobKind::Cxx, time: MINUTE, memory };
    let stages = vec![WorkloadStage { delay: 0, jobs: (0..files).map(job).collect() }];
    WorkloadPackage { name: "p".parse().unwrap(), needs, has_history: true, stages, tail: 1000 }
}

#[test]
fn a_job_asks_for_what_its_package_can_use() {
    let size = |files, gib| Allocation::predicted(&package(files, gib, Vec::new()), ceiling());
    assert_eq!(size(4, 1), Allocation { cores: 4, memory: ByteSize::gib(6), minutes: 14 });
    assert_eq!(size(640, 1).cores, 32);
    // Only three of these fit at once.
    assert_eq!(size(60, 20).cores, 4);
    assert_eq!(size(1, 500).memory, ByteSize::gib(90));
}

#[test]
fn only_what_ran_out_grows() {
    let size = Allocation { cores: 2, memory: ByteSize::gib(60), minutes: 20 };
    assert_eq!(size.after(Interruption::Preempted, ceiling()), Some(size));
    assert_eq!(
        size.after(Interruption::OutOfTime, ceiling()),
        Some(Allocation { minutes: 80, ..size })
    );
    let larger = size.after(Interruption::OutOfMemory, ceiling()).unwrap();
    assert_eq!(larger, Allocation { memory: ByteSize::gib(90), ..size });
    assert_eq!(larger.after(Interruption::OutOfMemory, ceiling()), None);
}

#[test]
fn more_nodes_help_until_the_longest_chain() {
    let wide = (0..8).map(|_| package(320, 1, Vec::new()));
    let workload = Workload { packages: wide.chain([package(1, 1, vec![0, 7])]).collect() };
    let time = |nodes| simulate(&workload, nodes, NODE, &SlurmSettings::default()).time;
    let (each, last) = (611_000, 71_000);
    assert_eq!([1, 4, 8, 64].map(time), [8, 2, 1, 1].map(|rounds| rounds * each + last));
}

#[test]
fn merged_traces_share_a_clock_and_sum_their_memory() {
    let trace = |name: &str, started| {
        let mut trace = Trace::new(started, NODE, String::new());
        trace.packages.push(PackageRun {
            name: name.parse().unwrap(),
            version: "1".parse().unwrap(),
            needs: Vec::new(),
            archs: 1,
            start: 0,
            end: 100,
            phases: Vec::new(),
            attempts: Vec::new(),
        });
        trace.sample(Sample { at: 10, used: ByteSize(7), reserved: ByteSize(8) });
        trace
    };
    let jobs = [trace("late", 2000), trace("adopted", 950), trace("beside", 1000)];
    let merged = merge(Trace::new(1000, NODE, String::new()), &jobs);
    let runs: Vec<_> = merged.packages.iter().map(|it| (it.name.as_str(), it.start)).collect();
    assert_eq!(runs, [("adopted", 0), ("beside", 50), ("late", 1050)]);
    assert_eq!((merged.started, merged.peak(), merged.capacity.cores), (950, ByteSize(14), 64));
    assert!(merged.is_plausible());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_job_fits_a_node_and_holds_its_largest_file(files in 0..80usize, gib in 0..200u64) {
        let size = Allocation::predicted(&package(files, gib, Vec::new()), ceiling());
        prop_assert_eq!(size, size.within(ceiling()));
        prop_assert!(size.cores >= 1 && size.cores <= (2 * files).max(1));
        prop_assert!(files == 0 || size.memory >= ByteSize::gib(gib).min(ceiling().memory));
    }
}
