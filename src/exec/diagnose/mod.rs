//! From the log of a failed step to its first real error, with the cause and the fix.

mod checks;
mod condense;
mod download;
mod excerpt;
mod known;
mod log;
mod race;
mod shorten;
mod submodules;
mod unnoticed;
mod unsearched;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use self::{condense::CondensedLog, excerpt::Excerpt, known::AdviceSearch};
pub use self::{
    download::BROKEN_PROXY,
    known::{advice, advised_lines},
    log::end_of,
    race::ParallelFailure,
    submodules::empty_submodules,
    unnoticed::tried_downloads,
};
use crate::model::{Diagnostic, Name, Recipe};

/// What starts the line that opens each step in a log: `==> configure`.
pub const STEP_MARK: &str = "==> ";
/// Starts a script, on its first line, so that a command which fails without a word is named.
pub const NAME_FAILED_COMMAND: &str = r#"trap 'case $- in *e*) echo "stopped at line $LINENO: ${PIPESTATUS[1]+... | }${BASH_COMMAND:0:200}" >&2; esac' ERR; "#;
/// How many last lines are shown: with no error found, behind a doubtful one, and of a silent step.
const TAIL_LINES: usize = 20;
const SHORT_TAIL_LINES: usize = 3;
const SILENT_TAIL_LINES: usize = 10;
const MAX_ADVICE: usize = 2;

/// What a failed step left to look at.
pub struct FailedStep<'a> {
    pub recipe: &'a Recipe,
    pub log: &'a Path,
    pub build_dir: PathBuf,
    /// Each with its tree.
    pub dependencies: Vec<(&'a Name, PathBuf)>,
    /// `None` where its commands ran one after another.
    pub in_parallel: Option<ParallelFailure>,
}

/// Why `step` failed, in under 60 lines.
pub fn failure(failed: &FailedStep<'_>, step: &str, status: u8) -> Diagnostic {
    let Recipe { name, version, .. } = failed.recipe;
    let error = Diagnostic::error(format!(
        "{name} {version} failed in its {step} step, with exit status {status}"
    ));
    with_next_steps(
        explain(Diagnostic { exit_status: Some(status), ..error }, failed, step),
        failed,
    )
}

/// The failure of a step that printed nothing for `limit`, while it ran the programs in `running`.
pub fn too_silent(
    failed: &FailedStep<'_>,
    step: &str,
    limit: Duration,
    running: &str,
) -> Diagnostic {
    let (Recipe { name, version, .. }, limit) = (failed.recipe, humantime::format_duration(limit));
    let message = format!(
        "{name} {version} was stopped in its {step} step, which printed nothing for {limit}"
    );
    let mut error = Diagnostic::error(message).note("running", running);
    let log = CondensedLog::read(failed.log, Some(&format!("{STEP_MARK}{step} ")), |_| ());
    let tail = last_lines(&log.lines(), SILENT_TAIL_LINES);
    if !tail.is_empty() {
        error = error.note("the log ends with", format!("\n{}", shorten::lines(&tail)));
    }
    let fix = "if the step is only slow, raise `max-silent-seconds` under [limits] in the config";
    with_next_steps(error.note("fix", fix), failed)
}

/// The last `count` lines that are not blank.
fn last_lines<'a>(lines: &[&'a str], count: usize) -> Vec<&'a str> {
    let mut last: Vec<_> =
        lines.iter().rev().filter(|line| !line.trim().is_empty()).take(count).copied().collect();
    last.reverse();
    last
}

/// Ends the report of a failed package with where to look, and how to go on.
pub(super) fn with_next_steps(error: Diagnostic, failed: &FailedStep<'_>) -> Diagnostic {
    let name = &failed.recipe.name;
    error.note("log", failed.log.display().to_string()).help(format!(
        "`gpudist shell {name}` enters the build; `gpudist build {name}` goes on after a fix"
    ))
}

/// Adds to `report` what the log shows of `step`.
pub(super) fn explain(mut report: Diagnostic, failed: &FailedStep<'_>, step: &str) -> Diagnostic {
    let FailedStep { recipe, log, build_dir, dependencies, in_parallel } = failed;
    let mut of_spec = AdviceSearch::new(&recipe.advice);
    let log =
        CondensedLog::read(log, Some(&format!("{STEP_MARK}{step} ")), |text| of_spec.search(text));
    let lines = &log.lines()[..];

    let excerpt = Excerpt::find(lines);
    let mut tail = last_lines(lines, TAIL_LINES);
    let mut evidence = Vec::<&str>::new();
    if let Some(excerpt) = &excerpt {
        let place = format!("first error, at line {} of the log", log.line_number(excerpt.at));
        report = report.note(&place, format!("\n{}", shorten::lines(&excerpt.lines)));
        if let Some(target) = excerpt.target {
            report = report.note("while making", shorten::line(target));
        }
        if let Some(command) = excerpt.command {
            report = report.note("command", shorten::command(command));
        }
        evidence.extend(&excerpt.lines);
        tail = last_lines(lines, if excerpt.is_certain { 0 } else { SHORT_TAIL_LINES });
        tail.retain(|line| !excerpt.lines.contains(line));
    }
    if !tail.is_empty() {
        report = report.note("the log ends with", format!("\n{}", shorten::lines(&tail)));
    }
    evidence.extend(&tail);

    let mut evidence = shorten::for_matching(evidence);
    let download = download::explain(lines, &evidence, recipe, build_dir);
    if download.is_none()
        && let Some(deeper) = checks::find(&evidence, build_dir)
    {
        report = report.note(&deeper.title, format!("\n{}", deeper.text));
        evidence = format!("{}\n{evidence}", deeper.text);
    }
    let project = build_dir.with_file_name("src").join(&recipe.subdir);
    let race = || race::explain(&evidence, (*in_parallel)?, &[project, build_dir.clone()]);
    let particular =
        download.or_else(race).or_else(|| unsearched::explain(&evidence, dependencies));
    let general = particular.map_or_else(|| known::built_in(&evidence), |found| vec![found]);
    for advice in of_spec.found().chain(general).take(MAX_ADVICE) {
        if let Some(cause) = &advice.cause {
            report = report.note("cause", shorten::paragraph(cause));
        }
        report = report.note("fix", shorten::paragraph(&advice.fix));
    }
    report
}
