//! What was done to a tree after its steps: first lines of scripts, static libraries and run paths.

use std::{
    fs::Permissions,
    io::Read,
    os::unix::fs::{FileExt, PermissionsExt},
    path::Path,
};

use anyhow::Result;
use walkdir::WalkDir;

use super::{package::Format1Package, run_paths};
use crate::model::{Name, placeholder};

pub fn finish(tree: &Path, package: &Format1Package) -> Result<()> {
    for entry in WalkDir::new(tree).into_iter().collect::<Result<Vec<_>, _>>()? {
        let path = entry.path();
        if entry.file_type().is_file() {
            mend_script(path)?;
            if package.recipe.compiler.is_some() && path.extension().is_some_and(|it| it == "a") {
                unstamp_library(path)?;
            }
        }
    }
    run_paths::complete(tree, package)
}

fn mend_script(path: &Path) -> Result<()> {
    let mode = fs_err::metadata(path)?.permissions();
    if mode.mode() & 0o400 == 0 {
        return Ok(());
    }
    let mut start = Vec::new();
    fs_err::File::open(path)?.take(1024).read_to_end(&mut start)?;
    let line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
    if let Some(mended) = str::from_utf8(line).ok().and_then(mended_line) {
        let script = [mended.as_bytes(), &fs_err::read(path)?[line.len()..]].concat();
        fs_err::remove_file(path)?;
        fs_err::write(path, script)?;
        fs_err::set_permissions(path, mode)?;
    }
    Ok(())
}

fn mended_line(line: &str) -> Option<String> {
    let mut words = line.strip_prefix("#!")?.split_whitespace().peekable();
    words.next_if_eq(&"/usr/bin/env");
    let mut interpreter = words.next()?.to_owned();
    let arguments: String = words.map(|word| format!(" {word}")).collect();
    match interpreter.strip_prefix("/gpudist/host/") {
        Some(shell @ ("sh" | "bash")) => return Some(format!("#!/bin/{shell}{arguments}")),
        Some("env") => return Some(format!("#!/usr/bin/env{arguments}")),
        Some(tool) if arguments.is_empty() => return Some(format!("#!/usr/bin/env {tool}")),
        Some(tool) => return Some(format!("#!/usr/bin/env -S {tool}{arguments}")),
        None => {}
    }
    let through_link = interpreter.strip_prefix("/gpudist/in/").and_then(|it| it.split_once('/'));
    if let Some((name, rest)) = through_link {
        interpreter = format!("{}/{rest}", placeholder::of(&name.parse::<Name>().ok()?));
    }
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " -_=+,./:".contains(c);
    let program = interpreter.rsplit('/').next()?;
    let comment = if program.starts_with("node") { "//" } else { "#" };
    (interpreter.starts_with(placeholder::parent()) && arguments.chars().all(is_plain)).then(|| {
        format!(
            "#!/usr/bin/env -S /bin/sh -c '{{ read -r _;read -r _ i;}}<\"$0\";\
             exec \"$i\"{arguments} \"$0\" \"$@\"' #{program}\n{comment} {interpreter}"
        )
    })
}

/// Gives each member of an `ar` file the time, user and group 0.
fn unstamp_library(path: &Path) -> Result<()> {
    let mode = fs_err::metadata(path)?.permissions().mode();
    fs_err::set_permissions(path, Permissions::from_mode(mode | 0o600))?;
    let file = fs_err::OpenOptions::new().read(true).write(true).open(path)?.into_file();
    let (mut magic, mut header, mut at) = ([0; 8], [0; 60], 8);
    if file.read_exact_at(&mut magic, 0).is_err() || magic != *b"!<arch>\n" {
        return Ok(());
    }
    while file.read_exact_at(&mut header, at).is_ok()
        && let Some(Ok(digits)) = header[48..].strip_suffix(b"`\n").map(str::from_utf8)
        && let Ok(size) = digits.trim_end().parse::<u64>()
    {
        if header[16] != b' ' {
            file.write_all_at(b"0           0     0     ", at + 16)?;
        }
        at += 60 + size.next_multiple_of(2);
    }
    Ok(())
}
