//! The shared libraries that come with a machine, known by their file names.

#[rustfmt::skip]
const GLIBC: [&str; 16] = [
    "libc", "libm", "libdl", "libpthread", "librt", "libutil", "libresolv", "libanl", "libmvec",
    "libBrokenLocale", "libthread_db", "libc_malloc_debug", "libnss_files", "libnss_dns",
    "libnss_compat", "ld64",
];
const DRIVER: [&str; 5] =
    ["libcuda", "libcudadebugger", "libnvcuvid", "libnvoptix", "libnvcuextend"];
#[rustfmt::skip]
const COMPILER_RUNTIME: [&str; 14] = [
    "libstdc++", "libgcc_s", "libgomp", "libatomic", "libgfortran", "libquadmath", "libitm",
    "libasan", "libtsan", "liblsan", "libubsan", "libc++", "libc++abi", "libomp",
];

/// What the manylinux standard lets a wheel take from the machine, beyond glibc.
#[rustfmt::skip]
const MANYLINUX: [&str; 14] = [
    "libstdc++.so.6", "libgcc_s.so.1", "libatomic.so.1", "libz.so.1", "libexpat.so.1", "libX11.so.6",
    "libXext.so.6", "libXrender.so.1", "libICE.so.6", "libSM.so.6", "libGL.so.1",
    "libglib-2.0.so.0", "libgobject-2.0.so.0", "libgthread-2.0.so.0",
];

/// How the names begin of what conda-forge's packages may take from the machine: its graphics, sound
/// and devices.
#[rustfmt::skip]
const LEFT_TO_HOST_BY_CONDA: [&str; 17] = [
    "libX", "libxcb", "libICE", "libSM.", "libGL", "libEGL", "libOpenGL", "libOpenCL", "libdrm", "libgbm",
    "libasound", "libselinux", "libpam", "libudev", "libnuma", "libibverbs", "librdmacm",
];

/// `libz` of `libz.so.1`.
pub fn stem(library: &str) -> &str {
    library.split_once(".so").map_or(library, |(stem, _)| stem)
}

pub fn is_of_glibc(library: &str) -> bool {
    GLIBC.contains(&stem(library))
        || library.starts_with("ld-linux")
        || ["libcrypt.so.1", "libnsl.so.1"].contains(&library)
}

pub fn is_of_driver(library: &str) -> bool {
    DRIVER.contains(&stem(library)) || library.starts_with("libnvidia-")
}

pub fn is_of_compiler(library: &str) -> bool {
    COMPILER_RUNTIME.contains(&stem(library))
}

pub fn is_of_manylinux(library: &str) -> bool {
    MANYLINUX.contains(&library)
}

pub fn is_left_to_host_by_conda(library: &str) -> bool {
    LEFT_TO_HOST_BY_CONDA.iter().any(|start| library.starts_with(start))
}
