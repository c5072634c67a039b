use proptest::{prelude::*, test_runner::RngSeed};

use super::{
    super::{
        commands::{LONG_STALL, STALL},
        *,
    },
    guessed, known, policy,
};

fn command(program: u64) -> Demand {
    Demand { kind: JobKind::Command, program: Some(program), ..guessed(128) }
}

fn inside(parent: usize, demand: Demand) -> Demand {
    Demand { parent: Some(JobId(parent)), ..demand }
}

#[test]
fn a_command_lends_its_core_to_its_compile_and_gets_it_back() {
    let mut policy = policy(1, 1000);
    policy.ask_all(0, &[command(0), known(1, 5)], 0);
    assert_eq!(policy.started(0), [0]);
    policy.ask_all(2, &[inside(0, known(1, 9))], 1);
    assert_eq!(policy.started(1), [2]);
    policy.ended(2, JobExit::Success, 1, 10);
    assert_eq!(policy.started(10), [0; 0]);
    policy.ended(0, JobExit::Success, 1, 11);
    assert_eq!(policy.started(11), [1]);
}

#[test]
fn the_first_command_of_a_program_shows_what_the_others_reserve() {
    let mut policy = policy(8, 2048);
    policy.ask_all(0, &[command(0); 8], 0);
    assert_eq!(policy.started(0), [0]);
    policy.stopped(&[700], 100);
    assert_eq!(policy.started(100), [0; 0]);
    policy.stopped(&[700], 900);
    assert_eq!(policy.started(900), [1]);

    let mut ample = super::policy(8, 64 << 10);
    ample.ask_all(0, &[command(0); 8], 0);
    assert_eq!(ample.started(0).len(), 8);
}

#[test]
fn a_command_is_never_stopped_even_as_the_youngest() {
    let mut policy = policy(3, 1000);
    policy.ask_all(0, &[known(100, 9), known(100, 8)], 0);
    assert_eq!(policy.started(0), [0, 1]);
    policy.ask_all(2, &[command(0)], 1);
    assert_eq!(policy.started(1), [2]);
    assert_eq!(policy.stopped(&[100, 100, 2000], 1000), [1]);
}

#[test]
fn commands_that_wait_for_their_compiles_do_not_pile_up() {
    let mut policy = policy(4, 1000);
    policy.ask_all(0, &[Demand { kind: JobKind::Command, ..known(600, 9) }; 2], 0);
    assert_eq!(policy.started(0), [0]);
    policy.ask_all(2, &[inside(0, known(500, 9))], 1);
    assert_eq!(policy.started(1), [2]);
}

#[test]
fn a_package_that_stands_still_gets_a_core_and_later_memory() {
    let sized = |mib| Demand { kind: JobKind::Command, ..known(mib, 9) };
    let mut policy = policy(1, 1000);
    policy.ask_all(0, &[sized(500), Demand { package: 1, ..sized(1) }, sized(900), sized(1)], 0);
    assert_eq!(policy.started(0), [0]);
    policy.note_idle(JobId(0), STALL - 1);
    assert_eq!(policy.started(STALL), [0; 0]);
    policy.note_idle(JobId(0), STALL);
    assert_eq!([policy.started(STALL), policy.started(STALL)], [vec![3], vec![]]);
    policy.ended(3, JobExit::Success, 1, STALL);
    assert_eq!(policy.started(STALL), [0; 0]);
    policy.note_idle(JobId(0), LONG_STALL);
    assert_eq!(policy.started(LONG_STALL), [2]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    /// A job's children ask once it runs, and it ends only after them. None is ever noted as idle.
    #[test]
    fn any_tree_of_commands_ends_inside_the_cores(
        cores in 1..5usize,
        mib in 0..3000u64,
        nodes in prop::collection::vec((any::<usize>(), 0..1500u64, 0..3u64), 1..40),
    ) {
        let parents: Vec<_> =
            nodes.iter().enumerate().map(|(id, node)| (node.0 % (id + 1)).checked_sub(1)).collect();
        let children = |parent| {
            (0..nodes.len()).filter(|&id| parents[id] == parent).collect::<Vec<_>>()
        };
        let mut policy = policy(cores, mib);
        let (mut asking, mut running, mut ended) = (children(None), Vec::new(), Vec::new());
        for now in (0..nodes.len() as u64 * 3).map(|round| round * 200) {
            for id in std::mem::take(&mut asking) {
                let (_, mib, program) = nodes[id];
                let is_compile = program == 0 && children(Some(id)).is_empty();
                let demand = if is_compile { known(mib, 9) } else { command(program) };
                policy.ask(JobId(id), Demand { parent: parents[id].map(JobId), ..demand }, now);
            }
            for id in policy.started(now) {
                asking.extend(children(Some(id)));
                running.push(id);
            }
            prop_assert!(policy.cores_in_use() <= cores);
            let is_done = |&id: &usize| children(Some(id)).iter().all(|it| ended.contains(it));
            if let Some(position) = running.iter().position(is_done) {
                let id = running.remove(position);
                policy.ended(id, JobExit::Success, nodes[id].1, now);
                ended.push(id);
            }
        }
        prop_assert_eq!(ended.len(), nodes.len());
        prop_assert!(policy.is_idle());
    }
}
