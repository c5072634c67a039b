//! `dev` never installs a stale result, and builds no more than it must.

use std::process::Stdio;

use crate::{
    support::{World, wait_until},
    systems::cmake_pair,
};

/// It builds in its source directory, and lists neither headers nor flags.
const MAKEFILE: &str = "\
OBJECTS = $(patsubst %.c,%.o,$(wildcard *.c))
prog: $(OBJECTS)
\t$(CC) $^ -o $@
%.o: %.c
\t$(CC) $(CFLAGS) -DOWN=1 -Ifirst -Isecond -c $<
install: prog
\tinstall -D prog $(PREFIX)/bin/prog
";
const MAIN: &str = "#include <stdio.h>\n#include <dep.h>\n#include \"h.h\"\nint extra;\n\
    int main(void) { printf(\"%d %d %d %d %d %d\", 1, H, DEP, FLAG, OWN, extra); }\n";

fn make_project(config: &str) -> World {
    let world = World::new();
    world.config(config);
    world.script("dep", &[], "mkdir $PREFIX/include; echo '#define DEP 1' > $PREFIX/include/dep.h");
    let files = [
        ("Makefile", MAKEFILE),
        ("main.c", MAIN),
        ("other.c", "int other;\n"),
        ("second/h.h", "#define H 1\n"),
    ];
    world.project("p", "make", &["dep"], &files);
    world.append("specs/p.toml", "cflags = [\"-DFLAG=1\"]\n");
    world.run("dev start p tree").ok();
    world
}

/// What the program prints after a build, and how many compiles make asked for.
#[track_caller]
fn rebuilt(world: &World) -> (String, u64) {
    let (run, cached) = world.build("p").compiles();
    (world.sh("$GPUDIST run p -- prog"), run + cached)
}

#[test]
fn a_project_that_builds_in_its_source_directory_sees_every_change() {
    let world = make_project("");
    let prints = |expected: &str| assert_eq!(rebuilt(&world).0, expected);
    prints("1 1 1 1 1 0");
    assert_eq!(world.sh("git -C tree status --porcelain --ignored"), "");
    world.sh("cd tree; sed -i.orig 's/, 1,/, 2,/' main.c; touch .main.c.swp main.c~");
    assert_eq!(rebuilt(&world), ("2 1 1 1 1 0".into(), 1));
    world.sh("mv tree/main.c.orig tree/main.c");
    assert_eq!(rebuilt(&world), ("1 1 1 1 1 0".into(), 1));
    assert_eq!(rebuilt(&world).1, 0);

    world.sh("echo '#define H 2' > tree/second/h.h; touch -r tree/Makefile tree/second/h.h");
    prints("1 2 1 1 1 0");
    world.write("tree/first/h.h", "#define H 3\n");
    prints("1 3 1 1 1 0");
    world.replace("specs/dep.toml", "DEP 1", "DEP 2");
    prints("1 3 2 1 1 0");
    world.replace("specs/p.toml", "FLAG=1", "FLAG=2");
    prints("1 3 2 2 1 0");
    world.replace("tree/Makefile", "OWN=1", "OWN=2");
    prints("1 3 2 2 2 0");
    let set = "extern int extra; __attribute__((constructor)) void set(void) { extra = 1; }";
    world.write("tree/set.c", set);
    prints("1 3 2 2 2 1");
    world.sh("rm tree/set.c");
    prints("1 3 2 2 2 0");
    world.write("tree/first/h.h", "#include \"table.c\"\n");
    for value in [4, 5] {
        world.write("tree/first/table.c", format!("#define H {value}\n"));
        prints(&format!("1 {value} 2 2 2 0"));
    }
}

#[test]
fn what_a_shell_builds_in_the_work_tree_is_not_installed() {
    for config in ["", "sandbox = \"off\"\n"] {
        let world = make_project(config);
        world.build("dep");
        world.run("shell p -- sh -c 'sed -i s/1/2/ second/h.h; make CFLAGS=-DFLAG=9'").ok();
        assert!(world.path("tree/prog").exists());
        assert_eq!(rebuilt(&world).0, "1 2 1 1 1 0");
        world.replace("tree/main.c", ", 1,", ", 2,");
        assert_eq!(rebuilt(&world), ("2 2 1 1 1 0".into(), 1));
        world.run("dev stop p").ok();
        assert!(world.path("tree/main.c").exists());
    }
}

