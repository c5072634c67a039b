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
        backport::{BackportMode, BackportOutcome, BackportRequest, LeftBehind, StepReport},
    },
    workspace::Context,
};

/// Bring packages from another branch into the work tree, with the least else that they need
#[derive(clap::Args)]
pub struct Args {
    /// As at REF, or at its last revision that had VERSION
    #[arg(value_name = "PKG[@VERSION]", required = true)]
    packages: Vec<String>,
    /// The branch to take them from
    #[arg(long, value_name = "REF")]
    from: String,
    /// Show the steps, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Commit the result, with the steps in the message
    #[arg(long, conflicts_with = "dry_run")]
    commit: bool,
    /// Give REF's value to flags.NAME, gpu.archs, or a field that both sides changed
    #[arg(long, value_name = "FIELD")]
    take: Vec<String>,
    /// Keep this branch's value of such a field
    #[arg(long, value_name = "FIELD")]
    keep: Vec<String>,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let mode = match (args.dry_run, args.commit) {
        (true, _) => BackportMode::DryRun,
        (_, true) => BackportMode::Commit,
        _ => BackportMode::Write,
    };
    let request = BackportRequest { packages: &args.packages, take: &args.take, keep: &args.keep };
    let outcome = backport::backport(context, &args.from, &request, mode)?;
    console.report(&outcome.warnings);
    console.result(&outcome, || text(&outcome))?;
    Ok(ExitCode::SUCCESS)
}

fn short(revision: &str) -> String {
    revision.chars().take(10).collect()
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// One row for each cause.
fn step_rows(step: &StepReport) -> impl Iterator<Item = [String; 5]> {
    let patch = step.patch.as_ref().map_or(String::new(), |patch| format!(" and {patch}"));
    let to = or_dash(step.to.as_ref()) + &patch;
    let mut cells = [step.name.clone(), or_dash(step.from.as_ref()), to, short(&step.revision)];
    step.because.iter().map(move |cause| {
        let [name, from, to, revision] = std::mem::take(&mut cells);
        [name, from, to, revision, cause.replace('\n', " ")]
    })
}

fn left_row(left: &LeftBehind) -> [String; 5] {
    let why = left.offered.as_ref().map(|version| format!("nothing needs {version}"));
    let kept = or_dash(left.kept.as_ref());
    [
        left.name.clone(),
        kept.clone(),
        kept,
        short(&left.revision),
        format!("left: {}", why.as_deref().unwrap_or("no range or conflict asks for its change")),
    ]
}

fn text(outcome: &BackportOutcome) -> String {
    let BackportOutcome { from, report, files, unverified, written, commit, .. } = outcome;
    if files.is_empty() {
        return format!("nothing to do: the work tree has all of this from {from}");
    }
    let header = ["package", "from", "to", "revision", "because"].map(String::from);
    let rows = report.steps.iter().flat_map(step_rows).chain(report.left.iter().map(left_row));
    let mut text = table(std::iter::once(header).chain(rows)) + "\n";
    for rule in &report.rules {
        let _ = writeln!(text, "copied the conflict of {rule}");
    }
    let listed = |names: &mut dyn Iterator<Item = &Name>| {
        names.map(Name::as_str).collect::<Vec<_>>().join(", ")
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
        Some(commit) => format!("committed {files} as {}", short(commit)),
        None if *written => format!("changed {files}; `git diff` shows how"),
        None => format!("dry run: {files} would change"),
    }
}
