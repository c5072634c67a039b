//! The gate, at which a build's commands wait for a grant: `gate.c`, and what it says.
//!
//! It is a preloaded library, so it holds whichever build tool runs, however that was found, with
//! or without a sandbox, and no command line or generated file changes. It sends one line, a
//! [`CommandRequest`], and lets the command start on any answer but `Cancelled`, or on none.

use std::{collections::BTreeMap, env};

/// `gate.c`, as build.rs compiled it.
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/gate.so"));
/// Its name in the build's directory.
pub const FILE: &str = "gate.so";
const VARIABLE: &str = "GPUDIST_GATE";
const PRELOAD: &str = "LD_PRELOAD";

/// What a program is to its build. The letters are those of `gate.c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum CommandRole {
    Step = b's',
    /// A step whose own commands ask too.
    ScriptStep = b'S',
    /// A child of make, ninja or their like.
    ToolCommand = b't',
    /// What a spec's script runs in the foreground.
    ScriptCommand = b'f',
    /// What any shell runs with `&`.
    BackgroundCommand = b'b',
}

#[derive(Debug, PartialEq, Eq)]
pub struct CommandRequest {
    pub role: CommandRole,
    /// The start of the command, in printable ASCII.
    pub text: String,
}

impl CommandRequest {
    pub fn parse(line: &str) -> Option<Self> {
        use CommandRole::*;
        let roles = [Step, ScriptStep, ToolCommand, ScriptCommand, BackgroundCommand];
        roles.into_iter().find_map(|role| {
            Some(Self { role, text: line.strip_prefix(char::from(role as u8))?.into() })
        })
    }
}

/// Puts the gate in a step's `variables`. `dir` is the build's directory, as the build sees it.
pub fn add_to(variables: &mut BTreeMap<String, String>, role: CommandRole, dir: &str) {
    variables.insert(VARIABLE.into(), format!("{}{dir}", char::from(role as u8)));
}

/// Has a command load the library. Until [`add_to`] gives it a role, it holds nothing back.
pub fn preload(variables: &mut BTreeMap<String, String>, dir: &str) {
    preload_library(variables, format!("{dir}/{FILE}"));
}

pub(super) fn preload_library(variables: &mut BTreeMap<String, String>, library: String) {
    (variables.entry(PRELOAD.into()))
        .and_modify(|others| *others = format!("{library}:{others}"))
        .or_insert(library);
}

/// Takes the gate out of this process's environment, with the `other` library that builds preload. A
/// compiler's children run on its grant, and the compile cache must not tell one kind of build from another.
///
/// # Safety
///
/// The process has one thread.
pub(super) unsafe fn remove_from_environment(dir: &str, other: &str) {
    let ours = [FILE, other].map(|file| format!("{dir}/{file}"));
    let preloaded = env::var(PRELOAD).unwrap_or_default();
    let (gates, others): (Vec<_>, Vec<_>) =
        preloaded.split([':', ' ']).partition(|entry| ours.iter().any(|library| library == entry));
    // SAFETY: the caller's promise.
    unsafe {
        env::remove_var(VARIABLE);
        match (gates.is_empty(), others.is_empty()) {
            (true, _) => {}
            (false, true) => env::remove_var(PRELOAD),
            (false, false) => env::set_var(PRELOAD, others.join(":")),
        }
    }
}