#[test]
fn a_script_finds_its_sources_as_they_are_in_the_work_tree_each_time() {
    let world = World::new();
    world.project("p", "script", &[], &[("a", "1\n"), ("d/b", "2\n"), ("kept.orig", "3\n")]);
    let script = "echo more >> made; cat made >> a; mv a d/b kept.orig $PREFIX; rmdir d";
    world.append("specs/p.toml", &format!("script = '{script}'\n"));
    world.run("dev start p tree").ok();
    for _ in 0..2 {
        world.build("");
        assert_eq!(world.sh("cat $($GPUDIST path p)/*"), "1\nmore\n2\n3");
        assert_eq!(world.sh("git -C tree status --porcelain"), "");
    }
}

#[test]
fn what_configure_changed_lasts_until_it_runs_again() {
    let world = World::new();
    let makefile = "all:\ninstall:\n\tcat value data.c > @PREFIX@/out\n";
    let files = [("Makefile", "broken"), ("Makefile.in", makefile), ("value", ""), ("data.c", "a")];
    world.project("p", "autotools", &[], &files);
    let configure = "#!/bin/sh\nsed \"s|@PREFIX@|$PREFIX|\" Makefile.in > Makefile; echo 1 > value";
    world.write_program("specs/p/configure", configure);
    world.run("dev start p tree").ok();
    let out = || world.sh("$GPUDIST build >&2; cat $($GPUDIST path p)/out");
    assert_eq!(out(), "1\na");
    world.write("tree/data.c", "b");
    assert_eq!(out(), "1\nb");
    world.run("log p").ok().omits("./configure");
    world.replace("tree/configure", "echo 1", "echo 2");
    assert_eq!(out(), "2\nb");
}

#[test]
fn half_a_file_from_a_killed_make_is_not_installed() {
    let world = World::new();
    let makefile = "out:\n\techo half > $@; sleep `cat pause.c`; echo whole > $@\n\
                    install:\n\tcp out $(PREFIX)\n";
    world.project("p", "make", &[], &[("Makefile", makefile), ("pause.c", "600")]);
    world.run("dev start p tree").ok();
    let mut build = world.command("build").stderr(Stdio::null()).spawn().unwrap();
    wait_until("make runs", || world.root.join("dev/p/src/out").exists());
    build.kill().unwrap();
    build.wait().unwrap();
    world.write("tree/pause.c", "0");
    world.build("");
    assert_eq!(world.read(world.prefix("p").join("out")), "whole\n");
}

#[test]
fn cmake_sees_an_older_file_and_a_new_default_and_keeps_its_objects() {
    let world = World::with_cmake();
    cmake_pair(&world);
    let lists = "set(NOTE one CACHE STRING \"\")\nfile(WRITE ${CMAKE_BINARY_DIR}/note ${NOTE})\n\
                 install(FILES ${CMAKE_BINARY_DIR}/note DESTINATION .)\n";
    world.append("specs/calc/CMakeLists.txt", &format!("\n{lists}"));
    world.run("dev start calc tree").ok();
    let mine = world.write("tree/compile_commands.json", "mine");
    world.sh("touch -d 2001-01-01 tree/compile_commands.json");
    world.sh("sed -i.orig 's/a + b/a - b/' tree/add.c");
    world.build("");
    world.sh("mv tree/add.c.orig tree/add.c");
    world.build("calc");
    assert_eq!(world.sh("$GPUDIST run app -- app"), "5");
    world.replace("tree/CMakeLists.txt", "NOTE one", "NOTE two");
    assert_eq!(world.build("calc").compiles(), (0, 0));
    assert_eq!(world.read(world.prefix("calc").join("note")), "two");
    assert_eq!(world.read(mine), "mine");
}

#[test]
fn a_header_that_configure_reads_and_data_that_no_rule_lists_are_seen() {
    let world = World::with_cmake();
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nfile(READ v.h V)\n\
        add_custom_command(OUTPUT out COMMAND echo ${V} > out\n\
          COMMAND cat ${CMAKE_SOURCE_DIR}/table.txt ${CMAKE_SOURCE_DIR}/a.c >> out DEPENDS a.c)\n\
        add_custom_target(made ALL DEPENDS out)\ninstall(FILES ${CMAKE_BINARY_DIR}/out DESTINATION .)\n";
    let files = [("CMakeLists.txt", lists), ("v.h", "1"), ("table.txt", "1"), ("a.c", "1")];
    world.project("p", "cmake", &[], &files);
    world.run("dev start p tree").ok();
    world.build("");
    for (file, expected) in [("v.h", "2\n11"), ("a.c", "2\n12"), ("table.txt", "2\n22")] {
        world.write(format!("tree/{file}"), "2");
        assert_eq!(world.sh("$GPUDIST build >&2; cat $($GPUDIST path p)/out"), expected);
        let was_configured = world.run("log p").ok().stdout.contains("Configuring done");
        assert_eq!(was_configured, file != "a.c", "{file}");
    }
}

