//! A command that ran before another had made its input, because the project does not order them.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use regex_lite::Regex;
use walkdir::{DirEntry, WalkDir};

use crate::model::Advice;

/// How compilers, linkers, make and the usual programs say that a file is absent or half written.
const UNREADY: &str = concat!(
    r"cannot find -l([\w.+-]+)",
    r#"|(?:No rule to make target|[Cc]an(?:not|'t) open \w+ file|No such file or directory:) ['"`]([\w./+-]+)"#,
    r"|([\w./+-]+)'?(?:: (?:No such file|not found|Text file busy|file too short|file not recognized|file truncated)| file not found)",
);

/// When the commands of a parallel step began to fail, as far as is known.
#[derive(Clone, Copy)]
pub enum ParallelFailure {
    /// The start of the first compile or link that failed.
    Compile(SystemTime),
    /// The start of the step, in which no compile failed.
    OtherCommand(SystemTime),
}

/// `dirs` are those that the build tool may have run in.
pub fn explain(evidence: &str, failure: ParallelFailure, dirs: &[PathBuf]) -> Option<Advice> {
    let evidence = evidence.replace(['‘', '’'], "'");
    let groups = Regex::new(UNREADY).expect("the pattern is a constant").captures(&evidence)?;
    let names = match groups.get(1) {
        Some(library) => ["a", "so"].map(|it| format!("lib{}.{it}", library.as_str())).into(),
        None => vec![groups.iter().skip(2).flatten().next()?.as_str().to_owned()],
    };
    let files = files_below(dirs);
    // Without a build tool, nothing ran in parallel.
    files.iter().find_map(|file| rule_start(file))?;
    let cause = names.iter().find_map(|name| {
        // An absolute path is the build's, which is another on the disk.
        let tail = match name.rsplit("../").next()?.trim_start_matches("./") {
            absolute if absolute.starts_with('/') => absolute.rsplit('/').next()?,
            relative => relative,
        };
        let mut found = files.iter().filter(|file| file.ends_with(tail)).peekable();
        let is_early = match failure {
            _ if found.peek().is_none() => files.iter().any(|file| has_rule_for(file, tail)),
            ParallelFailure::Compile(start) => found.all(|file| is_newer(file, start)),
            // Anywhere else, the file may have been there in time, and looked for in the wrong place.
            ParallelFailure::OtherCommand(start) => {
                dirs.iter().any(|dir| is_newer(&dir.join(tail), start))
            }
        };
        is_early.then(|| {
            format!(
                "a race in a parallel build: a command needed {tail} before the project had made it"
            )
        })
    })?;
    let fix =
        "set `parallel = false` in [build], or patch in the dependency that the project lacks";
    Some(Advice { pattern: UNREADY.into(), cause: Some(cause), fix: fix.into() })
}

fn files_below(dirs: &[PathBuf]) -> Vec<PathBuf> {
    let entries = dirs.iter().flat_map(|dir| WalkDir::new(dir).min_depth(1)).flatten();
    entries.filter(|entry| !entry.file_type().is_dir()).map(DirEntry::into_path).collect()
}

fn is_newer(file: &Path, than: SystemTime) -> bool {
    file.metadata().and_then(|file| file.modified()).is_ok_and(|modified| modified > than)
}

/// What stands before a rule's targets, if `file` is a build tool's.
fn rule_start(file: &Path) -> Option<&'static str> {
    match file.file_name()?.to_str()? {
        "build.ninja" => Some("build "),
        "GNUmakefile" | "Makefile" | "makefile" => Some(""),
        _ => None,
    }
}

/// Whether `file` is a build tool's, and names `output` as a target.
fn has_rule_for(file: &Path, output: &str) -> bool {
    let Some(start) = rule_start(file) else { return false };
    let text = fs::read(file).unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    let rules = text.lines().filter_map(|line| Some(line.strip_prefix(start)?.split_once(':')?.0));
    (rules.filter(|targets| !targets.starts_with(['\t', '#']) && !targets.contains('=')))
        .any(|targets| targets.split(' ').any(|target| Path::new(target).ends_with(output)))
}
