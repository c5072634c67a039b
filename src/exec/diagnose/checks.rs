//! Errors that a build tool keeps in a log of its own: failed configure checks, and the steps of
//! an ExternalProject.

use std::path::{Path, PathBuf};

use super::{
    condense::CondensedLog,
    excerpt::{Excerpt, first_error, is_error},
    log::read,
    shorten,
};
use crate::model::placeholder;

const MAX_LINES: usize = 6;

pub struct CheckLogExcerpt {
    pub title: String,
    pub text: String,
}

/// The error behind `evidence`, unless that shows a compiler's already.
pub fn find(evidence: &str, build_dir: &Path) -> Option<CheckLogExcerpt> {
    if let Some(found) = named_logs(evidence, build_dir).iter().find_map(|log| in_step_log(log)) {
        return Some(found);
    }
    if evidence.contains("configure: error:") {
        let project = build_dir.with_file_name("src");
        return [build_dir, &project].iter().find_map(|dir| {
            last_failed_check(&dir.join("config.log"), evidence, |line| {
                line.contains(": checking ")
            })
        });
    }
    let mut details =
        evidence.lines().map(str::trim_start).filter(|line| !line.starts_with("CMake Error"));
    let error = evidence.lines().find(|line| line.contains("CMake Error"))?;
    if !may_follow_a_check(error) || details.any(is_error) {
        return None;
    }
    let dir = build_dir.join("CMakeFiles");
    // CMake 3.26 replaced the second file with the first.
    last_failed_check(&dir.join("CMakeConfigureLog.yaml"), evidence, |line| {
        line.starts_with("    kind: ")
    })
    .or_else(|| {
        last_failed_check(&dir.join("CMakeError.log"), evidence, |line| {
            line.ends_with("following output:")
        })
    })
}

/// A project answers a failed check with `message`. A command such as `add_library` fails for reasons of its own.
fn may_follow_a_check(cmake_error: &str) -> bool {
    let command = cmake_error.trim_end().strip_suffix("):").and_then(|it| it.rsplit_once(" ("));
    command.is_none_or(|(_, command)| {
        let command = command.to_lowercase();
        ["message", "find_", "try_"].iter().any(|start| command.starts_with(start))
    })
}

/// The files of "See also …/x-build-*.log".
fn named_logs(evidence: &str, build_dir: &Path) -> Vec<PathBuf> {
    let canonical = format!("{}/build/", placeholder::BASE);
    let patterns = evidence.lines().filter_map(|line| line.trim().strip_suffix("-*.log"));
    let names = patterns.flat_map(|stem| [format!("{stem}-err.log"), format!("{stem}-out.log")]);
    names.map(|name| build_dir.join(name.strip_prefix(&canonical).unwrap_or(&name))).collect()
}

fn in_step_log(log: &Path) -> Option<CheckLogExcerpt> {
    let condensed = CondensedLog::read(log, None, |_| ());
    let lines = condensed.lines();
    let at = lines.iter().position(|line| is_error(line))?;
    Some(deeper(format!("in {}", log.display()), &lines, at))
}

/// The failed check whose variable `evidence` names, or else the last that was about the same thing.
/// Any other was allowed to fail.
fn last_failed_check(
    log: &Path,
    evidence: &str,
    starts_check: impl Fn(&str) -> bool,
) -> Option<CheckLogExcerpt> {
    let text = read(log);
    let lines: Vec<_> = text.lines().collect();
    let passed = |check: &[&str]| check.iter().any(|line| line.contains(": result: yes"));
    let checks = lines.chunk_by(|_, next| !starts_check(next)).filter(|check| !passed(check));
    let failed: Vec<_> = checks
        .filter(|check| !check.iter().any(|line| line.contains("CompilerId")))
        .filter_map(|check| {
            let indent =
                if log.extension().is_some_and(|it| it == "yaml") { "        " } else { "" };
            let check: Vec<_> =
                check.iter().map(|line| line.strip_prefix(indent).unwrap_or(line)).collect();
            let at = first_error(&check, 0..check.len()).filter(|&at| is_error(check[at]))?;
            (!check[at].contains("configure")).then_some((check, at))
        })
        .collect();
    let is_named = |check: &[&str]| {
        // Before 3.26, CMake names it only in "Performing C SOURCE FILE Test NAME failed with…".
        let in_title = check[0].split_once(" Test ").and_then(|(_, rest)| rest.split(' ').next());
        let listed = check.iter().filter_map(|line| line.trim().strip_prefix("variable: "));
        let mut names = listed.chain(in_title);
        names.any(|name| evidence.contains(name.trim_matches('"')))
    };
    let (check, at) = failed
        .iter()
        .rfind(|(check, _)| is_named(check))
        .or_else(|| failed.iter().rfind(|(check, _)| is_about(check, evidence)))?;
    Some(deeper(format!("that check, in {}", log.display()), check, *at))
}

/// Whether the check's title and the error share a subject, as "zlib.h" and "libz" do.
fn is_about(check: &[&str], evidence: &str) -> bool {
    let is_title = |line: &&&str| {
        ["variable: ", "- \"Looking", "- \"Performing"].iter().any(|it| line.trim().starts_with(it))
    };
    let wanted = subjects(evidence);
    let titles = check[..1].iter().chain(check.iter().filter(is_title));
    titles.flat_map(|title| subjects(title)).any(|subject| {
        let is_part = |a: &str, b: &str| b.len() >= 4 && a.contains(b);
        wanted.iter().any(|it| *it == subject || is_part(it, &subject) || is_part(&subject, it))
    })
}

fn subjects(text: &str) -> Vec<String> {
    const COMMON: &str = "a and are at be but c can check checking cmake cmakelists compile configure could \
        cxx determining error exists failed file find following for found function h has have header if in \
        include is it kind looking message missing need needed no not of or output performing rary required \
        source support supports test the this to try txt usability use v variable was whether with without";
    let text = text.to_lowercase().replace(" -l", " ");
    let words = text.split(|c: char| !c.is_ascii_alphabetic());
    let bare = words.map(|word| word.trim_start_matches("lib").trim_end_matches("lib"));
    bare.filter(|word| !word.is_empty() && !COMMON.split_whitespace().any(|it| it == *word))
        .map(String::from)
        .collect()
}

fn deeper(title: String, lines: &[&str], at: usize) -> CheckLogExcerpt {
    let shown = Excerpt::around(lines, at).lines;
    let error = shown.iter().position(|line| *line == lines[at]).unwrap_or(0);
    let shown = &shown[error.saturating_sub(1)..];
    CheckLogExcerpt { title, text: shorten::lines(&shown[..shown.len().min(MAX_LINES)]) }
}
