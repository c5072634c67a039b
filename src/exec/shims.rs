//! The `bin` directory of a build: compiler shims, and the toolchain's programs by their usual names.

use std::{io::Write, path::Path};

use anyhow::Result;

use super::{
    build::PackageBuild,
    host_tools::{BINUTILS, LTO_TOOLS},
    isolation::Isolation,
    launchers::REAL_CUDA,
    shared::REAL_NVCC_ENDING,
    short_paths,
};
use crate::{
    finish::debug_files,
    launcher::{
        debug_flags::DebugFlags, portable::Portability, shim::Shim, short_search::ShortSearch,
    },
    model::placeholder,
    sys::files,
    systems,
};

/// So many directories keep one argument under Linux's limit of 128 KiB.
const DIRS_PER_ARGUMENT: usize = 300;

pub fn write(build: &PackageBuild<'_>) -> Result<()> {
    let PackageBuild { layout, recipe, .. } = build;
    if recipe.compiler.is_none() {
        return Ok(());
    }
    let bin = layout.dir.join("bin");
    files::remove(&bin)?;
    fs_err::create_dir(&bin)?;
    let (include_dirs, link_arguments) = search_arguments(build);
    let map = |kind: &str, from: &str, to: &str| format!("-f{kind}-prefix-map={from}={to}");
    let mut shim = Shim {
        compiler: String::new(),
        program: None,
        dir: layout.support.clone(),
        include_dirs,
        compile_arguments: Vec::new(),
        debug_arguments: Vec::new(),
        link_arguments,
        run_path_arguments: run_path_arguments(build),
        debug: debug_flags(build),
        short_search: short_paths::are_needed(build).then(|| ShortSearch {
            parent: layout.parent.clone(),
            links: short_paths::links_dir(build),
            tmp: build.tmp(),
        }),
        portable: Portability {
            package: recipe.name.to_string(),
            cpu_level: recipe.cpu_level,
            gpu_archs: recipe.archs.as_ref().map(|archs| archs.nvcc()).unwrap_or_default(),
            support: layout.support.clone(),
        },
    };
    if layout.isolation == Isolation::None {
        shim.compile_arguments.push(map("file", &layout.support, placeholder::BASE));
    }
    if short_paths::are_needed(build) {
        let lasting = short_paths::lasting_links_dir(build);
        shim.debug_arguments.push(map("debug", &short_paths::links_dir(build), &lasting));
    }
    if let Some(real) = &build.task.work_tree {
        shim.debug_arguments.push(map("debug", &layout.inside("src"), &real.to_string_lossy()));
    }
    for (names, compiler) in build.compilers() {
        // A project that calls the compiler by its own name gets the shim too.
        let own_name =
            compiler.rsplit('/').next().filter(|it| !names.contains(it)).map(String::from);
        shim.compiler = compiler;
        write_program(&bin.join(names[0]), &shim.script()?)?;
        let own_name = own_name.as_deref().filter(|name| !bin.join(name).is_symlink());
        for alias in names[1..].iter().copied().chain(own_name) {
            fs_err::os::unix::fs::symlink(names[0], bin.join(alias))?;
        }
    }
    if let Some(cuda) = build.cuda() {
        // nvcc's host compiler is a shim too, and adds the rest.
        (shim.compile_arguments, shim.debug_arguments) = Default::default();
        shim.compiler = format!("{}/bin/nvcc", layout.prefix("cuda"));
        shim.program = Some(match layout.isolation {
            Isolation::Namespaces => layout.inside(&format!("{REAL_CUDA}/bin/nvcc")),
            Isolation::None if cuda.site.is_some() => shim.compiler.clone(),
            Isolation::None => format!("{}{REAL_NVCC_ENDING}", shim.compiler),
        });
        write_program(&bin.join("nvcc"), &shim.script()?)?;
    }
    if let Some(script) = short_paths::pkg_config_script(build)? {
        write_program(&bin.join("pkg-config"), &script)?;
    }
    link_binutils(build, &bin)
}

pub fn debug_flags(build: &PackageBuild<'_>) -> Option<DebugFlags> {
    let prefix = build.layout.prefix(build.recipe.name.as_str());
    let copies = build.task.work_tree.is_none().then(|| format!("{prefix}/{}", debug_files::DIR));
    build.recipe.debug.then_some(DebugFlags { copies })
}

