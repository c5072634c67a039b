//! The `bin` directory of a build: compiler shims, and the toolchain's programs by their usual names.

use std::{io::Write, path::Path};

use anyhow::Result;
use walkdir::WalkDir;

use super::{
    build::PackageBuild,
    host_tools::{BINUTILS, LTO_TOOLS},
    isolation::Isolation,
    task::Ccache,
};
use crate::{
    launcher::{cache::CacheSettings, portable::Portability, shadow::is_header, shim::Shim},
    model::{ContentDigest, Encoder, placeholder},
    sys::files,
    systems,
};

/// So many directories keep one argument under Linux's limit of 128 KiB.
const DIRS_PER_ARGUMENT: usize = 300;

pub fn write(build: &PackageBuild<'_>, grants: Option<&str>) -> Result<()> {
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
        compiler: None,
        gpudist: layout.inside("gpudist"),
        tmp: build.tmp(),
        include_dirs,
        compile_arguments: Vec::new(),
        debug_arguments: Vec::new(),
        link_arguments,
        run_path_arguments: run_path_arguments(build),
        portable: Portability {
            package: recipe.name.to_string(),
            cpu_level: recipe.cpu_level,
            gpu_archs: recipe.archs.as_ref().map(|archs| archs.nvcc()).unwrap_or_default(),
            support: layout.support.clone(),
        },
        grants: grants.map(String::from),
        cache: cache_settings(build)?,
    };
    if layout.isolation == Isolation::None {
        shim.compile_arguments.push(map("file", &layout.support, placeholder::BASE));
    }
    if let Some(real) = &build.task.work_tree {
        shim.debug_arguments.push(map("debug", &layout.inside("src"), &real.to_string_lossy()));
    }
    for (names, compiler) in build.compilers() {
        // A project that calls the compiler by its own name gets the shim too.
        let own_name =
            compiler.rsplit('/').next().filter(|it| !names.contains(it)).map(String::from);
        shim.compiler = Some(compiler);
        write_program(&bin.join(names[0]), &shim.script()?)?;
        let own_name = own_name.as_deref().filter(|name| !bin.join(name).is_symlink());
        for alias in names[1..].iter().copied().chain(own_name) {
            fs_err::os::unix::fs::symlink(names[0], bin.join(alias))?;
        }
    }
    if let Some(cuda) = build.cuda() {
        // nvcc's host compiler is a shim too, and adds the rest.
        if let Some(cache) = &mut shim.cache {
            let mut identity = Encoder::new("nvcc");
            identity.add(cache.identity.0).add(cuda.tree.0).add(shim.debug_arguments.join(" "));
            cache.identity = identity.into();
        }
        (shim.compile_arguments, shim.debug_arguments) = Default::default();
        shim.compiler = Some(format!("{}/bin/nvcc", layout.prefix("cuda")));
        write_program(&bin.join("nvcc"), &shim.script()?)?;
        shim.compiler = None;
        write_program(&bin.join("launch-nvcc"), &shim.script()?)?;
    }
    link_binutils(build, &bin)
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
    for (input, contents) in build.inputs.iter().rev() {
        let prefix = build.layout.prefix(input.name.as_str());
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
    let own = build.layout.prefix(build.recipe.name.as_str());
    let mut dirs = vec![format!("{own}/lib"), format!("{own}/lib64")];
    dirs.extend(build.recipe.runpath.iter().map(|dir| match build.layout.fill(dir) {
        relative if !relative.starts_with(['/', '$']) => format!("{own}/{relative}"),
        whole => whole,
    }));
    for (input, contents) in build.inputs.iter().rev().filter(|(input, _)| input.at_run_time) {
        let runtime = input.toolchain.iter().flat_map(|toolchain| &toolchain.runtime);
        let inner = contents.libraries.iter().copied().chain(runtime.map(String::as_str));
        dirs.extend(inner.map(|dir| format!("{}/{dir}", build.layout.prefix(input.name.as_str()))));
    }
    // Joined, because ld drops a lone directory that CMake named too, and CMake then removes its own.
    let joined =
        dirs.chunks(DIRS_PER_ARGUMENT).map(|dirs| format!("-Wl,-rpath,{}", dirs.join(":")));
    joined.chain(["-Wl,--disable-new-dtags".into()]).collect()
}

fn cache_settings(build: &PackageBuild<'_>) -> Result<Option<CacheSettings>> {
    let (Some(cache), layout) = (&build.task.compile_cache, &build.layout) else {
        return Ok(None);
    };
    let mut identity = Encoder::new("compiler");
    match build.toolchain() {
        Some((input, _)) => _ = identity.add(input.tree.0),
        None => {
            let compilers = ["cc", "c++"].map(|name| build.recipe.host_programs.get(name));
            compilers.into_iter().flatten().flatten().for_each(|digest| _ = identity.add(digest.0));
        }
    }
    identity.add(header_names(&build.source_dir())?.0);
    let headers =
        build.inputs.iter().filter(|(input, _)| input.toolchain.is_none()).map(|(input, _)| {
            Ok((layout.prefix(input.name.as_str()), build.shared.headers(input.tree)?))
        });
    Ok(Some(CacheSettings {
        ccache: match &cache.ccache {
            Ccache::Host(path) => path.to_string_lossy().into_owned(),
            Ccache::Package(_) => format!("{}/bin/ccache", layout.prefix("ccache")),
        },
        dir: layout.inside("cache"),
        max_size: cache.max_size,
        identity: identity.into(),
        headers: headers.collect::<Result<_>>()?,
        writable: vec![
            layout.inside("src"),
            layout.inside("build"),
            layout.dir.to_string_lossy().into(),
        ],
        live_source: build.task.work_tree.is_some(),
        hits: layout.inside("hits"),
    }))
}

fn header_names(source: &Path) -> Result<ContentDigest> {
    let mut names = Vec::new();
    for entry in WalkDir::new(source).into_iter().filter_entry(|entry| entry.file_name() != ".git")
    {
        let entry = entry?;
        let path = entry.path().strip_prefix(source)?.to_string_lossy();
        if !entry.file_type().is_dir() && is_header(&path) {
            names.push(path.into_owned());
        }
    }
    names.sort_unstable();
    Ok(ContentDigest::of(names.join("\0")))
}

pub(super) fn write_program(path: &Path, text: &str) -> Result<()> {
    use fs_err::os::unix::fs::OpenOptionsExt;
    let mut file =
        fs_err::OpenOptions::new().write(true).create_new(true).mode(0o755).open(path)?;
    Ok(file.write_all(text.as_bytes())?)
}
