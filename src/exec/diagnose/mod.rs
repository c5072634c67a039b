//! From the log of a failed step to its first real error, with the cause and the fix.

mod checks;
mod download;
mod excerpt;
mod known;
mod shorten;
mod submodules;
mod unsearched;

use std::path::{Path, PathBuf};

use self::excerpt::Excerpt;
pub use self::{
    download::{BROKEN_PROXY, silent_download},
    known::advice,
    submodules::empty_submodules,
};
use crate::model::{Diagnostic, Name, Recipe};

/// What starts the line that opens each step in a log: `==> configure`.
pub const STEP_MARK: &str = "==> ";
/// Starts a script, on its first line, so that a command which fails without a word is named.
pub const NAME_FAILED_COMMAND: &str =
    r#"trap '[[ $- != *e* ]] || echo "stopped at line $LINENO: ${BASH_COMMAND:0:200}" >&2' ERR; "#;
const TAIL_LINES: usize = 3;
const MAX_ADVICE: usize = 2;

/// What a failed step left to look at.
pub struct FailedStep<'a> {
    pub recipe: &'a Recipe,
    pub log: &'a Path,
    pub build_dir: PathBuf,
    /// Each with its tree.
    pub dependencies: Vec<(&'a Name, PathBuf)>,
}

/// Why `step` failed, in under 60 lines.
pub fn failure(failed: &FailedStep<'_>, step: &str, status: u8) -> Diagnostic {
    let Recipe { name, version, .. } = failed.recipe;
    let error = Diagnostic::error(format!(
        "{name} {version} failed in its {step} step, with exit status {status}"
    ));
    with_next_steps(explain(error, failed, step), failed)
}

/// Ends the report of a failed package with where to look, and how to go on.
pub(super) fn with_next_steps(error: Diagnostic, failed: &FailedStep<'_>) -> Diagnostic {
    let name = &failed.recipe.name;
    error.note("log", failed.log.display().to_string()).help(format!(
        "`gpudist shell {name}` enters the build; `gpudist build` goes on after a fix"
    ))
}

/// Adds to `told` what the log shows of `step`.
pub(super) fn explain(mut told: Diagnostic, failed: &FailedStep<'_>, step: &str) -> Diagnostic {
    let FailedStep { recipe, log, build_dir, dependencies } = failed;
    let text = read(log);
    let all: Vec<_> = text.lines().collect();
    let opening = format!("{STEP_MARK}{step} ");
    let skipped = all.iter().rposition(|line| line.starts_with(&opening)).map_or(0, |at| at + 1);
    let lines = &all[skipped..];

    let excerpt = Excerpt::find(lines);
    let mut tail: Vec<_> =
        lines.iter().rev().filter(|line| !line.trim().is_empty()).copied().take(20).collect();
    let mut evidence = Vec::<&str>::new();
    if let Some(excerpt) = &excerpt {
        let place = format!("first error, at line {} of the log", skipped + excerpt.at + 1);
        told = told.note(&place, format!("\n{}", shorten::lines(&excerpt.lines)));
        if let Some(target) = excerpt.target {
            told = told.note("while making", shorten::line(target));
        }
        if let Some(command) = excerpt.command {
            told = told.note("command", shorten::command(command));
        }
        evidence.extend(&excerpt.lines);
        tail.truncate(if excerpt.is_certain { 0 } else { TAIL_LINES });
        tail.retain(|line| !excerpt.lines.contains(line));
    }
    tail.reverse();
    if !tail.is_empty() {
        told = told.note("the log ends with", format!("\n{}", shorten::lines(&tail)));
    }
    evidence.extend(&tail);

    let mut evidence = evidence.join("\n");
    let download = download::explain(lines, &evidence, recipe, build_dir);
    if download.is_none()
        && let Some(deeper) = checks::find(&evidence, build_dir)
    {
        told = told.note(&deeper.title, format!("\n{}", deeper.text));
        evidence = format!("{}\n{evidence}", deeper.text);
    }
    let particular = download.or_else(|| unsearched::explain(&evidence, dependencies));
    let general = particular.map_or_else(|| known::built_in(&evidence), |found| vec![found]);
    for advice in known::matching(&recipe.advice, lines).into_iter().chain(general).take(MAX_ADVICE)
    {
        if let Some(cause) = &advice.cause {
            told = told.note("cause", shorten::paragraph(cause));
        }
        told = told.note("fix", shorten::paragraph(&advice.fix));
    }
    told
}

/// A log without its colours. One that cannot be read is empty.
fn read(log: &Path) -> String {
    let bytes = std::fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let mut pieces = text.split("\x1b[");
    let mut plain = String::from(pieces.next().unwrap_or_default());
    plain.extend(pieces.map(|piece| {
        piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').get(1..).unwrap_or("")
    }));
    plain
}
