//! The compilers, binutils and CMake settings of the steps.

use std::{
    collections::BTreeMap,
    fmt::Write as _,
    io::Write as _,
    path::{Path, PathBuf},
};

use anyhow::Result;
use fs_err::os::unix::fs::symlink;

use super::{
    layout::StepPaths,
    package::Format1Package,
    shim::{ENTRY, ShimSettings},
};
use crate::{
    model::{System, placeholder},
    sys::archive,
};

pub const BINUTILS: [&str; 11] = [
    "ar", "as", "ld", "ld.bfd", "ld.gold", "nm", "objcopy", "objdump", "ranlib", "readelf", "strip",
];

/// Links the toolchain's binutils into `bin`, and returns their variables.
pub fn link_binutils(
    package: &Format1Package,
    paths: &StepPaths,
    bin: &Path,
) -> Result<Vec<(String, String)>> {
    if let Some((input, toolchain)) = package.toolchain() {
        let of_cc = &toolchain.cc[..toolchain.cc.rfind(['-', '/']).map_or(0, |at| at + 1)];
        for program in BINUTILS {
            let path = format!("{}{program}", toolchain.binutils.as_deref().unwrap_or(of_cc));
            if input.dir.join(&path).symlink_metadata().is_ok() {
                symlink(format!("{}/{path}", paths.prefix(input.name())), bin.join(program))?;
            }
        }
    }
    let named = ["ar", "nm", "objcopy", "objdump", "ranlib", "strip"];
    Ok(named.map(|program| (program.to_ascii_uppercase(), program.into())).into())
}

/// Writes the compilers' shims into `bin`, and returns their variables.
pub fn write_shims(
    package: &Format1Package,
    paths: &StepPaths,
    bin: &Path,
    host_programs: &BTreeMap<String, PathBuf>,
) -> Result<Vec<(String, String)>> {
    let mut shim = shim_settings(package, paths);
    let write = |name: &str, shim: &ShimSettings| -> Result<()> {
        let (program, json) = (paths.inside("gpudist"), serde_json::to_string(shim)?);
        Ok(writeln!(archive::create_file(&bin.join(name), true)?, "#!{program} {ENTRY}\n{json}")?)
    };
    let compilers = match package.toolchain() {
        Some((input, it)) => [Some(&it.cc), Some(&it.cxx), it.fc.as_ref()]
            .map(|path| Some(format!("{}/{}", paths.prefix(input.name()), path?))),
        None => ["cc", "c++", "gfortran"]
            .map(|name| Some(host_programs.get(name)?.display().to_string())),
    };
    let names: [&[&str]; 3] = [&["cc", "gcc"], &["c++", "g++"], &["gfortran"]];
    for (names, compiler) in names.into_iter().zip(compilers).filter(|(_, it)| it.is_some()) {
        shim.compiler = compiler;
        write(names[0], &shim)?;
        names[1..].iter().try_for_each(|alias| symlink(names[0], bin.join(alias)))?;
    }
    let mut variables = vec![("CC", paths.inside("bin/cc")), ("CXX", paths.inside("bin/c++"))];
    if package.toolchain().is_some_and(|(_, toolchain)| toolchain.fc.is_some()) {
        variables.push(("FC", paths.inside("bin/gfortran")));
    }
    if package.has_nvcc() {
        let nvcc = format!("{}/bin/nvcc", paths.prefix("cuda"));
        shim.compile_arguments.clear();
        write("nvcc", &ShimSettings { compiler: Some(nvcc.clone()), ..shim.clone() })?;
        write("launch-nvcc", &ShimSettings { compiler: None, ..shim })?;
        variables.push(("CUDACXX", nvcc));
        variables.push(("CUDAHOSTCXX", paths.inside("bin/c++")));
        variables.push(("NVCC", paths.inside("bin/nvcc")));
    }
    Ok(variables.into_iter().map(|(variable, value)| (variable.into(), value)).collect())
}

