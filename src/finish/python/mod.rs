//! Python in a tree: where its modules are, and what makes an interpreter see the stack's.

pub mod bytecode;

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::runpath::closure::LINKS;
use crate::{model::Name, sys::files};

/// Directories of modules, which `site_hook.py` adds after those of a user's venv. `PYTHONPATH` would
/// put them before it, and leave their .pth files unread.
pub const SITES_VARIABLE: &str = "GPUDIST_SITE_PACKAGES";
/// In an interpreter's own site-packages, which a venv sees only if it was told to.
pub const HOOK_FILE: &str = "gpudist.pth";
const VENV_ENDING: &str = "@python";
/// pip and uv print this, and change nothing.
const EXTERNALLY_MANAGED: &str = "[externally-managed]
Error=gpudist manages this environment. Add the package to the stack with `gpudist add`,
 or install it in a venv that sees the stack: python3 -m venv --system-site-packages DIR
";

/// The text of [`HOOK_FILE`]. Such a file runs single lines, and JSON's strings are Python's too.
pub fn hook() -> String {
    let code = serde_json::Value::from(include_str!("site_hook.py"));
    format!("import sys; exec({code}, {{\"__name__\": \"site\", \"sitedir\": sitedir}})\n")
}

/// The real directories named `python*` in `library`, such as `lib`, from the top of `prefix`.
pub fn versioned_dirs(prefix: &Path, library: &str) -> Vec<String> {
    let entries = std::fs::read_dir(prefix.join(library)).into_iter().flatten().flatten();
    let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let pythons = names.filter(|name| name.starts_with("python"));
    let mut dirs: Vec<_> = pythons.map(|name| format!("{library}/{name}")).collect();
    dirs.sort();
    dirs
}

/// Whether `dir`, such as `lib/python3.11`, is the standard library of an interpreter in `prefix`.
pub fn is_stdlib(prefix: &Path, dir: &str) -> bool {
    let program = dir.strip_prefix("lib/").filter(|name| name.starts_with("python3"));
    program.is_some_and(|name| prefix.join("bin").join(name).is_file())
        && prefix.join(dir).join("os.py").is_file()
}

/// If `tree` holds an interpreter, makes it see the stack's packages and not the user's.
pub fn add_hook(tree: &Path) -> Result<()> {
    for stdlib in versioned_dirs(tree, "lib").iter().filter(|dir| is_stdlib(tree, dir)) {
        let site = tree.join(stdlib).join("site-packages");
        if !site.is_symlink() {
            fs_err::create_dir_all(&site)?;
            claim(&tree.join(stdlib), &site)?;
        }
    }
    Ok(())
}

/// Gives an installation of Python the hook, and keeps installers from changing it.
pub fn claim(stdlib: &Path, site: &Path) -> Result<()> {
    replace(&stdlib.join("EXTERNALLY-MANAGED"), EXTERNALLY_MANAGED)?;
    replace(&site.join(HOOK_FILE), &hook())
}

/// Writes a file, and never through a link that is in its place.
pub fn replace(path: &Path, text: &str) -> Result<()> {
    files::remove(path)?;
    Ok(fs_err::write(path, text)?)
}

/// The virtual environment in which a wheel's commands run, from the top of its prefix.
pub fn commands_venv(package: &Name) -> PathBuf {
    Path::new(LINKS).join(format!("{package}{VENV_ENDING}"))
}

/// Whether `path` is the interpreter of such an environment.
pub fn is_commands_python(path: &str) -> bool {
    path.strip_suffix("/bin/python3").is_some_and(|venv| venv.ends_with(VENV_ENDING))
}
