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

use super::binary::is_binary;
use crate::model::placeholder::{self, FORMS, Padding};

/// Where a build finds the host's programs.
pub const HOST_TOOLS: &str = "/gpudist/host/";
/// How much of a first line Linux reads, since 5.1.
const KERNEL_LIMIT: usize = 255;
/// It ends the command, and starts what `env` takes for a comment.
const BEFORE_INTERPRETER: &str = "' #:";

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
        let Some((line, mut mended)) =
            str::from_utf8(line).ok().and_then(|it| Some((it, mend(it)?)))
        else {
            continue;
        };
        let script = fs_err::read(path)?;
        if is_binary(&script) {
            mended = of_length(&mended, line.len()).unwrap_or(mended);
        }
        fs_err::remove_file(path)?;
        fs_err::write(path, [mended.as_bytes(), &script[line.len()..]].concat())?;
        fs_err::set_permissions(path, std::fs::Permissions::from_mode(found.mode()))?;
    }
    Ok(())
}

/// `mended` in `len` bytes, since a script may find the data after it by its offset.
fn of_length(mended: &str, len: usize) -> Option<String> {
    let Some((command, interpreter)) = mended.split_once(BEFORE_INTERPRETER) else {
        return (mended.len() <= len).then(|| format!("{mended:len$}"));
    };
    FORMS.iter().filter(|form| form.padding == Padding::Slashes).find_map(|form| {
        let interpreter = placeholder::shortened(interpreter, form.len)?;
        let room = len.checked_sub(BEFORE_INTERPRETER.len() + interpreter.len())?;
        let spaces = " ".repeat(room.checked_sub(command.len())?);
        Some(format!(
            "{command}{}{interpreter}",
            BEFORE_INTERPRETER.replace('#', &format!("#{spaces}"))
        ))
    })
}

/// The first word, and the rest.
fn split_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

fn mend(line: &str) -> Option<String> {
    let (mut interpreter, mut rest) = split_word(line.strip_prefix("#!")?);
    let splits = interpreter == "/usr/bin/env";
    if splits {
        (interpreter, rest) = split_word(rest.strip_prefix("-S").unwrap_or(rest));
    }
    let arguments = if rest.is_empty() { String::new() } else { format!(" {rest}") };
    if let Some(tool) = interpreter.strip_prefix(HOST_TOOLS) {
        return Some(match tool {
            "sh" | "bash" => format!("#!/bin/{tool}{arguments}"),
            "env" => format!("#!/usr/bin/env{arguments}"),
            _ if arguments.is_empty() => format!("#!/usr/bin/env {tool}"),
            _ => format!("#!/usr/bin/env -S {tool}{arguments}"),
        });
    }
    placeholder::at_start(interpreter.as_bytes()).filter(|_| !interpreter.contains(':'))?;
    let passed: String = match splits || rest.is_empty() {
        true => shlex::split(rest)?.iter().map(|word| quoted(word)).collect(),
        // The kernel passes all that follows the interpreter as one argument.
        false => quoted(rest),
    };
    // Perl and Ruby read their flags from after their names, also when one runs `perl SCRIPT`.
    let name = interpreter.rsplit('/').next()?;
    let (drop_flags, flags) = match name.contains("perl") || name.contains("ruby") {
        true if !rest.is_empty() => {
            (format!("i=${{i%{}}};", quoted(&arguments).trim_start()), &*arguments)
        }
        _ => Default::default(),
    };
    let command = starter(&drop_flags, &passed);
    (command.len() + BEFORE_INTERPRETER.len() <= KERNEL_LIMIT)
        .then(|| format!("{command}{BEFORE_INTERPRETER}{interpreter}{flags}"))
}

/// The line up to [`BEFORE_INTERPRETER`]. No root's path has a colon.
fn starter(drop_flags: &str, arguments: &str) -> String {
    format!(
        "#!/usr/bin/env -S /bin/sh -c 'read -r i<\"$0\";{drop_flags}exec \"${{i##*:}}\"{arguments} \"$0\" \"$@\""
    )
}

/// The interpreter of an installed script, if that is in a prefix and is given no options.
pub fn interpreter_of(script: &Path) -> Option<String> {
    let start = start_of(script).ok()?;
    let line = str::from_utf8(start.split(|&byte| byte == b'\n').next()?).ok()?;
    Some(line.strip_prefix(&starter("", ""))?.split_once(':')?.1.into())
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
