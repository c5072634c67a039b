//! `init`.

use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Result;

use crate::{
    model::Diagnostic,
    spec::shipped::{self, ShippedFile},
};

/// The shipped specs without which a build would see the host.
const TOOLS: [&str; 4] =
    ["specs/cmake.toml", "specs/gcc.toml", "specs/gpudist-base.toml", "specs/ninja.toml"];

macro_rules! empty_stack {
    ($toolchain:literal) => {
        concat!(
            "# Each external is a file NAME.toml beside this one. `gpudist new NAME ADDRESS` writes one.\n",
            "[stack]\nname = \"stack\"\ntoolchain = \"", $toolchain, "\"\n"
        )
    };
}

/// The shipped tools run on x86-64 alone.
fn minimal_stack() -> Vec<ShippedFile> {
    let fits = cfg!(target_arch = "x86_64");
    let stack = if fits { empty_stack!("gcc") } else { empty_stack!("host") };
    let tools = shipped::FILES.iter().copied().filter(|(path, ..)| fits && TOOLS.contains(path));
    tools.chain([("specs/stack.toml", false, stack.as_bytes())]).collect()
}

/// Writes a stack into `dir`, and overwrites nothing. Returns the files written.
pub fn init(dir: &Path, empty: bool) -> Result<Vec<PathBuf>> {
    let files = &if empty { minimal_stack() } else { shipped::FILES.into() };
    let paths: Vec<_> = files.iter().map(|(path, ..)| dir.join(path)).collect();
    let is_file = |path: &&Path| path.exists() && !path.is_dir();
    let taken = paths.iter().find_map(|path| path.ancestors().find(is_file));
    if let Some(taken) = taken {
        let problem = Diagnostic::error(format!("{} is already there", taken.display()));
        Err(problem.help("give `init` a new directory").refuse())?;
    }
    for (path, (_, executable, bytes)) in paths.iter().zip(files) {
        fs_err::create_dir_all(path.parent().unwrap_or(dir))?;
        fs_err::write(path, bytes)?;
        if *executable {
            fs_err::set_permissions(path, std::fs::Permissions::from_mode(0o755))?;
        }
    }
    Ok(paths)
}
