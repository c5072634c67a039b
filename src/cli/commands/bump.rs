use std::process::ExitCode;

use anyhow::Result;

use crate::{
    cli::{Console, table::table},
    model::Version,
    ops::{
        bump,
        bump::{Bumped, OtherSpec, PatchFit, TriedPatch},
    },
    workspace::Context,
};

/// Move a spec to another version, with its checksums, and try its patches there
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "PKG")]
    package: String,
    /// A version, or `latest` for the one that `outdated` gives
    version: Version,
    /// The commit of its git source [default: that of the version's tag]
    #[arg(long, value_name = "ID")]
    commit: Option<String>,
    /// Pin every download anew, as after editing addresses
    #[arg(long)]
    refresh: bool,
    /// Let other Python or conda packages move, where the new version needs that
    #[arg(long)]
    upgrade: bool,
    /// Report, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let Args { package, version, commit, refresh, upgrade, dry_run } = args;
    let options = bump::BumpOptions {
        package: &package,
        version: Some(&version).filter(|it| it.as_str() != "latest"),
        commit: commit.as_deref(),
        refresh,
        upgrade,
        dry_run,
    };
    let bumped = bump::bump(context, &options)?;
    console.report(bumped.warnings.iter().chain(&bumped.conflicts));
    console.result(&bumped, || summary(&bumped, dry_run))?;
    Ok(ExitCode::SUCCESS)
}

fn summary(bumped: &Bumped, dry_run: bool) -> String {
    let Bumped { name, from, to, path, written, sources, patches, others, conflicts, .. } = bumped;
    let outcome = match (written, dry_run) {
        (true, _) => "wrote",
        (false, true) => "a dry run leaves",
        (false, false) => "nothing changes in",
    };
    let sources =
        sources.iter().map(|it| ["  pinned".into(), format!("{}: {}", it.source, it.pin)]);
    let conflicts = conflicts.iter().map(|it| ["  conflict".into(), it.message.clone()]);
    let rows = table(
        sources
            .chain(others.iter().map(other_spec))
            .chain(patches.iter().map(patch))
            .chain(conflicts),
    );
    format!("{name} {from} -> {to}: {outcome} {}\n{rows}", path.display())
}

fn other_spec(OtherSpec { name, from, to }: &OtherSpec) -> [String; 2] {
    match from {
        None => ["  added".into(), format!("{name} {to}")],
        Some(from) if from == to => ["  changed".into(), format!("{name} {to}")],
        Some(from) => ["  moved".into(), format!("{name} {from} -> {to}")],
    }
}

fn patch(TriedPatch { name, state, cause }: &TriedPatch) -> [String; 2] {
    let state = match state {
        PatchFit::Applies => "applies",
        PatchFit::AlreadyUpstream => "is already upstream: remove it, or limit it with `when`",
        PatchFit::NoLongerApplies => "no longer applies",
        PatchFit::Inactive => "is inactive: its `when` no longer holds",
    };
    let cause = cause.as_ref().map_or(String::new(), |cause| format!(" ({cause})"));
    ["  patch".into(), format!("{name} {state}{cause}")]
}
