mod commands;
mod properties;

use super::{admission::PATIENCE, *};

fn policy(cores: usize, mib: u64) -> AdmissionPolicy {
    AdmissionPolicy::new(Capacity { cores, memory: ByteSize::mib(mib) })
}

fn known(mib: u64, time: Millis) -> Demand {
    Demand {
        package: 0,
        kind: JobKind::Cxx,
        memory: Estimate::Known(ByteSize::mib(mib)),
        time: Some(time),
        priority: time,
        max_threads: 1,
        parent: None,
        program: None,
    }
}

fn guessed(mib: u64) -> Demand {
    Demand { memory: Estimate::Guessed(ByteSize::mib(mib)), time: None, ..known(0, 0) }
}

impl AdmissionPolicy {
    fn ask_all(&mut self, first: usize, demands: &[Demand], now: Millis) {
        for (offset, demand) in demands.iter().enumerate() {
            self.ask(JobId(first + offset), *demand, now);
        }
    }

    fn started(&mut self, now: Millis) -> Vec<usize> {
        self.admit(now).iter().map(|grant| grant.job.0).collect()
    }

    fn ended(&mut self, job: usize, exit: JobExit, mib: u64, now: Millis) -> RetryDecision {
        self.end(JobId(job), exit, ByteSize::mib(mib), now)
    }

    /// Samples jobs 0, 1, … at these sizes.
    fn stopped(&mut self, mib: &[u64], now: Millis) -> Vec<usize> {
        let resident = |id: JobId| mib.get(id.0).map(|&mib| ByteSize::mib(mib));
        self.observe(resident, ByteSize(0), now).iter().map(|id| id.0).collect()
    }
}

#[test]
fn light_jobs_fill_the_room_around_heavy_ones() {
    let mut policy = policy(8, 2048);
    policy.ask_all(0, &[known(40, 2000); 8], 0);
    policy.ask_all(8, &[known(700, 3000); 3], 0);
    assert_eq!(policy.started(0), [8, 9, 0, 1, 2, 3, 4, 5]);
}

#[test]
fn with_much_work_waiting_heavy_jobs_leave_no_core_without_memory() {
    let mut policy = policy(4, 4000);
    policy.ask_all(0, &[known(1900, 20); 2], 0);
    policy.ask_all(2, &[known(500, 10); 40], 0);
    assert_eq!(policy.started(0), [0, 2, 3, 4]);
}

#[test]
fn a_light_job_passes_a_heavy_one_only_if_that_costs_it_nothing() {
    let mut policy = policy(8, 1000);
    policy.ask_all(0, &[known(500, 1000)], 0);
    assert_eq!(policy.started(0), [0]);
    let heavy = Demand { priority: 9999, ..known(900, 1000) };
    policy.ask_all(1, &[heavy, known(200, 5000), known(100, 4000), known(200, 800)], 0);
    // Job 2 would outlast job 0 in memory that job 1 needs. Job 3 fits beside job 1.
    assert_eq!(policy.started(0), [3, 4]);
    policy.ended(4, JobExit::Success, 200, 800);
    policy.ended(0, JobExit::Success, 500, 1000);
    assert_eq!(policy.started(1000), [1]);
}

#[test]
fn an_endless_stream_of_urgent_jobs_does_not_starve_a_heavy_one() {
    let mut policy = policy(4, 1000);
    policy.ask_all(0, &[known(300, 10)], 0);
    let mut running = std::collections::VecDeque::from(policy.started(0));
    policy.ask_all(1, &[Demand { priority: 0, ..known(900, 10) }], 0);
    for id in 2..PATIENCE + 8 {
        policy.ask_all(id, &[known(300, 10)], id as u64);
        running.extend(policy.started(id as u64));
        if running.contains(&1) {
            return;
        }
        policy.ended(running.pop_front().unwrap(), JobExit::Success, 300, id as u64);
    }
    panic!("the heavy job never started");
}

#[test]
fn a_job_larger_than_the_budget_runs_alone_and_is_left_to_finish() {
    let mut policy = policy(4, 100);
    policy.ask_all(0, &[known(500, 10), known(1, 5)], 0);
    assert_eq!(policy.started(0), [0]);
    assert_eq!(policy.stopped(&[600], 1000), [0; 0]);
}

#[test]
fn near_the_budget_the_youngest_is_stopped_and_asks_for_more() {
    let mut policy = policy(4, 1000);
    policy.ask_all(0, &[guessed(100); 3], 0);
    assert_eq!(policy.started(0), [0, 1, 2]);
    assert_eq!(policy.stopped(&[300, 300, 300], 10_000), [0; 0]);
    // 990 is inside the budget, but not for long at this rate.
    assert_eq!(policy.stopped(&[330, 330, 330], 10_100), [2]);
    assert_eq!(policy.ended(2, JobExit::Error, 330, 10_110), RetryDecision::Stopped);
    assert_eq!(policy.started(10_110), [0; 0]);
    policy.ended(0, JobExit::Success, 330, 10_200);
    assert_eq!(policy.admit(10_200)[0].memory, ByteSize::mib(495));
}

