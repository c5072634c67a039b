//! Closed builds, which see the base and nothing of the host; and open ones, with their reasons.

use crate::support::{CHECKOUT, World};

/// Why each package of the plan is open, as `NAME=REASON`.
fn open(world: &World, arguments: &str) -> Vec<String> {
    let plan = world.run(&format!("plan --json {arguments}")).ok().json();
    let packages = plan["packages"].as_array().unwrap().iter();
    packages
        .filter_map(|it| Some(format!("{}={}", it["name"].as_str()?, it["open"].as_str()?)))
        .collect()
}

/// A stack as 0.1.0 wrote it: the shipped compiler, and no word of a base.
fn stack_without_a_base() -> World {
    let world = World::on_shipped_stack();
    world.write("specs/stack.toml", "[stack]\ntoolchain = \"gcc\"\n");
    world.spec("gcc", &world.read(format!("{CHECKOUT}/specs/gcc.toml")));
    world
}

#[test]
fn a_closed_build_sees_the_base_and_nothing_of_the_host() {
    let world = stack_without_a_base();
    world.script(
        "probe",
        &[],
        r#"mkdir $PREFIX/bin; exec > $PREFIX/seen
           echo /* /etc/* /usr/*
           getconf GNU_LIBC_VERSION; make --version | head -1; hostname; whoami
           perl -Mdiagnostics -MPOSIX -e 'print "$^X\n"'
           echo 'int main() { return 0; }' > m.c; $CC m.c -o m; ./m; file -b m | cut -d, -f1
           ldd m | grep -c libc.so; echo é | LC_ALL=C.UTF-8 wc -m; echo a | egrep a 2>&1
           echo é | iconv -f UTF-8 -t UTF-16LE | wc -c; pkg-config --exists zlib || echo no zlib
           $CC m.c -L/usr/lib -L/usr/lib64 -lz 2> /dev/null || echo no libz
           for tool in gzip bzip2 xz zstd; do tar -I $tool -cf m.tar m.c; tar -tf m.tar; done | uniq
           echo 1 2 | awk '{ print $2 }' | m4 | sed s/2/two/; ps -o comm= -p $$
           printf '#!%s\nprint 7;' $(which perl) > $PREFIX/bin/seven; chmod +x $PREFIX/bin/seven"#,
    );
    assert_eq!(open(&world, ""), [""; 0]);
    assert_eq!(world.build("probe").field("probe", "marks"), "[]");
    snapbox::assert_data_eq!(
        world.read(world.prefix("probe").join("seen")),
        snapbox::str![[r#"
/bin /dev /etc /gpudist /lib /lib64 /proc /sbin /tmp /usr /var /etc/group /etc/hosts /etc/passwd /usr/bin /usr/lib /usr/lib64 /usr/libexec /usr/sbin /usr/share
glibc 2.28
GNU Make 4.4.1
localhost
gpudist
/usr/bin/perl
ELF 64-bit LSB pie executable
1
2
a
4
no zlib
no libz
m.c
two
bash

"#]]
    );
    world.run("run probe -- seven").ok().prints("7");
}

#[test]
fn a_changed_base_changes_the_hash_of_all_that_has_steps() {
    let world = stack_without_a_base();
    world.script("built", &[], "true");
    world.project("unpacked", "unpack", &[], &[("file", "")]);
    let hashes = || ["built", "gcc", "unpacked"].map(|name| world.hash(name));
    let before = hashes();
    let carried = world.read(format!("{CHECKOUT}/specs/gpudist-base.toml"));
    world.spec("gpudist-base", &carried);
    assert_eq!(hashes(), before);
    world.spec("gpudist-base", &carried.replace("cd usr\n", "cd usr\ntouch new\n"));
    let after = hashes();
    assert_eq!([0, 1, 2].map(|at| after[at] == before[at]), [false, false, true]);
}

#[test]
fn plan_says_which_builds_are_open_and_why() {
    let world = stack_without_a_base();
    let with_tools = |name: &str, tools: &str| {
        world.script(name, &[], "true");
        world.append(&format!("specs/{name}.toml"), &format!("host-tools = [{tools}]\n"));
    };
    with_tools("closed", "\"perl\", \"sed\"");
    with_tools("generated", "\"perl\", \"protoc\"");
    world.project("configured", "cmake", &["generated"], &[("CMakeLists.txt", "")]);
    world.project("wheel", "python", &[], &[("setup.py", "")]);
    let text = world.run("plan").ok().stdout;
    let lines: Vec<_> = text.lines().filter(|line| line.starts_with("open")).collect();
    snapbox::assert_data_eq!(
        lines.join("\n"),
        snapbox::str![[r#"
open to the host's files, as it runs the host's cmake: configured
open to the host's files, as it runs the host's protoc: generated
open to the host's files, as it runs the host's python3: wheel
"#]]
    );

    let gcc = world.read("specs/gcc.toml");
    let reason = |stack: &str, gcc: String| {
        world.write("specs/stack.toml", format!("[stack]\ntoolchain = \"gcc\"\n{stack}"));
        world.spec("gcc", &gcc);
        open(&world, "closed").join("; ")
    };
    world.script("part", &[], "true");
    let reasons = [
        reason("base = \"host\"", gcc.clone()),
        reason("platform = \"el9_amd64_gcc12\"", gcc.clone()),
        reason("platform = \"el8_aarch64_gcc12\"", gcc.clone()),
        reason("", gcc.replace("glibc = \"2.28\"", "glibc = \"2.34\"")),
        reason("", gcc.replace("sysroot = \"x86", "# \"x86")),
        reason("", gcc.replace("[toolchain]", "[dependencies]\npart = \"*\"\n[toolchain]")),
        reason("", gcc.replace("glibc = \"2.28\"", "glibc = \"2.17\"")),
    ];
    snapbox::assert_data_eq!(
        reasons.join("\n"),
        snapbox::str![[r#"
gcc=the base is the host's; closed=the base is the host's
gcc=the stack is for glibc 2.34, and the base has 2.28; closed=the stack is for glibc 2.34, and the base has 2.28
gcc=the base is for x86_64; closed=the base is for x86_64
gcc=the stack is for glibc 2.34, and the base has 2.28; closed=the stack is for glibc 2.34, and the base has 2.28
gcc=gcc states no sysroot with a known glibc; closed=gcc states no sysroot with a known glibc
part=the host's compiler builds the toolchain's parts; gcc=it needs part, which the host's compiler builds; closed=it needs part, which the host's compiler builds

"#]]
    );
    world.config("sandbox = \"off\"\n");
    assert!(open(&world, "closed").contains(&"closed=this machine gives builds no sandbox".into()));
}

#[test]
fn a_base_must_be_one() {
    let world = stack_without_a_base();
    world.append("specs/stack.toml", "base = \"mine\"\n");
    world.run("plan").refused().says("the stack has no package `mine`");
    world.project("mine", "unpack", &[], &[("bin/sh", "")]);
    world.run("plan").refused().says("mine has no [base] table");
    world.append("specs/mine.toml", "[base]\ncpu = \"x86_64\"\nglibc = \"2.28\"\n");
    world.run("build mine").failed().says("the base mine lacks [, awk, base64");
    world.append("specs/mine.toml", "[build-dependencies]\nother = \"*\"\n");
    world.spec("other", "[package]\nversion = \"1\"\n");
    world.run("plan").refused().says("a base is unpacked from its own sources alone");
}

#[test]
fn a_minimal_stack_is_closed() {
    let world = World::new();
    world.sh("rm -r specs; $GPUDIST init --empty");
    world.project("app", "cmake", &[], &[("CMakeLists.txt", "")]);
    assert_eq!(open(&world, ""), [""; 0]);
    assert_eq!(world.run("plan --json").ok().json()["platform"], "el8_amd64_gcc12");
}

#[test]
fn a_closed_build_gives_the_same_tree_without_a_sandbox() {
    let mut world = stack_without_a_base();
    let script = "echo 'int f() { return 1; }' > f.c; $CC -g -c f.c -o $PREFIX/f.o\n\
                  perl -e 'print 1' > $PREFIX/one";
    world.script("app", &[], script);
    let closed = world.build("app").field("app", "tree");
    world.root = world.path("other");
    let config = world.read("home/.config/gpudist/config.toml");
    world.config(&format!("sandbox = \"off\"\n{config}"));
    let open = world.build("app --no-compile-cache");
    assert_eq!(open.field("app", "marks"), r#"["unsandboxed"]"#);
    assert_eq!(open.field("app", "tree"), closed);
}

#[test]
fn a_host_tool_counts_by_its_content_and_that_of_its_libraries() {
    let world = World::new();
    let library = |word: &str| {
        world.sh(&format!(
            "mkdir -p tools/lib; echo 'const char* word = \"{word}\";' | \
             cc -shared -fPIC -xc - -o tools/lib/libword.so; touch -d @0 tools/lib/libword.so"
        ));
    };
    library("one");
    world.write("gen.c", "#include <stdio.h>\nextern char* word; int main() { puts(word); }\n");
    world.sh("cc gen.c -Ltools/lib -lword -Wl,-rpath,'$ORIGIN/../lib' -o tools/bin/gen");
    world.script("user", &[], "gen > $PREFIX/said");
    world.append("specs/user.toml", "host-tools = [\"gen\"]\n");
    let said = || {
        world.build("");
        world.read(world.prefix("user").join("said"))
    };
    assert_eq!(said(), "one\n");
    library("two");
    world.run("why user").ok().prints("host-tools.gen");
    assert_eq!(said(), "two\n");

    // Planning must not run it: a generator may do anything with `--version`.
    let ran = world.path("ran");
    world.write_program("tools/bin/gen", &format!("#!/bin/sh\necho three; : > {ran:?} || true\n"));
    world.run("plan").ok();
    assert!(!ran.exists());
}
