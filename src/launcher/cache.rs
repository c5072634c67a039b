//! One compile through ccache, which by its defaults would return stale objects.
//!
//! - It preprocesses CUDA for the host only. So it runs in depend mode, where every file that the
//!   compiler read counts, and `-MD` makes the compiler name them all.
//! - It knows a compiler by its driver alone. So it is told the toolchain's whole tree.
//! - It cannot see a new header that would be found first. So the names of all headers in the source
//!   and in the dependencies in use count too, and a hit is checked against generated ones.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{
    arguments, granted,
    invocation::{Invocation, Language},
    shadow,
    shim::Shim,
};
use crate::{
    model::{ByteSize, ContentDigest, Encoder},
    sys::sandbox::exit_code,
};

/// The first argument with which ccache calls this program on a miss. Before 4.10 it looks up
/// each such word as a program, unless that is an absolute path.
pub const ENTRY: &str = "/__miss";
/// A file that a miss creates.
const MISS_MARKER: &str = "GPUDIST_MISS";
/// Well under what Linux lets a command line and its environment hold.
const LONGEST_COMMAND: usize = 1 << 20;
/// Variables that change what a compiler does, and that ccache does not hash.
const COMPILER_VARIABLES: [&str; 3] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CacheSettings {
    pub ccache: String,
    pub dir: String,
    pub max_size: ByteSize,
    /// Covers every stage of the compiler, and the names of the source's headers.
    pub identity: ContentDigest,
    /// For each dependency, by its prefix, the digest of its headers' names.
    pub headers: BTreeMap<String, ContentDigest>,
    /// Where a build may generate headers.
    pub writable: Vec<String>,
    /// Whether someone may be editing the source during the build.
    pub live_source: bool,
    /// A file that grows by one byte for each hit.
    pub hits: String,
}

impl CacheSettings {
    /// `None` if this command cannot be cached safely.
    pub(super) fn compile(
        &self,
        shim: &Shim,
        command: &[OsString],
        invocation: &Invocation,
    ) -> Result<Option<ExitCode>> {
        // gfortran writes no depfile unless it preprocesses, and ccache knows nothing of modules.
        if invocation.language == Some(Language::Fortran) {
            return Ok(None);
        }
        // What response files hold must be normalised and searched like the rest.
        let mut rest = arguments::expand(&command[1..]);
        if invocation.is_nvcc {
            rest = arguments::without_threads(&rest);
        }
        let text =
            command[..1].iter().chain(&rest).map(|argument| argument.to_str().map(String::from));
        let Some(mut command) = text.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let fits = command.iter().map(String::len).sum::<usize>() < LONGEST_COMMAND;
        if !fits || invocation.sources.len() != 1 || has_assembler_include(&invocation.sources[0]) {
            return Ok(None);
        }
        normalize(&mut command);
        let scratch = format!("{}/compile-{}", shim.tmp, std::process::id());
        let (marker, own_depfile) = (format!("{scratch}.miss"), format!("{scratch}.d"));
        let depfile = demand_depfile(&mut command, invocation, &own_depfile);

        let mut ccache = self.ccache_for(shim, &command, invocation);
        ccache.env(MISS_MARKER, &marker);
        let cannot_run = || format!("cannot run {}", self.ccache);
        let mut status = ccache.status().with_context(cannot_run)?;
        let hit = std::fs::remove_file(&marker).is_err() && status.success();
        if hit && shadow::suspected(&command, &invocation.sources[0], &depfile, &self.writable) {
            status = ccache.env("CCACHE_RECACHE", "1").status().with_context(cannot_run)?;
            let _ = std::fs::remove_file(&marker);
        } else if hit {
            fs_err::OpenOptions::new()
                .create(true)
                .append(true)
                .open(&self.hits)?
                .write_all(b".")?;
        }
        let _ = std::fs::remove_file(own_depfile);
        Ok(Some(exit_code(status).into()))
    }

    fn ccache_for(&self, shim: &Shim, command: &[String], invocation: &Invocation) -> Command {
        let mut identity = Encoder::new("compile");
        identity.add(self.identity.0);
        let searched = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"].iter();
        let variables: Vec<_> = searched
            .chain(&COMPILER_VARIABLES)
            .map(|variable| std::env::var(variable).unwrap_or_default())
            .collect();
        let everything = [command, &variables].concat().join("\0");
        for (prefix, names) in &self.headers {
            if everything.contains(prefix) {
                identity.add(names.0);
            }
        }
        variables.iter().for_each(|value| _ = identity.add(value));
        // A build's time is constant, and the files that it has just unpacked are whole.
        let sloppiness = match self.live_source {
            true => "time_macros",
            false => "time_macros,include_file_ctime,include_file_mtime",
        };
        let mut ccache = Command::new(&self.ccache);
        ccache.args(command).envs([
            ("CCACHE_CONFIGPATH", "/dev/null"),
            ("CCACHE_DIR", &self.dir),
            ("CCACHE_TEMPDIR", &shim.tmp),
            ("CCACHE_MAXSIZE", &format!("{}Ki", (self.max_size.0 >> 10).max(1))),
            ("CCACHE_DEPEND", "1"),
            // It takes a file as unchanged by its inode and times, and we fix the mtime.
            ("CCACHE_NOINODECACHE", "1"),
            ("CCACHE_SLOPPINESS", sloppiness),
            ("CCACHE_COMPILERCHECK", &format!("string:{}", ContentDigest::from(identity))),
            ("CCACHE_PREFIX", &format!("{} {ENTRY}", shim.gpudist)),
        ]);
        if invocation.is_nvcc {
            ccache.env("CCACHE_COMPILERTYPE", "nvcc");
        }
        ccache
    }
}