#[test]
fn fast_growth_inside_known_estimates_stops_nothing() {
    let mut policy = policy(2, 1000);
    policy.ask_all(0, &[known(500, 10); 2], 0);
    policy.admit(0);
    assert_eq!(policy.stopped(&[490, 490], 100), [0; 0]);
}

#[test]
fn a_killed_job_is_retried_even_if_it_ran_alone_and_a_true_error_never() {
    let mut policy = policy(4, 1000);
    policy.ask_all(0, &[guessed(100)], 0);
    policy.admit(0);
    assert_eq!(policy.ended(0, JobExit::Killed, 50, 1), RetryDecision::Killed);
    assert_eq!(policy.started(1), [0]);
    assert_eq!(policy.ended(0, JobExit::Killed, 50, 2), RetryDecision::GiveUp);

    policy.ask_all(1, &[guessed(100)], 2);
    policy.admit(2);
    assert_eq!(policy.ended(1, JobExit::Error, 50, 3), RetryDecision::Done);
    assert!(policy.is_idle());
}

#[test]
fn a_job_killed_twice_in_company_gets_the_machine_to_itself() {
    let mut policy = policy(4, 100_000);
    policy.ask_all(0, &[known(1, 10); 2], 0);
    for now in 0..2 {
        policy.admit(now);
        assert_eq!(policy.ended(0, JobExit::Killed, 1, now), RetryDecision::Killed);
    }
    policy.ask_all(2, &[known(1, 5)], 2);
    assert_eq!(policy.started(2), [0; 0]);
    policy.ended(1, JobExit::Success, 1, 3);
    assert_eq!(policy.started(3), [0]);
    assert_eq!(policy.started(4), [0; 0]);
    assert_eq!(policy.ended(0, JobExit::Killed, 1, 5), RetryDecision::GiveUp);
}

#[test]
fn nvcc_gets_threads_only_from_idle_cores_and_spare_memory() {
    let threads = |cores, mib, jobs| {
        let mut policy = policy(cores, mib);
        policy.ask_all(0, &vec![Demand { max_threads: 4, ..known(100, 10) }; jobs], 0);
        let mut grants = policy.admit(0);
        grants.extend(policy.admit(100));
        grants.iter().map(|grant| grant.threads).collect::<Vec<_>>()
    };
    assert_eq!(threads(16, 9999, 1), [4]);
    assert_eq!(threads(5, 9999, 2), [3, 2]);
    assert_eq!(threads(16, 350, 2), [2, 1]);
    assert_eq!(threads(2, 9999, 3), [1, 1]);
}

#[test]
fn a_lone_nvcc_over_the_budget_runs_again_on_one_thread() {
    let mut policy = policy(4, 1000);
    policy.ask_all(0, &[Demand { max_threads: 4, ..guessed(100) }], 0);
    assert_eq!(policy.admit(100)[0].threads, 4);
    assert_eq!(policy.stopped(&[1100], 5000), [0]);
    policy.ended(0, JobExit::Killed, 1100, 5001);
    assert_eq!(policy.admit(5001)[0].threads, 1);
}

#[test]
fn guesses_shrink_to_what_jobs_really_take() {
    let mut policy = policy(8, 1024);
    policy.ask_all(0, &[guessed(512); 8], 0);
    assert_eq!(policy.started(0), [0, 1]);
    policy.stopped(&[40, 40], 100);
    policy.stopped(&[40, 40], 1000);
    assert_eq!(policy.started(1000), [2]);

    for job in 0..3 {
        policy.ended(job, JobExit::Success, 40, 2000);
    }
    assert_eq!(policy.started(2000), [3, 4, 5]);
}

#[test]
fn a_configure_step_keeps_its_core_between_probes() {
    let probe = Demand { package: 1, kind: JobKind::Probe, priority: Millis::MAX, ..guessed(1) };
    let mut policy = policy(2, 1000);
    policy.ask_all(0, &[probe, known(1, 60_000), known(1, 60_000)], 0);
    assert_eq!(policy.started(0), [0, 1]);
    policy.ended(0, JobExit::Error, 1, 20);
    assert_eq!(policy.started(20), [0; 0]);
    policy.ask_all(3, &[probe], 40);
    assert_eq!(policy.started(40), [3]);
    policy.ended(3, JobExit::Success, 1, 60);
    assert_eq!(policy.started(60 + SERIAL_GAP), [2]);
}
