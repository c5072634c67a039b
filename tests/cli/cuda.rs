//! Real nvcc, with the shipped toolchain.

use crate::support::{CHECKOUT, World, tool};

/// It has no external symbol, so nvcc names its module by its pid.
const KERNEL: &str = "static __global__ void kernel(int* out) { *out = 1; }
#ifndef __CUDA_ARCH__
#define HOST 7
#endif
#ifndef __CUDA_ARCH__
static __attribute__((constructor)) void announce() { __builtin_printf(\"%d %d\", HOST, kernel != nullptr); }
#endif
";

#[test]
fn a_cmake_project_is_reproducible_and_its_cache_is_never_stale() {
    let world = World::on_shipped_stack();
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(app CUDA)\nadd_executable(app main.cu kernel.cu)\ninstall(TARGETS app)\n";
    world.project(
        "app",
        "cmake",
        &["cuda"],
        &[("CMakeLists.txt", lists), ("kernel.cu", KERNEL), ("main.cu", "int main() {}\n")],
    );
    world.build("app");
    assert_eq!(world.sh("env -i $($GPUDIST path app)/bin/app"), "7 1");
    world.run("verify --rebuild app --jobs 3").ok();

    world.replace("specs/app/kernel.cu", "HOST 7", "HOST 9");
    let host_edit = world.build("app");
    assert_eq!(host_edit.compiles(), (1, 1));
    assert_eq!(world.sh("env -i $($GPUDIST path app)/bin/app"), "9 1");
}

#[test]
fn the_drivers_library_links_through_its_stub_directly_or_not() {
    let world = World::on_shipped_stack();
    let script = "mkdir $PREFIX/lib; cd $PREFIX/lib\n\
                  echo 'int cuInit(int); int f() { return cuInit(0); }' | $CC -xc - -shared -fPIC -lcuda -o libf.so\n\
                  echo 'int f(); int main() { return f(); }' | $CC -xc - -L. -lf -o main";
    world.script("app", &["cuda"], script);
    world.build("app");
}

#[test]
fn device_code_from_a_changed_header_or_stage_is_compiled_again() {
    let world = World::on_shipped_stack();
    let source = "#ifdef __CUDA_ARCH__\n#include \"device.h\"\n#else\n#define VALUE 0\n#endif\n\
                  __global__ void k(int* x) { *x = VALUE; }\n";
    world.project(
        "lib",
        "script",
        &["cuda"],
        &[("k.cu", source), ("device.h", "#define VALUE 1\n")],
    );
    world.append("specs/lib.toml", "script = 'nvcc $CUDAFLAGS -c k.cu -o $PREFIX/k.o'\n");
    let first = world.build("lib").field("lib", "tree");
    world.write("specs/lib/device.h", "#define VALUE 2\n");
    let second = world.build("lib");
    assert_eq!(second.compiles(), (1, 0));
    assert_ne!(second.field("lib", "tree"), first);
    world.append("specs/lib.toml", "post-install = 'true'\n");
    assert_eq!(world.build("lib").compiles(), (0, 1));

    // The same nvcc, with another ptxas behind it.
    let toolkit = world.read(format!("{CHECKOUT}/specs/cuda.toml"));
    world.spec(
        "cuda",
        &toolkit.replace("post-install = '''\n", "post-install = '''\necho >> bin/ptxas\n"),
    );
    world.append(
        "home/.config/gpudist/config.toml",
        &format!("[sources]\ndir = {:?}\n", tool("sources")),
    );
    let changed = world.build("lib --offline");
    assert_eq!((changed.field("cuda", "result"), changed.compiles()), ("built".into(), (1, 0)));
}

#[test]
fn nvcc_goes_through_the_launcher_however_it_is_called_and_spelled() {
    for sandbox in ["auto", "off"] {
        let world = World::on_shipped_stack();
        let config = "home/.config/gpudist/config.toml";
        world.write(config, format!("sandbox = \"{sandbox}\"\n{}", world.read(config)));
        let script = "$CUDA_HOME/targets/x86_64-linux/bin/nvcc $CUDAFLAGS --compiler-options -std=c++17 --compile k.cu \
            --generate-dependencies-with-compile --dependency-output deps --output-file $PREFIX/k.o
            grep -q k.cu deps";
        let build = |prepare: &str| {
            world.project("lib", "script", &["cuda"], &[("k.cu", KERNEL)]);
            world.append("specs/lib.toml", &format!("script = '''\n{prepare}\n{script}'''\n"));
            world.build("lib").compiles()
        };
        assert_eq!((build(""), build("export UNREAD=1")), ((1, 0), (0, 1)), "{sandbox}");
        assert!(world.prefix("lib").join("k.o").exists());
        if sandbox == "auto" {
            assert_eq!(build("export PTXAS_FLAGS=-O1"), (1, 0));
        }
    }
}
