use std::process::ExitCode;

use anyhow::Result;

use crate::{
    cli::{Console, markdown, table::table},
    ops::{
        branches,
        branches::{BranchTable, PatchPresence},
    },
    workspace::Context,
};

/// Show which branches lack a version or a patch
#[derive(clap::Args)]
pub struct Args {
    /// [default: every branch that has the stack]
    #[arg(value_name = "REF")]
    branches: Vec<String>,
    /// Show this package alone; may be repeated
    #[arg(long, value_name = "PKG")]
    package: Vec<String>,
    /// Show the packages that are the same everywhere too
    #[arg(long)]
    all: bool,
    /// Print Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

const LEGEND: &str = "* older than on another branch; - absent, or not needed";

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let found = branches::branches(context, &args.branches, &args.package, args.all)?;
    console.report(&found.warnings);
    console.result(&found, || {
        let header = std::iter::once("package".to_owned()).chain(found.branches.iter().cloned());
        if found.packages.is_empty() {
            format!("no version or patch differs between: {}", found.branches.join(", "))
        } else if args.markdown {
            let header: Vec<_> = header.map(|cell| markdown::text(&cell)).collect();
            let rows =
                rows(&found).map(|row| row.iter().map(|cell| markdown::text(cell)).collect());
            markdown::table(&header.iter().map(String::as_str).collect::<Vec<_>>(), rows)
                + &markdown::text(LEGEND)
        } else {
            format!("{}\n{LEGEND}", table(std::iter::once(header.collect()).chain(rows(&found))))
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

fn rows(found: &BranchTable) -> impl Iterator<Item = Vec<String>> {
    found.packages.iter().flat_map(|package| {
        let versions = package.versions.iter().map(|version| match version {
            None => "-".into(),
            Some(own) if *version == package.newest => own.to_string(),
            Some(own) => format!("{own} *"),
        });
        let patches = package.patches.iter().map(|patch| {
            let states = patch.states.iter().map(|state| match state {
                PatchPresence::Has => "has",
                PatchPresence::Differs => "differs",
                PatchPresence::Lacks => "LACKS",
                PatchPresence::NotNeeded => "-",
            });
            std::iter::once(format!("  {}", patch.name)).chain(states.map(String::from)).collect()
        });
        std::iter::once(std::iter::once(package.name.to_string()).chain(versions).collect())
            .chain(patches)
    })
}
