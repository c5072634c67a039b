//! Building on, and using, more packages than a search path can name one by one.

use std::os::unix::fs::MetadataExt;

use crate::support::{Ran, World};

/// Packages `d0`, `d1` and so on, which each unpack the directory `specs/NAME` that `fill` made.
fn unpacked(world: &World, count: usize, fill: &str) -> Vec<String> {
    world.sh(&format!(
        "for n in $(seq 0 {}); do mkdir specs/d$n; (cd specs/d$n; {fill}); done",
        count - 1
    ));
    let names: Vec<_> = (0..count).map(|n| format!("d{n}")).collect();
    names.iter().for_each(|name| world.project(name, "unpack", &[], &[]));
    names
}

/// Each has a header and a library, and the last has a CMake file too.
fn with_libraries(world: &World, count: usize) -> Vec<String> {
    world.sh("echo 'int value(void) { return 7; }' | cc -xc - -shared -fPIC -s -o any.so");
    let fill = "mkdir lib include; cp ../../any.so lib/libd$n.so; echo \"enum { D$n = $n };\" > include/d$n.h";
    unpacked(world, count, fill)
}

fn run_path(world: &World, file: &str) -> String {
    world.sh(&format!("readelf -d \"{file}\" | sed -n 's/.*rpath: .\\(.*\\).$/\\1/p'"))
}

const OPENS_BY_NAME: &str = r#"#include <dlfcn.h>
#include <d0.h>
#include <d399.h>
int value(void);
int main(void) { return D399 != 399 || value() != 7 || !dlopen("libd200.so", RTLD_NOW); }
"#;

#[test]
fn four_hundred_dependencies_build_and_load_with_few_look_ups() {
    crate::support::needs(&["strace", "pkg-config"]);
    let mut world = World::with_cmake();
    let names = with_libraries(&world, 400);
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    // Each -I has a placeholder, and make gives the whole line to the shell.
    let flags: String = (0..400).map(|n| format!(" -I$D{n}_ROOT/include")).collect();
    let lists_all =
        format!("echo \"Name: all\nVersion: 1\nDescription: all\nCflags:{flags}\" > all.pc");
    let makefile = "all:\n\tbash pc.sh\n\t$(MAKE) main\n\
                    main:\n\t$(CC) $(shell pkg-config --cflags ./all.pc) -g main.c -ld1 -ldl -o main && true\n\
                    install:\n\tinstall -D main $(PREFIX)/bin/main\n\
                    \t$(CC) -M main.c | grep -o '[^ ]*d399.h' > $(PREFIX)/header\n";
    let files = [("Makefile", makefile), ("main.c", OPENS_BY_NAME), ("pc.sh", &lists_all)];
    world.project("made", "make", &names, &files);
    world.append("specs/made.toml", "host-tools = [\"pkg-config\"]\n");
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_executable(main main.c)\n\
                 foreach(n RANGE 399)\n  target_include_directories(main PRIVATE $ENV{D${n}_ROOT}/include)\n\
                 target_link_directories(main PRIVATE $ENV{D${n}_ROOT}/lib)\nendforeach()\n\
                 target_link_libraries(main d1 dl)\ninstall(TARGETS main)\n";
    world.project(
        "cmaked",
        "cmake",
        &names,
        &[("CMakeLists.txt", lists), ("main.c", OPENS_BY_NAME)],
    );
    world.root = world.path("my root");
    world.build("made cmaked");
    let d1 = world.prefix("d1");
    for name in ["made", "cmaked"] {
        let prefix = world.prefix(name).display().to_string();
        assert_eq!(
            run_path(&world, &format!("{prefix}/bin/main"))
                .split(':')
                .collect::<std::collections::BTreeSet<_>>(),
            [&*format!("{}/lib", d1.display()), &*format!("{prefix}/.links/{name}/lib")].into()
        );
        let failed = world.sh(&format!(
            "strace -o trace -e openat env -i '{prefix}/bin/main'; grep -c ENOENT trace"
        ));
        assert!(failed.parse::<u32>().unwrap() < 100, "{failed} failed look-ups");
    }
    let lines = "readelf --debug-dump=rawline \"$($GPUDIST path made)/bin/main\"";
    let dir = world.sh(&format!("{lines} | grep -o '/.*/d399/include'"));
    assert!(std::path::Path::new(&dir).join("d399.h").exists(), "a debugger looks in {dir}");
    let header = world.read(world.prefix("made").join("header"));
    assert_eq!(header, format!("{}/include/d399.h\n", world.prefix("d399").display()));
}

