//! `init.cmake`: what makes CMake find the dependencies, and nothing of the host's.

use super::expect;
use crate::{model::Recipe, systems::interface::BuildPaths};

/// Where find modules look by name, whatever the search settings say.
const HOST_DIRS: &str = "/bin;/sbin;/usr/bin;/usr/sbin;/usr/include;/usr/lib;\
                         /usr/local/bin;/usr/local/include;/usr/local/lib";

pub fn text(recipe: &Recipe, paths: &BuildPaths) -> String {
    let mut settings = vec![
        ("CMAKE_PREFIX_PATH", paths.prefixes.join(";")),
        // Projects look for `libm` and `librt` as for any other library.
        ("CMAKE_LIBRARY_PATH", paths.libc_libraries.join(";")),
        ("CMAKE_INCLUDE_PATH", paths.libc_headers.join(";")),
        ("CMAKE_FIND_USE_CMAKE_SYSTEM_PATH", "OFF".into()),
        ("CMAKE_FIND_USE_PACKAGE_REGISTRY", "OFF".into()),
        ("CMAKE_IGNORE_PATH", HOST_DIRS.into()),
        ("CMAKE_IGNORE_PREFIX_PATH", "/;/usr;/usr/local;/usr/local/cuda".into()),
    ];
    if let Some(prefix) = &paths.cuda {
        settings.push(("CUDAToolkit_ROOT", prefix.clone()));
        // FindCUDA, which older projects use, takes its archs from nowhere else.
        settings.extend(recipe.archs.as_ref().map(|it| ("CUDA_NVCC_FLAGS", it.nvcc().join(";"))));
    }
    if paths.is_dev {
        settings.push(("CMAKE_EXPORT_COMPILE_COMMANDS", "ON".into()));
    }
    let line = |(variable, value)| format!("set({variable} [==[{value}]==] CACHE STRING \"\")\n");
    let lines: String = settings.into_iter().map(line).collect();
    // This file is read before there is a project too.
    format!("{lines}if(PROJECT_NAME)\n{}endif()\n", expect::cmake_hook(recipe))
}
