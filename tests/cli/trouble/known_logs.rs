//! Errors from public bug reports, each buried in a long log.

use super::failure;
use crate::support::World;

#[rustfmt::skip]
const REPORTED: &[(&str, &str)] = &[
    ("host_config.h:132:2: error: #error -- unsupported GNU version! gcc versions later than 12 are not supported!", "takes GCC 12 at most"),
    ("mathcalls.h(79): error: exception specification is incompatible with that of previous function \"cospi\"", "glibc declares cospi as noexcept"),
    ("math-vector.h(30): error: identifier \"__Float32x4_t\" is undefined", "CUDA 12.5 or later"),
    ("CMake Error in CMakeLists.txt:\n  Target \"a\" requires the language\n  dialect \"CUDA20\".", "does not compile C++20"),
    ("nvcc fatal   : Value 'c++23' is not defined for option 'std'", "does not compile C++23"),
    ("cpp_dialect.h:41:6: error: #error libcu++ requires at least C++ 17.", "CMAKE_CUDA_STANDARD = 17"),
    ("a.cu(9): Error: Internal Compiler Error (codegen): \"unsupported float variant!\"", "nvcc crashed"),
    ("nvcc fatal   : Unsupported gpu architecture 'compute_86'", "has no compute_86"),
    ("nvcc fatal   : Value 'sm_120' is not defined for option 'gpu-architecture'", "has no sm_120"),
    ("nvcc fatal   : Unsupported gpu architecture 'sm_70'", "has no sm_70"),
    ("CMake Error at a.cmake:1 (message):\n  Unknown CUDA Architecture Name 9.0a in CUDA_SELECT_NVCC_ARCH_FLAGS", "{{archs.torch}}"),
    ("CMake Error at a.cmake:1 (message):\n  Unknown CUDA Architecture Name 8 in CUDA_SELECT_NVCC_ARCH_FLAGS", "cannot read the arch 8"),
    ("Could not load library libcudnn_ops_infer.so.8. Error: libcublas.so.11: cannot open shared object file", "another major"),
    ("rnn.h:45:3: error: ‘cudnnSetRNNDescriptor_v6’ was not declared in this scope", "cuDNN 9 removed"),
    ("CUDA error: the provided PTX was compiled with an unsupported toolchain", "only PTX covers this GPU"),
    ("chrono:12:5: error: macro \"max\" requires 2 arguments, but only 1 given", "max macro"),
    ("a.cpp:3:4: error: ‘struct cudaDeviceProp’ has no member named ‘clockRate’", "CUDA 13 removed cudaDeviceProp::clockRate"),
    ("a.cu(3): error: class \"cudaDeviceProp\" has no member \"computeMode\"", "CUDA 13 removed cudaDeviceProp::computeMode"),
    ("CMake Error at CMakeLists.txt:9 (target_link_libraries):\n  Target \"a\" links to:\n\n    CUDA::nvToolsExt\n\n  but the target was not found.", "CUDA::nvtx3"),
    ("ImportError: a.so: undefined symbol: _ZN3c105ErrorC2ENS_14SourceLocationESs", "this code wants the old"),
    ("ImportError: a.so: undefined symbol: _ZN3c105ErrorC2ENSt7__cxx1112basic_stringIcEE", "this code wants the new"),
    ("ld: warning: libx.so, needed by libre2.so, not found\nld: libre2.so: undefined reference to `f(std::__cxx11::string)'", "needs libx.so in turn"),
    ("a.o: relocation truncated to fit: R_X86_64_PC32 against `.bss'", "past 2 GB"),
    ("ld: failed to convert GOTPCREL relocation; relink with --no-relax", "fewer archs"),
    ("Traceback (most recent call last):\nValueError: Unknown CUDA arch (10.1) or GPU not supported", "leave 10.1 out"),
    ("meson.build:3:0: ERROR: Dependency \"zstd\" not found, tried pkgconfig", "no dependency provides zstd"),
    ("configure.ac:9: error: possibly undefined macro: XORG_MACROS", "the m4 macro XORG_MACROS"),
    ("a.cc:1:8: error: inlining failed in call to 'always_inline' 'f()': function body can be overwritten at link time", "-fno-semantic-interposition"),
    ("Intel MKL ERROR: Parameter 8 was incorrect on entry to DGEMM.", "integer width"),
    ("nvcc error   : 'cicc' died due to signal 9 (Kill signal)", "was killed"),
    ("c++: fatal error: Killed signal terminated program cc1plus", "was killed"),
    ("make[2]: *** [Makefile:7: a.o] Error 137", "was killed"),
    ("CMake Error at FP16/CMakeLists.txt:1 (cmake_minimum_required):\n  Compatibility with CMake < 3.5 has been removed from CMake.", "CMAKE_POLICY_VERSION_MINIMUM = \"3.5\""),
    ("CMake Error at verify.cmake:3 (message):\n  error: SHA1 hash of eigen.zip\n  does not match expected value", "no longer has its checksum"),
];

#[test]
fn each_gets_its_cause_and_fix() {
    let world = World::new();
    let noise = "seq -f 'a.c:%g:1: warning: unused variable error' 1500";
    for (error, explained) in REPORTED {
        world.script("a", &[], &format!("{noise}\ncat <<'END'\n{error}\nEND\n{noise}\nexit 1"));
        failure(&world, "a")
            .says(error.lines().last().unwrap().trim())
            .says(explained)
            .says("= fix: ");
    }
}

#[test]
fn a_warning_of_the_same_wording_is_not_the_cause() {
    let world = World::new();
    let warning = "CMake Deprecation Warning:\n  Compatibility with CMake < 3.5 will be removed from a future version";
    world.script(
        "a",
        &[],
        &format!("echo '{warning}'\necho 'b.c:1:1: error: expected name'\nexit 1"),
    );
    failure(&world, "a").says("expected name").omits("= cause");
}
