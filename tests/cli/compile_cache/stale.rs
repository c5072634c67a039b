//! Each way by which a file or a variable reaches a compile.

use super::*;
use crate::support::needs;

/// Builds `app` with each `prepare` in turn, and returns what it printed each time.
fn values(world: &World, prepares: &[&str], flags: &str) -> String {
    let each = prepares.iter().map(|prepare| {
        printing(world, &[], prepare, flags);
        value(world).0
    });
    each.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_header_that_is_copied_linked_or_only_asked_for_is_seen() {
    let world = World::new();
    let optional =
        "#if __has_include(\"more.h\")\n#define VALUE 5\n#else\n#define VALUE 1\n#endif\n";
    world.write("specs/app/default/value.h", optional);
    for number in 2..5 {
        world.write(format!("specs/app/{number}/value.h"), format!("#define VALUE {number}\n"));
    }
    let prepares = [
        "",
        "mkdir gen; cp -p 2/value.h gen",
        "ln -s 3 gen",
        "ln -s 4 gen",
        "touch default/more.h",
        "mkdir gen; ln -s nowhere gen/value.h",
        "mkdir gen; ln -s nowhere gen/value.h; cp 3/value.h gen/nowhere",
    ];
    assert_eq!(values(&world, &prepares, "-Igen -Idefault"), "1 2 3 4 5 1 3");
}

#[test]
fn one_new_header_among_many_absent_ones_is_seen() {
    let world = World::new();
    let many = "mkdir gen last; for n in {1..40}; do touch last/$n.h; echo \"#include <$n.h>\"; done > value.h
        echo '#define VALUE 1' > last/20.h";
    let hidden = format!("{many}; echo '#define VALUE 2' > gen/20.h");
    assert_eq!(values(&world, &[many, &hidden], "-Igen -Ilast -I."), "1 2");
    printing(&world, &[], &format!("{many}; touch gen/41.h"), "-Igen -Ilast -I.");
    assert_eq!(value(&world), ("1".into(), (0, 1)));
}

#[test]
fn response_files_spec_files_and_variables_are_seen() {
    let world = World::new();
    world.write("specs/app/value.h", "");
    let prepares = ["echo -DVALUE=1 > flags", "echo -DVALUE=2 > flags"];
    assert_eq!(values(&world, &prepares, "-I. -Wp,@flags"), "1 2");
    let prepares = [r"printf '*cpp:\n-DVALUE=3\n' > s", r"printf '*cpp:\n-DVALUE=4\n' > s"];
    assert_eq!(values(&world, &prepares, "-I. -specs=s"), "3 4");

    world.write("specs/app/5/value.h", "#define VALUE 5\n");
    world.write("specs/app/6/value.h", "#define VALUE 6\n");
    assert_eq!(values(&world, &["export CPATH=5", "export CPATH=6"], ""), "5 6");
    printing(&world, &[], "export CPATH=6 UNREAD=1 MAKEFLAGS=-j9", "");
    assert_eq!(value(&world), ("6".into(), (0, 1)));
}

#[test]
fn what_a_wrapper_reads_is_seen() {
    let world = World::new();
    world.write("specs/app/value.h", "");
    let flags = "-I. -wrapper $SRC/wrap";
    for number in ["$N", "$(printenv N)", "$(cat n)"] {
        let script = format!(
            "#!/bin/sh\ncase $1 in */cc1) exec \"$@\" -DVALUE={number}; esac\nexec \"$@\"\n"
        );
        world.write_program("specs/app/wrap", &script);
        let set = if number.contains('N') { "export N=#" } else { "echo # > n" };
        let [one, two] = ["1", "2"].map(|value| set.replace('#', value));
        assert_eq!(values(&world, &[&one, &two], flags), "1 2", "{number}");
        printing(&world, &[], &format!("{one};"), flags);
        assert_eq!(value(&world), ("1".into(), (0, 1)), "{number}");
    }
}

#[test]
fn what_cannot_be_observed_is_not_cached() {
    let world = World::new();
    let as_static =
        "#include <unistd.h>\nint main(int c, char** v) { return execvp(v[1], v + 1); }";
    world.project("app", "script", &[], &[("a.c", "int a;\n"), ("wrap.c", as_static)]);
    let script = "$CC -static wrap.c -o wrap
        $CC -wrapper ./wrap -c a.c
        $CC -wrapper /usr/bin/env,-u,LD_PRELOAD -c a.c
        echo 'int b;' | $CC -include /dev/stdin -c a.c
        $CC -time=times -c a.c
        $CC -wrapper /bin/sh,-c,'rm -f wrap.c; exec \"$0\" \"$@\"' -c a.c";
    world.append("specs/app.toml", &format!("script = '''\n{script}'''\n"));
    assert_eq!(world.build("").compiles(), (6, 0));
    assert_eq!(world.build("--root another").compiles(), (5, 1));
    let log = world.run("log app --root another").ok().stdout;
    let reasons = log.split_once("==> not cached\n").unwrap().1;
    snapbox::assert_data_eq!(
        reasons,
        snapbox::str![[r#"
/gpudist/src/a.c: ./wrap ran unobserved
/gpudist/src/a.c: [..] ran unobserved
/gpudist/src/a.c: it read /dev/stdin
/gpudist/src/a.c: it changed /gpudist/src/times
/gpudist/src/a.c: it read and then replaced /gpudist/src/wrap.c

"#]]
    );
}

#[test]
fn a_header_that_changes_during_its_compile_is_not_cached() {
    let world = World::new();
    // The compile has read the header by the time that its assembler waits.
    let wrapper = "#!/bin/sh\ncase $1 in as) echo >&8; read go <&9; esac\nexec \"$@\"\n";
    world.write_program("specs/app/wrap", wrapper);
    let race = "echo '#define VALUE 1' > value.h; mkfifo out in; exec 8<>out 9<>in
        $CC -I. -wrapper $SRC/wrap -c main.c & read waits <&8
        echo '#define VALUE 22' > value.h; echo >&9; wait $!; echo >&9";
    printing(&world, &[], race, "-I. -wrapper $SRC/wrap");
    assert_eq!(value(&world), ("22".into(), (2, 0)));
    world.run("log app").ok().prints("main.c: something else changed /gpudist/src/./value.h");
}

#[test]
fn precompiled_headers_are_cached_and_never_stale() {
    let world = World::new();
    world.write("specs/app/value.h", "#include \"inner.h\"\n");
    for (number, note, compiles) in [("1", "", (2, 0)), ("2", "", (2, 0)), ("2", ";", (0, 2))] {
        world.write("specs/app/inner.h", format!("#define VALUE {number}\n"));
        let prepare = format!("$CC value.h -o value.h.gch; rm inner.h{note}");
        printing(&world, &[], &prepare, "-I. -include value.h");
        world.write("specs/app/main.c", "int main(void) { __builtin_printf(\"%d\", VALUE); }\n");
        assert_eq!(value(&world), (number.into(), compiles));
    }
}

#[test]
fn a_link_sees_a_library_that_hides_another() {
    let world = World::new();
    let main = "extern int v; int main(void) { __builtin_printf(\"%d\", v); }\n";
    let hide = "ar rc first/libv.a 2.o";
    for (more, expected, commands) in [("", "1", 4), ("true", "1", 0), (hide, "2", 1)] {
        world.project("app", "script", &[], &[("main.c", main)]);
        let script = format!(
            "for n in 1 2; do echo \"int v = $n;\" | $CC -xc -c - -o $n.o; done
            mkdir first last $PREFIX/bin; ar rc last/libv.a 1.o; {more}
            $CC -c main.c; $CC main.o -Lfirst -Llast -lv -o $PREFIX/bin/value"
        );
        world.append("specs/app.toml", &format!("script = '''\n{script}'''\n"));
        assert_eq!((value(&world).0, attempts(&world).len()), (expected.into(), commands));
    }
}

#[test]
fn fortran_modules_are_outputs_and_inputs() {
    needs(&["gfortran"]);
    let world = World::new();
    let script = "gfortran -c m.f90; gfortran -c main.f90; mkdir $PREFIX/bin; \
                  gfortran main.o m.o -o $PREFIX/bin/value";
    for (module, main, expected, compiles) in
        [(6, "n", "6", (2, 0)), (7, "n", "7", (2, 0)), (7, "6 * n", "42", (1, 1))]
    {
        let module = format!("module m\ninteger, parameter :: n = {module}\nend module\n");
        let main = format!("use m\nprint '(i0)', {main}\nend\n");
        world.project("app", "script", &[], &[("m.f90", &module), ("main.f90", &main)]);
        let build = format!("host-tools = [\"gfortran\"]\nscript = '{script}'\n");
        world.append("specs/app.toml", &build);
        assert_eq!(value(&world), (expected.into(), compiles));
    }
}

#[test]
fn only_what_was_looked_at_counts() {
    let world = World::new();
    let library = |more: &str| {
        let script = "mkdir $PREFIX/include; echo '#define VALUE 1' > $PREFIX/include/value.h";
        world.script("lib", &[], &format!("{script}\n{more}"));
    };
    library("");
    printing(&world, &["lib"], "", "-I.");
    assert_eq!(value(&world), ("1".into(), (1, 0)));
    library("echo '#define OTHER' > $PREFIX/include/other.h");
    world.write("specs/app/unused.h", "#define UNUSED\n");
    assert_eq!(value(&world), ("1".into(), (0, 1)));
    assert_eq!(attempts(&world), [""; 0]);
}

#[test]
fn warnings_and_preprocessed_text_come_back() {
    let world = World::new();
    world.project("app", "script", &[], &[("a.c", "#warning mind this\nint a = A;\n")]);
    let script = "$CC -DA=41 -c a.c 2> $PREFIX/said; $CC -DA=42 -w -E a.c > $PREFIX/text";
    world.append("specs/app.toml", &format!("script = '{script}'\n"));
    let first = world.build("");
    let again = world.build("--root another");
    assert_eq!((again.each("tree"), again.compiles()), (first.each("tree"), (0, 1)));
    let prefix = world.prefix("app");
    assert!(world.read(prefix.join("said")).contains("mind this"));
    assert!(world.read(prefix.join("text")).contains("int a = 42;"));
}
