//! `init.cmake`: what makes CMake find the dependencies, and nothing of the host's.

use std::{fmt::Write, path::Path};

use anyhow::Result;

use super::{build::PackageBuild, expect};

/// Where find modules look by name, whatever the search settings say.
const HOST_DIRS: &str = "/bin;/sbin;/usr/bin;/usr/sbin;/usr/include;/usr/lib;\
                         /usr/local/bin;/usr/local/include;/usr/local/lib";

impl PackageBuild<'_> {
    pub(super) fn write_cmake_settings(&self) -> Result<()> {
        let layout = &self.layout;
        let prefixes: Vec<_> =
            self.inputs.iter().rev().map(|(input, _)| layout.prefix(input.name.as_str())).collect();
        let (libraries, headers) = self.c_library_dirs();
        let mut settings = vec![
            ("CMAKE_PREFIX_PATH", prefixes.join(";")),
            ("CMAKE_LIBRARY_PATH", libraries),
            ("CMAKE_INCLUDE_PATH", headers),
            ("CMAKE_FIND_USE_CMAKE_SYSTEM_PATH", "OFF".into()),
            ("CMAKE_FIND_USE_PACKAGE_REGISTRY", "OFF".into()),
            ("CMAKE_IGNORE_PATH", HOST_DIRS.into()),
            ("CMAKE_IGNORE_PREFIX_PATH", "/;/usr;/usr/local;/usr/local/cuda".into()),
        ];
        if self.cuda().is_some() {
            settings.push(("CMAKE_CUDA_COMPILER_LAUNCHER", layout.inside("bin/launch-nvcc")));
            settings.push(("CUDAToolkit_ROOT", layout.prefix("cuda")));
        }
        if self.task.work_tree.is_some() {
            settings.push(("CMAKE_EXPORT_COMPILE_COMMANDS", "ON".into()));
        }
        let mut text = String::new();
        for (variable, value) in settings {
            writeln!(text, "set({variable} [==[{value}]==] CACHE STRING \"\")")?;
        }
        // This file is read before there is a project too.
        writeln!(text, "if(PROJECT_NAME)\n{}endif()", expect::cmake_hook(self.recipe))?;
        // A `dev` build would be configured again if this file were newer.
        let file = layout.dir.join("init.cmake");
        if std::fs::read_to_string(&file).ok().as_ref() != Some(&text) {
            fs_err::write(file, text)?;
        }
        Ok(())
    }

    /// Projects look for `libm` and `librt` as for any other library.
    fn c_library_dirs(&self) -> (String, String) {
        let multiarch = format!("usr/lib/{}-linux-gnu", self.recipe.cpu);
        let sysroot = self.toolchain().and_then(|(input, toolchain)| {
            Some(format!(
                "{}/{}",
                self.layout.prefix(input.name.as_str()),
                toolchain.sysroot.as_ref()?
            ))
        });
        let dirs = ["usr/lib64", &multiarch, "usr/lib"];
        match sysroot {
            Some(sysroot) => (
                dirs.map(|dir| format!("{sysroot}/{dir}")).join(";"),
                format!("{sysroot}/usr/include"),
            ),
            None => {
                let dirs = dirs.map(|dir| format!("/{dir}"));
                let with_libc =
                    dirs.into_iter().find(|dir| Path::new(dir).join("libc.so").exists());
                (with_libc.unwrap_or_default(), String::new())
            }
        }
    }
}
