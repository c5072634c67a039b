//! The audit of a finished tree, and the run paths that prebuilt files get.

use crate::support::{Ran, World};

const MAIN: &str = "mkdir -p $PREFIX/{bin,lib}; echo 'int main(){}' | cc -xc - -o $PREFIX/bin/a";

fn build(script: &str) -> Ran {
    let world = World::new();
    world.script("a", &[], &format!("mkdir -p $PREFIX/{{bin,lib}}; cd $PREFIX\n{script}"));
    world.run("build")
}

/// Compiles outside gpudist, as a maker would: `lib/libg.so` needs `libf.so.11`, and `bin/a` needs that.
fn prebuilt(world: &World, flags: &str) {
    world.sh(&format!(
        "mkdir -p specs/{{base/lib,a/lib,a/bin}}; cd specs
         echo 'int f(){{return 7;}}' | cc -xc - -shared -fPIC -Wl,-soname,libf.so.11 -o base/lib/libf.so.11
         echo 'int f(); int g(){{return f();}}' | cc -xc - -shared -fPIC -Lbase/lib -l:libf.so.11 -o a/lib/libg.so
         echo 'int g(); char big[99999]; int main(){{return g()-7+big[5];}}' |
           cc -xc - {flags} -La/lib -lg -Wl,-rpath-link,base/lib -o a/bin/a"
    ));
    world.project("base", "unpack", &[], &[]);
    world.project("a", "unpack", &["base"], &[]);
}

#[test]
fn prebuilt_files_get_the_run_path_that_they_lack() {
    for flags in ["-pie -fPIE", "-no-pie -s -Wl,--enable-new-dtags,-rpath,'$ORIGIN/../lib'"] {
        let world = World::new();
        prebuilt(&world, flags);
        let link =
            "echo 'int g(); int main(){return g()-7;}' | cc -xc - -lg -o $PREFIX/b; $PREFIX/b";
        world.script("user", &["a"], link);
        world.build("");
        Ran::of(world.program(world.prefix("a").join("bin/a")).env_clear()).ok();
        let untouched = world.prefix("base").join("lib/libf.so.11");
        world.sh(&format!("cmp specs/base/lib/libf.so.11 {}", untouched.display()));
    }
}

#[test]
fn a_library_that_the_closure_lacks_is_explained() {
    let world = World::new();
    prebuilt(&world, "");
    world.replace("specs/a.toml", "[dependencies]", "[build-dependencies]");
    world
        .run("build")
        .failed()
        .says("lib/libg.so needs libf.so.11")
        .says("put base in [dependencies]");
    world.run("path a").failed();

    world.replace("specs/a.toml", "[build-dependencies]", "[dependencies]");
    world.sh("mv specs/base/lib/libf.so.{11,12}");
    world
        .run("build")
        .failed()
        .says("the closure has $BASE_ROOT/lib/libf.so.12")
        .says("another major");

    let hash = world.hash("a");
    world.append("specs/a.toml", "[[waive]]\nfinding = \"missing-library\"\nsubject = \"libf.*\"\npath = \"bin/*\"\nreason = \"optional\"\n");
    world.run("build").failed();
    world.replace("specs/a.toml", "bin/*", "lib/*");
    assert_eq!(world.build("").field("a", "hash"), hash);
    world.replace("specs/a.toml", "reason = \"optional\"", "");
    world.run("check").refused().says("reason");
}

#[test]
fn a_failed_audit_says_once_how_to_go_on_and_keeps_the_files() {
    let world = World::new();
    world.script("a", &[], "ln -s /usr/bin/perl /opt/tool $PREFIX");
    let failed = world.run("build").failed().says("/usr/bin/perl").says("/opt/tool").says("log: ");
    assert_eq!(failed.stderr.matches("`gpudist shell a` enters").count(), 1);
    let mut shell = world.command("shell a -- bash -c");
    Ran::of(shell.arg("readlink $PREFIX/tool")).ok().prints("/opt/tool");
}

