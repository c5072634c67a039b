//! The audit of a finished tree: will it work on another machine, from another root?

mod binary;
mod checksums;
mod compressed;
pub mod device_code;
mod finding;
mod lz4;
mod paths;
mod prefixes;

use std::{
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::Result;
use memmap2::Mmap;
use walkdir::WalkDir;

use self::{
    checksums::Checksums,
    device_code::DeviceCode,
    finding::AuditFindings,
    paths::{PathAudit, stubs},
};
use super::{
    python,
    runpath::{
        closure::{LibraryClosure, canonical, is_in_stubs},
        elf::DynamicSection,
    },
};
use crate::model::{Action, Diagnostic, FindingKind, Name, System, path::is_in_python_site};

/// Every finding that the recipe does not waive. Paths under `allowed` may be used freely.
/// `read` gives a file's bytes, by its path in the tree.
pub fn audit(
    tree: &Path,
    read: &dyn Fn(&Path) -> Result<Mmap>,
    action: &Action,
    input_dir: &dyn Fn(&Name) -> PathBuf,
    allowed: &[PathBuf],
) -> Result<Vec<Diagnostic>> {
    let recipe = &action.recipe;
    let closure = LibraryClosure::new(tree, action, input_dir);
    let paths = PathAudit { closure: &closure, allowed };
    let mut findings = AuditFindings::new(recipe);
    let is_wheel = recipe.system == Some(System::Wheel);
    let is_conda = recipe.system == Some(System::Conda);
    // The one step that installs those packs nothing.
    let may_have_packed = recipe.steps.len() > usize::from(is_wheel || is_conda);
    let mut checksums = Checksums::default();
    for entry in WalkDir::new(tree) {
        let entry = entry?;
        let file = entry.path().strip_prefix(tree)?;
        findings.add(
            file,
            prefixes::unwritable(entry.file_name().as_bytes()).filter(|_| entry.depth() > 0),
        );
        if entry.file_type().is_symlink() {
            let target = fs_err::read_link(entry.path())?;
            findings.add(file, prefixes::unwritable(target.as_os_str().as_bytes()));
            // That one leads to the host's Python, if the package is built for it.
            if closure.runs(file) && !python::is_commands_python(&file.to_string_lossy()) {
                findings.add(file, paths.link(file, &target));
            }
        } else if entry.file_type().is_file() {
            let bytes = read(file)?;
            findings.add(file, prefixes::unwritable(&bytes));
            if may_have_packed {
                findings.add(file, prefixes::compressed(file, &bytes));
            }
            checksums.add_list(file, &bytes);
            if prefixes::is_changed_by_installing(&bytes) {
                checksums.add_changed(file, &bytes);
            }
            if !closure.runs(file) {
                continue;
            }
            let is_program =
                || entry.path().metadata().is_ok_and(|it| it.permissions().mode() & 0o111 != 0);
            if let Some(elf) = DynamicSection::parse(&bytes, &recipe.cpu) {
                findings.add_of_binary(file, binary::check(&paths, file, &elf));
            } else if is_wheel && !file.starts_with("bin") {
                // Wheels hold their makers' scripts and build files, which no import reads.
            } else if file.extension().is_some_and(|it| it == "pc" || it == "la" || it == "cmake") {
                let mut found = paths.settings(file, &String::from_utf8_lossy(&bytes));
                // Those are its makers' paths, which conda leaves as they are too.
                found.retain(|it| !is_conda || it.kind != FindingKind::HostPath);
                findings.add(file, found);
            } else if bytes.starts_with(b"#!")
                && (file.starts_with("bin") || is_program() && !is_in_python_site(file))
            {
                findings.add(file, paths.shebang(&bytes));
            }
            if let Some(archs) = &recipe.archs {
                findings.add(file, DeviceCode::of(&bytes).check(archs));
            }
        }
    }
    for file in checksums.covered(tree, read)? {
        findings.add(&file, [prefixes::under_checksum()]);
    }
    for variable in ["LD_LIBRARY_PATH", "LD_PRELOAD"] {
        let prepended = recipe.env.prepend.get(variable).into_iter().flatten();
        for value in prepended.chain(recipe.env.set.get(variable)).map(canonical) {
            let dirs = value.split(':').filter(|dir| is_in_stubs(Path::new(dir)));
            findings.add(Path::new("[env]"), dirs.map(|dir| stubs(dir, &format!("in {variable}"))));
        }
    }
    Ok(findings.into_diagnostics())
}
