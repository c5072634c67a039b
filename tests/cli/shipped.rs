//! The shipped specs and overlays, as far as they can be judged without building.

use std::{fs, path::Path};

use crate::support::{CHECKOUT, Ran, World};

fn on(stack: &str, arguments: &str) -> Ran {
    World::new().run(&format!("--stack '{CHECKOUT}/specs/{stack}' {arguments}"))
}

#[test]
fn every_spec_and_option_plans() {
    on("", "check").ok().omits("warning");
    for options in [
        "onnxruntime.cuda=false pytorch.cuda=false celeritas.cuda=false cudnn.cublas=true",
        "onnxruntime.contrib-ops=true onnxruntime.flash-attention=true onnxruntime.ml-ops=true \
         onnxruntime.tensorrt=true pytorch.magma=true pytorch.cudnn=false mxnet.cuda=true",
        "onnxruntime.python=false onnxruntime.contrib-ops=false onnxruntime.ml-ops=false \
         pytorch.python=false magma.sparse=false",
        "magma.prebuilt=true openblas.prebuilt=false mxnet.prebuilt=true pytorch.cxx11-abi=false",
    ] {
        on("", &format!("check --set {}", options.replace(' ', " --set "))).ok();
    }
    on("overlays/cuda13", "plan magma --set magma.ilp64=true --set openblas.ilp64=true").ok();
}

#[test]
fn each_overlay_plans_its_defaults_on_its_own_versions() {
    for (overlay, package, version) in [
        ("cuda13", "cuda", "13.0.2"),
        ("cmake3.25", "cmake", "3.25.2"),
        ("cmake3.31", "cmake", "3.31.8"),
    ] {
        let plan = on(&format!("overlays/{overlay}"), "plan --json").ok();
        assert_eq!(plan.field(package, "version"), version);
    }
}

#[test]
fn known_trouble_is_refused() {
    on("", "check magma --set magma.ilp64=true").refused().says("ilp64");
    on("overlays/cuda13", "check magma --set magma.prebuilt=true").refused().says("for CUDA 12");
    on("overlays/cuda13", "check pytorch").refused().says("CUDA 13 from 2.9");
    on("overlays/cuda13", "check gpu-probe --archs 100f").refused().says("refuses the arch 100f");
    on("overlays/cmake3.25", "check onnxruntime").refused().says("cmake >=3.28");
}

#[test]
fn the_first_download_has_no_math_library() {
    let names = on("", "plan --json").ok().each("name");
    assert!(names.contains("cudnn") && !names.contains("cublas"), "{names}");
}

#[test]
fn the_default_needs_only_a_conda_client_and_compiles_a_library() {
    let mut world = World::new().with_tool("micromamba/bin/micromamba");
    world.env.push(("PATH".into(), world.path("tools/bin").display().to_string()));
    let plan = |targets| world.run(&format!("--stack '{CHECKOUT}/specs' plan {targets}")).ok();
    plan("").prints("nanobind").omits("cannot fetch");
    plan("re2 zlib").says("cannot fetch the sources of abseil, zlib: apt-get is not installed");
}

#[test]
fn the_manual_gives_the_state_of_every_spec() {
    let manual = fs::read_to_string(format!("{CHECKOUT}/docs/stack.md")).unwrap();
    for entry in fs::read_dir(Path::new(CHECKOUT).join("specs")).unwrap() {
        let file = entry.unwrap().file_name().into_string().unwrap();
        if let Some(name) = file.strip_suffix(".toml").filter(|name| *name != "stack") {
            assert!(manual.contains(&format!("`{name}`")), "docs/stack.md lacks {name}");
        }
    }
}

/// The linker has a sysroot, and any `-rpath` makes it ignore `LD_RUN_PATH`.
#[test]
fn a_test_links_a_library_that_has_private_dependencies() {
    let world = World::on_shipped_stack();
    let library = |name: &str, code: &str, more: &str| {
        format!(
            "mkdir $PREFIX/lib; echo '{code}' | \
             $CC -shared -fPIC -x c - {more} -o $PREFIX/lib/lib{name}.so"
        )
    };
    world.script("inner", &[], &library("inner", "int inner() { return 7; }", ""));
    let outer = library("outer", "int inner(); int outer() { return inner(); }", "-linner");
    world.script("outer", &["inner"], &outer);
    world.append(
        "specs/outer.toml",
        r#"
[[test]]
name = "link"
run = '''
echo 'int outer(); int main() { return outer() != 7; }' > main.c
cc main.c -L"$PREFIX/lib" -louter -Wl,-rpath,/elsewhere
env -i ./a.out
'''
"#,
    );
    assert_eq!(world.run("test outer --json").ok().json()["passed"], 1);
}

#[test]
fn a_build_links_a_library_that_needs_a_rarer_part_of_the_toolchain() {
    let world = World::on_shipped_stack();
    let script = "mkdir $PREFIX/lib; echo '__float128 sinq(__float128); int f() { return sinq(0); }' | \
                  $CC -shared -fPIC -xc - -xnone $GCC_ROOT/lib/libquadmath.so.0 -o $PREFIX/lib/libf.so";
    world.script("lib", &[], script);
    world.script(
        "app",
        &["lib"],
        "echo 'int f(); int main() { return f(); }' | $CC -xc - -lf && ./a.out",
    );
    world.build("app");
}
