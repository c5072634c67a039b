//! Splits debug information from what a build installed, and keeps the sources that it names.
//!
//! Both wait outside the tree until that is audited, since they name all that the build saw.

use std::{
    collections::HashSet,
    io::Write,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use object::{
    Endianness, Object, ObjectKind, ObjectSection,
    read::elf::{ElfFile64, FileHeader},
};
use walkdir::WalkDir;

use super::{
    build::PackageBuild, diagnose::STEP_MARK, runner::CommandRunner, shims,
    step_output::RunningStep,
};
use crate::{
    finish::{debug_files, runpath::elf::map_file},
    launcher::debug_flags::DebugFlags,
    model::{Diagnostic, WorkDir, path::escapes},
    sys::files,
};

/// In the build's directory.
const WORK: &str = "debug-info";
const STEP: &str = "split-debug";

/// Four zeros have the CRC of a sealed debug file, which objcopy writes into the link to it.
const SCRIPT: &str = r#"
while IFS= read -r -d '' file; do
  debug=$0/files/${file%/*}/.debug/${file##*/}.debug
  mkdir -p "${debug%/*}"
  printf '\0\0\0\0' > "$debug"
  objcopy --strip-debug --remove-section=.gnu_debuglink --add-gnu-debuglink="$debug" "$file" "$0/stripped"
  objcopy --only-keep-debug "$file" "$debug"
  chmod 644 "$debug"
  mv -f "$0/stripped" "$file"
done < "$0/list""#;

/// Where the debug files and sources wait, in the places that they will have in the tree.
pub fn waiting_dir(build: &PackageBuild<'_>) -> PathBuf {
    build.layout.dir.join(WORK).join("files")
}

/// What the debug information of a package's programs and libraries names.
#[derive(Default)]
struct NamedSources {
    file_names: HashSet<Vec<u8>>,
    /// Where compilers ran, relative to the build's directory.
    directories: HashSet<String>,
}

impl NamedSources {
    /// False if the file holds no debug information that this build wrote.
    fn add(&mut self, elf: &ElfFile64<'_, Endianness>, copies: &str) -> bool {
        let strings = |section: &str| {
            let data = elf.section_by_name(section).and_then(|it| it.data().ok());
            data.unwrap_or_default().split(|&byte| byte == 0)
        };
        let mut is_ours = false;
        for text in strings(".debug_line_str").chain(strings(".debug_str")) {
            let inner = text.strip_prefix(copies.as_bytes()).and_then(|it| it.strip_prefix(b"/"));
            if let Some(dir) = inner.and_then(|it| str::from_utf8(it).ok()) {
                self.directories.insert(dir.into());
                is_ours = true;
            }
        }
        if is_ours {
            // DWARF 5 has the names in the first section, and earlier versions in the second.
            let paths = strings(".debug_line_str").chain(strings(".debug_line"));
            let names = paths.filter_map(|path| path.rsplit(|&byte| byte == b'/').next());
            self.file_names.extend(names.filter(|name| name.len() < 256).map(Vec::from));
        }
        is_ours
    }

    fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        for dir in self.directories.iter().filter(|dir| !escapes(Path::new(dir))) {
            fs_err::create_dir_all(to.join(dir))?;
        }
        for entry in ["src", "build"].into_iter().flat_map(|dir| WalkDir::new(from.join(dir))) {
            let entry = entry?;
            let copy = to.join(entry.path().strip_prefix(from)?);
            if self.file_names.contains(entry.file_name().as_bytes()) && entry.path().is_file() {
                let text = fs_err::read(entry.path())?;
                if !text.contains(&0) {
                    fs_err::create_dir_all(copy.parent().unwrap_or(to))?;
                    fs_err::write(copy, text)?;
                }
            }
        }
        Ok(())
    }
}

/// objcopy would drop what follows the section headers, such as a bundled archive.
fn ends_with_its_headers(elf: &ElfFile64<'_, Endianness>) -> bool {
    let (header, endian) = (elf.elf_header(), elf.endian());
    let size = u64::from(header.e_shnum(endian)) * u64::from(header.e_shentsize(endian));
    header.e_shoff(endian).checked_add(size) == Some(elf.data().len() as u64)
}

pub fn split(runner: &CommandRunner<'_>, log: &mut impl Write) -> Result<()> {
    let build = runner.build;
    let Some(DebugFlags { copies: Some(copies) }) = shims::debug_flags(build) else {
        return Ok(());
    };
    let (tree, work) = (build.output(), build.layout.dir.join(WORK));
    files::remove(&work)?;
    files::open_directories(&tree);
    let (mut named, mut found, mut has_programs) = (NamedSources::default(), Vec::new(), false);
    for entry in WalkDir::new(&tree).sort_by_file_name() {
        let entry = entry?;
        if !entry.file_type().is_file() {
            continue;
        }
        let bytes = map_file(entry.path())?;
        let Ok(elf) = ElfFile64::<Endianness>::parse(&bytes[..]) else { continue };
        if matches!(elf.kind(), ObjectKind::Executable | ObjectKind::Dynamic) {
            has_programs = true;
            if named.add(&elf, &copies) && ends_with_its_headers(&elf) {
                let mode = fs_err::metadata(entry.path())?.permissions().mode();
                found.push((Path::new(".").join(entry.path().strip_prefix(&tree)?), mode));
            }
        }
    }
    if has_programs && named.directories.is_empty() {
        let message = format!("{} has installed no debug information", build.recipe.name);
        let help = "keep its build from stripping or compressing it, or set `debug = false`";
        build.shared.events.report(Diagnostic::warning(message).help(help));
    }
    named.copy(&build.layout.dir, &waiting_dir(build).join(debug_files::DIR))?;
    if found.is_empty() {
        return Ok(());
    }

    let names = found.iter().flat_map(|(file, _)| [file.as_os_str().as_bytes(), &b"\0"[..]]);
    fs_err::write(work.join("list"), names.collect::<Vec<_>>().concat())?;
    writeln!(log, "{STEP_MARK}{STEP}")?;
    let command = ["bash", "-euc", SCRIPT, &build.layout.inside(WORK)].map(String::from);
    let job = runner.command(command.into(), WorkDir::Prefix);
    let step = RunningStep { name: STEP, session: None, stops_at_errors: false };
    let log_file = build.task.log.display();
    ensure!(runner.run(&job, step, log)? == 0, "cannot split debug information: see {log_file}");
    for (file, mode) in found {
        fs_err::set_permissions(tree.join(file), PermissionsExt::from_mode(mode))?;
    }
    Ok(())
}

/// Moves what is in `waiting` into the tree.
pub fn add_to(tree: &Path, waiting: &Path) -> Result<()> {
    let entries: Vec<_> = WalkDir::new(waiting).into_iter().collect::<Result<_, _>>()?;
    for entry in entries {
        let (from, to) = (entry.path(), tree.join(entry.path().strip_prefix(waiting)?));
        if entry.file_type().is_dir() {
            fs_err::create_dir_all(to)?;
            continue;
        }
        if from.parent().is_some_and(|dir| dir.ends_with(debug_files::DIR)) {
            debug_files::seal(from)?;
        }
        fs_err::rename(from, to)?;
    }
    Ok(())
}