#[test]
fn libraries_that_need_each_other_load_in_their_order_with_few_look_ups() {
    crate::support::needs(&["strace"]);
    let world = World::new();
    // Each of `d1` to `d9` needs the one before it, and `d0` and `d5` both define `which`.
    let fill = "mkdir lib; m=$((n - 1)); case $n in 0|5) w=\"int which(void) { return $n; }\";; *) w=;; esac
                case $n in 0) c=1 l=;; *) c=\"f$m()\" l=\"-L../d$m/lib -ld$m\";; esac
                echo \"$w int f$m(void); int f$n(void) { return $c; }\" | sed 's/f-1/g/' |
                cc -xc - -shared -fPIC $l -o lib/libd$n.so";
    unpacked(&world, 10, fill);
    for n in 1..10 {
        let needs = format!("[dependencies]\nd{} = \"*\"\n", n - 1);
        world.replace(&format!("specs/d{n}.toml"), "[dependencies]\n", &needs);
    }
    let main = r#"echo 'int f9(void); void* dlsym(void*, const char*);
        int main() { return !f9() || ((int (*)(void))dlsym(0, "which"))() != 5; }' |
        cc -xc - -ld9 -ldl -Wl,-rpath,'$ORIGIN' -o $PREFIX/main"#;
    world.script("top", &["d9"], main);
    world.build("");
    let failed = world.sh("cp $($GPUDIST path top)/main copy; chmod u+w copy; strip copy; ./copy
         strace -o trace env -i $($GPUDIST path top)/main; sed -n '/^execve.*main/,$p' trace | grep -c ENOENT");
    assert!(failed.parse::<u32>().unwrap() < 70, "{failed} failed look-ups");
    assert!(world.sh("readelf -d copy").contains("top/lib:$ORIGIN]"));
}

