//! Roots on file systems that lack something.

use crate::support::{Ran, World};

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
