//! Has the build system judge what its configure step left.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{
    build::PackageBuild,
    diagnose::{self, STEP_MARK},
};
use crate::{
    model::{
        Diagnostic,
        libraries::{is_of_compiler, is_of_driver, is_of_glibc},
        placeholder,
    },
    systems::{self, ConfiguredBuild},
};

/// How much of the end of the step's output is read.
const JUDGED_OUTPUT: u64 = 4 << 20;
const SYSTEM_DIRS: [&str; 5] = ["/usr", "/opt", "/lib", "/lib64", "/bin"];

pub fn check(build: &PackageBuild<'_>) -> Result<Vec<Diagnostic>> {
    let log = diagnose::end_of(&build.task.log, JUDGED_OUTPUT)?;
    let log = String::from_utf8_lossy(&log);
    let printed: String =
        log.split_inclusive('\n').filter(|line| !line.starts_with(STEP_MARK)).collect();
    let given = build.layout.sites.values().map(PathBuf::from);
    let site_dirs: Vec<_> = given.clone().chain(given.flat_map(|it| it.canonicalize())).collect();
    let is_on_host = |text: &str| {
        let path = Path::new(text);
        // Without namespaces, the build and its dependencies lie in the root, which may be in /opt.
        let is_ours = text.contains(placeholder::FILLER)
            || path.starts_with(&build.layout.dir)
            || site_dirs.iter().any(|dir| path.starts_with(dir));
        !is_ours && SYSTEM_DIRS.iter().any(|dir| path.starts_with(dir))
    };
    systems::of_recipe(build.recipe).check_configured(&ConfiguredBuild {
        recipe: build.recipe,
        read: &|file| read(&build.layout.dir.join("build").join(file)),
        printed: &printed,
        log: &build.task.log.to_string_lossy(),
        is_on_host: &is_on_host,
        is_system_library: &|file| is_of_glibc(file) || is_of_compiler(file) || is_of_driver(file),
    })
}

fn read(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&fs_err::read(path)?).into_owned())
}
