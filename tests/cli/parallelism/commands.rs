//! Commands that are not compiles: generators, nested build tools and scripts.

use super::*;

/// Notes how many of its kind run beside it. The first waits for a second, so that two do meet.
const GENERATOR: &str = r#"#!/bin/bash
mkdir -p "$TMPDIR/running"; : > "$TMPDIR/running/$1"
count() { running=("$TMPDIR"/running/*); (( ${#running[@]} < 2 )) || : > "$TMPDIR/met"; }
until count; [[ -e $TMPDIR/met ]] || (( SECONDS > 100 )); do sleep 0.05; done
sleep 0.1; count; echo "${#running[@]}" >> "$PREFIX/counts"
rm "$TMPDIR/running/$1"
"#;
const MAKEFILE: &str = "all: 1.n 2.n 3.n 4.n 5.n 6.n\n%.n:\n\t./generate $@\ninstall:\n";

/// How many generators ran, and the most at once.
fn generators(world: &World, name: &str) -> (usize, usize) {
    let counts = world.read(world.prefix(name).join("counts"));
    let counts: Vec<usize> = counts.lines().map(|line| line.parse().unwrap()).collect();
    (counts.len(), counts.into_iter().max().unwrap())
}

fn project(world: &World, name: &str, system: &str, files: &[(&str, &str)], more: &str) {
    world.project(name, system, &[], files);
    world.write_program(format!("specs/{name}/generate"), GENERATOR);
    world.append(&format!("specs/{name}.toml"), more);
}

fn script(world: &World, name: &str, files: &[(&str, &str)], script: &str) {
    let more = format!("host-tools = [\"make\"]\nscript = '''\n{script}\n'''\n");
    project(world, name, "script", files, &more);
}

fn assert_two_at_once(world: &World, name: &str) {
    world.build(&format!("{name} --jobs 2 --memory 16GiB"));
    assert_eq!(generators(world, name), (6, 2), "{name}");
}

#[test]
fn generators_wait_for_a_core_whatever_starts_them() {
    let world = World::with_cmake();
    project(&world, "by-make", "make", &[("Makefile", MAKEFILE)], "");
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(app NONE)\nforeach(n RANGE 5)\n\
        add_custom_command(OUTPUT ${n}.n COMMAND ${CMAKE_SOURCE_DIR}/generate ${n} COMMAND touch ${n}.n)\n\
        add_custom_target(t${n} ALL DEPENDS ${n}.n)\nendforeach()\ninstall(CODE \"\")\n";
    project(&world, "by-ninja", "cmake", &[("CMakeLists.txt", lists)], "");
    let outer = "all:\n\tcd . && $(MAKE) -j -f inner\n";
    script(&world, "nested", &[("Makefile", outer), ("inner", MAKEFILE)], "make");
    script(&world, "by-xargs", &[], "seq 6 | xargs -n 1 -P 6 ./generate");
    let starts_all = "for n in 1 2 3 4 5 6; do ./generate $n | cat & done; wait";
    script(&world, "in-background", &[("all.sh", starts_all)], "sh all.sh");
    // It drops the gate, so only the wait before its own start can hold the generator back.
    let source = "#include <stdlib.h>\n#include <unistd.h>\nint main(int count, char **words) {\n\
        unsetenv(\"LD_PRELOAD\");\n return execv(\"./generate\", words);\n}\n";
    let files = [("static.c", source), ("Makefile", &MAKEFILE.replace("generate", "static"))];
    let commands = "$CC -static static.c -o static\nmake -j 1.n 2.n 3.n\nrm \"$TMPDIR/met\"\n\
        seq 3 | PATH=.:$PATH xargs -n 1 -P 3 static";
    script(&world, "static", &files, commands);
    for name in ["by-make", "by-ninja", "nested", "by-xargs", "in-background", "static"] {
        assert_two_at_once(&world, name);
    }
}

#[test]
fn generators_wait_in_a_closed_build() {
    let world = World::on_shipped_stack();
    project(&world, "app", "make", &[("Makefile", MAKEFILE)], "");
    assert_two_at_once(&world, "app");
}

#[test]
fn generators_wait_without_namespaces_in_a_root_too_long_for_a_socket() {
    let mut world = World::new();
    world.root = world.path("r".repeat(98 - world.dir.as_os_str().len()));
    world.config("sandbox = \"off\"\n");
    project(&world, "app", "make", &[("Makefile", MAKEFILE)], "");
    assert_two_at_once(&world, "app");
}

#[test]
fn a_generator_is_never_repeated_and_its_history_holds_it_back() {
    let world = World::new();
    project(&world, "app", "make", &[("Makefile", &MAKEFILE.replace(" 4.n 5.n 6.n", ""))], "");
    let heavy = r#"#!/bin/bash
mkdir -p "$TMPDIR/running"; : > "$TMPDIR/running/$1"
dd if=/dev/zero bs=60M count=1 2>/dev/null | { head -c 1 > /dev/null; sleep 1.5; }
ls "$TMPDIR/running" | wc -l >> "$PREFIX/counts"; rm "$TMPDIR/running/$1"
"#;
    world.write_program("specs/app/generate", heavy);
    let build = world.build("--jobs 3 --memory 40MiB").says("app: bash generate #");
    assert_eq!((retried(&build), generators(&world, "app").0), (0, 3));
    assert_eq!(report(&world)["heaviest"][0]["kind"], "command");

    world.replace("specs/app.toml", "\"1.0\"", "\"2.0\"");
    world.build("--jobs 8 --memory 150MiB");
    assert!(generators(&world, "app").1 <= 2);
}

#[test]
fn commands_that_need_one_another_share_one_core() {
    let world = World::new();
    let makefile = "all: a b\n\
        a b:\n\tcd . && $(MAKE) -j 4 $@.out\n\
        %.out:\n\tseq 100000 | sort | wc -l > $@ && env -i PATH=$(PATH) $(CC) main.c -o $*.run && ./$*.run >> $@\n";
    let commands = "make -j 4\nyes > /dev/null & busy=$!\ncmp <(cat a.out) <(cat b.out)\nkill $busy\n\
        cp a.out \"$PREFIX\"";
    script(&world, "app", &[("Makefile", makefile), ("main.c", MAIN)], commands);
    world.build("--jobs 1");
    assert_eq!(world.read(world.prefix("app").join("a.out")), "100000\nworks\n");
}

#[test]
fn two_rules_joined_by_a_named_pipe_both_start() {
    let world = World::new();
    let makefile =
        "all: write read\nwrite:\n\techo joined > pipe\nread:\n\tcp pipe $(PREFIX)/out\n";
    script(&world, "app", &[("Makefile", makefile)], "mkfifo pipe\nmake -j 2");
    world.build("--jobs 1");
    assert_eq!(world.read(world.prefix("app").join("out")), "joined\n");
}

#[test]
fn a_build_keeps_its_own_preloads_and_can_run_sanitized_programs() {
    let world = World::new();
    let commands = "$CC -fsanitize=address main.c -o checked\n./checked\n\
        $CC -wrapper sh,-c,'echo \"$LD_PRELOAD;$GPUDIST_GATE\" > seen' -S main.c\n\
        cp seen \"$PREFIX\"";
    script(&world, "app", &[("main.c", MAIN)], commands);
    let variables = "[build.env]\nASAN_OPTIONS = \"detect_leaks=0\"\nLD_PRELOAD = \"libm.so.6\"\n";
    world.append("specs/app.toml", variables);
    world.build("");
    assert_eq!(world.read(world.prefix("app").join("seen")), "/gpudist/observer.so libm.so.6;\n");
}

/// `tool` does not say that it needs `made.c`, which comes late if the two run side by side.
const RACE: &str = "all: generate tool\n\
    generate:\n\tcase '$(MAKEFLAGS)' in *jobserver*) until [ -e failed ]; do sleep 0.05; done; sleep 0.05; esac; \
    cp main.c made.c\n\
    tool:\n\t$(CC) made.c -o tool || { touch failed; false; }\n\
    install:\n\tcp tool $(PREFIX)\n\techo $(JOBS) > $(PREFIX)/jobs\n";

#[test]
fn a_race_is_named_and_either_way_to_build_serially_avoids_it() {
    let world = World::new();
    world.project("app", "make", &[], &[("Makefile", RACE), ("main.c", MAIN)]);
    (world.run("build --jobs 2").failed())
        .says("cause: a race in a parallel build: a command needed made.c before the project")
        .says("fix: set `parallel = false` in [build]");
    world.build("--jobs 1 --root another");

    let before = world.hash("app");
    world.append("specs/app.toml", "parallel = true\n");
    assert_eq!(world.hash("app"), before);
    world.replace("specs/app.toml", "parallel = true", "parallel = false");
    assert_ne!(world.hash("app"), before);
    world.build("--jobs 4");
    assert_eq!(world.read(world.prefix("app").join("jobs")), "1\n");
}

#[test]
fn a_file_that_was_made_in_time_or_never_is_no_race() {
    let world = World::new();
    let makefile =
        "tool: sub/made.h\n\t$(CC) -c user.c\nsub/made.h:\n\tmkdir sub; touch $@; sleep 0.05\n";
    world.project("app", "make", &[], &[("Makefile", makefile)]);
    for header in ["made.h", "absent.h"] {
        world.write("specs/app/user.c", format!("#include \"{header}\"\n"));
        world.run("build --jobs 2").failed().says(&format!("{header}: No such file")).omits("race");
    }
}
