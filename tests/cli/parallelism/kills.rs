use super::*;

#[test]
fn cmake_sees_neither_a_killed_probe_nor_a_killed_compile() {
    let world = World::with_cmake();
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\n\
        include(CheckIncludeFile)\ncheck_include_file(stdio.h HAS_STDIO)\n\
        if(NOT HAS_STDIO)\n  message(FATAL_ERROR misled)\nendif()\n\
        add_executable(app main.c)\ninstall(TARGETS app)\n";
    let stage = format!("[[ $file == main.c || $file == Check* ]] && {KILL_EACH_COMPILE_ONCE}");
    package(&world, "cmake", &stage, &[("CMakeLists.txt", lists), ("main.c", MAIN)], "");

    let build = world.build("");
    assert_eq!((build.compiles().0, retried(&build)), (1, 2));
    world.run("run app -- app").ok().prints("works");
    world.run("log app").ok().omits("half a warning").omits("Killed");
}

#[test]
fn configure_and_make_see_no_kill() {
    let world = World::new();
    let makefile = "app: main.o\n\t$(CC) main.o -o app\nmain.o: $(SRC)/main.c\n\t$(CC) $(CFLAGS) -c $<\n\
        install:\n\tmkdir $(PREFIX)/bin\n\tcp app $(PREFIX)/bin\n";
    package(
        &world,
        "autotools",
        KILL_EACH_COMPILE_ONCE,
        &[("rules", makefile), ("main.c", MAIN)],
        "",
    );
    world.write_program(
        "specs/app/configure",
        "#!/bin/sh -e\necho 'int x;' > conftest.c\n$CC $CFLAGS -c conftest.c\n\
         cp \"$SRC/rules\" Makefile\n",
    );
    let build = world.build("");
    assert_eq!((build.compiles().0, retried(&build)), (1, 2));
    world.run("run app -- app").ok().prints("works");
}

#[test]
fn a_killed_linker_and_a_source_on_stdin_are_retried() {
    let world = World::new();
    scripted(
        &world,
        KILL_EACH_COMPILE_ONCE,
        "$CC $CFLAGS -x c -c - -o main.o < main.c\nmkdir \"$PREFIX/bin\"\n\
         $CC -B linker/ main.o -o \"$PREFIX/bin/app\"",
    );
    let linker = "#!/bin/sh\nmkdir \"$TMPDIR/linked\" 2>/dev/null && kill -9 $$\nexec ld \"$@\"\n";
    world.write_program("specs/app/linker/ld", linker);
    assert_eq!(retried(&world.build("")), 2);
    world.run("run app -- app").ok().prints("works");
}

#[test]
fn whatever_is_killed_the_tree_is_the_same() {
    let world = World::new();
    // The seed picks the stages that die, each leaving rubbish in its output.
    let stage = r#"key=$name-$(printf '%s\n' "$@" | grep -o '[a-z]*\.[co]$' | tail -1)
if (( SEED > 0 && $(cksum <<< "$SEED$key" | cut -d' ' -f1) % 2 )) && once "$key"; then
  for word; do [[ $before == -o ]] && echo rubbish > "$word"; before=$word; done
  kill -9 $$
fi"#;
    scripted(
        &world,
        stage,
        "export SEED={{options.seed}}\nfor f in *.c; do $CC $CFLAGS -c $f & done\nwait\n\
         $CC $CFLAGS a.o b.o main.o -o \"$PREFIX/app\"",
    );
    world.append("specs/app.toml", "[options]\nseed = 0\n");
    let undisturbed = world.build("").field("app", "tree");
    let mut kills = 0;
    for seed in 1..=4 {
        // With one core, a second kill of the same job would be its last.
        let build = world.build(&format!("--jobs 3 --no-compile-cache --set app.seed={seed}"));
        assert_eq!(build.field("app", "tree"), undisturbed, "seed {seed}");
        kills += retried(&build);
    }
    assert!(kills >= 4);
}

#[test]
fn a_job_that_dies_alone_on_its_retry_fails_the_package_even_as_a_probe() {
    let world = World::new();
    let stage = "dd if=/dev/zero of=/dev/null bs=64M count=1 2>/dev/null; kill -9 $$";
    scripted(&world, stage, "cp a.c conftest.c\n$CC $CFLAGS -c conftest.c || echo absent");
    let build = (world.run("build --json --memory 1GiB").failed())
        .says("the compiler was killed on conftest.c, and again when it ran alone")
        .says("MiB; the budget is 1 GiB")
        .says("raise the memory of the machine");
    assert_eq!((build.field("app", "result").as_str(), retried(&build)), ("failed", 1));
    assert!(report(&world)["retries"][1]["peak"].as_u64().unwrap() >= 64 << 20);
}

#[test]
fn a_true_error_is_not_retried_whatever_it_says() {
    let world = World::new();
    scripted(&world, "", "$CC -c a.c");
    world.write("specs/app/a.c", "#error gcc: fatal error: Killed signal terminated program cc1\n");
    let build = world.run("build --json").failed().says("a.c:1:2: error");
    assert_eq!(retried(&build), 0);
}

#[test]
fn nvcc_threads_are_ours_and_a_killed_stage_is_retried() {
    let world = World::on_shipped_stack();
    let script = r#"echo '__global__ void k(int *p) { *p = 1; }' > k.cu
compile() { nvcc $CUDAFLAGS --threads ON -c k.cu -o k.o; }
until [[ -e killed ]]; do
  compile &
  while [[ ! -e killed && -e /proc/$!/exe ]]; do
    for p in /proc/[0-9]*; do
      [[ $p/cwd -ef . && $(<$p/comm) == cicc ]] 2>/dev/null && kill -9 ${p#/proc/} && touch killed
    done || true
    sleep 0.02
  done
  wait $!
done
mv k.o killed.o
compile
cmp k.o killed.o
cp k.o "$PREFIX""#;
    world.script("kernel", &["cuda"], script);
    let build = world.build("kernel --archs 80,90 --jobs 4 --memory 8GiB --no-compile-cache");
    assert_eq!(retried(&build), 1);
    let report = report(&world);
    assert_eq!(report["retries"][0]["threads"], 2);
    let threads: Vec<_> =
        report["longest"].as_array().unwrap().iter().map(|it| &it["threads"]).collect();
    assert!(threads.contains(&&1.into()) && threads.contains(&&2.into()), "{threads:?}");
}

#[test]
fn a_kill_behind_the_compile_cache_is_retried_without_namespaces_in_a_long_root() {
    let mut world = World::new();
    world.config("sandbox = \"off\"\n");
    // Its socket's path is longer than a socket address.
    world.root = world.path("long".repeat(20));
    scripted(&world, "", "$CC -B stages/ -c a.c -o \"$PREFIX/a.o\"");
    world.write_program(
        "specs/app/stages/cc1",
        "#!/bin/sh\nmkdir \"$TMPDIR/compiled\" 2>/dev/null && kill -9 $$\n\
         exec \"$(/usr/bin/cc -print-prog-name=cc1)\" \"$@\"\n",
    );
    let build = world.build("");
    assert_eq!((build.compiles(), retried(&build)), ((1, 0), 1));
}
