//! Whether every process was observed, and which variables they can have read.
//!
//! Compilers read the environment through `getenv`, which is logged. A shell reads all of it, and
//! uses what its script names. Any other program may use all of it.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
};

use super::log::LogRecord;
use crate::launcher::{
    arguments::{expand, is_nvcc},
    facts::variables::VariableUse,
};

/// Each may have a target before it and a version after it, as in `x86_64-linux-gnu-gcc-12`.
const COMPILER_STAGES: &str = "gcc g++ cc c++ cpp gfortran cc1 cc1plus f951 lto1 lto collect2 as \
    ld ld.bfd ld.gold ld.lld lld clang clang++ nvcc nvcc.real cicc cudafe++ ptxas fatbinary nvlink";
/// With these a script can reach a variable that it does not name after a `$`.
const INDIRECTIONS: &str = ". source eval set export declare typeset readonly compgen let [[ cd";

pub struct ProgramSummary {
    pub variables: VariableUse,
    /// Why the log is not all that the command depends on.
    pub obstacle: Option<String>,
}

/// `first` is the path by which the launcher ran the command.
pub fn summarize(records: &[LogRecord], first: &[u8]) -> ProgramSummary {
    let mut unmatched = HashMap::from([(first, 1)]);
    let (mut names, mut reads_all, mut obstacle) = (BTreeSet::new(), false, None);
    for record in records {
        match *record {
            LogRecord::Exec(path) => *unmatched.entry(path).or_default() += 1,
            LogRecord::ExecFailed(path) => *unmatched.entry(path).or_default() -= 1,
            LogRecord::Variable(name) if !names.contains(name) => _ = names.insert(name.to_vec()),
            LogRecord::Unseen(what) => obstacle = Some(format!("it {}", what.escape_ascii())),
            LogRecord::Started(words) => {
                let words: Vec<_> = words.split(|&byte| byte == 0).collect();
                let [given, program, arguments @ ..] = &words[..] else { continue };
                *unmatched.entry(given).or_default() -= 1;
                if asks_the_processor(program, arguments) {
                    obstacle = Some("it compiles for this machine's own processor".into());
                }
                match variables_of(program, arguments) {
                    Some(named) => names.extend(named),
                    None => reads_all = true,
                }
            }
            _ => {}
        }
    }
    if let Some((path, _)) = unmatched.iter().filter(|(_, count)| **count > 0).min() {
        obstacle = Some(format!("{} ran unobserved", OsStr::from_bytes(path).display()));
    }
    let variables = if reads_all { VariableUse::All } else { VariableUse::Named(names) };
    ProgramSummary { variables, obstacle }
}

/// `-march=native` and its kin read no file. nvcc and the shim only pass such flags on.
fn asks_the_processor(program: &[u8], arguments: &[&[u8]]) -> bool {
    if is_nvcc(OsStr::from_bytes(program)) || matches!(arguments, [_, b"__shim", ..]) {
        return false;
    }
    let is_native = |word: &[u8]| word.starts_with(b"-m") && word.ends_with(b"=native");
    arguments.iter().any(|word| match word {
        [b'@', ..] => {
            expand(&[OsStr::from_bytes(word).into()]).iter().any(|it| is_native(it.as_bytes()))
        }
        _ => is_native(word),
    })
}

/// What a process can have read without `getenv`. `None` for any variable.
fn variables_of(program: &[u8], arguments: &[&[u8]]) -> Option<Vec<Vec<u8>>> {
    let name = program.rsplit(|&byte| byte == b'/').next()?;
    let is_stage = |part: &[u8]| COMPILER_STAGES.split(' ').any(|stage| stage.as_bytes() == part);
    match (name, arguments) {
        (_, [_, b"__shim", ..]) => Some(Vec::new()),
        (b"sh" | b"dash" | b"bash", [_, b"-c", b"--", script, ..] | [_, b"-c", script, ..]) => {
            variables_in(script)
        }
        (b"sh" | b"dash" | b"bash", [_, file @ [b'/', ..], ..]) => {
            variables_in(&std::fs::read(OsStr::from_bytes(file)).ok()?)
        }
        _ => name.split(|&byte| byte == b'-').any(is_stage).then(Vec::new),
    }
}

fn variables_in(script: &[u8]) -> Option<Vec<Vec<u8>>> {
    let holds = |text: &str| memchr::memmem::find(script, text.as_bytes()).is_some();
    let mut words = script.split(|byte| byte.is_ascii_whitespace() || b";|&(){}`".contains(byte));
    let is_indirect = |word: &[u8]| INDIRECTIONS.split(' ').any(|it| it.as_bytes() == word);
    if holds("${!") || holds("((") || holds("$[") || words.any(is_indirect) {
        return None;
    }
    let after_dollars = script.split(|&byte| byte == b'$').skip(1).map(|rest| {
        let name = rest.iter().skip_while(|byte| b"{#".contains(byte));
        name.take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').copied().collect()
    });
    Some(after_dollars.chain(["PATH", "PWD", "HOME"].map(Vec::from)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_uses_the_variables_that_it_names_or_else_all() {
        let named =
            variables_in(br#"exec "${0%/*}/ld.bfd" ${RUN:+-rpath "$RUN_2"} ${#N}"#).unwrap();
        for name in ["RUN", "RUN_2", "N", "PATH"] {
            assert!(named.contains(&name.into()), "{name}");
        }
        for script in ["eval a=\\$$b", "a=${!b}", "a=$((B + 1))", "x;. ./more", "(set)>a"] {
            assert_eq!(variables_in(script.as_bytes()), None, "{script}");
        }
    }
}
