//! Response files, one spelling for a command, and nvcc's `--threads` wherever a project put it.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

/// Past this many, a response file names itself; the compiler will say so.
const MAX_RESPONSE_FILES: usize = 256;

/// nvcc's options whose value is meant for another program.
const FORWARDING: &[&str] = &[
    "-Xcompiler",
    "--compiler-options",
    "-Xlinker",
    "--linker-options",
    "-Xptxas",
    "--ptxas-options",
    "-Xnvlink",
    "--nvlink-options",
    "-Xarchive",
    "--archive-options",
    "-Xcudafe",
    "-Xcicc",
    "-Xfatbin",
];

/// Other options whose value is the next argument, but for those that an invocation is parsed for.
const TAKES_VALUE: &str = "-I -D -U -L -l -B -T -u -z -e -MF -MT -MQ -include -imacros -isystem \
    -iquote -idirafter -iprefix -iwithprefix -isysroot --sysroot -specs --param -dumpbase \
    -dumpbase-ext -dumpdir -aux-info -Xpreprocessor -Xassembler -Xclang -mllvm -target -J \
    -ccbin --compiler-bindir -arch --gpu-architecture -code --gpu-code -std --std -t --threads \
    -odir --output-directory --keep-dir -keep-dir -rdc --relocatable-device-code -cudart --cudart \
    --pre-include --include-path --system-include --define-macro --undefine-macro --library \
    --library-path --dependency-output --dependency-target-name -maxrregcount --maxrregcount \
    --default-stream -default-stream -diag-suppress --diag-suppress --machine --optimize --Werror";

pub(super) fn takes_value(option: &str) -> bool {
    FORWARDING.contains(&option) || TAKES_VALUE.split(' ').any(|it| it == option)
}

/// Spells alike what versions of CMake spell differently, so that an update recompiles nothing.
pub(super) fn normalize(command: &mut Vec<OsString>) {
    let is_nvcc = is_nvcc(&command[0]);
    // Where something else may name a standard too, the order decides.
    let may_name_standard = |word: &&OsString| {
        let word = word.to_string_lossy();
        let starts = ["@", "-ansi", "--ansi", "-optf", "--options-file"];
        starts.iter().any(|start| word.starts_with(start))
            || word.starts_with('-') && word.contains("-std=")
            || word.ends_with("-std")
    };
    let has_one_standard = command.iter().filter(may_name_standard).count() == 1;
    let mut rest = command.split_off(1).into_iter();
    while let Some(argument) = rest.next() {
        let text = argument.to_str().unwrap_or_default();
        if let Some(dir) = text.strip_prefix("-isystem=").filter(|_| is_nvcc) {
            command.extend(["-isystem".into(), dir.into()]);
        } else if text.starts_with("-std=") && has_one_standard {
            command.insert(1, argument);
        } else {
            let has_value = takes_value(text) || text.starts_with("-X") && !text.contains('=');
            command.push(argument);
            command.extend(rest.by_ref().take(has_value.into()));
        }
    }
}

pub(super) fn is_nvcc(compiler: &OsStr) -> bool {
    Path::new(compiler).file_name().is_some_and(|name| name.as_bytes().starts_with(b"nvcc"))
}

/// `arguments` with each readable response file replaced by its words.
pub fn expand(arguments: &[OsString]) -> Vec<OsString> {
    let mut pending: Vec<_> = arguments.iter().rev().cloned().collect();
    let mut expanded = Vec::with_capacity(pending.len());
    let mut opened = 0;
    while let Some(argument) = pending.pop() {
        let found =
            response_files(&argument, pending.last()).filter(|_| opened < MAX_RESPONSE_FILES);
        match found.and_then(|(files, span)| Some((read_words(&files)?, span))) {
            Some((words, span)) => {
                opened += 1;
                pending.truncate(pending.len() + 1 - span);
                pending.extend(words.into_iter().rev());
            }
            None => expanded.push(argument),
        }
    }
    expanded
}

/// The files that `argument` names, and how many arguments that takes.
fn response_files<'a>(
    argument: &'a OsStr,
    next: Option<&'a OsString>,
) -> Option<(Vec<&'a [u8]>, usize)> {
    let list = |files: &'a [u8]| files.split(|&byte| byte == b',').collect();
    match argument.as_bytes() {
        [b'@', file @ ..] => Some((vec![file], 1)),
        b"--options-file" | b"-optf" => Some((list(next?.as_bytes()), 2)),
        other => {
            let files = other.strip_prefix(b"--options-file=").or(other.strip_prefix(b"-optf="))?;
            Some((list(files), 1))
        }
    }
}

fn read_words(files: &[&[u8]]) -> Option<Vec<OsString>> {
    let mut words = Vec::new();
    for file in files {
        // Reading a pipe, such as `@/dev/fd/63`, would take its words from the compiler.
        let path = Some(Path::new(OsStr::from_bytes(file))).filter(|path| path.is_file())?;
        words.extend(split(&std::fs::read(path).ok()?));
    }
    Some(words)
}