#[test]
fn a_users_own_project_rebuilds_what_changed_in_a_dev_prefix_and_no_more() {
    let world = World::with_cmake();
    world.project("p", "script", &[], &[("a.h", "a"), ("b.h", "b")]);
    world.append("specs/p.toml", "script = 'cp *.h $PREFIX'\n");
    world.script("user", &["p"], "cat $P_ROOT/a.h > $PREFIX/c.h; echo $PREFIX >> $PREFIX/c.h");
    world.run("dev start p tree").ok();
    world.build("");
    let (p, user) = (world.prefix("p"), world.prefix("user"));
    let mut rules = "rule copy\n  command = cat $in > $out\n  description = $out\n".to_string();
    for (name, prefix) in [("a", &p), ("b", &p), ("c", &user)] {
        rules += &format!("build {name}: copy {}/{name}.h\n", prefix.display());
    }
    world.write("build.ninja", rules);
    let after = |edit: &str| {
        world.sh(&format!("ninja; sleep 0.05; {edit}; $GPUDIST build; $GPUDIST verify"));
        world.sh("NINJA_STATUS= ninja | sort | xargs")
    };
    assert_eq!(after("echo new > tree/a.h"), "a c");
    assert_eq!(after("echo new > tree/b.h"), "b");
    assert_eq!(after("git -C tree checkout -q ."), "a b c");
}

/// The program prints what a generator took from a header and from a source file, neither of which
/// its rule lists, and then a value that is only compiled.
fn generated_files_follow_their_sources(world: &World, system: &str, description: (&str, &str)) {
    let main = "#include <stdio.h>\n#include \"made.h\"\nextern int plain;\n\
                int main(void) { printf(\"%d %d %d\", FIRST, SECOND, plain); }\n";
    let files = [
        description,
        ("main.c", main),
        ("plain.c", "int plain = 1;\n"),
        ("first.h", "#define FIRST 1\n"),
        ("second.c", "#define SECOND 1\n"),
    ];
    world.project("p", system, &[], &files);
    world.run("dev start p tree").ok();
    world.build("p");
    for (file, old, new, expected) in [
        ("plain.c", "1", "2", "1 1 2"),
        ("first.h", "1", "2", "2 1 2"),
        ("plain.c", "2", "3", "2 1 3"),
        ("second.c", "1", "2", "2 2 3"),
    ] {
        world.replace(&format!("tree/{file}"), old, new);
        let built = world.build("p");
        assert_eq!(built.stderr.contains("p starts afresh: src/"), file != "plain.c", "{built:?}");
        assert_eq!(world.sh("$GPUDIST run p -- prog"), expected);
    }
    // A typing error keeps the objects, and a stale file is not left to fail the build.
    world.append("tree/plain.c", "oops");
    world.run("build p").failed().omits("afresh");
    world.replace("tree/plain.c", "oops", "");
    let (run, cached) = world.build("p").omits("afresh").compiles();
    assert_eq!(run + cached, 1);
    world.replace("tree/first.h", "FIRST", "RENAMED");
    world.replace("tree/main.c", "FIRST", "RENAMED");
    world.build("p").says("afresh");
}

#[test]
fn make_runs_a_rule_again_for_an_input_that_it_does_not_list() {
    let makefile = "prog: main.o plain.o\n\t$(CC) $^ -o $@\nmain.o: made.h\n\
                    made.h:\n\tcat first.h - < second.c > $@\n\
                    install: prog\n\tinstall -D prog $(PREFIX)/bin/prog\n\tcp first.h $(PREFIX)\n";
    for config in ["", "sandbox = \"off\"\n"] {
        let world = World::new();
        world.config(config);
        generated_files_follow_their_sources(&world, "make", ("Makefile", makefile));
    }
}

#[test]
fn cmake_runs_a_rule_again_for_an_input_that_it_does_not_list() {
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\n\
        add_custom_command(OUTPUT made.h COMMAND cat ${CMAKE_SOURCE_DIR}/first.h > made.h\n\
          COMMAND cc -E -dM ${CMAKE_SOURCE_DIR}/second.c | grep SECOND >> made.h)\n\
        add_library(plain SHARED plain.c)\nadd_executable(prog main.c made.h)\n\
        set_target_properties(prog PROPERTIES LINK_DEPENDS_NO_SHARED ON)\n\
        target_link_libraries(prog plain)\ninclude_directories(${CMAKE_BINARY_DIR})\n\
        install(TARGETS prog plain)\ninstall(FILES first.h DESTINATION include)\n";
    generated_files_follow_their_sources(&World::with_cmake(), "cmake", ("CMakeLists.txt", lists));
}
