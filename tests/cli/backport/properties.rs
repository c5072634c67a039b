//! What every backport promises, on generated histories, against a model of the rules.

use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;

const PACKAGES: usize = 5;

/// Package `i` depends on every package before it.
#[derive(Clone, Debug)]
enum Change {
    /// The next version of `package`, which needs the version that `on` has then.
    Bump { package: usize, on: usize },
    /// The next version of `on`, which `package` takes with a new version or with a patch.
    Break { package: usize, on: usize, by_patch: bool },
}

#[derive(Clone, Default)]
struct Package {
    version: usize,
    floors: [usize; PACKAGES],
    patches: Vec<usize>,
    /// Indices of the rules written in it.
    rules: Vec<usize>,
}

/// `package` below `below` does not work with `on` from `from`, unless it has this rule's patch.
struct Rule {
    package: usize,
    below: usize,
    on: usize,
    from: usize,
    has_patch: bool,
}

type State = [Package; PACKAGES];

fn write(world: &World, state: &State, rules: &[Rule]) {
    for (index, it) in state.iter().enumerate() {
        let name = format!("p{index}");
        let floors: String =
            (0..index).map(|on| format!("p{on} = \">={}\"\n", it.floors[on])).collect();
        let mut text = needs(&floors);
        for rule in &it.patches {
            text += &patch(world, &name, &format!("{rule}.patch"), "old", "new");
        }
        for &id in &it.rules {
            let Rule { below, on, from, has_patch, .. } = rules[id];
            let fix =
                if has_patch { format!("fixed-by = \"{id}.patch\"\n") } else { String::new() };
            text += &conflict(&format!("{name} = \"<{below}\", p{on} = \">={from}\""), &fix);
        }
        package(world, &name, &it.version.to_string(), &text);
    }
}

fn is_consistent(state: &State, rules: &[Rule]) -> bool {
    let meets_floors =
        |it: &Package| it.floors.iter().zip(state).all(|(&floor, on)| on.version >= floor);
    let is_broken = |(id, rule): (usize, &Rule)| {
        let it = &state[rule.package];
        it.version < rule.below && state[rule.on].version >= rule.from && !it.patches.contains(&id)
    };
    state.iter().all(meets_floors) && !rules.iter().enumerate().any(is_broken)
}

/// Master is consistent at every commit, and each bump forgets its package's rules and patches.
fn evolve(state: &mut State, rules: &mut Vec<Rule>, change: &Change) {
    let bump = |it: &mut Package| {
        *it = Package { version: it.version + 1, floors: it.floors, ..Package::default() }
    };
    match *change {
        Change::Bump { package, on } => {
            bump(&mut state[package]);
            if on < package {
                state[package].floors[on] = state[on].version;
            }
        }
        Change::Break { package, on, by_patch } if on < package => {
            bump(&mut state[on]);
            let (below, from) = (state[package].version + 1, state[on].version);
            match by_patch {
                true => state[package].patches.push(rules.len()),
                false => bump(&mut state[package]),
            }
            state[package].rules.push(rules.len());
            rules.push(Rule { package, below, on, from, has_patch: by_patch });
        }
        Change::Break { .. } => {}
    }
}

fn change() -> impl Strategy<Value = Change> {
    let pair = (0..PACKAGES, 0..PACKAGES).prop_map(|(a, b)| (a.max(b), a.min(b)));
    (pair, 0..4).prop_map(|((package, on), kind)| match kind {
        0 | 1 => Change::Bump { package, on },
        _ => Change::Break { package, on, by_patch: kind == 2 },
    })
}

proptest! {
    #![proptest_config(Config {
        cases: std::env::var("PROPTEST_CASES").map_or(24, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(9051),
        failure_persistence: None,
        max_shrink_iters: 40,
        ..Config::default()
    })]

    #[test]
    fn a_backport_is_consistent_least_and_final(
        changes in vec(change(), 4..12),
        named in 0..PACKAGES,
        commented in 0..PACKAGES,
        when in any::<prop::sample::Index>(),
    ) {
        let w = &repository();
        let (mut states, mut rules) = (vec![State::default()], Vec::new());
        write(w, &states[0], &rules);
        cut(w);
        for change in &changes {
            let mut state = states[states.len() - 1].clone();
            evolve(&mut state, &mut rules, change);
            write(w, &state, &rules);
            commit(w);
            states.push(state);
        }
        w.sh("git checkout -q release");
        w.replace(&format!("specs/p{commented}.toml"), "[package]", "# ours\n[package]");
        commit(w);

        let version = states[1 + when.index(changes.len())][named].version;
        let ran = backport(w, &format!("p{named}@{version} --offline"));
        let text = w.read(format!("specs/p{commented}.toml"));
        prop_assert!(text.starts_with("# ours\n"));

        let report = ran.json();
        let steps = report["steps"].as_array().unwrap();
        let after = |skipped: Option<usize>| {
            let mut state = states[0].clone();
            for (_, step) in steps.iter().enumerate().filter(|(index, _)| Some(*index) != skipped) {
                let index: usize = step["name"].as_str().unwrap()[1..].parse().unwrap();
                let version: usize = step["to"].as_str().unwrap().parse().unwrap();
                match step["patch"].as_str() {
                    Some(patch) => state[index].patches.push(patch.trim_end_matches(".patch").parse().unwrap()),
                    None => {
                        // A patch step of the same package may be listed before or after this one.
                        let arrived = &states.iter().find(|it| it[index].version == version).unwrap()[index];
                        let patches = [&state[index].patches[..], &arrived.patches].concat();
                        state[index] = Package { patches, ..arrived.clone() };
                    }
                }
            }
            state
        };
        prop_assert_eq!(after(None)[named].version, version);
        prop_assert!(is_consistent(&after(None), &rules), "{report}");
        for (index, step) in steps.iter().enumerate().filter(|(_, step)| step["named"] == false) {
            prop_assert!(!is_consistent(&after(Some(index)), &rules), "needless: {step}");
        }
    }
}
