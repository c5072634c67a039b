//! `test --baseline`.

use serde_json::{Value, json};

use crate::{
    support::{Ran, World},
    testing::add_test,
};

/// `p` installs the file `speed`, on top of `base`. Both are committed.
fn committed(tests: &[(&str, &str, &str)]) -> World {
    let world = World::new();
    world.script("base", &[], "touch $PREFIX/file");
    world.project("p", "unpack", &["base"], &[("speed", "100\n"), ("old", "")]);
    tests.iter().for_each(|(name, keys, run)| add_test(&world, "p", name, keys, run));
    world.sh("git init -q; git add specs; git commit -qm baseline");
    world
}

fn changes(ran: &Ran, list: &str) -> String {
    let one = |it: &Value| format!("{}={}", it["name"], it["change"]);
    let all: Vec<_> = ran.json()["baseline"][list].as_array().unwrap().iter().map(one).collect();
    all.join(" ").replace('"', "")
}

/// Records the installed speed, times each of these percentages in turn.
fn noisy(percentages: &str) -> String {
    format!(
        "speed=$(< $PREFIX/speed); echo $speed >> ~/runs; noise=({percentages})
        echo gflops=$((speed * noise[$(wc -l < ~/runs) % ${{#noise[@]}}] / 100)) > $METRICS"
    )
}

const HIGHER: &str = "metrics.gflops = { better = 'higher', tolerance = 0.1 }";

#[test]
fn new_failures_fail_and_old_ones_do_not() {
    let is = |speed: &str| format!("grep -x {speed} $PREFIX/speed");
    let world = committed(&[
        ("broken", "", "false"),
        ("mended", "", &is("99")),
        ("steady", "", ":"),
        ("gone", "", ":"),
    ]);
    world.write("specs/p/speed", "99\n");
    world.replace("specs/p.toml", "gone", "fresh");
    let ran = world.run("test p --baseline HEAD --json").ok();
    assert_eq!(changes(&ran, "tests"), "broken=old-failure mended=fixed fresh=added gone=removed");
    assert_eq!(
        world.sh("ls -d root/*/external/base/* | wc -l; ls -d root/*/external/p/* | wc -l"),
        "1\n2"
    );

    world.sh("git commit -qam next");
    world.write("specs/p/speed", "98\n");
    let ran = world.run("test p --baseline HEAD").failed();
    ran.prints("against HEAD: 1 new failure, 0 metrics worse\n  new failure  p mended\n  old failure  p broken\n");
}

#[test]
fn a_halved_speed_fails_over_interleaved_repeats() {
    let world = committed(&[("solve", HIGHER, &noisy("80 120 100 90 110 105 95"))]);
    world.write("specs/p/speed", "50\n");
    let ran = world.run("test --baseline HEAD --json --junit all.xml").failed();
    assert_eq!(changes(&ran, "metrics"), "gflops=worse");
    assert_eq!(world.sh("echo $(< ~/runs)"), "50 100 100 50 50 100 100 50 50 100 100 50");
    assert!(world.read("all.xml").contains("<failure message=\"it got worse: gflops "));

    world.replace("specs/p.toml", "higher", "lower");
    assert_eq!(changes(&world.run("test --baseline HEAD --json").ok(), "metrics"), "gflops=better");
}

#[test]
fn noise_beyond_the_tolerance_does_not_fail() {
    // Each side goes round its own list of speeds. The medians are 100 and 70.
    let run = "speeds=($(< $PREFIX/speed)); echo >> ~/$speeds
        echo gflops=${speeds[$(wc -l < ~/$speeds) % 3]} > $METRICS";
    let world = committed(&[("solve", HIGHER, run)]);
    world.write("specs/p/speed", "100 60 100");
    world.sh("git commit -qam noisy");
    world.write("specs/p/speed", "70 110 70");
    let ran = world.run("test --baseline HEAD --json").ok();
    let metric = &ran.json()["baseline"]["metrics"][0];
    assert_eq!(metric["change"], "noisy");
    assert_eq!(metric["current"]["samples"].as_array().unwrap().len(), 15);
}

#[test]
fn what_both_sides_share_runs_once() {
    let world = committed(&[("solve", HIGHER, &noisy("100"))]);
    let ran = world.run("test p --baseline HEAD --json").ok();
    for list in ["tests", "metrics", "files"] {
        assert_eq!(ran.json()["baseline"][list], json!([]));
    }
    assert_eq!(world.read("home/runs"), "100\n");
}

#[test]
fn installed_files_and_sizes_are_compared() {
    let world = committed(&[]);
    world.sh("cd specs/p; rm old; echo 12345 > new; echo 7 > speed");
    let files = json!([{"package": "p", "added": ["new"], "removed": ["old"], "changed": ["speed"], "baseline_size": 4, "size": 8}]);
    assert_eq!(world.run("test --baseline HEAD --json").ok().json()["baseline"]["files"], files);
    world.run("test --baseline HEAD").ok().prints("p: 1 added, 1 removed, 1 changed; 4 B -> 8 B");
}

#[test]
fn a_broken_build_and_a_package_that_the_baseline_lacks_are_new() {
    let world = committed(&[("steady", "", ":")]);
    world.script("extra", &[], "touch $PREFIX/file");
    add_test(&world, "extra", "first", "", "false");
    assert_eq!(
        changes(&world.run("test extra --baseline HEAD --json").failed(), "tests"),
        "first=new-failure"
    );
    world.replace("specs/base.toml", "touch", "false");
    assert_eq!(
        changes(&world.run("test p --baseline HEAD --json").failed(), "tests"),
        "(build)=new-failure"
    );
    world.sh("git commit -qam broken; git checkout -q HEAD~ specs");
    assert_eq!(changes(&world.run("test p --baseline HEAD --json").ok(), "tests"), "(build)=fixed");
}

#[test]
fn a_bad_baseline_is_refused_before_any_build() {
    let world = committed(&[]);
    world.run("test --baseline nowhere").refused().says("nowhere");
    world.replace("specs/p.toml", "version", "verison");
    world.sh("git commit -qam typo; git checkout -q HEAD~ specs");
    world
        .run("test p --baseline HEAD")
        .refused()
        .says("the baseline HEAD cannot be built")
        .says("verison");
    assert!(!world.root.exists());
}

#[test]
fn a_required_gpu_is_not_excused_by_the_baseline() {
    let mut world = committed(&[("kernel", "gpu = true", "true")]);
    world.env.push(("CUDA_VISIBLE_DEVICES".into(), String::new()));
    world.run("test p --baseline HEAD").ok();
    world.run("test p --baseline HEAD --require-gpu").failed();
}
