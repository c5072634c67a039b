//! A build's variables. They start from nothing.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{
    build::PackageBuild, diagnose, isolation::Isolation, shared::NVCC_SHIM_VARIABLE, short_paths,
};
use crate::{
    model::{EPOCH, FORTRAN, Name},
    store::{environment::Environment, relocate::Relocation},
};

/// Linux passes no variable above 128 KiB, which is 400 placeholders.
const VARIABLE_LIMIT: usize = 100 << 10;

/// The programs of a toolchain that builds know by a variable.
const BINUTILS: [(&str, &str); 6] = [
    ("AR", "ar"),
    ("NM", "nm"),
    ("OBJCOPY", "objcopy"),
    ("OBJDUMP", "objdump"),
    ("RANLIB", "ranlib"),
    ("STRIP", "strip"),
];

/// `settings` has the variables that name the build systems' files.
pub fn variables(
    build: &PackageBuild<'_>,
    settings: &[(&str, String)],
) -> Result<BTreeMap<String, String>> {
    let PackageBuild { layout, recipe, .. } = build;
    let mut given = Environment::default();
    for (input, contents) in &build.inputs {
        given.add(&input.name, contents, &input.env, &|name| layout.prefix(name));
    }
    // Two names that differ by case share a variable. It is the direct dependency's.
    for name in recipe.all_dependencies().filter(|name| Some(*name) != recipe.base.as_ref()) {
        given.set_root(name, layout.prefix(name.as_str()));
    }
    let prefix = layout.prefix(recipe.name.as_str());
    if !given.set.contains_key(&recipe.name.root_variable()) {
        given.set_root(&recipe.name, prefix.clone());
    }
    // A build may run any Python, and has no venv that must come first.
    given.list_sites_in_pythonpath();
    shorten(build, &mut given);
    let path = given.prepend.entry("PATH".into()).or_default();
    path.insert(0, layout.inside("bin"));
    path.push(layout.inside("host"));

    let mut env = given.apply(|_| None);
    let mut set = |variable: &str, value: &str| _ = env.insert(variable.into(), value.into());
    for (variable, value) in [
        ("PREFIX", prefix.as_str()),
        ("SRC", &layout.inside("src")),
        ("BUILD", &layout.inside("build")),
        ("JOBS", &layout.capacity.cores.to_string()),
        ("CMAKE_BUILD_PARALLEL_LEVEL", &layout.capacity.cores.to_string()),
        ("HOME", &build.tmp()),
        ("TMPDIR", &build.tmp()),
        ("USER", "gpudist"),
        ("LC_ALL", "C"),
        ("TZ", "UTC"),
        ("SOURCE_DATE_EPOCH", &EPOCH.to_string()),
        // Without namespaces too, no build can ask which GPU this machine has.
        ("CUDA_VISIBLE_DEVICES", ""),
        ("PYTHONHASHSEED", "0"),
        ("PYTHONDONTWRITEBYTECODE", "1"),
        // In place of the host's directories.
        ("PKG_CONFIG_LIBDIR", &layout.inside("bin")),
        // A project must not take its version from a repository around the root.
        ("GIT_CEILING_DIRECTORIES", &layout.support),
        diagnose::BROKEN_PROXY,
    ] {
        set(variable, value);
    }
    settings.iter().for_each(|(variable, file)| set(variable, file));
    if recipe.compiler.is_some() {
        set("CC", &layout.inside("bin/cc"));
        set("CXX", &layout.inside("bin/c++"));
        BINUTILS.iter().for_each(|(variable, program)| set(variable, program));
    }
    if recipe.compiler.is_some() && build.compilers().iter().any(|(names, _)| names[0] == FORTRAN) {
        ["FC", "F77"].iter().for_each(|variable| set(variable, &layout.inside("bin/gfortran")));
    }
    if short_paths::overflow_a_command(build) {
        set("CMAKE_NINJA_FORCE_RESPONSE_FILE", "1");
    }
    if build.cuda().is_some() {
        // CMake finds the toolkit from this path. The shim stands in for nvcc there too.
        set("CUDACXX", &format!("{}/bin/nvcc", layout.prefix("cuda")));
        set("CUDAHOSTCXX", &layout.inside("bin/c++"));
        set("NVCC", &layout.inside("bin/nvcc"));
        if layout.isolation == Isolation::None {
            set(NVCC_SHIM_VARIABLE, &layout.inside("bin/nvcc"));
            // Nothing can stand in for a site's own nvcc then.
            if layout.sites.contains_key("cuda") {
                set("CUDACXX", &layout.inside("bin/nvcc"));
            }
        }
    }
    for (variable, value) in &recipe.build_env {
        set(variable, &layout.fill(value));
    }
    Ok(env)
}

/// Spells the lists that would be too long through short links to the inputs.
fn shorten(build: &PackageBuild<'_>, given: &mut Environment) {
    let is_long = |entries: &&mut Vec<String>| {
        entries.iter().map(String::len).sum::<usize>() > VARIABLE_LIMIT
    };
    let link_to = |name: &Name| Some(short_paths::searched_prefix(build, name.as_str()));
    let relocation = Relocation { parent: &build.layout.parent, prefix_of: &link_to };
    let long = given.prepend.values_mut().filter(is_long);
    long.flatten().for_each(|entry| *entry = relocation.text(entry));
}
