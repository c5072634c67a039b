use super::{
    added,
    index::{on_index, wheel, wheel_in},
    not_added, specs_of,
};
use crate::support::{assert_snapshot, assert_transcript};
use snapbox::str;

#[test]
fn a_package_and_what_it_needs_become_short_specs_that_import() {
    let (world, _server) = on_index();
    let fields = [
        "Summary: Says \"hello\" {{twice}}",
        "License: a long story",
        "Classifier: License :: OSI Approved :: MIT License",
        "My.Lib[fast] (~=1.4)",
        "make",
        "old ; python_version < '3.9'",
        "docs ; extra == 'docs'",
    ];
    wheel(&world, "app-2.0", &fields);
    wheel(&world, "app-3.0rc1", &[]);
    wheel(&world, "app-3.0-cp39-cp39-manylinux2014_x86_64", &[]);
    wheel(&world, "my_lib-1.5", &["Provides-Extra: fast", "speedups>=1 ; extra == 'fast'"]);
    wheel(&world, "my_lib-2.0", &[]);
    wheel(&world, "make-1.0", &["License: NVIDIA Proprietary Software"]);
    for tags in
        ["py3-none-any", "cp311-cp311-manylinux2014_x86_64", "cp38-abi3-manylinux2014_x86_64"]
    {
        wheel(&world, &format!("speedups-1.0-{tags}"), &[]);
    }
    world.script("make", &[], "true");

    let before = specs_of(&world);
    world.run("add --dry-run pypi:App").ok().prints("it would write 4 specs");
    assert_eq!(specs_of(&world), before);
    assert_eq!(added(&world, "pypi:App"), "app my-lib py-make speedups");
    assert_snapshot(
        &world.sh("cd specs; tail -n +1 app.toml py-make.toml speedups.toml"),
        str![[r#"
==> app.toml <==
[package]
version = "2.0"
description = 'Says "hello" {{twice}}'
license = "MIT"

[dependencies]
my-lib = ">=1.4, <2"
py-make = "*"
speedups = ">=1"

[[source]]
pypi = "app-2.0-py3-none-any.whl"
sha256 = "[HASH]"

[build]
system = "wheel"

==> py-make.toml <==
[package]
version = "1.0"
license = "NVIDIA Proprietary Software"
redistributable = false

[[source]]
pypi = "make-1.0-py3-none-any.whl"
sha256 = "[HASH]"

[build]
system = "wheel"

==> speedups.toml <==
[package]
version = "1.0"

[[source]]
pypi = "speedups-1.0-cp311-cp311-manylinux2014_x86_64.whl"
sha256 = "[HASH]"

[build]
system = "wheel"
"#]],
    );

    let after = specs_of(&world);
    wheel(&world, "app-2.1", &[]);
    world.run("add pypi:app").ok().stdout_is("nothing to add: the stack holds all of it\n");
    assert_eq!(specs_of(&world), after);

    world.run("check").ok();
    world.build("app");
    world.run("run app -- python3 -c 'import app, my_lib, speedups, make'").ok();
    world.run("run app -- python3 -m pip check").ok();
    world.run("check").ok();

    wheel(&world, "ninja-1.0", &[]);
    assert_eq!(added(&world, "pypi:ninja"), "py-ninja");
    world.run("add pypi:app[doc]").ok().says("app has no extra `doc`");
    wheel(&world, "docs-1.0", &[]);
    assert_eq!(added(&world, "pypi:app[docs]"), "docs");
    assert!(world.read("specs/app.toml").contains("docs = \"*\""));
}

#[test]
fn what_the_stack_holds_moves_only_when_asked() {
    let (world, _server) = on_index();
    wheel(&world, "lib-1.0", &["helper"]);
    wheel(&world, "helper-1.0", &[]);
    wheel(&world, "user-1.0", &["lib<3"]);
    world.stack("default = [] # ours\n");
    world.sh("$GPUDIST add pypi:user --default");
    assert!(world.read("specs/stack.toml").contains("default = [\"user\"] # ours"));
    for newer in ["lib-2.0", "lib-3.0", "helper-2.0"] {
        wheel(&world, newer, &[]);
    }
    wheel(&world, "either-1.0", &["lib"]);
    wheel(&world, "either-2.0", &["lib>=2"]);
    wheel(&world, "needy-1.0", &["lib>=2"]);
    world.write(
        "specs/lib.toml",
        format!("# Ours.\n{}", world.read("specs/lib.toml")).replace('\n', "\r\n"),
    );

    world.run("add pypi:either").ok();
    not_added(&world, "pypi:needy", 2);
    not_added(&world, "pypi:lib==3.0", 2);
    not_added(&world, "pypi:absent", 2);
    world.stack("frozen = [\"lib\"]\n");
    not_added(&world, "pypi:lib==2.0", 2);
    world.stack("");
    world.run("add pypi:needy --upgrade").ok();
    let moved = world.read("specs/lib.toml");
    assert!(
        moved.starts_with("# Ours.\r\n") && moved.contains("lib-2.0-") && !moved.contains("helper"),
        "{moved}"
    );
    assert_transcript();
}

#[test]
fn a_package_that_the_stack_builds_itself_is_not_added_again() {
    let (world, _server) = on_index();
    wheel(&world, "torch-2.6.0", &["bulk"]);
    wheel(&world, "vision-1.0", &["torch>=2.6"]);
    wheel(&world, "vision-2.0", &["torch>=2.7"]);
    world.spec("pytorch", "[package]\nversion = \"2.6.0\"\nprovides = [\"pypi:Torch\"]\n");
    assert_eq!(added(&world, "pypi:vision"), "vision");
    assert!(world.read("specs/vision.toml").contains("pytorch = \">=2.6\""));
    not_added(&world, "pypi:torch==2.7.0", 2).says("the stack holds torch 2.6.0");
}

#[test]
fn packages_that_need_each_other_are_whole_from_every_side() {
    let (world, _server) = on_index();
    wheel(&world, "core-1.0", &["plugin"]);
    wheel(&world, "plugin-1.0", &["core"]);
    wheel(&world, "user-1.0", &["plugin"]);
    assert_eq!(added(&world, "pypi:core pypi:user"), "core plugin user");
    world.run("check").ok();
    let plan = |name| world.run(&format!("plan --json {name}")).ok().each("name");
    assert!(plan("core").contains("plugin") && plan("user").contains("core"));
}

#[test]
fn a_wheel_for_another_cuda_is_refused() {
    let (world, _server) = on_index();
    world.spec("cuda", "[package]\nversion = \"12.4.1\"\n");
    wheel(&world, "model-1.0", &["nvidia-cublas-cu11"]);
    wheel(&world, "nvidia_cublas_cu11-11.11", &[]);
    wheel(&world, "nvidia_cublas_cu12-12.4", &[]);
    for major in [12, 13] {
        world.sh(&format!(
            "cc -shared -xc /dev/null -Wl,-soname,libcudart.so.{major} -o rt.so
             cc -shared -Wl,--no-as-needed rt.so -o kernel.so"
        ));
        let module = std::fs::read(world.path("kernel.so")).unwrap();
        wheel_in(&world, "www", &format!("kernel-{major}"), &[], &[("kernel/fast.so", &module)]);
    }
    not_added(&world, "pypi:model", 2)
        .says("nvidia-cublas-cu11 11.11 is for CUDA 11, and the stack has CUDA 12.4.1");
    not_added(&world, "pypi:kernel", 2).says("kernel 13 is for CUDA 13").says("libcudart.so.13");
    assert_eq!(
        added(&world, "pypi:kernel==12 pypi:nvidia-cublas-cu12"),
        "kernel nvidia-cublas-cu12"
    );
    assert!(world.read("specs/kernel.toml").contains("cuda = \"*\""));
}

#[test]
fn check_agrees_with_pip_on_what_a_wheel_requires() {
    let (world, _server) = on_index();
    wheel(&world, "app-1.0", &["lib>=2", "other ; sys_platform == 'win32'"]);
    let (old, new) = (wheel(&world, "lib-1.0", &[]), wheel(&world, "lib-2.0", &[]));
    added(&world, "pypi:app");
    let both_say = |is_sound: bool| {
        let before_building = world.run("check");
        world.build("app");
        let pip = world.run("run app -- python3 -m pip check");
        let verdicts = [&before_building, &pip, &world.run("check")].map(|ran| ran.code == Some(0));
        assert_eq!(verdicts, [is_sound; 3], "{}{}", before_building.stderr, pip.stdout);
        before_building
    };
    both_say(true);
    world.replace("specs/app.toml", "lib = \">=2\"", "# gone");
    both_say(false).says("app 1.0 requires lib>=2, which is not among its dependencies");
    world.replace("specs/app.toml", "# gone", "lib = \"*\"");
    world.replace("specs/lib.toml", &new, &old);
    world.replace("specs/lib.toml", "2.0", "1.0");
    both_say(false).says("app 1.0 requires lib>=2, and the stack has lib 1.0");
}
