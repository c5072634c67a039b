//! The system `wheel`.

use super::*;
use crate::support::assert_transcript;

#[track_caller]
fn assert_commands_run(world: &World, gpudist: &str) {
    for command in ["app", "app-gui", "app-script"] {
        let said = world.sh(&format!("env -i \"$({gpudist} path app)/bin/{command}\""));
        assert_eq!(said, APP_SAYS, "{command}");
    }
    assert_eq!(world.sh(&format!("{gpudist} run app -- python3 {CALL_APP}")), APP_SAYS);
}

#[test]
fn commands_run_in_an_empty_environment_and_leave_all_as_it_was() {
    let mut world = World::on_shipped_stack();
    world.root = world.path("my rööt");
    app_and_base(&world);
    world.build("app");
    let listing = "find 'my rööt' $($GPUDIST path python) -printf '%p %T@\n' | sort";
    let before = world.sh(listing);
    assert_commands_run(&world, "$GPUDIST");
    assert_eq!(world.sh("LC_ALL=C $GPUDIST run app -- pip check"), "No broken requirements found.");
    assert!(before == world.sh(listing), "using the packages wrote files");
    assert!(world.prefix("base").join("include/python3.11/base/base.h").exists());

    let check_record = "from importlib.metadata import distribution
import base64, hashlib
app = distribution('app')
for file in app.files:
    digest = base64.urlsafe_b64encode(hashlib.sha256(file.read_binary()).digest())
    assert not file.hash or digest.decode().rstrip('=') == file.hash.value, file
print(app.read_text('INSTALLER').strip(), *(file.name for file in app.files if not file.hash))";
    world.write("check.py", check_record);
    assert_eq!(
        world.sh("$GPUDIST run app -- python3 check.py"),
        "gpudist app app-gui app-script RECORD __init__.cpython-311.pyc two.cpython-311.pyc \
         __init__.cpython-311.pyc two.cpython-311.pyc"
    );
}

#[test]
fn the_tree_is_the_same_without_a_sandbox_and_installs_from_a_release() {
    let world = on_host_python();
    app_and_base(&world);
    world.replace(
        "specs/app.toml",
        "\"1.0\"\n",
        "\"1.0\"\nredistributable = false\nruntime = [\"bin\", \"lib\", \"share\"]\n",
    );
    let trees = world.build("").each("tree");
    assert_commands_run(&world, "$GPUDIST");
    world.sh("$GPUDIST keygen key");
    world
        .run("release r1 --to repo --key key --allow uncommitted --allow local-sources")
        .ok()
        .omits("must build it");
    world.run("--root other install r1 app --from repo --trust key.pub").ok();
    world.config("sandbox = \"off\"\n");
    assert_eq!(world.build("--root unsandboxed").each("tree"), trees);
    world.sh("rm -rf root specs");
    assert_commands_run(&world, "$GPUDIST --root other --release r1");
}

#[test]
fn bytecode_is_that_of_the_sources_as_they_are_installed() {
    let mut world = on_host_python();
    world.root = world.path("résultats");
    wheel(&world, "edited", &[], &[("edited.py", "HOME = 'old'\n"), ("gone.py", "")]);
    let edit = format!("post-install = \"sed -i s,old,$PREFIX, {SITE}/edited.py\"\n");
    world.append("specs/edited.toml", &format!("{edit}drop = [\"{SITE}/gone.py\"]\n"));
    let script = format!(
        "mkdir -p $PREFIX/{SITE}; cd $PREFIX/{SITE}; echo 'X = 1' | tee timed.py > stale.py
         touch -d 2024-01-01 *.py; python3 -m compileall -q --invalidation-mode timestamp .
         echo 'X = 2' > stale.py"
    );
    world.script("scripted", &[], &script);
    world.append("specs/scripted.toml", "host-tools = [\"python3\"]\n");
    world.build("");
    let import = "import edited, stale, timed; print(timed.X, stale.X, edited.HOME)";
    let ran = world.run(&format!("run -- python3 -Bv -c '{import}'")).ok();
    let ran = ran.says("edited.cpython-311.pyc matches").says("timed.cpython-311.pyc matches");
    assert!(ran.stdout.starts_with("1 2 /"), "{}", ran.stdout);
    assert!(ran.stdout.ends_with(&format!("{}\n", world.prefix("edited").display())));
    assert!(!world.sh("cat $($GPUDIST path edited)/lib/*/*/*/RECORD").contains("gone"));
}

