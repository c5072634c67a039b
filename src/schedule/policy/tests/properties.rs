//! The policy in a small world where estimates lie, memory grows and the kernel kills.

use proptest::{prelude::*, test_runner::RngSeed};

use super::super::*;

const TICK: Millis = 20;

#[derive(Clone, Debug)]
struct Compile {
    demand: Demand,
    asks_at: Millis,
    /// It grows to this evenly, over its whole time.
    peak: u64,
    ticks: u64,
    fails: bool,
    /// The kernel kills this many of its attempts.
    kills: u32,
}

fn compile() -> impl Strategy<Value = Compile> {
    let estimate = (any::<bool>(), 0..1500u64).prop_map(|(is_known, mib)| {
        if is_known {
            Estimate::Known(ByteSize::mib(mib))
        } else {
            Estimate::Guessed(ByteSize::mib(mib))
        }
    });
    let kind = prop_oneof![4 => Just(JobKind::Cxx), 1 => Just(JobKind::Probe)];
    let demand = (0..3usize, kind, estimate, prop::option::of(0..900u64), 0..5u64, 1..4usize);
    let demand = demand.prop_map(|(package, kind, memory, time, priority, max_threads)| Demand {
        package,
        kind,
        memory,
        time,
        priority,
        max_threads,
        parent: None,
        program: None,
    });
    let kills = prop_oneof![8 => Just(0), 1 => Just(1), 1 => Just(u32::MAX)];
    (demand, 0..60u64, 1..1200u64, 1..50u64, prop::bool::weighted(0.1), kills).prop_map(
        |(demand, tick, mib, ticks, fails, kills)| Compile {
            demand,
            asks_at: tick * TICK,
            peak: mib << 20,
            ticks,
            fails,
            kills,
        },
    )
}

struct RunningAttempt {
    grant: Grant,
    ticks: u64,
    was_alone: bool,
}

#[derive(Clone, Default)]
struct Fate {
    attempts: u32,
    stops: u32,
    verdict: Option<RetryDecision>,
}