#[test]
fn cudnn_must_load_the_closures_major_of_cublas() {
    let world = World::new();
    world.script(
        "cublas",
        &[],
        "mkdir $PREFIX/lib; cc -shared -xc /dev/null -o $PREFIX/lib/libcublas.so.12",
    );
    let part = "mkdir $PREFIX/lib; echo 'char *name = \"libcublas.so.11\";' | cc -shared -fPIC -xc - -o $PREFIX/lib/libcudnn_ops.so.8";
    world.script("dnn", &["cublas"], part);
    world.run("build").failed().says("lib/libcudnn_ops.so.8 loads libcublas.so.11");
    world.replace("specs/dnn.toml", ".so.11", ".so.12");
    world.build("");
}

#[test]
fn a_symbol_version_that_the_closures_library_lacks_is_found() {
    let library = |version: &str, name: &str| {
        format!(
            "echo '{version} {{ *; }};' > $BUILD/map; echo 'int f(){{}}' | cc -xc - -shared -Wl,--version-script,$BUILD/map -o {name}/libf.so"
        )
    };
    let link = "echo 'int f(); int main(){f();}' | cc -xc - -L$BUILD -lf -o bin/a";
    build(&[&library("F_2", "$BUILD"), link, &library("F_1", "lib")].join("\n"))
        .failed()
        .says("bin/a needs F_2 of libf.so, which $A_ROOT/lib/libf.so lacks");
}

#[test]
fn the_driver_glibc_and_a_host_toolchains_runtime_count_as_present() {
    let script = "echo 'int cuInit(){}' | cc -xc - -shared -Wl,-soname,libcuda.so.1 -o $BUILD/libcuda.so
                  echo 'int main(){ throw 1; }' | c++ -xc++ - -Wl,--no-as-needed -L$BUILD -lcuda -lm -o bin/a";
    build(script).ok();
    let world = World::on_shipped_stack();
    world.sh("mkdir specs/a; cc -shared -xc /dev/null -Wl,--no-as-needed -l:libgcc_s.so.1 -o specs/a/liba.so");
    world.project("a", "unpack", &[], &[]);
    world.run("build a").failed().says("put the stack's toolchain in [dependencies]");
    world.project("a", "unpack", &["gcc"], &[]);
    world.build("a");
}

#[test]
fn stubs_fail_on_a_run_path_in_the_environment_and_as_a_link() {
    build(&format!("{MAIN} -Wl,-rpath,$PREFIX/lib/stubs"))
        .failed()
        .says("bin/a has the stubs $A_ROOT/lib/stubs on its run path");
    build("ln -s stubs/libcuda.so lib/libcuda.so.1")
        .failed()
        .says("has the stubs stubs/libcuda.so");
    let world = World::new();
    world.script("a", &[], "true");
    world.append(
        "specs/a.toml",
        "[env]\nprepend = { LD_LIBRARY_PATH = \"{{prefix}}/lib/stubs\" }\n",
    );
    world.run("build").failed().says("in LD_LIBRARY_PATH");
}

#[test]
fn a_host_or_build_path_fails_where_it_is_used() {
    for (script, said) in [
        (&*format!("{MAIN} -Wl,-rpath,/opt/lib"), "the host path /opt/lib on its run path"),
        (
            &format!("{MAIN} -Wl,-rpath,$BUILD/lib"),
            "the build path /gpudist/build/lib on its run path",
        ),
        ("ln -s /usr/bin/perl bin/perl", "the host path /usr/bin/perl as its link target"),
        ("ln -s ../../../etc lib/etc", "the outside path ../../../etc"),
        ("ln -s $SRC/data lib/data", "the build path /gpudist/src/data"),
        ("echo '#! /usr/bin/python3 -u' > bin/x", "write `#!/usr/bin/env python3`"),
        (
            "echo 'Libs: -L/usr/local/lib -lz' > lib/a.pc",
            "lib/a.pc has the host path /usr/local/lib",
        ),
        ("echo \"dependency_libs=' -L$BUILD/.libs'\" > lib/a.la", "lib/a.la has the build path"),
        (
            "echo 'set(A \"m;/usr/lib/libz.so\")' > lib/aConfig.cmake",
            "the host path /usr/lib/libz.so",
        ),
        ("echo ${PREFIX:0:200} > lib/cut", "lib/cut holds a piece of a prefix"),
    ] {
        build(script).failed().says(said).says("[[waive]]");
    }
}

