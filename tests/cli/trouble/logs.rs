//! Finding the real error in what make and scripts print.

use super::failure;
use crate::support::World;

#[test]
fn make_is_asked_which_error_stopped_it() {
    let world = World::new();
    let makefile = "all: harmless\n\t$(MAKE) -k -j1 good.o bad.o noise\n\
                    harmless:\n\t-$(CC) -c probe.c\nnoise:\n\t@seq 3000\n";
    let files = [
        ("Makefile", makefile),
        ("probe.c", "#error only a probe"),
        ("good.c", "#warning \"x: error: not one\""),
        ("bad.c", "#include \"deep.h\""),
        ("deep.h", "int f(void) { return undeclared; }"),
    ];
    world.project("a", "make", &[], &files);
    failure(&world, "a")
        .says("In file included from bad.c:1")
        .says("deep.h:1:22: error: 'undeclared' undeclared")
        .says("while making: bad.o")
        .says("-c -o bad.o bad.c")
        .omits("only a probe")
        .omits("not one");
}

#[test]
fn a_script_shows_its_status_and_what_to_declare() {
    let world = World::new();
    world.script("a", &[], "echo starting\nperl -e 1");
    failure(&world, "a").says("exit status 127").says("add \"perl\" to host-tools");
    world.script("a", &[], "exit 3");
    failure(&world, "a").says("a 1.0 failed in its script step, with exit status 3");
    world.script("a", &[], "echo '#include <absent/lib.h>' | cc -xc -c -");
    failure(&world, "a").says("neither the project nor a dependency holds absent/lib.h");
}

#[test]
fn a_log_of_colours_junk_and_one_huge_line_stays_readable() {
    let world = World::new();
    let script = r"printf '\xff\xfe\0\n\033[01ma.c:1:1: \033[01;31m\033[Kerror: \033[mtoo %0200000d long\r\n' 0; exit 1";
    world.script("a", &[], script);
    let ran = failure(&world, "a").says("a.c:1:1: error: too 000").says("000 long").omits("\x1b");
    assert!(ran.stderr.len() < 2000);
}

#[test]
fn configure_keeps_the_reason_in_its_own_log() {
    let world = World::new();
    world.project("a", "autotools", &[], &[]);
    let configure = "#!/bin/sh\necho 'configure:9: checking for zstd' > config.log\n\
                     echo 'int main(){}' | $CC -xc - -lno_such_zstd 2>> config.log\n\
                     echo 'configure: error: zstd is required' | tee -a config.log; exit 1\n";
    world.write_program("specs/a/configure", configure);
    failure(&world, "a")
        .says("zstd is required")
        .says("config.log")
        .says("no dependency holds libno_such_zstd");
}

#[test]
fn a_specs_advice_is_given_and_not_hashed() {
    let world = World::new();
    world.script("a", &[], "echo 'dense LU: out of memory'; seq 2000; exit 1");
    let hash = world.hash("a");
    let advice = |pattern| {
        format!(
            "[[advice]]\npattern = '{pattern}'\ncause = \"for {pattern}\"\nfix = \"raise max_levels\"\n"
        )
    };
    world.append("specs/a.toml", &(advice("LU: out of m.*y") + &advice("absent")));
    assert_eq!(world.hash("a"), hash);
    failure(&world, "a").says("cause: for LU").says("fix: raise max_levels").omits("for absent");
    world.append("specs/a.toml", &advice("LU (out"));
    world.run("check").refused().says("`pattern` is not a regular expression: unclosed group");
}

