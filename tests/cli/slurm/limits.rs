//! No job is submitted or waited for without end. Slurm's commands are scripts here, since most of
//! these limits need an accounting database.

use crate::support::{Ran, World};

/// sbatch runs `sbatch` unless it is only testing. Once it has succeeded, squeue lists our job as
/// waiting for `reason`. `squeue` runs first in every listing.
fn build(settings: &str, sbatch: &str, squeue: &str, reason: &str) -> (Ran, World) {
    let world = World::new();
    world.config(&format!("[slurm]\npoll-seconds = 1\n{settings}"));
    world.script("a", &[], "true");
    let name = "for word; do case $word in --job-name=*) echo ${word#*=} > name;; esac; done";
    let listed = format!("[ ! -e name ] || echo \"7|PENDING||0|{reason}|$(cat name)\"");
    for (program, script) in [
        ("sinfo", "echo 'cpu*|2|8000|infinite'".into()),
        (
            "sbatch",
            format!("case $* in *--test-only*) exit;; esac\necho >> submitted\n{sbatch}\n{name}"),
        ),
        ("squeue", format!("{squeue}\n{listed}")),
        ("scancel", "echo \"$@\" > cancelled".into()),
    ] {
        world.write_program(format!("tools/bin/{program}"), &format!("#!/bin/sh\n{script}\n"));
    }
    (world.run("build --executor slurm --jobs 1 --memory 1GiB").failed(), world)
}

const AT_SUBMIT_LIMIT: &str = "echo 'sbatch: error: AssocMaxSubmitJobLimit' >&2; exit 1";

#[test]
fn a_submit_limit_that_no_job_fills_is_a_missing_account() {
    let (ran, world) = build("", AT_SUBMIT_LIMIT, "", "");
    ran.stderr_is(snapbox::str![[r#"
1 core (--jobs or limits.jobs) and 1 GiB (--memory or limits.memory)
waiting to submit gpudist-a-[..]: sbatch: error: AssocMaxSubmitJobLimit
error: a: Slurm lets you submit no job, although you have none in the queue
  = cause: sbatch: error: AssocMaxSubmitJobLimit
  = help: set `account` or `qos` under [slurm] to one that you may use

[1/1] failed a 1.0

"#]]);
    assert_eq!(world.read("submitted").lines().count(), 2);
}

#[test]
fn a_queue_that_stays_full_is_given_up() {
    let (ran, _) =
        build("stall-seconds = 2", AT_SUBMIT_LIMIT, "echo '3|RUNNING|n1|0|None|own'", "");
    ran.says("a: Slurm has taken no job for 2s").says("AssocMaxSubmitJobLimit");
}

#[test]
fn a_job_over_a_limit_for_one_job_is_cancelled_at_once() {
    let (ran, world) = build("", "", "", "AssocMaxMemPerJob");
    ran.stderr_is(snapbox::str![[r#"
1 core (--jobs or limits.jobs) and 1 GiB (--memory or limits.memory)
a: submitted with 2 cores, 4 GiB, 240 min
error: a: job 7, for 2 cores, 4 GiB, 240 min, can never start (AssocMaxMemPerJob)
  = help: lower `max-memory` under [slurm]

[1/1] failed a 1.0

"#]]);
    assert_eq!(world.read("cancelled"), "--quiet 7\n");
}

#[test]
fn a_job_that_is_held_or_never_gets_its_turn_is_cancelled() {
    for (setting, reason) in [("stall-seconds", "JobHeldAdmin"), ("queue-seconds", "Priority")] {
        let (ran, world) = build(&format!("{setting} = 1"), "", "", reason);
        ran.says(&format!("has not started in 1s ({reason})")).says(&format!("raise `{setting}`"));
        assert_eq!(world.read("cancelled"), "--quiet 7\n");
    }
}

#[test]
fn a_controller_that_stays_away_is_given_up_and_the_job_is_left_to_adopt() {
    let away = "echo 'Unable to contact slurm controller' >&2; exit 1";
    let (ran, world) = build("stall-seconds = 1", "", away, "");
    ran.says("Slurm has not answered for 1s");
    assert!(world.root.join("slurm").join(world.read("name").trim()).exists());
    build("stall-seconds = 1", away, away, "").0.says("Slurm has taken no job for 1s");
}
