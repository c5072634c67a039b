//! What every pick promises, on generated histories: it brings its own change and no other.

use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;

const PACKAGES: usize = 3;

/// What one commit does to a package. What it adds is named after the commit's number.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Edit {
    Bump,
    AddArgument,
    AddLine,
    AddVariable,
    /// Also raises the floor of the package before it to the version that it has then.
    AddPatch,
    /// Of the arguments that the first commit has.
    DropArgument,
}

/// The stack after those of `commits` that `is_made` picks.
fn write(world: &World, commits: &[(usize, Edit)], is_made: &dyn Fn(usize) -> bool) {
    for index in 0..PACKAGES {
        let name = format!("p{index}");
        let numbers = |index: usize, edit: Edit| {
            (0..commits.len()).filter(move |&number| commits[number] == (index, edit))
        };
        let made = |edit| numbers(index, edit).filter(|&number| is_made(number));
        let dropped: Vec<_> = made(Edit::DropArgument).collect();
        let first = numbers(index, Edit::DropArgument).filter(|it| !dropped.contains(it));
        let mut args: Vec<_> = first.map(|number| format!("OLD{number}")).collect();
        args.extend(made(Edit::AddArgument).map(|number| format!("NEW{number}")));
        let lines: String = made(Edit::AddLine).map(|number| format!("echo {number}\n")).collect();
        let mut text = make(&format!("FIRST {}", args.join(" ")));
        text += &format!("post-install = '''\ntrue\n{lines}'''\n\n[build.env]\nFIRST = \"0\"\n");
        text.extend(
            made(Edit::AddVariable).map(|number| format!("V{number} = \"1\" # of {number}\n")),
        );
        if let Some(on) = index.checked_sub(1) {
            let version_at =
                |number| numbers(on, Edit::Bump).rfind(|&it| it < number).map(|it| it + 1);
            let floor = made(Edit::AddPatch).next_back().and_then(version_at).unwrap_or(0);
            text += &needs(&format!("p{on} = \">={floor}\""));
        }
        text.extend(
            made(Edit::AddPatch)
                .map(|it| patch(world, &name, &format!("{it}.patch"), "a", &it.to_string())),
        );
        let version = made(Edit::Bump).next_back().map_or(0, |number| number + 1);
        package(world, &name, &version.to_string(), &text);
    }
}

fn edit() -> impl Strategy<Value = Edit> {
    use Edit::*;
    prop::sample::select(vec![
        Bump,
        Bump,
        AddArgument,
        AddLine,
        AddVariable,
        AddPatch,
        DropArgument,
    ])
}

proptest! {
    #![proptest_config(Config {
        cases: std::env::var("PROPTEST_CASES").map_or(16, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(7346),
        failure_persistence: None,
        max_shrink_iters: 40,
        ..Config::default()
    })]

    #[test]
    fn picks_bring_their_changes_and_what_rules_need_and_no_more(
        history in vec(((0..PACKAGES, edit()), any::<bool>()), 4..12),
    ) {
        let w = &repository();
        let (commits, mut is_picked): (Vec<_>, Vec<_>) = history.into_iter().unzip();
        *is_picked.last_mut().unwrap() = true;
        write(w, &commits, &|_| false);
        cut(w);
        let mut picks = String::new();
        for (number, is_picked) in is_picked.iter().enumerate() {
            write(w, &commits, &|other| other <= number);
            let id = commit(w);
            if *is_picked {
                picks = format!("--pick {id} {picks}");
            }
        }
        w.sh("git checkout -q release");

        let report = backport(w, &format!("{picks} --offline")).json();
        // A companion comes as its version arrived, with all that was done to it before.
        let mut is_made = is_picked.clone();
        for step in report["steps"].as_array().unwrap().iter().filter(|it| it["named"] == false) {
            prop_assert!(step["because"][0].as_str().unwrap().contains(" needs "), "{step}");
            let index: usize = step["name"].as_str().unwrap()[1..].parse().unwrap();
            let version: usize = step["to"].as_str().unwrap().parse().unwrap();
            (0..version).filter(|&it| commits[it].0 == index).for_each(|it| is_made[it] = true);
        }
        let read = || Vec::from_iter((0..PACKAGES).map(|index| w.read(format!("specs/p{index}.toml"))));
        let (texts, result) = (read(), hashes(w));
        write(w, &commits, &|number| is_made[number]);
        prop_assert_eq!(result, hashes(w), "{:?} {:?}", texts, read());
        for number in (0..commits.len()).filter(|&it| commits[it].1 == Edit::AddVariable) {
            prop_assert_eq!(texts[commits[number].0].contains(&format!("# of {number}\n")), is_made[number]);
        }

        // What the picks brought is not the branch's own edit, so the rest can follow.
        for (index, text) in texts.iter().enumerate() {
            w.spec(&format!("p{index}"), text);
        }
        commit(w);
        w.run("backport p0 p1 p2 --from master --offline").ok();
        let caught_up = hashes(w);
        write(w, &commits, &|_| true);
        prop_assert_eq!(caught_up, hashes(w));
    }
}
