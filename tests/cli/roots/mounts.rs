//! Roots on file systems that lack something.

use crate::support::{GPUDIST, Ran, World};

#[test]
fn a_file_system_without_flock_is_named_with_the_cure() {
    let world = World::new();
    world.script("a", &[], "true");
    world.write("flock.c", "#include <errno.h>\nint flock() { errno = ENOSYS; return -1; }\n");
    world.sh("cc -shared -fPIC flock.c -o flock.so");
    let ran = Ran::of(world.command("build").env("LD_PRELOAD", world.path("flock.so")));
    ran.failed().stderr_is(snapbox::str![[r#"
error: cannot lock [DIR]/root/lock: Function not implemented (os error 38)
  = note: this file system has no `flock`, which keeps two writers apart
  = help: have it mounted with locks (Lustre: `-o flock`; NFS: a running lock daemon)
  = help: or use a directory on another file system


"#]]);
}

#[test]
fn a_build_with_nothing_to_do_works_on_a_read_only_mount() {
    let world = World::new();
    world.script("a", &[], "true");
    world.build("");
    // Under another path, the stack is one that the root would like to note.
    world.sh("mkdir copy; cp -r specs copy");
    let read_only = |arguments: &str| {
        let script =
            format!("mount --bind -o ro . \"$PWD\" && cd \"$PWD\" && exec {GPUDIST} {arguments}");
        Ran::of(world.program("unshare").args(["-rm", "sh", "-c", &script]))
    };
    assert_eq!(read_only("build --json --stack copy").ok().each("result"), "a=installed");
    read_only("build --root absent --upstream root").ok();
    read_only("verify").ok();
    world.script("b", &[], "true");
    read_only("build").refused().stderr_is(snapbox::str![[r#"
error: cannot write to the root [DIR]/root
  = cause: its place is read-only to this user
  = help: give --root a directory of your own; --upstream lets it use another root


"#]]);
}
