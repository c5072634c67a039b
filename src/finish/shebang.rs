//! Makes installed scripts start wherever their interpreter ends up.
//!
//! The kernel reads 255 bytes of a first line and splits it at a space, so no placeholder can stand
//! there, and not every prefix. So the line starts with a command that has `sh` read the interpreter
//! from the line's own end. It stays one line, which every language skips, and no other line moves.

use std::{
    io::Read,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use anyhow::Result;
use walkdir::WalkDir;

use crate::model::placeholder;

/// Where a build finds the host's programs.
pub const HOST_TOOLS: &str = "/gpudist/host/";
/// How much of a first line Linux reads, since 5.1.
const KERNEL_LIMIT: usize = 255;

/// Mends every program under `tree` whose interpreter has a path of the build's.
pub fn mend_all(tree: &Path) -> Result<()> {
    for entry in WalkDir::new(tree) {
        let entry = entry?;
        let (path, found) = (entry.path(), entry.path().symlink_metadata()?);
        if !found.is_file() || found.mode() & 0o400 == 0 {
            continue;
        }
        let start = start_of(path)?;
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
    let splits = words.next_if_eq(&"/usr/bin/env").is_some();
    words.next_if(|word| splits && *word == "-S");
    let interpreter = words.next()?;
    let words: Vec<_> = words.collect();
    let arguments: String = words.iter().map(|word| format!(" {word}")).collect();
    if let Some(tool) = interpreter.strip_prefix(HOST_TOOLS) {
        return Some(match tool {
            "sh" | "bash" => format!("#!/bin/{tool}{arguments}"),
            "env" => format!("#!/usr/bin/env{arguments}"),
            _ if arguments.is_empty() => format!("#!/usr/bin/env {tool}"),
            _ => format!("#!/usr/bin/env -S {tool}{arguments}"),
        });
    }
    placeholder::at_start(interpreter.as_bytes()).filter(|_| !interpreter.contains(':'))?;
    let arguments: String = match splits || words.is_empty() {
        true => words.iter().map(|word| quoted(word)).collect(),
        // The kernel passes all that follows the interpreter as one argument.
        false => quoted(&words.join(" ")),
    };
    let command = starter(&arguments);
    (command.len() <= KERNEL_LIMIT).then(|| format!("{command}{interpreter}"))
}

/// The line up to its interpreter.
fn starter(arguments: &str) -> String {
    // No root's path has a colon. Perl and Ruby want their names in this line, and the path has them.
    format!(
        "#!/usr/bin/env -S /bin/sh -c 'read -r i<\"$0\";exec \"${{i##*:}}\"{arguments} \"$0\" \"$@\"' #:"
    )
}

/// The interpreter of an installed script, if that is in a prefix and is given no options.
pub fn interpreter_of(script: &Path) -> Option<String> {
    let start = start_of(script).ok()?;
    let line = str::from_utf8(start.split(|&byte| byte == b'\n').next()?).ok()?;
    line.strip_prefix(&starter("")).map(String::from)
}

fn start_of(path: &Path) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    fs_err::File::open(path)?.take(1024).read_to_end(&mut start)?;
    Ok(start)
}

/// A space, and `word` for sh, inside the single quotes of `env -S`.
fn quoted(word: &str) -> String {
    let escaped = word.chars().map(|c| match c {
        '"' | '$' | '`' => format!(r"\\{c}"),
        '\\' => r"\\\\".into(),
        '\'' => r"\'".into(),
        plain => plain.into(),
    });
    format!(" \"{}\"", escaped.collect::<String>())
}
