//! What steps run as `cc` or `nvcc`: a file whose first line names gpudist, and whose second is JSON.

use std::{
    ffi::OsString,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{Context, Result};
use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};

use crate::{
    model::{ContentDigest, Encoder},
    sys::{files, sandbox},
};

/// The first argument that makes this program such a shim.
pub const ENTRY: &str = "__format-1-shim";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ShimSettings {
    /// `None` takes it from the first argument.
    pub compiler: Option<String>,
    pub tmp: String,
    pub include_dirs: Vec<String>,
    pub compile_arguments: Vec<String>,
    pub link_arguments: Vec<String>,
    pub run_path_arguments: Vec<String>,
}

const TAKES_VALUE: &str = "-I -D -U -L -l -B -T -u -z -e -MF -MT -MQ -include -imacros -isystem \
    -iquote -idirafter -iprefix -iwithprefix -isysroot --sysroot -specs --param -dumpbase \
    -dumpbase-ext -dumpdir -aux-info -Xpreprocessor -Xassembler -Xclang -mllvm -target -J \
    -ccbin --compiler-bindir -arch --gpu-architecture -code --gpu-code -std --std -t --threads \
    -odir --output-directory --keep-dir -rdc --relocatable-device-code -cudart --cudart \
    --pre-include --include-path --system-include --define-macro --library --library-path \
    --dependency-output --dependency-target-name -maxrregcount --maxrregcount --default-stream \
    -diag-suppress --diag-suppress -gencode --generate-code";
const FORWARDS: &str = "-Xcompiler --compiler-options -Xlinker --linker-options -Xptxas \
    --ptxas-options -Xnvlink --nvlink-options -Xarchive --archive-options -Xcudafe -Xcicc -Xfatbin";
const STOPS_BEFORE_LINKING: &str = "-c -S --compile -fsyntax-only -dc --device-c -dw --device-w \
    -ptx --ptx -cubin --cubin -fatbin --fatbin -optix-ir --optix-ir -cuda --cuda";
const COMPILES_NOTHING: &str = "-E --preprocess -M -MM --generate-dependencies --version --help \
    -dumpversion -dumpfullversion -dumpmachine -dumpspecs -### --dryrun -dryrun";
const SOURCES: &str = "c i h s S sx cc cp cxx cpp CPP c++ C ii cppm hh hpp hxx cu ptx";
const FORTRAN_SOURCES: &str = "f for ftn fpp f77 f90 f95 f03 f08";

fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// What a command line asks of the compiler.
#[derive(Default)]
struct CompilerRequest {
    sources: Vec<PathBuf>,
    output: Option<PathBuf>,
    has_objects: bool,
    stops_before_linking: bool,
    compiles_nothing: bool,
}

impl CompilerRequest {
    fn parse(arguments: &[String]) -> Self {
        let (mut request, mut is_language_given) = (Self::default(), false);
        let mut rest = with_response_files(arguments, 0).into_iter();
        while let Some(word) = rest.next() {
            let ending = Path::new(&word).extension().unwrap_or_default().to_string_lossy();
            if word == "-" || !word.starts_with('-') {
                let is_fortran = is_among(&ending.to_ascii_lowercase(), FORTRAN_SOURCES);
                match is_language_given || is_among(&ending, SOURCES) || is_fortran {
                    true => request.sources.push(word.into()),
                    false => request.has_objects = true,
                }
            } else if is_among(&word, STOPS_BEFORE_LINKING) {
                request.stops_before_linking = true;
            } else if is_among(&word, COMPILES_NOTHING) || word.starts_with("-print-") {
                request.compiles_nothing = true;
            } else if is_among(&word, TAKES_VALUE) || is_among(&word, FORWARDS) {
                rest.next();
            } else if let Some(language) = value(&word, ["-x", "--x"], &mut rest) {
                is_language_given = language != "none";
            } else if !word.starts_with("-objtemp") && !word.starts_with("-opt") {
                let path = value(&word, ["--output-file", "-o"], &mut rest);
                request.output = path.map(PathBuf::from).or(request.output);
            }
        }
        request
    }

    fn does_work(&self) -> bool {
        let has_output = self.output.is_some() && !self.stops_before_linking;
        !self.compiles_nothing && (!self.sources.is_empty() || self.has_objects || has_output)
    }
}

/// The value of one of `options`, whether it is joined to `word` or follows it.
fn value(
    word: &str,
    options: [&str; 2],
    rest: &mut impl Iterator<Item = String>,
) -> Option<String> {
    match options.iter().find_map(|option| word.strip_prefix(option))? {
        "" => rest.next(),
        joined => Some(joined.strip_prefix('=').unwrap_or(joined).into()),
    }
}