fn link_binutils(build: &PackageBuild<'_>, bin: &Path) -> Result<()> {
    let Some((input, toolchain)) = build.toolchain() else { return Ok(()) };
    let of_cc = &toolchain.cc[..toolchain.cc.rfind(['-', '/']).map_or(0, |at| at + 1)];
    let start = toolchain.binutils.as_deref().unwrap_or(of_cc);
    let tree = build.input_dir(&input.name);
    let programs =
        BINUTILS.map(|it| (start, it)).into_iter().chain(LTO_TOOLS.map(|it| (of_cc, it)));
    for (start, program) in programs {
        let path = format!("{start}{program}");
        if tree.join(&path).symlink_metadata().is_ok() {
            let target = format!("{}/{path}", build.layout.prefix(input.name.as_str()));
            fs_err::os::unix::fs::symlink(target, bin.join(program))?;
        }
    }
    Ok(())
}

/// The dependencies' headers and libraries, for builds that do not look for them as CMake does.
fn search_arguments(build: &PackageBuild<'_>) -> (Vec<String>, Vec<String>) {
    let (mut includes, mut links) = (Vec::new(), Vec::new());
    let searches_itself = systems::of_recipe(build.recipe).finds_dependencies();
    links.extend(short_paths::libraries_dir(build).map(|dir| format!("-Wl,-rpath-link,{dir}")));
    for (input, contents) in build.inputs.iter().rev() {
        let prefix = short_paths::searched_prefix(build, input.name.as_str());
        let needs_naming = !searches_itself && input.toolchain.is_none();
        if contents.include && needs_naming {
            includes.push(format!("{prefix}/include"));
        }
        for dir in &contents.libraries {
            // A linker with a sysroot looks for indirect libraries nowhere else, not even for
            // the toolchain's own.
            links.push(format!("-Wl,-rpath-link,{prefix}/{dir}"));
            links.extend(needs_naming.then(|| format!("-L{prefix}/{dir}")));
        }
    }
    if build.cuda().is_some() {
        // Last, so that they stand in for the driver's libraries alone.
        let stubs = format!("{}/lib64/stubs", build.layout.prefix("cuda"));
        links.extend([format!("-L{stubs}"), format!("-Wl,-rpath-link,{stubs}")]);
    }
    if !build.layout.sites.is_empty() {
        // A site's libraries need others of the host, and often its newer glibc.
        links.push("-Wl,--allow-shlib-undefined".into());
    }
    (includes, links)
}

/// `DT_RPATH`, which neither `LD_LIBRARY_PATH` overrides nor `dlopen` forgets.
fn run_path_arguments(build: &PackageBuild<'_>) -> Vec<String> {
    let own = build.layout.placeholder(build.recipe.name.as_str());
    let mut dirs = vec![format!("{own}/lib"), format!("{own}/lib64")];
    dirs.extend(build.recipe.runpath.iter().map(|dir| match build.layout.fill(dir) {
        relative if !relative.starts_with(['/', '$']) => format!("{own}/{relative}"),
        whole => whole,
    }));
    for (input, contents) in build.inputs.iter().rev().filter(|(input, _)| input.at_run_time) {
        let runtime = input.toolchain.iter().flat_map(|toolchain| &toolchain.runtime);
        let inner = contents.libraries.iter().copied().chain(runtime.map(String::as_str));
        let prefix = short_paths::searched_prefix(build, input.name.as_str());
        dirs.extend(inner.map(|dir| format!("{prefix}/{dir}")));
    }
    // Joined, because ld drops a lone directory that CMake named too, and CMake then removes its own.
    let joined =
        dirs.chunks(DIRS_PER_ARGUMENT).map(|dirs| format!("-Wl,-rpath,{}", dirs.join(":")));
    joined.chain(["-Wl,--disable-new-dtags".into()]).collect()
}

pub(super) fn write_program(path: &Path, text: &str) -> Result<()> {
    use fs_err::os::unix::fs::OpenOptionsExt;
    let mut file =
        fs_err::OpenOptions::new().write(true).create_new(true).mode(0o755).open(path)?;
    Ok(file.write_all(text.as_bytes())?)
}
