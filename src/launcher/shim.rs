//! What a build runs as `cc`, `c++` or `nvcc`.
//!
//! A shim is a file of two lines: a shebang that names gpudist, and a [`Shim`] in JSON. So it works
//! whatever a build does to its environment.

use std::{
    collections::HashSet,
    ffi::OsString,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitCode},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{
    arguments,
    compiler_call::CompilerCall,
    debug_flags::DebugFlags,
    gate,
    invocation::{Invocation, InvocationKind},
    launch,
    portable::Portability,
    protocol, reads,
    settings::LauncherSettings,
    short_search::ShortSearch,
};

/// The first argument that makes this program a shim.
pub const ENTRY: &str = "__shim";
/// They say how a build tool was run, which differs between equal builds, so no compiler sees them.
const BUILD_TOOL_VARIABLES: &str = "JOBS CMAKE_BUILD_PARALLEL_LEVEL MAKEFLAGS GNUMAKEFLAGS MFLAGS \
    MAKELEVEL MAKEOVERRIDES MAKE_TERMOUT MAKE_TERMERR SHLVL OLDPWD _ all_proxy http_proxy https_proxy \
    no_proxy";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shim {
    /// The path that the compiler knows itself by.
    pub compiler: String,
    /// Where it really is, if this shim has taken its place at that path.
    pub program: Option<String>,
    /// The build's directory, as the build sees it. It holds this program and its settings.
    pub dir: String,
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
    pub short_search: Option<ShortSearch>,
    pub portable: Portability,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub debug: Option<DebugFlags>,
}

impl Shim {
    pub fn script(&self) -> Result<String> {
        Ok(format!("#!{}/gpudist {ENTRY}\n{}\n", self.dir, serde_json::to_string(self)?))
    }

    fn read(script: &Path) -> Result<Self> {
        let text = fs_err::read_to_string(script)?;
        Ok(serde_json::from_str(text.split_once('\n').context("the shim is empty")?.1)?)
    }

    fn complete(&self, command: &mut Vec<OsString>, invocation: &Invocation) {
        let given = arguments::expand(command);
        let has = |wanted: &dyn Fn(&str) -> bool| {
            given.iter().any(|argument| argument.to_str().is_some_and(wanted))
        };
        let debugs = has(&|argument| argument.starts_with("-g") && !argument.starts_with("-gen"));
        let tells_linker = |flags: &[&str]| {
            let words = |list: &str| list.split(',').any(|word| flags.contains(&word));
            has(&|argument| argument.strip_prefix("-Wl,").map_or(flags.contains(&argument), words))
        };
        let is_partial = tells_linker(&["-r", "--relocatable"]);
        // Not the linker's own `-static`, which holds only for the libraries after it.
        let is_static = is_partial
            || tells_linker(&["--no-dynamic-linker"])
            || has(&|it| matches!(it, "-static" | "--static" | "-static-pie" | "--static-pie"));
        let preprocesses = has(&|argument| matches!(argument, "-E" | "-M" | "-MM"));
        let compiles = preprocesses || !invocation.sources.is_empty();
        // nvcc links through the C++ shim.
        let links =
            matches!(invocation.kind, InvocationKind::Link | InvocationKind::CompileAndLink)
                && !invocation.is_nvcc;
        // The compiler would move a directory that the build names to where we name it.
        let words = given.iter().filter_map(|argument| argument.to_str());
        let named: HashSet<_> =
            words.filter_map(|word| Some(word[word.find('/')?..].trim_end_matches('/'))).collect();
        let unnamed =
            self.include_dirs.iter().filter(|dir| compiles && !named.contains(dir.as_str()));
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
        if links && !is_partial {
            // First, so that a project can ask for another kind.
            command.insert(1, "-Wl,--build-id=sha1".into());
        }
    }
}

/// Its arguments are the shim's file, then those of the compiler.
pub fn main(arguments: &[OsString]) -> Result<ExitCode> {
    let (script, arguments) = arguments.split_first().context("a shim needs its file")?;
    let shim = Shim::read(Path::new(script))?;
    // SAFETY: this process has one thread.
    let reads_dir = unsafe {
        gate::remove_from_environment(&shim.dir, reads::FILE);
        reads::take_from_environment()
    };
    let mut command = [&[OsString::from(&shim.compiler)], arguments].concat();
    let invocation = Invocation::parse(&command);
    shim.portable.apply(&mut command, &invocation)?;
    if let Some(debug) = &shim.debug {
        debug.apply(&mut command, &invocation, &shim.dir)?;
    }
    shim.short_search.iter().try_for_each(|search| search.apply(&mut command))?;
    shim.complete(&mut command, &invocation);
    let program = shim.program.as_ref().unwrap_or(&shim.compiler);
    let has_grant = std::env::var_os(protocol::GRANTED_VARIABLE).is_some();
    if has_grant || invocation.kind == InvocationKind::Other && invocation.sources.is_empty() {
        let error = Command::new(program).arg0(&command[0]).args(&command[1..]).exec();
        return Err(error).with_context(|| format!("cannot run {}", shim.compiler));
    }

    for variable in BUILD_TOOL_VARIABLES.split(' ') {
        // SAFETY: this process has one thread.
        unsafe { std::env::remove_var(variable) };
    }
    if invocation.is_nvcc {
        command.splice(1.., arguments::without_threads(&command[1..]));
    }
    arguments::normalize(&mut command);
    let settings = LauncherSettings { reads_dir, ..LauncherSettings::read(shim.dir.as_ref())? };
    launch::run(&CompilerCall::new(&settings, program.into(), command, invocation)?)
}