fn with_response_files(arguments: &[String], depth: usize) -> Vec<String> {
    let read = |file: &str| {
        let file = Some(Path::new(file)).filter(|file| file.is_file() && depth < 16)?;
        Some(with_response_files(&shlex::split(&std::fs::read_to_string(file).ok()?)?, depth + 1))
    };
    let (mut expanded, mut rest) = (Vec::new(), arguments.iter().cloned());
    while let Some(word) = rest.next() {
        match value(&word, ["--options-file", "-optf"], &mut rest) {
            Some(files) => expanded.extend(files.split(',').filter_map(read).flatten()),
            None => expanded.extend(word.strip_prefix('@').and_then(read).unwrap_or(vec![word])),
        }
    }
    expanded
}

/// Its arguments are the shim's file, then those of the compiler.
pub fn main(arguments: &[OsString]) -> Result<ExitCode> {
    let (script, arguments) = arguments.split_first().context("a shim needs its file")?;
    let text = fs_err::read_to_string(script)?;
    let shim: ShimSettings = serde_json::from_str(text.lines().nth(1).unwrap_or_default())?;
    let mut given = shim.compiler.iter().map(OsString::from).chain(arguments.iter().cloned());
    let compiler = PathBuf::from(given.next().context("a launcher needs a compiler to run")?);
    let given: Vec<_> = given.collect();
    let words: Vec<String> = given.iter().map(|word| word.to_string_lossy().into()).collect();
    let request = CompilerRequest::parse(&words);
    let is_nvcc = compiler.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"nvcc"));
    let is_nvcc_at_work = is_nvcc && request.does_work();

    let mut command = Command::new(&compiler);
    command.args(if is_nvcc_at_work { without_threads(given) } else { given });
    let has = |options: &str| words.iter().any(|word| is_among(word, options));
    if has("-E -M -MM") || !request.sources.is_empty() {
        let is_named =
            |dir: &str| words.iter().any(|word| word.trim_end_matches('/').ends_with(dir));
        for dir in shim.include_dirs.iter().filter(|dir| !is_named(dir)) {
            command.arg("-isystem").arg(dir);
        }
        command.args(&shim.compile_arguments);
    }
    if request.does_work() && !request.stops_before_linking && !is_nvcc {
        command.args(&shim.link_arguments);
        if !has("-static -static-pie -r") {
            command.args(&shim.run_path_arguments);
        }
    }
    let failed = || format!("cannot run {}", compiler.display());
    match is_nvcc_at_work {
        true => run_nvcc(&mut command, &request, &shim.tmp).with_context(failed),
        false => Err(command.exec()).with_context(failed),
    }
}

fn without_threads(arguments: Vec<OsString>) -> Vec<OsString> {
    let (mut kept, mut rest) = (Vec::new(), arguments.into_iter().peekable());
    while let Some(argument) = rest.next() {
        let word = argument.to_string_lossy().into_owned();
        let is_joined = word.starts_with("--threads=")
            || word.starts_with("-t=")
            || word.strip_prefix("-t").is_some_and(|count| count.parse::<u32>().is_ok());
        if is_among(&word, "--threads -t") {
            rest.next_if(|count| !count.as_encoded_bytes().starts_with(b"-"));
        } else if !is_joined {
            kept.push(argument);
            kept.extend(rest.next_if(|_| is_among(&word, FORWARDS)));
        }
    }
    kept
}

/// nvcc writes its pid and its temporary files' names into objects, so both are fixed.
fn run_nvcc(command: &mut Command, request: &CompilerRequest, tmp: &str) -> Result<ExitCode> {
    let (mut name, dir) = (Encoder::new("nvcc directory"), std::env::current_dir()?);
    for path in request.output.iter().chain(&request.sources) {
        name.add(dir.join(path).as_os_str().as_encoded_bytes());
    }
    let tmp = PathBuf::from(format!("{tmp}/nvcc-{}", ContentDigest::from(name).short()));
    fs_err::create_dir_all(&tmp)?;
    let (user, group) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    // SAFETY: the file table stays shared, and this process has one thread.
    if unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER | UnshareFlags::NEWPID) }
        .is_ok()
    {
        // Where these fail, nvcc still runs, and the tree's digest judges the result.
        let _ = std::fs::write("/proc/self/setgroups", "deny");
        let _ = std::fs::write("/proc/self/uid_map", format!("1000 {user} 1"));
        let _ = std::fs::write("/proc/self/gid_map", format!("1000 {group} 1"));
    }
    let status = command.env("TMPDIR", &tmp).status()?;
    files::remove(&tmp)?;
    Ok(sandbox::exit_code(status).into())
}
