//! Notes of which commands of a `dev` build read which of the build's own files.
//!
//! A project's rules may leave out an input, and the notes show where that mattered. A compiler's
//! launcher takes them from its facts, and `reads.c` takes them in every other program. A command is
//! what a build tool starts, with all its children.
//!
//! The log is a list of records, each appended in one write. A record's fields each end with a zero,
//! and an empty one ends it. The first is a letter and an id, the second may describe the command,
//! and the rest are paths.

use std::{collections::BTreeMap, env, io::Write, os::unix::ffi::OsStrExt, path::Path};

use anyhow::Result;

use super::{compiler_call::CompilerCall, facts::Facts, gate, settings::FileOrigin, wire};
use crate::model::{ContentDigest, Encoder};

/// `reads.c`, as build.rs compiled it.
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/reads.so"));
// Their names in the build's directory.
pub const FILE: &str = "reads.so";
pub const LOG: &str = "reads.log";
const VARIABLE: &str = "GPUDIST_READS";
/// What a step's first program finds in place of a command's id.
const NO_COMMAND: &str = "----------------";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NotedAccess {
    /// All that one run of a compiler read.
    Compile,
    Read,
    Write,
}

pub enum ReadNote<'a> {
    /// The notes that follow are of the step with this index.
    Step(usize),
    Command {
        /// The same each time that a build runs the command.
        id: &'a [u8],
        access: NotedAccess,
        /// A compiler's main file, or the first words of another command.
        text: &'a [u8],
        paths: Vec<&'a [u8]>,
    },
}

pub fn parse(log: &[u8]) -> Vec<ReadNote<'_>> {
    let mut fields = log.split(|&byte| byte == 0);
    let mut notes = Vec::new();
    while let Some(([kind, id @ ..], text)) = fields.next().zip(fields.next()) {
        let paths = fields.by_ref().take_while(|field| !field.is_empty()).collect();
        let command = |access| ReadNote::Command { id, access, text, paths };
        notes.push(match kind {
            b's' => ReadNote::Step(String::from_utf8_lossy(id).parse().unwrap_or(0)),
            b'c' => command(NotedAccess::Compile),
            b'w' => command(NotedAccess::Write),
            _ => command(NotedAccess::Read),
        });
    }
    notes
}

fn append(dir: &Path, record: &[u8]) -> Result<()> {
    let mut log = fs_err::File::options().create(true).append(true).open(dir.join(LOG))?;
    Ok(log.write_all(record)?)
}

/// `dir` is the build's directory on the disk.
pub fn note_step(dir: &Path, index: usize) -> Result<()> {
    append(dir, format!("s{index}\0step\0\0").as_bytes())
}

/// Has a step's programs take notes. The build sees its directory as `dir`, and with no link in
/// that as `real_dir`.
pub fn add_to(variables: &mut BTreeMap<String, String>, dir: &str, real_dir: &str) {
    variables.insert(VARIABLE.into(), format!("{NO_COMMAND}{real_dir}"));
    gate::preload_library(variables, format!("{dir}/{FILE}"));
}

/// The build's directory, if this process is to take notes. Its compiler takes none.
///
/// # Safety
///
/// The process has one thread.
pub(super) unsafe fn take_from_environment() -> Option<String> {
    let value = env::var(VARIABLE).ok()?;
    // SAFETY: the caller's promise.
    unsafe { env::remove_var(VARIABLE) };
    value.get(NO_COMMAND.len()..).map(Into::into)
}

pub(super) fn note_compile(call: &CompilerCall, facts: &Facts) -> Result<()> {
    let Some(dir) = &call.settings.reads_dir else { return Ok(()) };
    let mut id = Encoder::new("command");
    id.add(call.dir.as_os_str().as_bytes());
    // With other flags, or other objects to link, it still takes the place of the earlier command.
    match &call.invocation.output {
        Some(output) => _ = id.add(output.as_os_str().as_bytes()),
        None => call.command.iter().for_each(|word| _ = id.add(word.as_bytes())),
    }
    call.invocation.sources.iter().for_each(|source| _ = id.add(source.as_os_str().as_bytes()));
    let mut record = format!("c{:.16}\0", ContentDigest::from(id).to_string()).into_bytes();
    record.extend(call.file().as_os_str().as_bytes().iter().chain(&[0]));

    let own = ["src", "build"].map(|name| Path::new(dir).join(name));
    for (parent, names) in facts.of_origin(FileOrigin::Build).flat_map(|it| wire::pairs(&it.0)) {
        if own.iter().any(|top| Path::new(std::ffi::OsStr::from_bytes(parent)).starts_with(top)) {
            for (name, _) in wire::pairs(names).filter(|(_, state)| is_read_file(state)) {
                record.extend(
                    [parent.strip_suffix(b"/").unwrap_or(parent), b"/", name, b"\0"].concat(),
                );
            }
        }
    }
    record.push(0);
    append(dir.as_ref(), &record)
}

/// `state` is what `facts::files::describe` wrote.
fn is_read_file(state: &[u8]) -> bool {
    matches!(state, [1, b'f' | b'x', ..])
}