#[test]
fn a_path_that_is_only_mentioned_passes() {
    let script = "echo \"built in $BUILD by /usr/bin/cc\" > README
        echo 'char *file = __FILE__, *conf = \"/etc/a\"; int main(){}' > $SRC/a.c; cc -g $SRC/a.c -o bin/a
        for shell in /bin/sh /bin/bash '/usr/bin/env perl'; do echo \"#!$shell\" > \"bin/${shell##*/}\"; done
        ln -s $PREFIX/bin/a bin/b; ln -s ../bin/a lib/c
        printf 'prefix=%s\\n# from /usr/src\\nLibs: -L${prefix}/lib\\nURL: https://example.org/usr/a\\n' $PREFIX > lib/a.pc
        echo 'set(F /W4 /usr/lib64/libm.so  \"${DIR}/usr/lib\")' > lib/aConfig.cmake; echo 'find_path(Z z.h PATHS /usr/include)' > lib/FindZ.cmake";
    build(script).ok();
}

#[test]
fn a_build_dependencys_path_must_not_be_used() {
    let world = World::new();
    world.script("tool", &[], "touch $PREFIX/data");
    world.script("a", &["tool"], "ln -s $TOOL_ROOT/data $PREFIX/data");
    world.build("");
    world.replace("specs/a.toml", "[dependencies]", "[build-dependencies]");
    world.run("build").failed().says("tool is not there at run time");
}

#[test]
fn a_glibc_symbol_newer_than_the_platforms_is_named() {
    let world = World::new();
    let source =
        "int getentropy(void*, unsigned long); int f(char* to) { return getentropy(to, 1); }";
    world.script("a", &[], &format!("echo '{source}' | cc -xc - -shared -fPIC -o $PREFIX/liba.so"));
    // The tree that this leaves must not be reused for an older platform.
    world.build("");
    world.stack("platform = \"el7_gcc\"\n");
    world
        .run("build")
        .failed()
        .says("liba.so needs getentropy@GLIBC_2.25, and the platform has glibc 2.17");
    world.stack("platform = \"el8_gcc\"\n");
    world.build("");
}

#[test]
fn thousands_of_findings_fit_a_screen() {
    let ran = build("for i in $(seq 3000); do echo /opt/$i; done > lib/a.pc; ln -s $BUILD lib/z")
        .failed();
    assert!(ran.stderr.lines().count() < 60, "{}", ran.stderr);
    ran.says("lib/z has the build path").says("2995 more audit findings");
}

#[test]
fn a_sites_own_directories_are_host_paths_and_prose_is_no_use() {
    build("echo 'Libs: -L/scratch/me/lib' > lib/a.pc").failed().says("host path /scratch/me/lib");
    build("echo 'set(Z /sw/z/lib/libz.so)' > lib/a.cmake").failed().says("/sw/z/lib/libz.so");
    build("echo 'Description: reads /usr/share/x' > lib/a.pc").ok();
    build(r#"echo 'string(APPEND Z "/lib/cmake/z")' > lib/a.cmake"#).ok();
}

#[test]
fn a_waiver_needs_a_reason() {
    let world = World::new();
    world.spec("a", "[package]\nversion = \"1\"\n[[waive]]\nfinding = \"stubs\"\nreason = \" \"\n");
    world.run("check").refused().says("a waiver needs a reason");
}
