//! What a compiler's command line asks for.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::arguments;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum InvocationKind {
    Compile,
    Link,
    CompileAndLink,
    /// `--version`, `-E` and the like.
    Other,
}

/// In the order of the memory that a compile usually takes. Assembly counts as C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Language {
    C,
    Fortran,
    Cxx,
    Cuda,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invocation {
    pub kind: InvocationKind,
    /// The heaviest among the sources.
    pub language: Option<Language>,
    /// As written; `-` is standard input.
    pub sources: Vec<PathBuf>,
    /// The other files that it names, such as objects and libraries.
    pub objects: Vec<PathBuf>,
    pub output: Option<PathBuf>,
    pub is_nvcc: bool,
    /// How many GPU archs nvcc compiles for, which it can do side by side. At least 1.
    pub archs: usize,
}

const STOPS_BEFORE_LINKING: &str = "-c -S --compile -fsyntax-only -dc --device-c -dw --device-w \
    -ptx --ptx -cubin --cubin -fatbin --fatbin -optix-ir --optix-ir -cuda --cuda";

const COMPILES_NOTHING: &str = "-E --preprocess -M -MM --generate-dependencies \
    --generate-nonsystem-dependencies --version --help \
    -dumpversion -dumpfullversion -dumpmachine -dumpspecs -### --dryrun -dryrun";

impl Invocation {
    /// `command[0]` is the compiler. Response files are read from the current directory.
    pub fn parse(command: &[OsString]) -> Self {
        let compiler = command.first().map_or(OsStr::new(""), OsString::as_os_str);
        let expanded = arguments::expand(command.get(1..).unwrap_or_default());
        let (mut sources, mut output, mut language) = (Vec::new(), None, None);
        let (mut forced, mut archs) = (None, BTreeSet::new());
        let (mut links, mut works, mut objects) = (true, true, Vec::new());
        let (mut forces_header, mut has_only_headers) = (false, true);

        let mut rest = expanded.iter();
        while let Some(argument) = rest.next() {
            let text = &*argument.to_string_lossy();
            let among = |options: &str| options.split(' ').any(|option| option == text);
            if text == "-" || !text.starts_with('-') {
                let is_stdin = (text == "-").then_some(Language::C);
                match forced.or(is_stdin).or_else(|| language_of_file(Path::new(argument))) {
                    Some(found) => {
                        language = language.max(Some(found));
                        let by_name = forced.is_none() && is_header(Path::new(argument));
                        has_only_headers &= forces_header || by_name;
                        sources.push(PathBuf::from(argument));
                    }
                    None => objects.push(PathBuf::from(argument)),
                }
            } else if among(STOPS_BEFORE_LINKING) {
                links = false;
            } else if among(COMPILES_NOTHING) || text.starts_with("-print-") {
                works = false;
            } else if arguments::takes_value(text) {
                rest.next();
            } else if let Some(code) = value(argument, &["-gencode", "--generate-code"], &mut rest)
            {
                archs.extend(code.to_string_lossy().split(',').next().map(String::from));
            } else if let Some(name) = value(argument, &["-x", "--x"], &mut rest) {
                forced = language_named(&name.to_string_lossy());
                forces_header = name.as_bytes().ends_with(b"-header");
            } else if !text.starts_with("-objtemp") && !text.starts_with("-opt") {
                let path = value(argument, &["--output-file", "-o"], &mut rest);
                output = path.map(PathBuf::from).or(output);
            }
        }

        let is_nvcc = arguments::is_nvcc(compiler);
        // nvcc's `-x` also holds for the files before it.
        if is_nvcc && language.is_some() {
            language = forced.or(language);
        }
        let has_objects = !objects.is_empty();
        // Headers are precompiled without `-c` too, unless something is there to link.
        links &= sources.is_empty() || !has_only_headers || has_objects;
        let kind = match (works, sources.is_empty(), links) {
            (true, false, false) => InvocationKind::Compile,
            (true, false, true) => InvocationKind::CompileAndLink,
            (true, true, true) if has_objects || output.is_some() => InvocationKind::Link,
            // A source under a name that we do not know still needs its grant.
            (true, true, false) if has_objects => InvocationKind::Compile,
            _ => InvocationKind::Other,
        };
        Self { kind, language, sources, objects, output, is_nvcc, archs: archs.len().max(1) }
    }

    /// Whether a configure step is asking the compiler a question.
    pub fn is_probe(&self, cwd: &Path) -> bool {
        let in_probe_directory = |path: &Path| {
            let parts: Vec<_> = path.iter().map(OsStr::as_bytes).collect();
            parts.windows(2).any(|pair| match pair {
                [b"CMakeFiles", name] => {
                    matches!(*name, b"CMakeTmp" | b"CMakeScratch") || name.starts_with(b"cmTC_")
                }
                [_, b"meson-private"] => true,
                [_, name] => name.starts_with(b"CompilerId") && !name.contains(&b'.'),
                _ => false,
            })
        };
        let is_conftest = |path: &Path| path.file_prefix().is_some_and(|name| name == "conftest");
        in_probe_directory(cwd)
            || (self.sources.iter().chain(&self.output))
                .any(|path| is_conftest(path) || in_probe_directory(path))
    }
}

