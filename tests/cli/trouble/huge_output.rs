//! However much a step or a test prints, gpudist's memory stays the same.

use std::{
    fs::File,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::ExitStatus,
};

use crate::support::{Ran, World};

/// About twice the memory that gpudist may take, so no copy of the whole goes unnoticed.
const BYTES: u64 = 128 << 20;
const NOISE: &str =
    "warning: some ordinary line of compiler output, of the usual length, that goes on";

/// Runs gpudist, and asserts that none of its processes took as much as half of [`BYTES`].
fn run_in_little_memory(world: &World, arguments: &str) -> Ran {
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(world.path(name)).unwrap());
    let mut command = world.command(arguments);
    // A child made by vfork would start with the peak of all the tests in this process.
    // SAFETY: the closure does nothing.
    unsafe { command.pre_exec(|| Ok(())) };
    let pid = command.stdout(stdout).stderr(stderr).spawn().unwrap().id() as i32;
    let mut status = 0;
    // SAFETY: `rusage` holds only integers, and both pointers are to live locals.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        assert_eq!(libc::wait4(pid, &mut status, 0, &mut usage), pid);
        usage
    };
    let peak = (usage.ru_maxrss as u64) << 10;
    assert!(peak < BYTES / 2, "`{arguments}` took {} MiB", peak >> 20);
    Ran {
        code: ExitStatus::from_raw(status).code(),
        stdout: world.sh("head -c 300000 stdout"),
        stderr: world.read("stderr"),
    }
}

fn noise(lines: usize) -> String {
    format!("(yes '{NOISE}' || :) | head -n {lines}")
}

#[test]
fn the_error_and_the_advice_are_found_in_the_middle_of_a_long_log() {
    let (world, quarter) = (World::new(), noise(400_000));
    let verdict = "echo 'make: *** [Makefile:2: a.o] Error 1'";
    let script = format!(
        "{quarter}; echo 'a.c:1:1: error: the real one'; {quarter}; echo boom; {quarter}; {verdict}; {quarter}; exit 1"
    );
    world.script("a", &[], &script);
    world.append("specs/a.toml", "[[advice]]\npattern = '^boom$'\nfix = \"raise max_levels\"\n");
    run_in_little_memory(&world, "build")
        .failed()
        .says("first error, at line 400003 of the log:\n      a.c:1:1: error: the real one\n")
        .says("while making: a.o")
        .says("fix: raise max_levels");
    run_in_little_memory(&world, "log a").ok();
    assert!(world.path("stdout").metadata().unwrap().len() > 1_600_000 * NOISE.len() as u64);
}

#[test]
fn both_ends_of_one_huge_line_are_shown() {
    let world = World::new();
    let line = format!(
        "printf 'a.c:1:1: error: '; head -c {BYTES} /dev/zero | tr '\\0' x; printf ' at last'"
    );
    world.script("a", &[], &format!("{line}; exit 1"));
    run_in_little_memory(&world, "build").failed().says("a.c:1:1: error: xxx").says("xxx at last");
}

#[test]
fn a_test_may_print_as_much() {
    let (world, noise) = (World::new(), noise(800_000));
    let line = format!("head -c {} /dev/zero | tr '\\0' x; echo ' at last'", BYTES / 2);
    let test = format!("[[test]]\nname = \"t\"\nrun = '''{noise}; echo boom; {line}; false'''\n");
    let advice = "[[advice]]\npattern = '^boom$'\nfix = \"raise max_levels\"\n";
    world.spec("a", &format!("[package]\nversion = \"1\"\n{test}{advice}"));
    run_in_little_memory(&world, "test --json")
        .failed()
        .prints("raise max_levels")
        .prints("xxx at last");
}
