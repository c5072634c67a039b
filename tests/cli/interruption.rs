//! A prefix is whole or absent, whatever is killed and when.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::process::ExitStatusExt,
    process::{Child, Stdio},
    time::Instant,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Ran, World, wait_until, with_default_sigint};

/// Whether a process runs whose command line holds `mark`.
fn is_running(mark: &str) -> bool {
    fs::read_dir("/proc").unwrap().flatten().any(|process| {
        fs::read(process.path().join("cmdline")).is_ok_and(|line| line.starts_with(mark.as_bytes()))
    })
}

fn start(world: &World) -> Child {
    with_default_sigint(&mut world.command("build --json"))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

#[test]
fn children_die_with_the_coordinator() {
    for (sandbox, signal) in [("auto", Signal::KILL), ("auto", Signal::INT), ("off", Signal::KILL)]
    {
        let world = World::new();
        world.config(&format!("sandbox = \"{sandbox}\"\n"));
        let mark = world.dir.file_name().unwrap().to_str().unwrap();
        // The sleeper is an orphan in a process group of its own.
        world.script(
            "slow",
            &[],
            &format!("touch $PREFIX/half; (set -m; exec -a {mark} sleep 600 &); sleep 600"),
        );
        let mut build = start(&world);
        wait_until("the build runs", || is_running(mark));
        kill_process(Pid::from_child(&build), signal).unwrap();
        assert_eq!(build.wait().unwrap().signal(), Some(signal.as_raw()));
        wait_until("its children are gone", || !is_running(mark));
        world.run("path slow").failed();
    }
}

#[test]
fn a_daemon_that_a_build_leaves_does_not_hold_it_up() {
    for sandbox in ["auto", "off"] {
        let world = World::new();
        world.config(&format!("sandbox = \"{sandbox}\"\n"));
        world.script("server", &[], "sleep 600 &");
        assert_eq!(world.build("").each("result"), "server=built");
    }
}

#[test]
fn every_prefix_is_whole_after_kills_at_many_moments() {
    let world = World::new();
    let names: Vec<_> = (0..6).map(|number| format!("p{number}")).collect();
    for (number, name) in names.iter().enumerate() {
        let needs: Vec<_> = names[..number].last().map(String::as_str).into_iter().collect();
        world.script(name, &needs, "for n in {1..60}; do echo $PREFIX > $PREFIX/$n; done");
    }
    // A whole build sets the pace, so that a fast machine is interrupted as often as a slow one.
    let started = Instant::now();
    world.build("--root timed");
    let (step, mut kills_midway) = (started.elapsed() / 40, 0);
    for delay in (1..).map(|round| step * round) {
        let mut build = start(&world);
        std::thread::sleep(delay);
        build.kill().unwrap();
        if build.wait().unwrap().success() {
            break;
        }
        let plan = world.run("plan --json").ok();
        kills_midway += usize::from(world.root.join("logs").exists());
        for name in &names {
            let files = fs::read_dir(plan.field(name, "prefix")).map_or(0, Iterator::count);
            let expected = if plan.field(name, "state") == "installed" { 61 } else { 0 };
            assert_eq!(files, expected, "{name}, after {delay:?}");
        }
    }
    assert!(kills_midway > 0, "no kill landed after the first package had begun");
    world.run("verify").ok();
}

#[test]
fn a_second_build_waits_for_the_first_and_names_it() {
    let world = World::new();
    world.script("slow", &[], "touch $BUILD/started; until [ -e $BUILD/go ]; do sleep 0.05; done");
    let first = start(&world);
    wait_until("the first builds", || world.path("root/work/slow/build/started").exists());
    let mut second = start(&world);
    let mut said = BufReader::new(second.stderr.take().unwrap()).lines();
    let waiting = said.next().unwrap().unwrap();
    assert!(waiting.starts_with(&format!("waiting for process {} ", first.id())), "{waiting}");
    world.run("plan").ok();
    world.write("root/work/slow/build/go", "");
    assert_eq!(Ran::from(first.wait_with_output().unwrap()).ok().each("result"), "slow=built");
    assert_eq!(Ran::from(second.wait_with_output().unwrap()).ok().each("result"), "slow=installed");
}

#[test]
fn a_full_disk_installs_nothing_and_the_next_build_succeeds() {
    let world = World::new();
    // The tree fits, and its relocated copy does not.
    world.script("big", &[], "(echo $PREFIX; head -c 3000000 /dev/zero) > $PREFIX/file");
    world.write(
        "steps.sh",
        "mkdir root; mount -t tmpfs -o size=5m tmpfs root
         $GPUDIST build 2> said && exit 9
         find root -path '*external/big/*' > left
         mount -o remount,size=20m root
         $GPUDIST build && $GPUDIST verify",
    );
    world.sh("unshare --map-root-user --mount bash -e steps.sh");
    assert!(world.read("said").contains("No space left on device"), "{}", world.read("said"));
    assert_eq!(world.read("left"), "");
}

/// A release build has no point at which a test can ask for a panic.
#[cfg(debug_assertions)]
#[test]
fn a_panic_in_any_worker_fails_the_build_at_once() {
    let mut world = World::new();
    let archive = world.write("a.c", "int a;\n");
    let sha256 = crate::support::sha256_of(b"int a;\n");
    world.script("a", &[], "$CC -c a.c -o $PREFIX/a.o");
    let source = format!("url = \"file://{}\"\nsha256 = \"{sha256}\"\n", archive.display());
    world.append("specs/a.toml", &format!("[[source]]\n{source}"));
    for worker in ["fetch", "package", "grant", "monitor"] {
        world.env = vec![("__GPUDIST_PANIC_AT".into(), worker.into())];
        let mut build = start(&world);
        wait_until("the build ends", || build.try_wait().unwrap().is_some());
        let ran = Ran::from(build.wait_with_output().unwrap()).failed();
        let message = format!("a bug in gpudist: a test asked for a panic at `{worker}`");
        ran.says(&message).prints(&message);
        world.run("path a").failed();
    }
    world.env.clear();
    assert_eq!(world.build("").each("result"), "a=built");
}
