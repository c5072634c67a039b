//! Makes installed scripts start wherever their interpreter ends up.
//!
//! The kernel reads 255 bytes of a first line and splits it at a space, so no placeholder can stand
//! there, and not every prefix. Such a script gets a short first line that has `sh` read the
//! interpreter from a comment on the second.

use std::{
    io::Read,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use anyhow::Result;
use walkdir::WalkDir;

use crate::model::{Name, placeholder};

/// Where a build finds the host's programs.
pub const HOST_TOOLS: &str = "/gpudist/host/";
/// Where a build with very many inputs finds short links to them.
pub const SHORT_INPUTS: &str = "/gpudist/in/";

/// Mends every program under `tree` whose interpreter has a path of the build's.
pub fn mend_all(tree: &Path) -> Result<()> {
    for entry in WalkDir::new(tree) {
        let entry = entry?;
        let (path, found) = (entry.path(), entry.path().symlink_metadata()?);
        if !found.is_file() || found.mode() & 0o400 == 0 {
            continue;
        }
        let mut start = Vec::new();
        fs_err::File::open(path)?.take(1024).read_to_end(&mut start)?;
        let line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let Some(mended) = str::from_utf8(line).ok().and_then(mend) else { continue };
        let script = fs_err::read(path)?;
        fs_err::remove_file(path)?;
        fs_err::write(path, [mended.as_bytes(), &script[line.len()..]].concat())?;
        fs_err::set_permissions(path, std::fs::Permissions::from_mode(found.mode()))?;
    }
    Ok(())
}

fn mend(line: &str) -> Option<String> {
    let mut words = line.strip_prefix("#!")?.split_whitespace().peekable();
    words.next_if_eq(&"/usr/bin/env");
    let mut interpreter = words.next()?.to_owned();
    let arguments: String = words.map(|word| format!(" {word}")).collect();
    if let Some(tool) = interpreter.strip_prefix(HOST_TOOLS) {
        return Some(match tool {
            "sh" | "bash" => format!("#!/bin/{tool}{arguments}"),
            "env" => format!("#!/usr/bin/env{arguments}"),
            _ if arguments.is_empty() => format!("#!/usr/bin/env {tool}"),
            _ => format!("#!/usr/bin/env -S {tool}{arguments}"),
        });
    }
    if let Some((name, rest)) =
        interpreter.strip_prefix(SHORT_INPUTS).and_then(|path| path.split_once('/'))
    {
        interpreter = format!("{}/{rest}", placeholder::of(&name.parse::<Name>().ok()?));
    }
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " -_=+,./:".contains(c);
    if !interpreter.starts_with(placeholder::parent()) || !arguments.chars().all(is_plain) {
        return None;
    }
    // Perl and Ruby run a script only if its first line names them.
    let program = interpreter.rsplit('/').next()?;
    let comment = if program.starts_with("node") { "//" } else { "#" };
    Some(format!(
        "#!/usr/bin/env -S /bin/sh -c '{{ read -r _;read -r _ i;}}<\"$0\";\
         exec \"$i\"{arguments} \"$0\" \"$@\"' #{program}\n{comment} {interpreter}"
    ))
}
