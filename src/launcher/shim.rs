//! What a build runs as `cc`, `c++` or `nvcc`.
//!
//! A shim is a file of two lines: a shebang that names gpudist, and a [`Shim`] in JSON. So it works
//! whatever a build does to its environment.

use std::{
    ffi::OsString,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitCode},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{
    cache::CacheSettings,
    compiler, granted,
    invocation::{Invocation, InvocationKind},
    portable::Portability,
    protocol,
};

/// The first argument that makes this program a shim.
pub const ENTRY: &str = "__shim";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shim {
    /// `None` takes it from the first argument, as CMake calls a launcher.
    pub compiler: Option<String>,
    /// This program, as the build sees it.
    pub gpudist: String,
    pub tmp: String,
    /// Searched after those that the build names.
    pub include_dirs: Vec<String>,
    /// Appended to every command that reads source.
    pub compile_arguments: Vec<String>,
    /// Appended to those that also write debug information.
    pub debug_arguments: Vec<String>,
    /// Appended to every link.
    pub link_arguments: Vec<String>,
    /// Appended to every link whose result loads libraries.
    pub run_path_arguments: Vec<String>,
    pub portable: Portability,
    /// The grant server's socket. There is none in `gpudist shell`.
    pub grants: Option<String>,
    pub cache: Option<CacheSettings>,
}

impl Shim {
    pub fn script(&self) -> Result<String> {
        Ok(format!("#!{} {ENTRY}\n{}\n", self.gpudist, serde_json::to_string(self)?))
    }

    fn read(script: &Path) -> Result<Self> {
        let text = fs_err::read_to_string(script)?;
        Ok(serde_json::from_str(text.split_once('\n').context("the shim is empty")?.1)?)
    }

    fn complete(&self, command: &mut Vec<OsString>, invocation: &Invocation) {
        let has = |wanted: &dyn Fn(&str) -> bool| {
            command.iter().any(|argument| argument.to_str().is_some_and(wanted))
        };
        let debugs = has(&|argument| argument.starts_with("-g") && !argument.starts_with("-gen"));
        let is_static = has(&|argument| matches!(argument, "-static" | "-static-pie" | "-r"));
        let preprocesses = has(&|argument| matches!(argument, "-E" | "-M" | "-MM"));
        let compiles = preprocesses || !invocation.sources.is_empty();
        // nvcc links through the C++ shim.
        let links =
            matches!(invocation.kind, InvocationKind::Link | InvocationKind::CompileAndLink)
                && !invocation.is_nvcc;
        // The compiler would move a directory that the build names to where we name it.
        let is_named = |dir: &str| has(&|argument| argument.trim_end_matches('/').ends_with(dir));
        let unnamed = self.include_dirs.iter().filter(|dir| compiles && !is_named(dir));
        let includes: Vec<_> = unnamed.flat_map(|dir| ["-isystem".into(), dir.clone()]).collect();
        for (wanted, arguments) in [
            (compiles, &includes),
            (compiles, &self.compile_arguments),
            (compiles && debugs, &self.debug_arguments),
            (links, &self.link_arguments),
            (links && !is_static, &self.run_path_arguments),
        ] {
            if wanted {
                command.extend(arguments.iter().map(OsString::from));
            }
        }
    }
}

/// Its arguments are the shim's file, then those of the compiler.
pub fn main(arguments: &[OsString]) -> Result<ExitCode> {
    let (script, arguments) = arguments.split_first().context("a shim needs its file")?;
    let shim = Shim::read(Path::new(script))?;
    let mut command: Vec<OsString> =
        shim.compiler.iter().map(OsString::from).chain(arguments.iter().cloned()).collect();
    anyhow::ensure!(!command.is_empty(), "a launcher needs a compiler to run");
    let invocation = Invocation::parse(&command);
    shim.portable.apply(&mut command, &invocation)?;
    shim.complete(&mut command, &invocation);
    let has_grant = std::env::var_os(protocol::GRANTED_VARIABLE).is_some();
    if has_grant || invocation.kind == InvocationKind::Other {
        let error = Command::new(&command[0]).args(&command[1..]).exec();
        return Err(error).with_context(|| format!("cannot run {}", command[0].display()));
    }

    let dir = std::env::current_dir()?;
    let nvcc_tmp = invocation.is_nvcc.then(|| compiler::tmp_for(&shim.tmp, &dir, &invocation));
    for (variable, value) in
        [(protocol::SOCKET_VARIABLE, &shim.grants), (compiler::NVCC_TMP, &nvcc_tmp)]
    {
        if let Some(value) = value {
            // SAFETY: this process has one thread.
            unsafe { std::env::set_var(variable, value) };
        }
    }
    if let Some(cache) = &shim.cache
        && invocation.kind == InvocationKind::Compile
        && !invocation.is_probe(&dir)
        && let Some(code) = cache.compile(&shim, &command, &invocation)?
    {
        return Ok(code);
    }
    Ok(granted::run(&command))
}
