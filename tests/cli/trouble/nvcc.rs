//! With the shipped stack's real nvcc.

use crate::support::World;

const KERNEL: &str = "echo '__global__ void k(float* x) { *x = 1; } int main() {}' > k.cu";

/// A toolchain that is the shipped GCC with more flags, under another version.
fn wrap_gcc(world: &World, version: &str, flags: &str) {
    let wrap = format!(
        r#"printf '#!/bin/sh\nexec %s "$@"\n' "$GCC_ROOT/bin/$name {flags}" > $PREFIX/$name; chmod +x $PREFIX/$name"#
    );
    let header = "echo 'extern \"C\" double rsqrt(double) noexcept;' > $PREFIX/new-glibc.h";
    let sysroot = "ln -s $GCC_ROOT/x86_64-conda-linux-gnu/sysroot $PREFIX";
    world.script(
        "wrapped",
        &["gcc"],
        &format!("{header}\n{sysroot}\nfor name in gcc g++; do {wrap}; done"),
    );
    world.replace("specs/wrapped.toml", "1.0", version);
    world.append(
        "specs/wrapped.toml",
        "[toolchain]\ncc = \"gcc\"\ncxx = \"g++\"\nsysroot = \"sysroot\"\nglibc = \"2.28\"\n",
    );
    world.replace("specs/stack.toml", "[gpu]", "toolchain = \"wrapped\"\n[gpu]");
}

#[test]
fn device_code_must_hold_every_arch_and_the_ptx_and_the_probe_runs_once() {
    let world = World::on_shipped_stack();
    let build = |name, flags| {
        let archive = "ar rc $PREFIX/libk.a k.o";
        world.script(
            name,
            &["cuda"],
            &format!("{KERNEL}\nnvcc {flags} -c k.cu\nnvcc k.o -o $PREFIX/k\n{archive}"),
        );
        let ran = world.run(&format!("build {name}"));
        (ran, world.run(&format!("log {name}")).stdout.contains("nvcc-probe"))
    };
    let (ran, probed) = build("other", "-arch=sm_75");
    ran.failed().says("k has no device code for sm_80, only sm_75, PTX 75").says("also in: libk.a");
    assert!(probed);
    let (ran, probed) = build("bare", "-gencode=arch=compute_80,code=sm_80");
    ran.failed().says("k has no PTX for sm_80, only sm_80");
    assert!(!probed);
    build("whole", "$CUDAFLAGS").0.ok();
}

#[test]
fn lto_code_counts_and_a_compressed_empty_container_does_not() {
    let world = World::on_shipped_stack();
    let script = "echo '__device__ int next(int x) { return x + 1; }' > k.cu
        nvcc -dc -gencode=arch=compute_80,code=lto_80 k.cu; ar rc $PREFIX/liblto.a k.o
        echo 'int main(void) {}' | cc -xc -c - -o main.o
        nvcc -arch=sm_75 -Xfatbin -compress-all main.o -o $PREFIX/host-only";
    world.script("a", &["cuda"], script);
    let ran = world.run("build a --archs 80,90").failed().omits("host-only").omits("for sm_80");
    ran.says("liblto.a has no device code for sm_90, only LTO 80");
}

#[test]
fn the_probe_finds_a_clash_that_no_table_knows_before_the_package_starts() {
    let world = World::on_shipped_stack();
    wrap_gcc(&world, "12.3.0", "-include $PREFIX/new-glibc.h");
    world.script("a", &["cuda"], "echo the package started");
    for _ in 0..2 {
        world
            .run("build a")
            .failed()
            .says("nvcc cannot compile a one-file probe with wrapped")
            .says("glibc declares rsqrt as noexcept");
    }
    world.run("log a").ok().omits("the package started");
}

#[test]
fn nvcc_reads_the_intrinsics_of_gcc_12_3_1() {
    let world = World::on_shipped_stack();
    wrap_gcc(&world, "12.3.1", "-U__GNUC_PATCHLEVEL__ -D__GNUC_PATCHLEVEL__=1");
    let script = "echo '#include <immintrin.h>' > k.cu
                  if NVCC_APPEND_FLAGS= nvcc -cuda k.cu; then echo the fault does not show; exit 1; fi
                  nvcc -cuda k.cu";
    world.script("a", &["cuda"], script);
    world.build("a");
    world.run("log a").ok().prints("\"__builtin_ia32_cvtne2ps2bf16_v16hi\" is undefined");
}

#[test]
fn another_nvcc_on_the_users_path_is_never_run_and_no_arch_is_guessed() {
    let world = World::on_shipped_stack();
    world.write_program("tools/bin/nvcc", "#!/bin/sh\necho the wrong nvcc; exit 1\n");
    let lists = "cmake_minimum_required(VERSION 3.24)\nproject(a NONE)\n\
                 message(FATAL_ERROR \"$ENV{CUDACXX} for ${CMAKE_CUDA_ARCHITECTURES} ${TORCH}\")";
    world.project("a", "cmake", &["cuda"], &[("CMakeLists.txt", lists)]);
    world.append("specs/a.toml", "defines = { TORCH = \"{{archs.torch}}\" }\n");
    let ran = world.run("build a --archs 90a").failed().omits("the wrong nvcc");
    ran.says("$CUDA_ROOT/bin/nvcc").says("for 90a 9.0a+PTX");
}