/// No depfile lists what the assembler reads, and ccache looks only for `.incbin`.
fn has_assembler_include(source: &Path) -> bool {
    // Reading `/dev/stdin` would take the source from the compiler.
    let text = source.is_file().then(|| std::fs::read(source).ok()).flatten().unwrap_or_default();
    let is_directive = |at: usize| {
        let rest = text[at + ".include".len()..].trim_ascii_start();
        rest.starts_with(b"\"") || rest.starts_with(b"\\\"")
    };
    memchr::memmem::find_iter(&text, ".include").any(is_directive)
}

/// What ccache runs when it has no result.
pub fn miss_main(command: &[OsString]) -> Result<ExitCode> {
    if let Some(marker) = std::env::var_os(MISS_MARKER) {
        fs_err::File::create(PathBuf::from(marker))?;
    }
    anyhow::ensure!(!command.is_empty(), "no compiler was named");
    Ok(granted::run(command))
}

/// Spells alike what versions of CMake spell differently, and has depfiles list system headers too.
fn normalize(command: &mut Vec<String>) {
    let mut arguments = std::mem::take(command).into_iter();
    command.extend(arguments.next());
    let mut standards = Vec::new();
    while let Some(argument) = arguments.next() {
        let is_nvcc = command[0].ends_with("nvcc");
        match argument.as_str() {
            // The next argument is another program's.
            forwards if forwards.starts_with("-X") && !forwards.contains('=') => {
                command.extend([argument].into_iter().chain(arguments.next()));
            }
            standard if standard.starts_with("-std=") => standards.push(argument),
            "-MMD" => command.push("-MD".into()),
            _ => match (argument.strip_prefix("-isystem="), argument.strip_prefix("-Wp,-MMD,")) {
                (Some(dir), _) if is_nvcc => command.extend(["-isystem".into(), dir.into()]),
                (_, Some(file)) => command.push(format!("-Wp,-MD,{file}")),
                _ => command.push(argument),
            },
        }
    }
    command.splice(1..1, standards);
}

/// Has the compiler list all that it reads, in `own` unless the build asks for that itself.
fn demand_depfile(command: &mut Vec<String>, invocation: &Invocation, own: &str) -> PathBuf {
    if let Some(file) = command.iter().find_map(|argument| argument.strip_prefix("-Wp,-MD,")) {
        return file.into();
    }
    let named = command.iter().rposition(|argument| argument.starts_with("-MF")).and_then(|at| {
        Some(&command[at][3..])
            .filter(|joined| !joined.is_empty())
            .or(command.get(at + 1).map(|s| &**s))
    });
    let named = named.map(PathBuf::from);
    if command.iter().any(|argument| argument == "-MD") {
        let source = invocation.sources[0].file_name().map(Path::new);
        let beside = invocation.output.as_deref().or(source).unwrap_or(Path::new(own));
        return named.unwrap_or_else(|| beside.with_extension("d"));
    }
    command.extend(["-MD", "-MF", own].map(String::from));
    own.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normal(command: &str) -> String {
        let mut command = command.split(' ').map(String::from).collect();
        normalize(&mut command);
        command.join(" ")
    }

    #[test]
    fn two_versions_of_cmake_ask_for_the_same_compile() {
        assert_eq!(
            normal("nvcc -isystem=/a -O3 -Xcompiler=-fPIC -std=c++17 -c k.cu"),
            normal("nvcc -isystem /a -O3 -std=c++17 -Xcompiler=-fPIC -c k.cu"),
        );
    }

    #[test]
    fn the_meaning_stays() {
        assert_eq!(normal("gcc -isystem=/a -c a.c"), "gcc -isystem=/a -c a.c");
        assert_eq!(normal("nvcc -Xcompiler -std=c++14 a.cu"), "nvcc -Xcompiler -std=c++14 a.cu");
        assert_eq!(
            normal("g++ -c -std=c++20 a.cc -std=c++11"),
            "g++ -std=c++20 -std=c++11 -c a.cc"
        );
    }
}