#[test]
fn a_library_that_asks_where_it_is_is_not_found_through_a_link() {
    let world = World::new();
    let mut names = with_libraries(&world, 6);
    world.script("asks", &[], r#"mkdir $PREFIX/lib; cat > a.c <<END
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
__attribute__((constructor)) static void tell(void) { Dl_info me; dladdr(tell, &me); puts(me.dli_fname); }
END
cc a.c -shared -fPIC -ldl -o $PREFIX/lib/libasks.so"#);
    names.push("asks".into());
    let main = r#"printf '#include <dlfcn.h>\nint main() { return !dlopen("libasks.so", 2) || !dlopen("libd3.so", 2); }' |
        cc -xc - -ldl -Wl,--no-as-needed -ld0 -ld1 -ld2 -o $PREFIX/main
        mkdir $PREFIX/lib; touch $PREFIX/lib/file"#;
    world.script("top", &names.iter().map(String::as_str).collect::<Vec<_>>(), main);
    world.build("");
    let said = world.sh("env -i $($GPUDIST path top)/main");
    assert_eq!(said, format!("{}/lib/libasks.so", world.prefix("asks").display()));
    // It needs three of the linked libraries, so the links are searched first.
    let (top, asks) = (world.prefix("top"), world.prefix("asks"));
    let (top, asks) = (top.display(), asks.display());
    assert_eq!(
        run_path(&world, &format!("{top}/main")),
        format!("{top}/.links/top/lib:{top}/lib:{asks}/lib")
    );
}

#[test]
fn a_large_library_is_stored_once_and_has_a_build_id() {
    let mut world = World::new();
    with_libraries(&world, 1);
    let source = "char data[5 << 20] = {1}; int value(void); int large(void) { return value(); }";
    world.sh(&format!("mkdir -p specs/prebuilt/lib; echo '{source}' | cc -xc - -shared -fPIC -Lspecs/d0/lib -ld0 -o specs/prebuilt/lib/libprebuilt.so"));
    world.project("prebuilt", "unpack", &["d0"], &[]);
    world.script("linked", &["d0"], &format!("mkdir $PREFIX/lib; echo '{source}' | cc -xc - -shared -fPIC -ld0 -o $PREFIX/lib/liblinked.so"));
    world.sh(r#"printf '#include <dlfcn.h>\nint main(int n, char** v) { return !dlopen(v[1], 2); }' | cc -xc - -ldl -o load"#);
    world.root = world.path("my root");
    world.build("");
    for name in ["prebuilt", "linked"] {
        let library = world.prefix(name).join(format!("lib/lib{name}.so"));
        assert_eq!(library.metadata().unwrap().nlink(), 2, "{name}");
        Ran::of(world.program("./load").arg(&library)).ok();
        Ran::of(world.program("readelf").arg("-n").arg(&library)).prints("Build ID");
    }
}

/// Forty packages, with a program and a plug-in each, and two that have the same program.
fn forty_programs() -> World {
    let mut world = World::new();
    world.root = world.path("my root");
    let fill = "mkdir -p bin share/p$n; printf '#!/bin/sh\\necho %s' $n > bin/p$n; chmod +x bin/*; \
                touch share/p$n/$n.plugin share/same; case $n in 1|2) cp bin/p$n bin/both;; esac";
    for name in unpacked(&world, 40, fill) {
        let plugins =
            format!("[env]\nprepend = {{ PLUGINS = \"{{{{prefix}}}}/share/p{}\" }}\n", &name[1..]);
        world.append(&format!("specs/{name}.toml"), &plugins);
    }
    world.replace("specs/d1.toml", "[dependencies]\n", "[dependencies]\nd2 = \"*\"\n");
    world
}

const USES_THEM: &str = "p0; p39; both; ls \"$PLUGINS\" | wc -l; echo \"${PATH#*:}\"";

#[test]
fn many_packages_are_used_through_a_view() {
    let world = forty_programs();
    world.build("").says("bin/both of d1 hides that of d2");
    let expected = format!("0\n39\n1\n40\n{}:/usr/bin:/bin", world.path("tools/bin").display());
    world.write("use", USES_THEM);
    assert_eq!(world.sh("$GPUDIST run -- sh use"), expected);
    assert_eq!(world.sh("eval \"$($GPUDIST env)\"; . ./use"), expected);
    world.run("env").ok().stderr_is(snapbox::str![[r#"
warning: packages have different files at the same path
  = files: bin/both of d1 hides that of d2
  = order: a package wins over its dependencies, and over those before it in `gpudist plan`


"#]]);
    assert!(!world.path("home/.cache/gpudist/views").exists());

    world.run("export tcl -o modules").ok();
    let module = world.sh("cat modules/test-stack/*");
    assert!(module.contains("my root/views/") && !module.contains("module load"), "{module}");

    // Any other set's view is the user's own.
    let some: String = (3..40).map(|n| format!("d{n} ")).collect();
    let before = world.sh("find 'my root' | sort");
    assert_eq!(
        world.sh(&format!("$GPUDIST run {some} -- sh -c 'p3; command -v both || echo none'")),
        "3\nnone"
    );
    assert_eq!(world.sh("find 'my root' | sort"), before);
    let homeless = format!("XDG_CACHE_HOME=$PWD/use/cache TMPDIR=$PWD $GPUDIST run {some} -- p3");
    assert_eq!(world.sh(&format!("{homeless}; ls gpudist-*/views | wc -l")), "3\n1");

    world.append("specs/d39.toml", "set = { CHANGED = \"1\" }\n");
    world.build("");
    assert_eq!(world.sh("ls 'my root/views' | wc -l"), "2");
    world.run("gc").ok();
    assert_eq!(world.sh("ls 'my root/views' | wc -l; $GPUDIST run -- p39"), "1\n39");
}
