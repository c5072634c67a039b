use std::{fmt::Write, process::ExitCode};

use anyhow::Result;

use crate::{
    cli::{
        Console,
        table::{counted, table},
    },
    model::Name,
    ops::{
        backport,
        backport::{
            BackportMode, BackportOutcome, BackportRequest, LeftBehind, LeftKind, StepReport,
            short_id,
        },
    },
    workspace::Context,
};

/// Bring packages or single changes from another branch, with the least else that they need
#[derive(clap::Args)]
pub struct Args {
    /// PKG as it is at REF, PKG@VERSION as it arrived there, the patch PKG/FILE, or flags.NAME
    #[arg(value_name = "WHAT", required_unless_present = "pick")]
    names: Vec<String>,
    /// Take what a commit, a merge or a range OLD..NEW changed, and nothing before it; may be repeated
    #[arg(long, value_name = "REV")]
    pick: Vec<String>,
    /// The branch to take them from [default: one that holds the picks]
    #[arg(long, value_name = "REF", required_unless_present = "pick")]
    from: Option<String>,
    /// Show the steps, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Commit the result, with the steps in the message
    #[arg(long, conflicts_with = "dry_run")]
    commit: bool,
    /// Give REF's value to flags.NAME, gpu.archs, or a field that both sides changed
    #[arg(long, value_name = "FIELD")]
    take: Vec<String>,
    /// Keep this branch's value of such a field, or leave a package out of the picks
    #[arg(long, value_name = "FIELD")]
    keep: Vec<String>,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let mode = match (args.dry_run, args.commit) {
        (true, _) => BackportMode::DryRun,
        (_, true) => BackportMode::Commit,
        _ => BackportMode::Write,
    };
    let request = BackportRequest { names: &args.names, take: &args.take, keep: &args.keep };
    let outcome = backport::backport(context, args.from.as_deref(), &args.pick, &request, mode)?;
    console.report(&outcome.warnings);
    console.result(&outcome, || text(&outcome))?;
    Ok(ExitCode::SUCCESS)
}

/// Of the fields and files that a later edit changes.
const SHOWN_CHANGES: usize = 3;
/// Of the packages that rebuild.
const SHOWN_NAMES: usize = 30;

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// One row for each cause.
fn step_rows(step: &StepReport) -> impl Iterator<Item = [String; 5]> {
    let patch = step.patch.as_ref().map_or(String::new(), |patch| format!(" and {patch}"));
    let source = step.source.as_ref().map_or(String::new(), |id| format!(" at {}", short_id(id)));
    let to = or_dash(step.to.as_ref()) + &patch + &source;
    let mut cells =
        [step.name.clone(), or_dash(step.from.as_ref()), to, short_id(&step.revision).into()];
    step.because.iter().map(move |cause| {
        let [name, from, to, revision] = std::mem::take(&mut cells);
        [name, from, to, revision, cause.replace('\n', " ")]
    })
}

fn left_row(left: &LeftBehind) -> [String; 5] {
    let why = match (left.kind, &left.offered) {
        (LeftKind::Unneeded, Some(version)) => format!("nothing needs {version}"),
        (LeftKind::Unneeded, None) => "no range or conflict asks for its change".into(),
        (LeftKind::LaterEdit, _) => {
            match left.changes.split_at(left.changes.len().min(SHOWN_CHANGES)) {
                ([], _) => "a later edit of its comments or order".into(),
                (all, []) => format!("a later edit of {}", all.join(", ")),
                (first, rest) => {
                    format!("a later edit of {} and {} more", first.join(", "), rest.len())
                }
            }
        }
        (LeftKind::Absent, _) => "this branch does not have it".into(),
        (LeftKind::Kept, _) => "this branch keeps its own".into(),
        (LeftKind::Outside, _) => "it is no part of this stack".into(),
    };
    let (kept, revision) = (or_dash(left.kept.as_ref()), short_id(&left.revision).into());
    [left.name.clone(), kept.clone(), kept, revision, format!("left: {why}")]
}

fn text(outcome: &BackportOutcome) -> String {
    let BackportOutcome { from, report, files, unverified, written, commit, .. } = outcome;
    let mut text = String::new();
    if !files.is_empty() || !report.left.is_empty() {
        let header = ["package", "from", "to", "revision", "because"].map(String::from);
        let rows = report.steps.iter().flat_map(step_rows).chain(report.left.iter().map(left_row));
        text = table(std::iter::once(header).chain(rows)) + "\n";
    }
    let mut commands: Vec<_> =
        report.left.iter().filter_map(|left| left.command.as_deref()).collect();
    commands.dedup();
    if !commands.is_empty() {
        let _ = writeln!(
            text,
            "these take the later edits, oldest first:\n  {}\n",
            commands.join("\n  ")
        );
    }
    if files.is_empty() {
        let what = if report.left.is_empty() { "all of this" } else { "all else of this" };
        return text + &format!("nothing to do: the work tree has {what} from {from}");
    }
    for rule in &report.rules {
        let _ = writeln!(text, "copied the conflict of {rule}");
    }
    let listed = |names: &mut dyn Iterator<Item = &Name>| {
        let shown = Vec::from_iter(names.take(SHOWN_NAMES).map(Name::as_str)).join(", ");
        match names.count() {
            0 => shown,
            more => format!("{shown} and {more} more, which --json lists"),
        }
    };
    let _ = match report.rebuild.len() {
        0 => writeln!(text, "nothing rebuilds"),
        count => writeln!(
            text,
            "rebuilds {}: {}",
            counted(count, "package"),
            listed(&mut report.rebuild.iter())
        ),
    };
    if !unverified.is_empty() {
        let _ = writeln!(text, "patches not verified: {}", listed(&mut unverified.iter()));
    }
    let files = counted(files.len(), "file");
    text + &match commit {
        Some(commit) => format!("committed {files} as {}", short_id(commit)),
        None if *written => format!("changed {files}; `git diff` shows how"),
        None => format!("dry run: {files} would change"),
    }
}
