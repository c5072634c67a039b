//! This program, made to run in a closed sandbox, where it is every compiler's launcher.
//!
//! The base's glibc may be older than the one that we were linked with. So a copy of us names a
//! private directory for its loader and its libraries, which holds copies of those that we run on.

use std::{
    os::unix::fs::{FileExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use object::{elf::PT_INTERP, read::elf::ProgramHeader};

use crate::{
    finish::runpath::{
        ElfEdit,
        elf::{DynamicSection, LE},
    },
    sys::loader,
};

/// Where a sandbox has the private directory. It is short, to fit in the place of any loader's path.
pub const RUNTIME_DIR: &str = "/gpudist/rt";
const LOADER: &str = "ld";

/// Fills the new directory `dir`, which goes at [`RUNTIME_DIR`]. Returns the copy of `program` there.
pub fn copy_with_runtime(program: &Path, dir: &Path, cpu: &str) -> Result<PathBuf> {
    fs_err::create_dir(dir)?;
    let (copy, bytes) = (dir.join("gpudist"), fs_err::read(program)?);
    let file = fs_err::File::create(&copy)?;
    file.file().write_all_at(&bytes, 0)?;
    file.set_permissions(std::fs::Permissions::from_mode(0o755))?;
    let elf = DynamicSection::parse(&bytes, cpu);
    // A static program needs nothing.
    let Some((interpreter, elf)) = elf.and_then(|elf| Some((elf.interpreter()?, elf))) else {
        return Ok(copy);
    };
    fs_err::copy(interpreter, dir.join(LOADER))?;
    for library in loader::own_libraries() {
        fs_err::copy(&library, dir.join(library.file_name().unwrap_or_default()))?;
    }
    let damaged = "gpudist's own ELF headers are damaged";
    let segment = elf.segments.iter().find(|it| it.p_type(LE) == PT_INTERP).context(damaged)?;
    let mut private = format!("{RUNTIME_DIR}/{LOADER}").into_bytes();
    ensure!(private.len() <= interpreter.len(), "the loader's path, {interpreter}, is too short");
    private.resize(interpreter.len(), 0);
    file.file().write_all_at(&private, segment.p_offset(LE))?;
    ElfEdit::set_run_path(&elf, RUNTIME_DIR).context(damaged)?.apply(&copy)?;
    Ok(copy)
}
