//! `init`.

use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Result;

use crate::model::Diagnostic;

/// Each file's path, whether it is a program, and its bytes.
type StarterFiles = &'static [(&'static str, bool, &'static [u8])];

const SHIPPED: StarterFiles = include!(concat!(env!("OUT_DIR"), "/shipped.rs"));
const EMPTY: StarterFiles = &[(
    "specs/stack.toml",
    false,
    b"# Each external is a file NAME.toml beside this one. `gpudist new NAME ADDRESS` writes one.\n\
      [stack]\n\
      name = \"stack\"\n\
      toolchain = \"host\"\n",
)];

/// Writes a stack into `dir`, and overwrites nothing. Returns the files written.
pub fn init(dir: &Path, empty: bool) -> Result<Vec<PathBuf>> {
    let files = if empty { EMPTY } else { SHIPPED };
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