/// The value of one of `options`, whether it is joined to `argument` or follows it.
fn value<'a>(
    argument: &'a OsStr,
    options: &[&str],
    rest: &mut impl Iterator<Item = &'a OsString>,
) -> Option<&'a OsStr> {
    match options.iter().find_map(|option| argument.as_bytes().strip_prefix(option.as_bytes()))? {
        [] => rest.next().map(OsString::as_os_str),
        [b'=', joined @ ..] | joined => Some(OsStr::from_bytes(joined)),
    }
}

fn is_header(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ["h", "hh", "hpp", "hxx"].iter().any(|it| ending == *it))
}

fn language_of_file(path: &Path) -> Option<Language> {
    Some(match path.extension()?.to_str()? {
        "c" | "i" | "h" | "s" | "S" | "sx" => Language::C,
        "cc" | "cp" | "cxx" | "cpp" | "CPP" | "c++" | "C" | "ii" | "cppm" | "hh" | "hpp"
        | "hxx" => Language::Cxx,
        "cu" | "ptx" => Language::Cuda,
        other => match other.to_ascii_lowercase().as_str() {
            "f" | "for" | "ftn" | "fpp" | "f77" | "f90" | "f95" | "f03" | "f08" => {
                Language::Fortran
            }
            _ => return None,
        },
    })
}

fn language_named(name: &str) -> Option<Language> {
    match name {
        "none" => None,
        "cu" | "cuda" => Some(Language::Cuda),
        _ if name.contains("c++") => Some(Language::Cxx),
        _ if name.starts_with('f') => Some(Language::Fortran),
        _ => Some(Language::C),
    }
}

#[cfg(test)]
mod tests {
    use super::{InvocationKind::*, Language::*, *};

    fn parse(line: &str) -> Invocation {
        Invocation::parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn kinds_sources_and_outputs() {
        for (line, kind, language, sources, output) in [
            ("cc -MD -MT a.c -MF a.d -o a.o -c a.c", Compile, Some(C), "a.c", "a.o"),
            ("c++ -include pch.h -c -oa.o a.cc", Compile, Some(Cxx), "a.cc", "a.o"),
            ("cc a.c b.cpp c.o -o app", CompileAndLink, Some(Cxx), "a.c b.cpp", "app"),
            ("cc -x c++ - -x none b.o -lm", CompileAndLink, Some(Cxx), "-", ""),
            ("gfortran -J mod -c a.F90", Compile, Some(Fortran), "a.F90", ""),
            ("c++ -shared a.o -Xlinker -E -o liba.so", Link, None, "", "liba.so"),
            ("nvcc -Xcompiler -E -odir d -x cu -c a.cpp", Compile, Some(Cuda), "a.cpp", ""),
            ("nvcc -dc a.cpp --x=cu --output-file=a.o", Compile, Some(Cuda), "a.cpp", "a.o"),
            ("nvcc --compiler-options -std=c++17 --compile a.cu", Compile, Some(Cuda), "a.cu", ""),
            (
                "nvcc --dependency-output d.c -c a.cu --output-file a.o",
                Compile,
                Some(Cuda),
                "a.cu",
                "a.o",
            ),
            ("nvcc -dlink a.o -o link.o", Link, None, "", "link.o"),
            ("cc -E a.c", Other, Some(C), "a.c", ""),
            ("cc -print-file-name=libc.so", Other, None, "", ""),
            ("cc -v", Other, None, "", ""),
        ] {
            let found = parse(line);
            let sources: Vec<_> = sources.split_whitespace().map(PathBuf::from).collect();
            assert_eq!(
                (found.kind, found.language, found.sources, found.output.unwrap_or_default()),
                (kind, language, sources, output.into()),
                "{line}"
            );
        }
    }

    #[test]
    fn archs_are_counted_once_each() {
        let found = parse(
            "/cuda/bin/nvcc --generate-code=arch=compute_80,code=[sm_80] -c a.cu \
             -gencode arch=compute_90,code=sm_90 -gencode=arch=compute_90,code=compute_90",
        );
        assert_eq!((found.is_nvcc, found.archs), (true, 2));
    }

    #[test]
    fn response_files_are_read() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "-c 'my file.c' -o a.o").unwrap();
        let found = parse(&format!("cc @{}", file.path().display()));
        assert_eq!((found.kind, found.sources), (Compile, vec!["my file.c".into()]));
    }

    #[test]
    fn probes_are_told_from_real_files() {
        for (cwd, line, is_probe) in [
            ("/b/CMakeFiles/CMakeScratch/TryCompile-x", "cc a.o -o cmTC_1", true),
            ("/b/CMakeFiles/CMakeTmp", "cc -c src.c", true),
            ("/b/CMakeFiles/3.28.3/CompilerIdC", "cc CMakeCCompilerId.c", true),
            ("/b/try", "cc -c /s/check.c -o CMakeFiles/cmTC_1.dir/check.c.o", true),
            ("/b", "cc -c conftest.c", true),
            ("/b", "cc -c /s/a.c -o CMakeFiles/a.dir/a.c.o", false),
            ("/b", "c++ -c /s/llvm/CompilerIdentity.cpp", false),
            ("/b", "cc -c /s/conftest_parser.c", false),
        ] {
            assert_eq!(parse(line).is_probe(Path::new(cwd)), is_probe, "{cwd}: {line}");
        }
    }
}
