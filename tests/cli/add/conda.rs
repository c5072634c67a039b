//! `add conda:`, and the system `conda` that its specs have.

use serde_json::json;
use snapbox::str;

use super::{
    added,
    channel::{library, program, publish, publish_with, with_channel},
    not_added, specs_of,
};
use crate::support::{World, assert_snapshot, tool};

/// `app` and `other` share `libcore`, and both have a version for each of its two.
fn with_apps() -> World {
    let world = with_channel();
    for version in [1, 2] {
        let core = format!("libcore >={version}.0,<{}.0a0", version + 1);
        let record = json!({"license": "Zlib OR MIT"});
        let script = library("core", &version.to_string());
        publish_with(&world, &format!("libcore {version}.0"), record, &script);
        publish(&world, &format!("app {version}.0"), &[&core], &program("app", "core"));
        let title = format!("other 5.0 core{version}_0");
        publish(&world, &title, &[&core], &program("other", "core"));
    }
    world
}

fn files_of(world: &World, spec: &str) -> String {
    world.sh(&format!("grep -o '[^/]*.tar.bz2' specs/{spec}.toml | sed s/.tar.bz2// | xargs"))
}

/// What a package's program prints in an empty environment.
fn printed(world: &World, package: &str, command: &str) -> String {
    world.build(package);
    world.sh(&format!("env -i '{}'/bin/{command}", world.prefix(package).display()))
}