fn shim_settings(package: &Format1Package, paths: &StepPaths) -> ShimSettings {
    let recipe = &package.recipe;
    let mut shim = ShimSettings { tmp: paths.tmp.clone(), ..Default::default() };
    if paths.support != placeholder::BASE {
        let map = format!("-ffile-prefix-map={}={}", paths.support, placeholder::BASE);
        shim.compile_arguments.push(map);
    }
    let own = paths.prefix(recipe.name.as_str());
    let mut run_path = vec![format!("{own}/lib"), format!("{own}/lib64")];
    run_path.extend(recipe.runpath.iter().map(|dir| match paths.fill(dir) {
        relative if !relative.starts_with(['/', '$']) => format!("{own}/{relative}"),
        whole => whole,
    }));
    for input in package.inputs.iter().rev() {
        let (prefix, toolchain) = (paths.prefix(input.name()), &input.recipe.toolchain);
        let needs_naming = recipe.system != Some(System::Cmake) && toolchain.is_none();
        if needs_naming && input.has_dir("include") {
            shim.include_dirs.push(format!("{prefix}/include"));
        }
        for dir in input.libraries() {
            shim.link_arguments.push(format!("-Wl,-rpath-link,{prefix}/{dir}"));
            shim.link_arguments.extend(needs_naming.then(|| format!("-L{prefix}/{dir}")));
        }
        if input.at_run_time {
            run_path.extend(input.libraries().map(|dir| format!("{prefix}/{dir}")));
            let runtime = toolchain.iter().flat_map(|toolchain| &toolchain.runtime);
            run_path.extend(runtime.map(|dir| format!("{prefix}/{dir}")));
        }
    }
    if package.has_nvcc() {
        let stubs = format!("{}/lib64/stubs", paths.prefix("cuda"));
        shim.link_arguments.extend([format!("-L{stubs}"), format!("-Wl,-rpath-link,{stubs}")]);
    }
    let joined = run_path.chunks(300).map(|dirs| format!("-Wl,-rpath,{}", dirs.join(":")));
    shim.run_path_arguments = joined.chain(["-Wl,--disable-new-dtags".into()]).collect();
    shim
}

/// The text of `init.cmake`, less the part that only watched the project.
pub fn cmake_settings(package: &Format1Package, paths: &StepPaths) -> Result<String> {
    let prefixes: Vec<_> = package.inputs.iter().rev().map(|it| paths.prefix(it.name())).collect();
    let sysroot = package.toolchain().and_then(|(input, toolchain)| {
        Some(format!("{}/{}", paths.prefix(input.name()), toolchain.sysroot.as_ref()?))
    });
    let multiarch = format!("usr/lib/{}-linux-gnu", package.recipe.cpu);
    let top = sysroot.as_deref().unwrap_or_default();
    let dirs = ["usr/lib64", &multiarch, "usr/lib"].map(|dir| format!("{top}/{dir}"));
    let (libraries, headers) = match &sysroot {
        Some(sysroot) => (dirs.join(";"), format!("{sysroot}/usr/include")),
        None => {
            let with_libc = dirs.into_iter().find(|dir| Path::new(dir).join("libc.so").exists());
            (with_libc.unwrap_or_default(), String::new())
        }
    };
    let host_dirs = "/bin;/sbin;/usr/bin;/usr/sbin;/usr/include;/usr/lib;\
                     /usr/local/bin;/usr/local/include;/usr/local/lib";
    let mut settings = vec![
        ("CMAKE_PREFIX_PATH", prefixes.join(";")),
        ("CMAKE_LIBRARY_PATH", libraries),
        ("CMAKE_INCLUDE_PATH", headers),
        ("CMAKE_FIND_USE_CMAKE_SYSTEM_PATH", "OFF".into()),
        ("CMAKE_FIND_USE_PACKAGE_REGISTRY", "OFF".into()),
        ("CMAKE_IGNORE_PATH", host_dirs.into()),
        ("CMAKE_IGNORE_PREFIX_PATH", "/;/usr;/usr/local;/usr/local/cuda".into()),
    ];
    if package.has_nvcc() {
        settings.push(("CMAKE_CUDA_COMPILER_LAUNCHER", paths.inside("bin/launch-nvcc")));
        settings.push(("CUDAToolkit_ROOT", paths.prefix("cuda")));
    }
    let mut text = String::new();
    for (variable, value) in settings {
        writeln!(text, "set({variable} [==[{value}]==] CACHE STRING \"\")")?;
    }
    Ok(text)
}
