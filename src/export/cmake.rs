//! A CMake toolchain file, with which an outside project builds against the stack.

use std::fmt::Write;

use anyhow::Result;

use crate::{plan::Planned, workspace::Selection};

pub fn toolchain_file(selection: &Selection) -> Result<String> {
    let plan = &selection.plan;
    let environment = selection.environment(&plan.targets)?;
    let toolchain =
        plan.packages().iter().rfind(|it| it.recipe.toolchain.is_some() && !plan.host_toolchain);
    let packages = plan.run_closure(plan.targets.iter().chain(toolchain.map(|it| &it.recipe.name)));
    selection.require_whole(packages.iter().map(|package| &package.recipe.name))?;
    let path = |package: &Planned, inner: &str| {
        selection.prefix(package).join(inner).display().to_string()
    };

    // Defaults, which `-D` overrides.
    let mut defaults = Vec::new();
    if let Some((package, toolchain)) =
        toolchain.and_then(|it| Some((it, it.recipe.toolchain.as_ref()?)))
    {
        selection.require(&package.recipe.name)?;
        defaults.push(("CMAKE_C_COMPILER", path(package, &toolchain.cc)));
        defaults.push(("CMAKE_CXX_COMPILER", path(package, &toolchain.cxx)));
        defaults.push(("CMAKE_CUDA_HOST_COMPILER", path(package, &toolchain.cxx)));
        defaults
            .extend(toolchain.fc.iter().map(|fc| ("CMAKE_Fortran_COMPILER", path(package, fc))));
    }
    if let Some(cuda) = packages.iter().find(|package| package.recipe.name == *"cuda") {
        defaults.push(("CMAKE_CUDA_COMPILER", path(cuda, "bin/nvcc")));
        defaults.push(("CUDAToolkit_ROOT", selection.prefix(cuda).display().to_string()));
        defaults.extend(plan.archs.iter().map(|archs| ("CMAKE_CUDA_ARCHITECTURES", archs.cmake())));
    }
    let mut libraries = Vec::new();
    for package in packages.iter().rev() {
        let offers = selection.contents(&package.recipe.name)?;
        let runtime = package.recipe.toolchain.iter().flat_map(|toolchain| &toolchain.runtime);
        let inner = offers.libraries.iter().copied().chain(runtime.map(String::as_str));
        libraries.extend(inner.map(|dir| path(package, dir)));
    }

    let mut file = String::from("# Written by gpudist. Use it as `cmake --toolchain FILE`.\n");
    for (variable, value) in defaults {
        writeln!(file, "set({variable} {} CACHE STRING \"\")", string(&value))?;
    }
    for (variable, entries) in &environment.prepend {
        let (list, joined) = (string(&entries.join(";")), entries.join(":"));
        match variable.as_str() {
            "CMAKE_PREFIX_PATH" => writeln!(file, "list(PREPEND {variable} {list})")?,
            "PATH" => writeln!(file, "list(PREPEND CMAKE_PROGRAM_PATH {list})")?,
            "PKG_CONFIG_PATH" => {
                writeln!(
                    file,
                    "string(JOIN : gpudist_path {} $ENV{{{variable}}})",
                    string(&joined)
                )?;
                writeln!(file, "set(ENV{{{variable}}} \"${{gpudist_path}}\")")?;
            }
            _ => {}
        }
    }
    if !libraries.is_empty() {
        // CMake gives the compiler's own libraries no run path, and drops the others on installing.
        let flags = format!("-Wl,-rpath,\"{}\" -Wl,--disable-new-dtags", libraries.join(":"));
        for kind in ["EXE", "SHARED", "MODULE"] {
            writeln!(file, "set(CMAKE_{kind}_LINKER_FLAGS_INIT {})", string(&flags))?;
        }
    }
    Ok(file)
}

fn string(text: &str) -> String {
    super::quote::double_quoted(text, "\"\\$", |control| char::from(control).into())
}
