//! Debug information, judged by gdb.

use super::{trimmed::listing, *};

const LIBRARY: &str = "int crash(volatile int *at) {\n  return *at; /* as released */\n}\n";
const PATCH: &str = "--- a/lib/crash.c\n+++ b/lib/crash.c\n@@ -1,3 +1,3 @@\n \
    int crash(volatile int *at) {\n-  return *at; /* as released */\n+  return *at; /* patched */\n }\n";
const PROJECT: &str = "cmake_minimum_required(VERSION 3.25)\nproject(p C)\nadd_subdirectory(lib)\n\
    add_executable(crasher main.c)\ntarget_link_libraries(crasher crash)\ninstall(TARGETS crasher)\n";

fn crasher() -> World {
    let world = World::with_cmake();
    let files = [
        ("CMakeLists.txt", PROJECT),
        ("lib/CMakeLists.txt", "add_library(crash SHARED crash.c)\ninstall(TARGETS crash)\n"),
        ("lib/crash.c", LIBRARY),
        ("main.c", "int crash(volatile int *);\nint main(void) { return crash(0) + 1; }\n"),
        ("unused.c", "never compiled"),
    ];
    world.project("crasher", "cmake", &[], &files);
    world.append("specs/crasher.toml", "[[patch]]\nfile = 'fix.patch'\n");
    world.write("patches/crasher/fix.patch", PATCH);
    world
}

fn backtrace(world: &World, arguments: &str) -> Ran {
    crate::support::needs(&["gdb"]);
    let commands = "-ex run -ex bt -ex up -ex 'info source'";
    world.run(&format!("{arguments} run crasher -- gdb -nx -batch {commands} crasher"))
}

#[test]
fn gdb_shows_the_file_line_and_patched_source_of_a_crash() {
    let world = crasher();
    let plain = world.hash("crasher");
    world.stack("platform = 'el9_test'\ndebug = true\n");
    let prefix = world.build("").field("crasher", "prefix");
    world.run("verify --rebuild").ok();
    let sections = world.sh(&format!("readelf -SW {prefix}/bin/crasher {prefix}/lib*/libcrash.so"));
    assert!(!sections.contains(".debug_info") && sections.contains(".gnu_debuglink"));
    world.run("keygen key").ok();
    release(&world, "r1 --allow uncommitted").ok();

    let mut user = user_of(&world);
    user.env.clear();
    let trimmed = install(&user, "r1 crasher").ok().field("crasher", "prefix");
    assert_eq!(user.sh(&format!("find {trimmed} -name '*.debug'")), "");
    backtrace(&user, "--release r1").prints("SIGSEGV").omits("crash.c");
    user.root = user.path("another root");
    let whole = install(&user, "r1").ok().field("crasher", "prefix");
    assert_eq!(listing(&user, format!("'{whole}/.debug/src'")), "lib lib/crash.c main.c");
    user.run("--release r1 verify").ok();
    backtrace(&user, "--release r1")
        .prints("at ../src/lib/crash.c:2")
        .prints(&format!("Compilation directory is {whole}/.debug/build\n"))
        .prints("return *at; /* patched */")
        .prints("int main(void) { return crash(0) + 1; }");

    // A package has the last word.
    world.replace("specs/crasher.toml", "[build]", "[build]\ndebug = false");
    assert_eq!(world.hash("crasher"), plain);
}

#[test]
fn one_package_can_ask_and_is_told_if_its_build_strips() {
    let world = World::new();
    world.project(
        "crasher",
        "script",
        &[],
        &[("a.c", "int main(void) {\n  __builtin_trap();\n}\n")],
    );
    let script = "debug = true\nscript = 'mkdir $PREFIX/bin; cc -O2 a.c -o $PREFIX/bin/crasher'\n";
    world.append("specs/crasher.toml", script);
    world.build("").omits("warning");
    backtrace(&world, "").prints("at a.c:2").prints("__builtin_trap();");
    world.replace("specs/crasher.toml", "-O2", "-s");
    world.build("").says("crasher has installed no debug information");
}
