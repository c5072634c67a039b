//! `gc` keeps what a stack needs although no build has said so.

use std::process::Stdio;

use crate::support::{World, wait_until};

#[test]
fn what_a_killed_first_build_finished_stays() {
    let world = World::new();
    world.script("slow", &[], "echo {{options.n}} > $PREFIX/out");
    world.append("specs/slow.toml", "[options]\nn = 1\n");
    world.script("top", &["slow"], "touch started; sleep 600");
    let mut build = world.command("build --set slow.n=2").stderr(Stdio::null()).spawn().unwrap();
    wait_until("top runs", || world.root.join("work/top/src/started").exists());
    build.kill().unwrap();
    build.wait().unwrap();
    world.sh("cd /; $GPUDIST gc");
    assert_eq!(world.sh("cat $($GPUDIST path slow --set slow.n=2)/out"), "2");
}

#[test]
fn a_stack_that_was_moved_keeps_its_packages_when_gc_runs_in_it() {
    let world = World::new();
    world.script("a", &[], "true");
    world.build("");
    let prefix = world.prefix("a");
    world.sh("mkdir moved; mv specs moved");
    world.append("moved/specs/a.toml", "half a line");
    world.run("gc --stack moved").refused().stderr_is(snapbox::str![[r#"
error: the stack in [DIR]/moved/specs has errors
  = note: it was never built in this root, so what it needs is unknown
  = help: mend what `gpudist check` shows, or run `gc` outside the stack


"#]]);
    world.replace("moved/specs/a.toml", "half a line", "");
    world.sh("cd moved; $GPUDIST gc");
    assert!(prefix.exists());
    world.run("gc").ok();
    assert!(!prefix.exists());
}
