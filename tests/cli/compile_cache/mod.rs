//! A new hash reuses every compile that the change did not touch, and never a stale one.

mod host_files;
mod property;
mod safety;
mod stale;
mod strace;

use crate::{support::World, systems::cmake_pair};

/// A package whose `bin/value` prints `VALUE`, after `prepare` has run in its build.
fn printing(world: &World, dependencies: &[&str], prepare: &str, flags: &str) {
    let main =
        "#include <stdio.h>\n#include <value.h>\nint main(void) { printf(\"%d\", VALUE); }\n";
    world.project("app", "script", dependencies, &[("main.c", main)]);
    let script = format!(
        "{prepare}\n$CC {flags} -c main.c; mkdir $PREFIX/bin; $CC main.o -o $PREFIX/bin/value"
    );
    world.append("specs/app.toml", &format!("script = '''\n{script}'''\n"));
}

#[track_caller]
fn value(world: &World) -> (String, (u64, u64)) {
    let compiles = world.build("app").compiles();
    (world.sh("$GPUDIST run app -- value"), compiles)
}

/// The file of each compile, link and probe that the last build ran.
pub fn attempts(world: &World) -> Vec<String> {
    let trace = world.read(world.root.join("state/last-build.json"));
    let trace: serde_json::Value = serde_json::from_str(&trace).unwrap();
    let packages = trace["packages"].as_array().unwrap().iter();
    let attempts = packages.flat_map(|package| package["attempts"].as_array().unwrap());
    attempts.map(|attempt| attempt["file"].as_str().unwrap().into()).collect()
}

#[test]
fn one_edit_compiles_one_file_in_any_root() {
    let mut world = World::with_cmake();
    cmake_pair(&world);
    assert_eq!(world.build("").compiles(), (3, 0));
    world.replace("specs/calc/add.c", "a + b", "a + b + 1");
    let second = world.build("");
    assert_eq!((second.each("result"), second.compiles()), ("calc=built app=built".into(), (1, 2)));
    assert_eq!(world.sh("$GPUDIST run -- app"), "6");

    world.root = world.path("another root");
    let elsewhere = world.build("");
    assert_eq!((elsewhere.each("tree"), elsewhere.compiles()), (second.each("tree"), (0, 3)));
    assert_eq!(attempts(&world), [""; 0], "links and probes come from the cache too");
    world.root = world.path("a third");
    let uncached = world.build("--no-compile-cache");
    assert_eq!((uncached.each("tree"), uncached.compiles()), (second.each("tree"), (3, 0)));
}

#[test]
fn a_failed_build_resumes_from_the_cache() {
    let world = World::new();
    world.write("specs/app/value.h", "#define VALUE 1\n");
    printing(&world, &[], "trap false EXIT", "-I.");
    assert_eq!(world.run("build --json").failed().compiles(), (1, 0));
    printing(&world, &[], "", "-I.");
    assert_eq!(value(&world), ("1".into(), (0, 1)));
}

#[test]
fn a_cold_simulation_counts_what_the_cache_served() {
    let mut world = World::new();
    let work = |world: &World, flag: &str| {
        let replay = world.run(&format!("simulate --json --jobs 1 {flag}")).ok().json();
        replay["lower_bounds_ms"]["work"].as_u64().unwrap()
    };
    world.write("specs/app/value.h", "#define VALUE 1\n");
    world.project("app", "script", &[], &[("main.c", "#include <value.h>\nint v = VALUE;\n")]);
    world.append("specs/app.toml", "script = '$CC -I. -c main.c; cp main.o $PREFIX'\n");
    assert_eq!(world.build("").compiles(), (1, 0));
    let compile = work(&world, "");
    assert!(compile > 0);

    world.replace("specs/app.toml", "cp main.o", "mv main.o");
    assert_eq!(world.build("").compiles(), (0, 1));
    assert_eq!((work(&world, ""), work(&world, "--cold")), (0, compile));

    std::fs::copy(world.root.join("state/last-build.json"), world.path("trace.json")).unwrap();
    world.root = world.path("another root");
    world.run("simulate --cold --trace trace.json").refused().says("knows nothing of app");
}

#[test]
fn a_dependencys_header_counts_even_where_the_build_asks_only_for_its_own() {
    let world = World::new();
    printing(&world, &["lib"], "", "-MMD");
    for number in ["1", "2"] {
        world.script(
            "lib",
            &[],
            &format!(
                "mkdir $PREFIX/include; echo '#define VALUE {number}' > $PREFIX/include/value.h"
            ),
        );
        assert_eq!(value(&world), (number.into(), (1, 0)));
    }
}

#[test]
fn a_new_header_that_shadows_another_is_seen() {
    let world = World::new();
    let flags = "-I$BUILD -Ifirst -I$LIB_ROOT/include -Ilast";
    world.write("specs/app/last/value.h", "#define VALUE 1\n");
    world.write("specs/app/first/README", "");
    world.script("lib", &[], "mkdir $PREFIX/include");
    printing(&world, &["lib"], "", flags);
    assert_eq!(value(&world), ("1".into(), (1, 0)));
    world.script(
        "lib",
        &[],
        "mkdir $PREFIX/include; echo '#define VALUE 2' > $PREFIX/include/value.h",
    );
    assert_eq!(value(&world), ("2".into(), (1, 0)), "in a dependency");
    world.write("specs/app/first/value.h", "#define VALUE 3\n");
    assert_eq!(value(&world), ("3".into(), (1, 0)), "in the source");
    printing(&world, &["lib"], "echo '#define OTHER 4' > $BUILD/other.h", flags);
    assert_eq!(value(&world), ("3".into(), (0, 1)), "a generated header that shadows nothing");
    printing(&world, &["lib"], "echo '#define VALUE 4' > $BUILD/value.h", flags);
    assert_eq!(value(&world), ("4".into(), (1, 0)), "generated");
}

#[test]
fn a_changed_host_compiler_is_seen() {
    let world = World::new();
    world.write("specs/app/value.h", "");
    printing(&world, &[], "", "-I.");
    for number in ["1", "22"] {
        world.write_program(
            "tools/bin/cc",
            &format!("#!/bin/sh\nexec /usr/bin/gcc -DVALUE={number} \"$@\"\n"),
        );
        assert_eq!(value(&world), (number.into(), (1, 0)));
    }
}

#[test]
fn a_header_generated_beside_the_one_that_includes_it_is_seen() {
    let world = World::new();
    world.write("specs/app/top/value.h", "#include \"inner.h\"\n");
    world.write("specs/app/first/inner.h", "#define VALUE 1\n");
    printing(&world, &[], "", "-Ifirst -Itop");
    assert_eq!(value(&world).0, "1");
    printing(&world, &[], "echo '#define VALUE 2' > top/inner.h", "-Ifirst -Itop");
    assert_eq!(value(&world).0, "2");
}

#[test]
fn what_the_assembler_includes_is_seen() {
    let world = World::new();
    printing(&world, &[], "", "");
    let main = r#"__asm__(".include \"v.s\""); extern int v; int main(void) { __builtin_printf("%d", v); }"#;
    world.write("specs/app/main.c", main);
    for number in ["1", "2"] {
        world.write(
            "specs/app/v.s",
            format!(".pushsection .data\nv: .long {number}\n.popsection\n"),
        );
        assert_eq!(value(&world).0, number);
    }
}
