//! The files that tell each build system where the dependencies are, and those that its steps run.

use std::path::Path;

use anyhow::Result;

use super::build::PackageBuild;
use crate::systems::{self, BuildPaths};

/// Returns the variables that name the files.
pub fn write(build: &PackageBuild<'_>) -> Result<Vec<(&'static str, String)>> {
    let (paths, mut variables) = (paths(build), Vec::new());
    for system in systems::ALL {
        let Some(file) = systems::of(system).settings(build.recipe, &paths) else { continue };
        let path = build.layout.dir.join(file.name);
        // A `dev` build would be configured again if this file were newer.
        if std::fs::read_to_string(&path).ok().as_ref() != Some(&file.text) {
            fs_err::write(path, file.text)?;
        }
        variables.push((file.variable, build.layout.inside(file.name)));
    }
    for (file, text) in build.recipe.steps.iter().flat_map(|step| &step.files) {
        let name = Path::new(file).file_name().unwrap_or_default();
        fs_err::write(build.layout.dir.join(name), &**text)?;
    }
    Ok(variables)
}

fn paths(build: &PackageBuild<'_>) -> BuildPaths {
    let layout = &build.layout;
    let prefixes = build.inputs.iter().rev().map(|(input, _)| layout.prefix(input.name.as_str()));
    let (libc_libraries, libc_headers) = libc_dirs(build);
    BuildPaths {
        prefixes: prefixes.collect(),
        libc_libraries,
        libc_headers,
        cuda: build.cuda().map(|_| layout.prefix("cuda")),
        is_dev: build.task.work_tree.is_some(),
    }
}

/// The directories of the C library's libraries, and of its headers.
fn libc_dirs(build: &PackageBuild<'_>) -> (Vec<String>, Vec<String>) {
    let multiarch = format!("usr/lib/{}-linux-gnu", build.recipe.cpu);
    let sysroot = build.toolchain().and_then(|(input, toolchain)| {
        Some(format!(
            "{}/{}",
            build.layout.prefix(input.name.as_str()),
            toolchain.sysroot.as_ref()?
        ))
    });
    let dirs = ["usr/lib64", &multiarch, "usr/lib"];
    match sysroot {
        Some(sysroot) => (
            dirs.map(|dir| format!("{sysroot}/{dir}")).into(),
            vec![format!("{sysroot}/usr/include")],
        ),
        None => {
            let dirs = dirs.map(|dir| format!("/{dir}"));
            let with_libc = dirs.into_iter().find(|dir| Path::new(dir).join("libc.so").exists());
            (with_libc.into_iter().collect(), Vec::new())
        }
    }
}