/// Splits as GCC does: quotes group, and a backslash takes the next byte as it is.
fn split(text: &[u8]) -> Vec<OsString> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut quote = None;
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => word.get_or_insert_default().extend(bytes.next()),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => {
                quote = Some(byte);
                word.get_or_insert_default();
            }
            _ if quote.is_none() && byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    words.into_iter().chain(word).map(OsString::from_vec).collect()
}

/// nvcc's `arguments` without `--threads`. Response files are opened up only if one holds it.
pub fn without_threads(arguments: &[OsString]) -> Vec<OsString> {
    let kept = drop_threads(arguments);
    let expanded = expand(&kept);
    let expanded_kept = drop_threads(&expanded);
    if expanded_kept.len() < expanded.len() { expanded_kept } else { kept }
}

/// The value of `NVCC_APPEND_FLAGS` or `NVCC_PREPEND_FLAGS` without `--threads`.
pub(super) fn flags_without_threads(flags: &OsStr) -> OsString {
    let words = flags.as_bytes().split(|&byte| byte == b' ');
    let words: Vec<OsString> = words.map(|word| OsStr::from_bytes(word).into()).collect();
    drop_threads(&words).join(OsStr::new(" "))
}

fn drop_threads(arguments: &[OsString]) -> Vec<OsString> {
    let mut kept = Vec::with_capacity(arguments.len());
    let mut rest = arguments.iter().peekable();
    while let Some(argument) = rest.next() {
        let text = argument.to_str().unwrap_or_default();
        let is_count = |count: &str| count.parse::<u32>().is_ok();
        if matches!(text, "--threads" | "-t") {
            // An unset CMake variable leaves the option without its value.
            rest.next_if(|value| !value.as_bytes().starts_with(b"-"));
        } else if !(text.starts_with("--threads=")
            || text.starts_with("-t=")
            || text.strip_prefix("-t").is_some_and(is_count))
        {
            kept.push(argument.clone());
            kept.extend(rest.next_if(|_| FORWARDING.contains(&text)).cloned());
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(OsString::from).collect()
    }

    fn normal(line: &str) -> Vec<OsString> {
        let mut command = words(line);
        normalize(&mut command);
        command
    }

    #[test]
    fn two_versions_of_cmake_ask_for_the_same_compile() {
        assert_eq!(
            normal("nvcc -isystem=/a -O3 -Xcompiler=-fPIC -std=c++17 -c k.cu"),
            normal("nvcc -isystem /a -O3 -std=c++17 -Xcompiler=-fPIC -c k.cu"),
        );
    }

    #[test]
    fn a_command_keeps_its_meaning() {
        for line in [
            "gcc -isystem=/a -c a.c",
            "gcc -ansi -std=c11 -c a.c",
            "g++ @flags -std=c++11 -c a.cc",
            "g++ -c -std=c++20 a.cc -std=c++11",
            "nvcc -Xcompiler -std=c++14 a.cu",
            "nvcc --compiler-options -std=c++17 -c a.cu",
            "nvcc --std c++14 -std=c++17 -c a.cu",
        ] {
            assert_eq!(normal(line), words(line));
        }
    }

    #[test]
    fn every_spelling_of_threads_goes() {
        for threads in ["--threads ON", "--threads=0", "-t 4", "-t=0", "-t0", "--threads"] {
            let arguments = words(&format!("-O2 {threads} -c a.cu"));
            assert_eq!(without_threads(&arguments), words("-O2 -c a.cu"), "{threads}");
        }
        let others = words("-Xlinker -t -time times.csv -target-dir x -c a.cu");
        assert_eq!(without_threads(&others), others);
        assert_eq!(flags_without_threads("-O2 --threads 0 -g".as_ref()), "-O2 -g");
    }

    #[test]
    fn an_options_file_is_opened_only_if_it_holds_threads() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let arguments = words(&format!("--options-file {} -c a.cu", file.path().display()));
        std::fs::write(&file, "-Iinclude\r\n").unwrap();
        assert_eq!(without_threads(&arguments), arguments);
        std::fs::write(&file, "-Iinclude\r\n--threads 0\r\n").unwrap();
        assert_eq!(without_threads(&arguments), words("-Iinclude -c a.cu"));
    }

    #[test]
    fn a_missing_or_endless_response_file_is_left_to_the_compiler() {
        assert_eq!(expand(&words("@/no/such.rsp -c")), words("@/no/such.rsp -c"));
        let file = tempfile::NamedTempFile::new().unwrap();
        let itself = format!("@{}", file.path().display());
        std::fs::write(&file, &itself).unwrap();
        assert_eq!(expand(&words(&itself)), words(&itself));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn quoted_words_come_back(original in prop::collection::vec(r#"[a-cé '"\\\n]{0,6}"#, 0..6)) {
            let quote = |word: &String| format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\""));
            let text = original.iter().map(quote).collect::<Vec<_>>().join("\r\n");
            let original: Vec<OsString> = original.iter().map(OsString::from).collect();
            prop_assert_eq!(split(text.as_bytes()), original);
        }
    }
}