/// The bytes of a shared library that `cc` makes of `code`.
fn library(world: &World, name: &str, code: &str, flags: &str) -> Vec<u8> {
    world.sh(&format!("echo '{code}' | cc -xc - -shared -fPIC -L. -o lib{name}.so {flags}"));
    std::fs::read(world.path(format!("lib{name}.so"))).unwrap()
}

#[test]
fn libraries_are_found_in_their_own_wheel_and_in_others() {
    let world = on_host_python();
    let tags = "py3-none-linux_x86_64";
    let [blas, rand, core, bundled, _] = ["blas", "rand", "core", "bundled", "absent"]
        .map(|name| library(&world, name, &format!("int {name}_(void) {{ return 1; }}"), ""));
    let files = [("nvidia/blas/lib/libblas.so", &blas[..]), ("nvidia/blas/lib/librand.so", &rand)];
    tagged_wheel(&world, "blas", tags, &[], &files);
    tagged_wheel(&world, "core", tags, &[], &[("core/lib/libcore.so", &core)]);
    let dnn = library(
        &world,
        "dnn",
        "int core_(), bundled_(); void *dlopen(const char *, int);
         int sum(void) { return core_() + bundled_() + !!dlopen(\"librand.so\", 2); }",
        "-lcore -lbundled -Wl,-rpath,'/makers/lib:$ORIGIN/../../blas/lib:$ORIGIN/../../../dnn.libs'",
    );
    let plugin =
        library(&world, "plugin", "int absent_(); int f() { return absent_(); }", "-labsent");
    let files = [
        ("nvidia/dnn/lib/libdnn.so", &dnn[..]),
        ("nvidia/dnn/lib/libplugin.so", &plugin),
        ("dnn.libs/libbundled.so", &bundled),
        ("nvidia/dnn/dnn.pc", b"prefix=/opt/makers\n"),
    ];
    tagged_wheel(&world, "dnn", tags, &["blas", "core"], &files);
    world.build("").says("libplugin.so needs libabsent.so").omits("makers");
    let load = "import ctypes, nvidia.dnn; print(ctypes.CDLL(nvidia.dnn.__path__[0] + '/lib/libdnn.so').sum())";
    assert_eq!(world.sh(&format!("$GPUDIST run dnn -- python3 -c \"{load}\"")), "3");

    tagged_wheel(&world, "useless", tags, &[], &[("libplugin.so", &plugin)]);
    world.run("build useless").failed().says("useless fails the audit");
    tagged_wheel(&world, "pure", "py3-none-any", &[], &[("libplugin.so", &plugin)]);
    world.build("pure").says("libplugin.so needs libabsent.so");
}

#[test]
fn a_wheel_that_does_not_fit_is_refused_when_planning() {
    let world = World::new();
    world.stack("platform = \"el8_amd64_gcc12\"\n");
    world.spec("python", "[package]\nversion = \"3.11.9\"\n");
    for tags in [
        "py2.py3-none-any",
        "py310-none-linux_x86_64",
        "cp38-abi3-manylinux1_x86_64",
        "1-cp311-cp311-manylinux_2_34_x86_64.manylinux_2_28_x86_64",
    ] {
        tagged_wheel(&world, "a", tags, &[], &[]);
        world.sh("$GPUDIST graph a | grep '\"a\" -> \"python\"'");
    }
    for tags in [
        "cp312-abi3-linux_x86_64",
        "cp310-cp310-linux_x86_64",
        "pp311-pypy311_pp73-linux_x86_64",
        "py3-none-manylinux_2_34_x86_64",
        "py3-none-musllinux_1_2_x86_64",
        "py3-none-manylinux2014_aarch64",
        "none",
    ] {
        tagged_wheel(&world, "a", tags, &[], &[]);
        world.run("plan a").refused();
    }
    wheel(&world, "a", &[], &[]);
    world.replace("specs/a.toml", ".whl\"\n", &format!(".whl\"\ninto = \"{SITE}\"\n"));
    world.run("plan a").refused();
    assert_transcript();
}

#[test]
fn an_entry_point_cannot_leave_bin_or_be_code() {
    let world = on_host_python();
    for line in ["../a = a:main", "a = a:main()"] {
        wheel(
            &world,
            "a",
            &[],
            &[("INFO/entry_points.txt", &format!("[console_scripts]\n{line}"))],
        );
        world.run("build").failed().says(&format!("`{line}` is not COMMAND = MODULE:FUNCTION"));
    }
}

#[test]
fn new_writes_a_spec_that_imports() {
    let world = on_host_python();
    app_and_base(&world);
    let needs = ["Base", "absent", "old; python_version < '3'", "more; extra == 'more'"];
    wheel(&world, "h5_tool", &needs, &[("tool.py", "import base")]);
    world.sh("rm specs/h5_tool.toml");
    let new = world.run("new tool specs/h5_tool-1.0-py3-none-any.whl").ok();
    new.says("the project needs absent, which the stack lacks");
    assert!(world.read("specs/tool.toml").contains("version = \"1.0\""));
    world.build("tool");
    world.run("run tool -- python3 -m tool").ok();
}

#[test]
fn new_finds_the_needs_of_a_setup_py_by_what_specs_provide() {
    let world = on_host_python();
    world.script("own-torch", &[], "touch $PREFIX/file");
    world.sh(r#"sed -i '/^version/a provides = ["pypi:torch"]' specs/own-torch.toml"#);
    // It has the name, and is no Python package.
    world.script("protobuf", &[], "touch $PREFIX/file");
    let new = |name: &str, needs: &str| {
        world.write(format!("{name}/setup.py"), format!("setup(install_requires={needs})"));
        world.sh(&format!("tar czf {name}-1.0.tar.gz {name}"));
        world.run(&format!("new {name} {name}-1.0.tar.gz")).ok()
    };
    new("listed", "['torch>=1', 'protobuf']").says("the project needs protobuf, setuptools, which");
    let spec = world.read("specs/listed.toml");
    assert!(spec.contains("own-torch") && !spec.contains("protobuf"), "{spec}");
    new("computed", "needs()").says("the project's code decides what it needs");
}

#[test]
fn a_wheel_takes_zlib_from_the_stacks_python_and_never_from_the_host() {
    let world = World::on_shipped_stack();
    library(&world, "z", "", "-Wl,-soname,libz.so.1");
    let packer = library(&world, "packer", "", "-Wl,--no-as-needed -lz");
    tagged_wheel(&world, "packer", "py3-none-manylinux2014_x86_64", &[], &[("packer.so", &packer)]);
    world.build("packer").omits("libz");
    let found = world.sh(&format!("ldd $($GPUDIST path packer)/{SITE}/packer.so | grep libz"));
    assert!(found.contains("/external/python/"), "{found}");
}

#[test]
fn a_module_finds_its_library_under_sys_prefix_and_pip_no_root() {
    let world = on_host_python();
    world.script("pip", &[], "mkdir $PREFIX/lib; touch $PREFIX/lib/libmpi.so");
    wheel(&world, "binding", &["pip"], &[("binding.py", "")]);
    world.build("");
    let ask = "import os, sys; print(os.path.exists(sys.prefix + \"/lib/libmpi.so\"), os.getenv(\"PIP_ROOT\"))";
    world.run(&format!("run binding -- python3 -c '{ask}'")).ok().stdout_is("True None\n");
}
