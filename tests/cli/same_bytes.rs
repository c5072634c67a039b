//! Flags that would make a result depend on the machine or the moment, and the stack's CPU level.

use crate::support::{Ran, World};

const WHICH_CPU: &str = r#"#include <stdio.h>
int main(void) {
#if defined __AVX__
  puts("avx");
#elif defined __SSE4_2__
  puts("v2");
#else
  puts("baseline");
#endif
}
"#;

#[test]
fn lto_and_coverage_objects_are_the_same_every_time() {
    let world = World::new();
    let script = "echo 'static int s(int x) { return x; } int F(int x) { return s(x); }' > a.c
        $CC -O2 -flto -DF=f -c a.c -o f.o; $CC -O2 -flto -DF=g -c a.c -o g.o; ld -r f.o g.o -o both.o
        echo 'int f(int), g(int); int main() { return f(0) + g(0); }' | $CC -flto both.o -xc - && ./a.out
        $CC -flto -r f.o g.o -o partial.o; echo --coverage > flags; $CC @flags -c a.c -o counted.o
        gcc-ar rc $PREFIX/liba.a f.o g.o; cp partial.o counted.o counted.gcno $PREFIX";
    world.script("objects", &[], script);
    world.build("--no-compile-cache");
    world.run("verify --rebuild objects").ok();
}

/// With no external symbol, nvcc's front end names the module by its own pid and the source's mtime.
#[test]
fn a_cuda_file_is_the_same_at_any_parallelism_with_the_cache_and_without() {
    let world = World::on_shipped_stack();
    let source = "namespace { __global__ void k(float* x) { *x *= 2; } void go(float* x) { k<<<1, 1>>>(x); } }\n\
                  extern int enrol(void (*)(float*)); static int enrolled = enrol(go);";
    let script = format!("echo '{source}' > k.cu; nvcc $CUDAFLAGS -c k.cu -o $PREFIX/k.o");
    world.script("k", &["cuda"], &script);
    world.build("k --archs 80,90 --jobs 1");
    world.run("verify --rebuild k --archs 80,90 --jobs 8").ok();
}

#[test]
fn cmake_finds_the_tools_for_interprocedural_optimisation() {
    let world = World::with_cmake();
    let lists = "cmake_minimum_required(VERSION 3.18)\nproject(p C)\n\
                 set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)\nadd_library(a STATIC a.c)\ninstall(TARGETS a)\n";
    world.project("p", "cmake", &[], &[("CMakeLists.txt", lists), ("a.c", "int a;\n")]);
    world.build("");
}

#[test]
fn a_projects_own_native_becomes_the_stacks_level_and_that_is_said() {
    let world = World::new();
    let makefile = "all:\n\t$(CC) -march=native @flags main.c -o p\n\
                    \t$(CC) -march=native -dM -E - < /dev/null > macros; ! grep AVX macros\n\
                    install:\n\tinstall -D p $(PREFIX)/bin/p\n";
    let files = [("Makefile", makefile), ("main.c", WHICH_CPU), ("flags", "-mtune=native")];
    world.project("p", "make", &[], &files);
    let warning = |built: Ran| {
        let lines = built.stderr.lines().skip_while(|line| !line.starts_with("warning: p asks"));
        lines.take_while(|line| line.starts_with(['w', ' '])).collect::<Vec<_>>().join("\n")
    };
    snapbox::assert_data_eq!(
        warning(world.run("build").ok()),
        snapbox::str![[r#"
warning: p asks for -march=native and -mtune=native, which depends on the machine that builds
  = CPU: it is built for the compiler's baseline instead
  = help: for newer CPUs alone, set `cpu-level` in stack.toml, such as "x86-64-v3"
"#]]
    );
    world.run("run -- p").ok().prints("baseline");
    world.stack("cpu-level = \"x86-64-v2\"\n");
    assert!(warning(world.run("build").ok()).contains("it is built for x86-64-v2 instead"));
    world.run("run -- p").ok().prints("v2");
}

#[test]
fn nvcc_gets_the_stacks_archs_for_native() {
    let world = World::on_shipped_stack();
    let source = "#if defined __AVX__ || defined __CUDA_ARCH__ && __CUDA_ARCH__ != 800\n#error\n#endif\n\
                  __global__ void k() {}\n";
    let script = "nvcc -arch native -Xcompiler -O2,-march=native -c k.cu -o $PREFIX/k.o\n";
    world.project("k", "script", &["cuda"], &[("k.cu", source), ("build.sh", script)]);
    world.append("specs/k.toml", "script = '. ./build.sh'\n");
    world.run("build k").ok().says("k asks for -arch=native and -march=native");
}

#[test]
fn an_older_cpu_is_told_by_build_doctor_and_install() {
    let world = World::new();
    world.stack("platform = \"el9_test\"\ncpu-level = \"x86-64-v2\"\n");
    world.script("p", &[], "true");
    world.build("");
    world.run("doctor").ok().prints("the stack needs x86-64-v2");
    world.run("keygen key").ok();
    world.run("release r1 --to repo --key key --allow uncommitted").ok();

    world.write("cpuinfo", "processor\t: 0\nflags\t\t: lm sse2 pni cx16 lahf_lm ssse3 sse4_1\n");
    let on_core2 = |arguments: &str| {
        let script = format!("mount --bind cpuinfo /proc/cpuinfo && exec \"$0\" {arguments}");
        Ran::of(world.program("unshare").args([
            "-rm",
            "sh",
            "-c",
            &script,
            crate::support::GPUDIST,
        ]))
    };
    let too_old = "the stack needs a CPU of level x86-64-v2, and this machine's is x86-64\n";
    on_core2("doctor").failed().prints(too_old);
    on_core2("--root other build").refused().says(too_old);
    let install = "--root other install r1 --from repo --trust key.pub";
    on_core2(install).refused().says(too_old);
    on_core2(&format!("{install} --platform el9_test")).ok().says(too_old);

    world.stack("cpu-level = \"v3\"\n");
    world.run("check").refused().says("x86-64-v3");
    world.stack("platform = \"el9_aarch64\"\ncpu-level = \"x86-64-v3\"\n");
    world.run("check").refused().says("is a level of x86_64, and the CPU is aarch64");
}