#[test]
fn a_package_is_one_short_spec_with_its_closure() {
    let world = with_apps();
    let before = specs_of(&world);
    assert_eq!(added(&world, "--dry-run conda:app=1"), "app");
    assert_eq!(specs_of(&world), before);
    assert_eq!(added(&world, "conda:app=1"), "app");
    assert_snapshot(
        &world.read("specs/app.toml"),
        str![[r#"
[package]
version = "1.0"
description = "The app"
license = "MIT AND (Zlib OR MIT)"

[[source]]
conda = "linux-64/app-1.0-h0_0.tar.bz2"
sha256 = "[..]"

[[source]]
conda = "linux-64/libcore-1.0-h0_0.tar.bz2"
sha256 = "[..]"

[build]
system = "conda"

"#]],
    );
    assert_eq!(printed(&world, "app", "app"), "1");
    let before = specs_of(&world);
    for again in ["conda:app=1", "conda:app", "conda:conda-forge::libcore 'conda:APP >=1'"] {
        assert_eq!(added(&world, again), "");
    }
    assert_eq!(specs_of(&world), before);
}

#[test]
fn a_shared_library_is_in_the_stack_once_and_moves_only_when_asked() {
    let (world, at_once) = (with_apps(), with_apps());
    added(&world, "conda:app=1");
    assert_eq!(added(&world, "conda:other"), "other");
    assert_eq!(added(&at_once, "conda:other conda:app=1"), "app other");
    for world in [&world, &at_once] {
        assert_eq!(files_of(world, "other"), "other-5.0-core1_0");
        assert_eq!(printed(world, "other", "other"), "1");
    }

    publish(&world, "late 1", &["libcore >=2"], "touch late");
    not_added(&world, "conda:late", 2).stderr_is(str![[r#"
error: late conflicts with app 1.0
 --> specs/app.toml:2:11
  |
2 | version = "1.0"
  |           ^^^^^
  = cause: late 1 needs libcore >=2, and app has libcore 1.0
  = help: ask for another version, or let app move with `add --upgrade`
  = help: or, if you do not use app, delete its spec


"#]]);
    world.append("specs/app.toml", "# Ours.\n");
    assert_eq!(added(&world, "--upgrade conda:late"), "late");
    assert_eq!(added(&at_once, "conda:app=2"), "");
    for world in [&world, &at_once] {
        assert_eq!(files_of(world, "app"), "app-2.0-h0_0 libcore-2.0-h0_0");
        assert_eq!(files_of(world, "other"), "other-5.0-core2_0");
        assert_eq!(printed(world, "other", "other"), "2");
    }
    assert!(world.read("specs/app.toml").contains("# Ours."));
}

#[test]
fn what_the_stack_provides_becomes_a_dependency_with_its_range() {
    let world = with_apps();
    world.script(
        "core",
        &[],
        &format!("cd $PREFIX; mkdir lib; {}", library("core", "7").split("; cp").next().unwrap()),
    );
    world.replace("specs/core.toml", "[package]", "[package]\nprovides = [\"conda:libcore\"]");
    assert_eq!(added(&world, "conda:app"), "app");
    assert_eq!(files_of(&world, "app"), "app-1.0-h0_0");
    assert!(world.read("specs/app.toml").contains("[dependencies]\ncore = \">=1.0, <2\"\n"));
    assert_eq!(printed(&world, "app", "app"), "7");
    let refusal = not_added(&world, "--upgrade conda:app=2", 2);
    refusal
        .says("app 2.0 needs libcore >=2.0,<3.0a0, and core has libcore 1.0")
        .says("specs/core.toml");
}

#[test]
fn a_spec_named_mpi_is_not_taken_for_condas_selector() {
    let world = with_channel();
    publish(&world, "mpi 3.0 openmpi", &[], "true");
    publish(&world, "openmpi 5.0", &["mpi 3.0.* openmpi"], "touch bin/mpirun");
    world.script("mpi", &[], "touch $PREFIX/file");
    assert_eq!(added(&world, "conda:openmpi"), "openmpi");
    assert!(files_of(&world, "openmpi").contains("mpi-3.0-openmpi"));
}

#[test]
fn it_solves_for_the_stacks_runtime_glibc_and_cuda() {
    let world = with_channel();
    let stack = world.read("specs/stack.toml");
    world.write(
        "specs/stack.toml",
        format!("[stack]\nextends = \"{}/specs\"\n", crate::support::CHECKOUT),
    );
    for version in ["11.8", "12.4", "13.0"] {
        publish(&world, &format!("cuda-version {version}"), &[], "touch marker");
    }
    let needs = [
        "libstdcxx-ng >=12",
        "cuda-version >=12,<13.0a0",
        "cuda-cudart >=12.2",
        "libzlib >=1.3.1,<2.0a0",
    ];
    publish_with(
        &world,
        "solver 1",
        json!({"depends": needs, "license": "LicenseRef-NVIDIA-EULA"}),
        "touch a",
    );
    publish(&world, "solver 2", &["cuda-version >=13"], "touch a");
    publish(&world, "solver 3", &["__glibc >=2.34"], "touch a");
    publish(&world, "solver 4", &["libstdcxx >=99"], "touch a");
    publish_with(&world, "solver 5", json!({"constrains": ["cuda-version <12"]}), "touch a");
    publish(&world, "libstdcxx 99", &[], "touch a");
    not_added(&world, "conda:solver=4", 2)
        .says("solver 4 needs libstdcxx >=99, and gcc has libstdcxx 16.2.0");
    not_added(&world, "conda:solver=2", 2)
        .says("needs cuda-version >=13, and cuda has cuda-version 12.4");
    not_added(&world, "conda:solver=3", 2)
        .says("has no solver=3 for x86_64, glibc 2.28 and CUDA 12.4.1");
    assert_eq!(added(&world, "conda:solver"), "solver");
    let spec = world.read("specs/solver.toml");
    let expected = "redistributable = false\n\n[dependencies]\ncuda = \">=12, <13\"\ngcc = \"*\"\nzlib = \">=1.3.1, <2\"\n";
    assert!(spec.contains(expected), "{spec}");

    // A stack as `init --empty` writes it gets the shipped Python.
    publish(&world, "python 3.99.0 0_cpython", &[], "touch a");
    publish(&world, "module 1", &["python >=3.8"], "touch a");
    world.sh("$GPUDIST init --empty fresh");
    assert_eq!(added(&world, "--stack fresh/specs conda:module"), "module python");
    assert_eq!(
        world.sh(&format!("diff fresh/specs/python.toml {}/specs", crate::support::CHECKOUT)),
        ""
    );

    // With the host's compiler, the package brings its runtime.
    world.write("specs/stack.toml", stack);
    world.sh("rm specs/solver.toml");
    added(&world, "conda:solver=4");
    assert_eq!(files_of(&world, "solver"), "libstdcxx-99-h0_0 solver-4-h0_0");
}

#[test]
fn activation_becomes_env() {
    let world = with_channel();
    let script = r#"mkdir -p etc/conda/{activate,env_vars}.d share/tool; touch share/tool/data
cat > etc/conda/activate.d/tool.sh <<'END'
echo noise
export TOOL_DATA_CONDA_BACKUP=$TOOL_DATA _OLD=1
export TOOL_DATA=$CONDA_PREFIX/share/tool
export TOOL_PATH="@PREFIX@/share/tool${TOOL_PATH:+:$TOOL_PATH}"
export PATH=$CONDA_PREFIX/share/tool:$PATH
export TOOL_MODE=${TOOL_MODE:-'a "b" {{c}}'}
if [ "$CONDA_BUILD" = 1 ]; then export ONLY_IN_BUILDS=1; fi
END
echo '{"TOOL_HOME": "@PREFIX@"}' > etc/conda/env_vars.d/tool.json"#;
    publish(&world, "tool 1", &[], script);
    added(&world, "conda:tool");
    let spec = world.read("specs/tool.toml");
    assert_snapshot(
        spec.split_once("[build]").unwrap().1,
        str![[r#"

system = "conda"

[env.set]
TOOL_DATA = "{{prefix}}/share/tool"
TOOL_HOME = "{{prefix}}/.conda"
TOOL_MODE = [..]

[env.prepend]
PATH = ["{{prefix}}/share/tool"]
TOOL_PATH = ["{{prefix}}/share/tool"]

"#]],
    );
    world.build("tool");
    let shown =
        world.sh(r#"$GPUDIST run tool -- sh -c 'ls $TOOL_HOME/share/tool; echo "$TOOL_MODE"'"#);
    assert_eq!(shown, "data\na \"b\" {{c}}");

    world.config("sandbox = \"off\"\n");
    world.sh("rm specs/tool.toml");
    added(&world, "conda:tool");
    assert_eq!(world.read("specs/tool.toml"), spec);
}

/// `user` names the files of `base` in every way that conda's packages name a sibling.
fn with_siblings() -> World {
    let world = with_channel();
    let base = library("inner", "3")
        + "echo 'int inner(); int impl() { return inner(); }' | cc -shared -fPIC -xc - -Llib -linner \
           -Wl,-rpath,'$ORIGIN/.' -o lib/libimpl.so
           printf '#!/bin/sh\necho interpreted\n' > bin/interpreter; mkdir share; echo data > share/data";
    publish(&world, "base 1", &[], &base);
    let user = r#"echo 'int impl() { return 0; }' | cc -shared -fPIC -xc - -Wl,-soname,libapi.so.3 -o ../libimpl.so
ln -s libimpl.so lib/libapi.so.3
printf '#include <stdlib.h>\nint main() { return system("/bin/cat '$P'/share/data") != 0; }' | cc -xc - -o bin/reads
printf '#!/usr/bin/env interpreter\n' > bin/script
printf '#!/bin/sh\nexec x86_64-conda-linux-gnu-cc "$@" -L@PREFIX@/lib -Wl,-rpath,@PREFIX@/lib -linner\n' > bin/usercc
printf '#!/bin/sh\n$PREFIX/bin/interpreter > $PREFIX/bin/$PKG_NAME.cache\n' > bin/.user-post-link.sh
echo 'int execlp(); int main() { return execlp("/home/conda/_build_env/bin/echo", "echo", "tool", 0); }' | cc -w -xc - -o bin/starts
mkdir -p etc/fonts; printf ' <cachedir>@PREFIX@/var</cachedir>\n<dir/>\n' > etc/fonts/fonts.conf
mkdir lib/pkgconfig; echo 'Libs: -L/home/conda/build/lib' > lib/pkgconfig/user.pc
"#;
    publish(&world, "user 1", &["base"], &(user.to_owned() + &program("calls", "impl")));
    added(&world, "conda:base conda:user");
    world
}

const USES_SIBLINGS: &str = r#"for program in reads script starts calls; do env -i "$USER_ROOT/bin/$program"; done
cat "$USER_ROOT/bin/user.cache"
echo 'int inner(); int main() { return inner() != 3; }' | usercc -xc - -o linked && env -i ./linked"#;

#[test]
fn programs_find_their_siblings_and_the_compiler_in_any_root() {
    let world = with_siblings();
    world.write("use.sh", USES_SIBLINGS);
    let expected = "data\ninterpreted\ntool\n3interpreted";
    world.build("user").omits("warning");
    assert_eq!(world.read(world.prefix("user").join("etc/fonts/fonts.conf")), "<dir/>\n");
    assert_eq!(world.sh("$GPUDIST run user -- bash -e use.sh"), expected);
    world.script("app", &["user"], "echo 'int main() {}' | usercc -xc - -o $PREFIX/app");
    assert_eq!(world.build("app").compiles().0, 1, "the wrapper runs the build's own compiler");

    for sandbox in ["auto", "off"] {
        world.config(&format!("sandbox = \"{sandbox}\"\n"));
        let used = format!(
            "$GPUDIST --root {sandbox} build user >&2; $GPUDIST --root {sandbox} run user -- bash -e use.sh"
        );
        assert_eq!(world.sh(&used), expected);
    }
    world.config("");
    world.replace("specs/base.toml", "[package]", "[package]\nredistributable = false");
    world.run("keygen key").ok();
    world
        .run("release one user --to repo --key key --allow uncommitted")
        .ok()
        .omits("must build it");
    world.sh("chmod -R u+w root; rm -r root");
    world.sh("$GPUDIST --root other install one --from repo --trust key.pub");
    assert_eq!(
        world.sh("$GPUDIST --root other --release one run user -- bash -e use.sh"),
        expected
    );
}

#[test]
fn the_audit_lets_only_plug_ins_and_graphics_lack_a_library() {
    let world = with_channel();
    let plugin = "mkdir lib/tool; echo 'int absent(); int f() { return absent(); }' | \
                  cc -shared -fPIC -xc - -L.. -labsent -Wl,-rpath,/home/conda/lib -o lib/tool/plugin.so";
    publish(&world, "absent 1", &[], &library("absent", "1"));
    publish(&world, "tool 1", &[], &(library("tool", "1") + plugin));
    publish(&world, "broken 1", &[], &(library("own", "1") + &program("broken", "absent")));
    publish(&world, "libx11 1", &[], &library("X11", "1"));
    publish(&world, "window 1", &[], &program("window", "X11"));
    added(&world, "conda:tool conda:broken conda:window");
    world.build("window").says("window needs libX11.so.1");
    world
        .build("tool")
        .says("warning: parts of tool depend")
        .says("plugin.so needs libabsent.so.1")
        .omits("/home/conda");
    world.run("build broken").failed().says("bin/broken needs libabsent.so.1");
}

/// The channel's Python is a copy of xtask's.
fn with_python() -> World {
    let world = with_channel();
    let real = std::fs::canonicalize(tool("python/bin/python3")).unwrap();
    let name = real.file_name().unwrap().to_str().unwrap();
    let prefix = real.parent().unwrap().parent().unwrap().display();
    let python = format!(
        "strip {prefix}/bin/{name} -o bin/{name}; ln -s {name} bin/python3; mkdir -p lib/{name}/{{site-packages,lib-dynload}}
         cp -r {prefix}/lib/{name}/{{encodings,importlib,re,collections,json,*.py}} lib/{name}"
    );
    publish(&world, &format!("python {}.0 0_cpython", &name["python".len()..]), &[], &python);
    world
}

fn publish_noarch(world: &World, title: &str, depends: &[&str], distribution: &str, more: &str) {
    let script = format!(
        "mkdir -p site-packages/{distribution}.dist-info; touch site-packages/{distribution}.dist-info/METADATA\n{more}"
    );
    let depends = [depends, &["python >=3.8"]].concat();
    publish_with(world, title, json!({"depends": depends, "noarch": "python"}), &script);
}

#[test]
fn a_python_package_gets_its_commands_and_is_in_the_stack_once_whatever_its_registry() {
    let world = with_python();
    publish_noarch(
        &world,
        "words-base 1",
        &[],
        "words-1",
        "echo 'TEXT = \"conda\"' > site-packages/words.py",
    );
    let greeter = r#"printf 'import words\ndef main(): print(words.TEXT)\n' > site-packages/greeter.py
echo '{"noarch": {"type": "python", "entry_points": ["greet = greeter:main"]}}' > info/link.json"#;
    publish_noarch(&world, "greeter 2.0", &["words-base"], "Greeter_App-2.0", greeter);
    assert_eq!(added(&world, "conda:greeter"), "greeter python");
    assert!(
        world
            .read("specs/greeter.toml")
            .contains(r#"provides = ["pypi:greeter-app", "pypi:words=1"]"#)
    );
    assert_eq!(printed(&world, "greeter", "greet"), "conda");
    assert_eq!(
        world.sh("$GPUDIST run greeter -- python3 -c 'import greeter; greeter.main()'"),
        "conda"
    );
    world.run("verify").ok();

    // Its merged prefix has a file that no source holds.
    let restricted = json!({"depends": ["python"], "license": "Proprietary"});
    publish_with(&world, "closed 1", restricted, "echo data > lib/data");
    added(&world, "conda:closed");
    world.build("closed");
    world.run("keygen key").ok();
    world
        .run("release one closed --to repo --key key --allow uncommitted")
        .ok()
        .omits("must build it");
    world.run("--root other install one --from repo --trust key.pub").ok();
    world.sh("$GPUDIST --root other --release one run -- sh -c 'grep home $CLOSED_ROOT/.conda/pyvenv.cfg'");

    world.sh("rm specs/greeter.toml");
    let site = "$PREFIX/lib/$(basename $(realpath $PYTHON_ROOT/bin/python3))/site-packages";
    world.script(
        "ours",
        &["python"],
        &format!("mkdir -p {site}; echo 'TEXT = \"ours\"' > {site}/words.py"),
    );
    world.replace("specs/ours.toml", "[package]", "[package]\nprovides = [\"pypi:words\"]");
    assert_eq!(added(&world, "conda:greeter"), "greeter");
    assert_eq!(files_of(&world, "greeter"), "greeter-2.0-h0_0");
    assert_eq!(printed(&world, "greeter", "greet"), "ours");
}

#[test]
fn a_private_library_serves_only_its_own_spec() {
    let world = with_apps();
    added(&world, "conda:app=1");
    world.replace(
        "specs/app.toml",
        "conda = \"linux-64/libcore",
        "into = \"libexec\"\nconda = \"linux-64/libcore",
    );
    assert_eq!(printed(&world, "app", "app"), "1");
    assert!(!world.prefix("app").join("lib/libcore.so.1").exists());
    world.run("bump app latest").ok();
    assert_eq!(files_of(&world, "app"), "app-2.0-h0_0 libcore-2.0-h0_0");
    assert_eq!(world.sh("grep -c 'into = .libexec' specs/app.toml"), "1");
    added(&world, "conda:other");
    assert!(files_of(&world, "other").contains("libcore"));
}

#[test]
fn conda_itself_gives_the_same_spec() {
    let world = with_apps();
    added(&world, "conda:app=1 conda:other");
    let by_micromamba = specs_of(&world);
    world.sh("rm specs/{app,other}.toml");
    world.config(&format!("[sources]\nconda-client = {:?}\n", tool("conda/bin/conda")));
    added(&world, "conda:app=1 conda:other");
    assert_eq!(specs_of(&world), by_micromamba);
}

#[test]
fn a_bad_request_says_why_and_writes_nothing() {
    let world = with_apps();
    not_added(&world, "conda:app conda:absent", 2)
        .says("conda-forge has no app with absent for x86_64");
    not_added(&world, "conda:bioconda::app", 2).says("takes no other channel");
    for bad in ["conda:", "conda:--help", "'conda:app*'", "conda:=1"] {
        not_added(&world, bad, 2).says("write conda:NAME");
    }
    world.write("www/conda-forge/linux-64/libcore-2.0-h0_0.tar.bz2", "damaged");
    not_added(&world, "conda:app", 1).says("libcore-2.0-h0_0.tar.bz2");
    let without_client = World::new();
    without_client.config("[sources]\nconda-client = \"/absent/micromamba\"\n");
    not_added(&without_client, "conda:app", 1).says("/absent/micromamba");
}