#[test]
fn a_link_to_the_stub_needs_its_soname_and_only_at_link_time() {
    // Its linker has a sysroot, and so never sees the machine's own driver.
    let world = World::on_shipped_stack();
    let stub = "mkdir $PREFIX/stubs\necho 'int cuInit(){return 1;}' | cc -xc - -shared -Wl,-soname,libcuda.so.1 -o $PREFIX/stubs/libcuda.so";
    world.script("driver", &[], stub);
    let script = "mkdir $PREFIX/{bin,lib}\n\
        echo 'int cuInit(); int f(){return cuInit();}' | cc -xc - -fPIC -shared -L$DRIVER_ROOT/stubs -lcuda -o $PREFIX/lib/libf.so\n\
        echo 'int f(); int main(){return f();}' | cc -xc - -L$PREFIX/lib -lf -Wl,-rpath-link,$DRIVER_ROOT/stubs -o $PREFIX/bin/a";
    world.script("a", &["driver"], script);
    failure(&world, "a").says("-Wl,-rpath-link, never -rpath");
    world.replace(
        "specs/driver.toml",
        "/libcuda.so\n",
        "/libcuda.so\nln -s libcuda.so $PREFIX/stubs/libcuda.so.1\n",
    );
    world.build("a");
}

#[test]
fn a_command_that_fails_without_a_word_is_named() {
    let world = World::new();
    world.script("a", &[], "true\ngrep -q absent /dev/null");
    failure(&world, "a").says("stopped at line 2: grep -q absent /dev/null");
}

#[test]
fn advice_for_a_test_finds_its_line_in_any_amount_of_output() {
    let world = World::new();
    let test = "[[test]]\nname = \"t\"\nrun = 'seq 100000; echo boom; seq 100000; false'\n";
    let advice = "[[advice]]\npattern = '^boom$'\nfix = \"raise max_levels\"\n";
    world.spec("a", &format!("[package]\nversion = \"1\"\n{test}{advice}"));
    world.run("test --json").failed().prints("raise max_levels");
}

#[test]
fn a_probe_that_was_allowed_to_fail_is_not_blamed() {
    let world = World::new();
    let probe = "echo '#include <optional.h>' > probe.c; cc -c probe.c || true";
    let is_spared =
        |shown| _ = failure(&world, "a").says(shown).omits("holds optional.h").omits("that check");
    world.script("a", &[], &format!("{probe}\ncp absent $PREFIX"));
    is_spared("cannot stat 'absent'");
    world.script("a", &[], &format!("{probe}\necho 'int x = y;' > real.c; cc -c real.c"));
    is_spared("real.c:1:9: error");
    world.project("a", "make", &[], &[("Makefile", &format!("all:\n\t{probe}\n\ttest -e absent"))]);
    is_spared("test -e absent");
    let configure = format!(
        "#!/bin/sh\necho 'configure:9: checking for optional.h' > config.log; ({probe}) 2>> config.log\n\
         echo 'configure: error: --with-colour is required'; exit 1"
    );
    world.project("a", "autotools", &[], &[("configure", &configure)]);
    is_spared("--with-colour is required");
    world.script("a", &[], &format!("({probe}; exit 1) 2>&1 | cat"));
    failure(&world, "a").says("holds optional.h");
}

#[test]
fn a_missing_configure_script_is_no_host_tool() {
    let world = World::new();
    world.project("a", "autotools", &[], &[("README", "")]);
    failure(&world, "a").says("name that directory with `subdir`").omits("host-tools");
    world.script(
        "a",
        &[],
        "echo '#!/absent/python' > generate; chmod +x generate; sh -c ./generate",
    );
    failure(&world, "a").says("runs ./generate by its path").omits("host-tools");
}

#[test]
fn a_download_is_named_even_where_the_project_hides_it() {
    let world = World::new();
    let script = "curl -s http://plain.invalid/a.tgz && exit 1\ncurl -s https://secure.invalid/b.tgz || true";
    world.script("a", &[], script);
    world.append("specs/a.toml", "host-tools = [\"curl\"]\n");
    world
        .build("a")
        .says("a tried to download http://plain.invalid/a.tgz, https://secure.invalid/b.tgz");
    world.replace(
        "specs/a.toml",
        "-s https://secure.invalid/b.tgz || true",
        "https://secure.invalid/b.tgz",
    );
    failure(&world, "a").says("cause: the build tried to download");
}
