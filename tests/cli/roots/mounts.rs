//! Roots on file systems that lack something.

use crate::support::{GPUDIST, Ran, World};

/// Runs gpudist with these C functions in place of the C library's.
fn with_library(world: &World, source: &str, arguments: &str) -> Ran {
    world.write("mock.c", source);
    world.sh("cc -shared -fPIC mock.c -o mock.so");
    Ran::of(world.command(arguments).env("LD_PRELOAD", world.path("mock.so")))
}

#[test]
fn a_file_system_without_flock_is_named_with_the_cure() {
    let world = World::new();
    world.script("a", &[], "true");
    let library = "#include <errno.h>\nint flock() { errno = ENOSYS; return -1; }\n";
    with_library(&world, library, "build").failed().stderr_is(snapbox::str![[r#"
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

/// Runs gpudist as on NFS, where a removed file that is still open stays as `.nfs…`, and cannot go.
fn with_open_files(world: &World, arguments: &str) -> Ran {
    let library = "#include <errno.h>\n#include <fcntl.h>\n#include <string.h>\n\
        #include <sys/syscall.h>\n#include <unistd.h>\n\
        int unlinkat(int dir, const char *path, int flags) {\n\
          if (!strstr(path, \".nfs\")) return syscall(SYS_unlinkat, dir, path, flags);\n\
          errno = EBUSY;\n\
          return -1;\n\
        }\n\
        int unlink(const char *path) { return unlinkat(AT_FDCWD, path, 0); }\n";
    with_library(world, library, arguments)
}

#[test]
fn a_package_is_installed_though_its_build_directory_cannot_go() {
    let world = World::new();
    world.script("a", &[], "touch .nfs01; echo whole > $PREFIX/out");
    with_open_files(&world, "build").ok().says("warning: cannot remove").says("work/a/src");
    assert_eq!(world.read(world.prefix("a").join("out")), "whole\n");
    // What is left is not taken for a kept build.
    world.run("shell a -- test ! -e .nfs01").ok();
}

#[test]
fn a_running_program_of_a_collected_package_stops_no_command() {
    let world = World::new();
    world.script("b", &[], "true");
    // The second time, the same prefix goes while the first is still not gone.
    for _ in 0..2 {
        world.script("a", &[], "echo old > $PREFIX/out");
        with_open_files(&world, "build").ok();
        let old = world.prefix("a");
        world.sh(&format!("chmod u+w '{0}'; touch '{0}/.nfs01'", old.display()));
        world.script("a", &[], "echo new > $PREFIX/out");
        with_open_files(&world, "build").ok();
        with_open_files(&world, "gc").ok().says("warning: cannot remove");
        assert!(!old.exists());
    }
    world.run("gc").ok().omits("warning");
    assert_eq!(world.sh("ls -A root/staging"), "");
}

#[test]
fn a_root_works_where_an_mtime_is_set_only_with_the_atime() {
    let world = World::new();
    world.script("a", &[], "echo a > $PREFIX/out");
    world.script("b", &["a"], "cp $A_ROOT/out $PREFIX");
    // As libfuse 2 does.
    let library = "#include <sys/stat.h>\n#include <sys/syscall.h>\n#include <unistd.h>\n\
        int futimens(int file, const struct timespec times[2]) {\n\
          return times[0].tv_nsec == UTIME_OMIT ? 0 : syscall(SYS_utimensat, file, 0, times, 0);\n\
        }\n";
    with_library(&world, library, "build").ok();
    assert_eq!(world.read(world.prefix("b").join("out")), "a\n");
}

#[test]
fn a_local_archive_unpacks_alone_where_a_removed_file_lingers() {
    let world = World::new();
    world.sh("mkdir top; touch top/file; tar -cf specs/a.tar top");
    world.script("a", &[], "ls -A > $PREFIX/out");
    world.append("specs/a.toml", "[[source]]\npath = \"a.tar\"\n");
    // NFS removes an open file some time after it is closed.
    let library = "#include <fcntl.h>\n#include <stdio.h>\n#include <string.h>\n#include <unistd.h>\n\
        int unlink(const char *path) {\n\
          char kept[4096];\n\
          snprintf(kept, sizeof kept, \"%s.nfs01\", path);\n\
          return strstr(path, \"/a.tar\") ? rename(path, kept) : unlinkat(AT_FDCWD, path, 0);\n\
        }\n";
    with_library(&world, library, "build").ok();
    assert_eq!(world.read(world.prefix("a").join("out")), "file\n");
}
