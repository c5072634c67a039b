//! What conda's files name, and a stack has by another name or path.

use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::Result;
use memchr::memmem;
use regex::bytes::{Captures, Regex};
use walkdir::WalkDir;

use super::runpath::elf::map_file;
use crate::model::{CONDA_PREFIX, placeholder};

/// Every machine has these in /bin.
const SHELLS: [&str; 2] = ["sh", "bash"];
/// Where the tools were that a package's makers built it with.
const MAKERS_TOOLS: &str = "/_build_env/bin/";

/// `tree` has its merged prefix, and a build sees it as `prefix`.
pub fn mend_files(tree: &Path, prefix: &str) -> Result<()> {
    let merged = tree.join(CONDA_PREFIX);
    let entries = WalkDir::new(tree).into_iter().filter_entry(|entry| entry.path() != merged);
    for entry in entries.collect::<Result<Vec<_>, _>>()? {
        if !entry.file_type().is_file() {
            continue;
        }
        let (path, permissions) = (entry.path(), fs_err::metadata(entry.path())?.permissions());
        let bytes = map_file(path)?;
        let is_program =
            permissions.mode() & 0o100 != 0 || path.with_file_name("").ends_with("bin");
        let text = if memchr::memchr(0, &bytes).is_some() {
            bytes.starts_with(b"\x7fELF").then(|| with_plain_tools_in_binary(&bytes)).flatten()
        } else if path.ends_with("etc/fonts/fonts.conf") {
            Some(without_own_font_cache(&bytes))
        } else {
            let script = is_program.then(|| with_interpreter(&bytes, &merged, prefix)).flatten();
            let text = with_plain_compilers(script.as_deref().unwrap_or(&bytes), tree).or(script);
            with_plain_tools(text.as_deref().unwrap_or(&bytes)).or(text)
        };
        if let Some(text) = text {
            // It may be a hard link to another.
            fs_err::remove_file(path)?;
            fs_err::write(path, text)?;
            fs_err::set_permissions(path, permissions)?;
        }
    }
    Ok(())
}

/// fontconfig would write its cache into the prefix, as root can. It then uses the user's.
fn without_own_font_cache(settings: &[u8]) -> Vec<u8> {
    let lines = settings.split_inclusive(|&byte| byte == b'\n');
    lines
        .filter(|line| !line.trim_ascii_start().starts_with(b"<cachedir>/"))
        .flatten()
        .copied()
        .collect()
}

/// A script whose interpreter is the host's gets that of the merged prefix, or else that on `PATH`.
fn with_interpreter(script: &[u8], merged: &Path, prefix: &str) -> Option<Vec<u8>> {
    let line = script.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let mut words = str::from_utf8(line).ok()?.split_whitespace().peekable();
    let uses_env = words.next_if(|word| word.ends_with("/env")).is_some();
    let old = words.next().filter(|word| !word.starts_with('-') && !word.contains('='))?;
    let program = old.rsplit('/').next()?;
    let arguments: String = words.map(|word| format!(" {word}")).collect();
    let is_merged = merged.join("bin").join(program).symlink_metadata().is_ok();
    let new = match old.contains(placeholder::FILLER) {
        true if is_merged || !old.ends_with(&format!("{CONDA_PREFIX}/bin/{program}")) => {
            return None;
        }
        _ if SHELLS.contains(&program) && uses_env => return None,
        _ if SHELLS.contains(&program) => format!("/bin/{program}"),
        _ if is_merged => format!("{prefix}/{CONDA_PREFIX}/bin/{program}"),
        _ if arguments.is_empty() => format!("/usr/bin/env {program}"),
        _ => format!("/usr/bin/env -S {program}"),
    };
    let new = new + &arguments;
    (new.as_bytes() != line).then(|| [b"#!", new.as_bytes(), &script[2 + line.len()..]].concat())
}

/// `x86_64-conda-linux-gnu-cc` becomes `cc`, unless `tree` has that program. So a wrapper such as
/// `mpicc` runs the stack's compiler, whatever that is, and in a build the one that is cached.
fn with_plain_compilers(text: &[u8], tree: &Path) -> Option<Vec<u8>> {
    static TOOL: LazyLock<Regex> = LazyLock::new(|| {
        let directory = r#"[/$][^\s"'`=:;,]*/"#;
        let tools = r"gcc-ar|gcc-nm|gcc-ranlib|gcc|g\+\+|cc|c\+\+|cpp|gfortran|ar|as|ld|nm|objcopy|objdump|ranlib|readelf|strip";
        let pattern = format!(
            r#"(?m-u)(^|[\s"'`=:;,(])({directory})?(\w+-conda(?:_cos\d)?-linux-gnu-({tools}))($|[^\w.+-])"#
        );
        Regex::new(&pattern).expect("the pattern is valid")
    });
    memmem::find(text, b"-linux-gnu-")?;
    let plain = |found: &Captures<'_>| {
        let own = PathBuf::from(format!("bin/{}", String::from_utf8_lossy(&found[3])));
        // A bare `/bin/` is appended to something.
        match tree.join(own).exists() || found.get(2).is_some_and(|dir| dir.as_bytes() == b"/bin/")
        {
            true => found[0].to_vec(),
            false => [&found[1], &found[4], &found[5]].concat(),
        }
    };
    // Two names may share the character between them.
    let new = TOOL.replace_all(&TOOL.replace_all(text, plain), plain).into_owned();
    (new != text).then_some(new)
}

/// A tool of the makers' machine, such as their `sed`, becomes the one on `PATH`.
fn with_plain_tools(text: &[u8]) -> Option<Vec<u8>> {
    static DIRECTORY: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = format!(r"(?-u)/(?:home|opt)/[\w./+-]*{MAKERS_TOOLS}(\w)");
        Regex::new(&pattern).expect("the pattern is valid")
    });
    memmem::find(text, MAKERS_TOOLS.as_bytes())?;
    Some(DIRECTORY.replace_all(text, b"$1").into_owned())
}

/// Likewise for each string that is no more than such a path, as flex has for `m4`.
fn with_plain_tools_in_binary(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut new = None;
    for found in memmem::find_iter(bytes, MAKERS_TOOLS) {
        let start = memchr::memrchr(0, &bytes[..found]).map_or(0, |nul| nul + 1);
        let (name, end) = (found + MAKERS_TOOLS.len(), found + memchr::memchr(0, &bytes[found..])?);
        let is_path = bytes[start] == b'/' && bytes[start..end].iter().all(u8::is_ascii_graphic);
        if is_path && !bytes[name..end].contains(&b'/') {
            // The rest stays, since another string may share its end.
            new.get_or_insert_with(|| bytes.to_vec()).copy_within(name..=end, start);
        }
    }
    new
}