/// Runs every compile to its verdict, and checks the grants at each step.
fn run(capacity: Capacity, compiles: &[Compile]) -> Vec<Fate> {
    let mut policy = AdmissionPolicy::new(capacity);
    let mut fates = vec![Fate::default(); compiles.len()];
    let mut attempts: BTreeMap<JobId, RunningAttempt> = BTreeMap::new();
    let resident = |id: JobId, attempt: &RunningAttempt| {
        let compile = &compiles[id.0];
        ByteSize(compile.peak * attempt.grant.threads as u64 * attempt.ticks / compile.ticks)
    };
    let mut idle_ticks = 0;
    for now in (0..).step_by(TICK as usize) {
        assert!(now < 10_000_000, "jobs are stopped without end");
        for (id, compile) in compiles.iter().enumerate().filter(|(_, it)| it.asks_at == now) {
            policy.ask(JobId(id), compile.demand, now);
        }
        let grants = policy.admit(now);
        let is_lone = attempts.is_empty() && grants.len() == 1 && grants[0].threads == 1;
        assert!(grants.is_empty() || is_lone || policy.reserved(now) <= capacity.memory);
        for grant in grants {
            fates[grant.job.0].attempts += 1;
            assert!(
                attempts
                    .insert(grant.job, RunningAttempt { grant, ticks: 0, was_alone: true })
                    .is_none()
            );
        }
        assert!(attempts.values().map(|it| it.grant.threads).sum::<usize>() <= capacity.cores);
        idle_ticks = if attempts.is_empty() && !policy.is_idle() { idle_ticks + 1 } else { 0 };
        assert!(idle_ticks < 30, "jobs wait while nothing runs");

        let is_alone = attempts.len() == 1;
        for attempt in attempts.values_mut() {
            attempt.ticks += 1;
            attempt.was_alone &= is_alone;
        }
        let sample = |id| attempts.get(&id).map(|attempt| resident(id, attempt));
        let stopped = policy.observe(sample, ByteSize(0), now + TICK);
        let spared: Vec<_> = attempts.iter().filter(|(id, _)| !stopped.contains(id)).collect();
        let in_use: u64 = spared.iter().map(|(id, attempt)| resident(**id, attempt).0).sum();
        assert!(
            in_use <= capacity.memory.0 || matches!(spared[..], [(_, it)] if it.grant.threads == 1)
        );

        attempts.retain(|&id, attempt| {
            let (compile, fate) = (&compiles[id.0], &mut fates[id.0]);
            let exit = match () {
                () if stopped.contains(&id) => JobExit::Killed,
                () if attempt.ticks < compile.ticks => return true,
                () if fate.attempts - fate.stops <= compile.kills => JobExit::Killed,
                () if compile.fails => JobExit::Error,
                () => JobExit::Success,
            };
            match policy.end(id, exit, resident(id, attempt), now + TICK) {
                RetryDecision::Stopped => fate.stops += 1,
                RetryDecision::Killed => assert_eq!(exit, JobExit::Killed),
                verdict => {
                    assert_eq!(verdict == RetryDecision::GiveUp, exit == JobExit::Killed);
                    assert!(
                        verdict == RetryDecision::Done || attempt.was_alone && fate.attempts > 1
                    );
                    fate.verdict = Some(verdict);
                }
            }
            false
        });
        if fates.iter().all(|fate| fate.verdict.is_some()) {
            break;
        }
    }
    assert!(policy.is_idle());
    fates
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_job_gets_its_verdict_inside_the_budget(
        cores in 1..9usize,
        mib in 0..3000u64,
        compiles in prop::collection::vec(compile(), 1..30),
    ) {
        let fates = run(Capacity { cores, memory: ByteSize::mib(mib) }, &compiles);
        for (compile, fate) in compiles.iter().zip(fates) {
            match compile.kills {
                0 => prop_assert_eq!(fate.attempts, fate.stops + 1),
                _ => prop_assert!((2..=fate.stops + 3).contains(&fate.attempts)),
            }
        }
    }

    #[test]
    fn true_estimates_cost_no_retry(
        cores in 1..9usize,
        mib in 0..3000u64,
        mut compiles in prop::collection::vec(compile(), 1..30),
    ) {
        for compile in &mut compiles {
            compile.kills = 0;
            compile.demand.memory = Estimate::Known(ByteSize(compile.peak));
        }
        for fate in run(Capacity { cores, memory: ByteSize::mib(mib) }, &compiles) {
            prop_assert_eq!(fate.attempts, 1);
        }
    }

    /// New jobs keep coming, all more urgent, and no time estimate holds.
    #[test]
    fn no_job_starves(
        cores in 1..9usize,
        victim_mib in 1..3000u64,
        stream in prop::collection::vec((1..600u64, prop::option::of(0..50u64), any::<usize>()), 1..20),
    ) {
        let mut policy = super::policy(cores, 2000);
        let mut running = Vec::new();
        let victim = cores;
        for (id, &(mib, time, pick)) in stream.iter().cycle().enumerate() {
            let demand = match id {
                _ if id == victim => Demand { priority: 0, ..super::known(victim_mib, 10) },
                _ => Demand { time, priority: id as u64 + 1, ..super::known(mib, 10) },
            };
            policy.ask(JobId(id), demand, id as u64);
            running.extend(policy.started(id as u64));
            if running.contains(&victim) {
                break;
            }
            prop_assert!(id < (cores + 1) * (admission::PATIENCE + 50 + 2 * cores));
            if id >= victim {
                // Any job may be next to end, but none runs for ever.
                let position = if id % 2 == 0 { 0 } else { pick % running.len() };
                policy.ended(running.remove(position), JobExit::Success, 1, id as u64);
            }
        }
    }
}
