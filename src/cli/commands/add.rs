use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;

use crate::{
    cli::{
        Console,
        table::{counted, table},
    },
    model::Name,
    ops::add::{self, AddOptions, Added},
    workspace::Context,
};

/// Write the specs of packages of PyPI or conda-forge, and of all that they need
#[derive(clap::Args)]
pub struct Args {
    /// Such as pypi:pytest==8.3.3 or conda:openmpi=5.0.8
    #[arg(value_name = "PACKAGE", required_unless_present = "files")]
    packages: Vec<String>,
    /// A requirements file, pyproject.toml or pylock.toml; may be repeated
    #[arg(short = 'r', long = "requirement", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Let the versions that the stack holds move, where the new packages need that
    #[arg(long)]
    upgrade: bool,
    /// Also list the packages in `stack.default`
    #[arg(long)]
    default: bool,
    /// Report, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let Args { packages, files, upgrade, default, dry_run } = args;
    let options = AddOptions { packages: &packages, files: &files, upgrade, default, dry_run };
    let added = add::add(context, &options)?;
    console.report(&added.warnings);
    console.result(&added, || summary(&added, dry_run))?;
    Ok(ExitCode::SUCCESS)
}

fn summary(added: &Added, dry_run: bool) -> String {
    let new = added.added.iter().zip(&added.versions);
    let new = new.map(|(name, version)| ["  new".into(), name.to_string(), version.to_string()]);
    let changed = added.changed.iter().map(|spec| match spec.from == spec.to {
        true => ["  changed".into(), spec.name.to_string(), spec.to.to_string()],
        false => ["  moved".into(), spec.name.to_string(), format!("{} -> {}", spec.from, spec.to)],
    });
    let rows: Vec<_> = new.chain(changed).collect();
    let mut lines = vec![match (rows.len(), dry_run) {
        (0, _) => "nothing to add: the stack holds all of it".into(),
        (count, true) => format!("a dry run; it would write {}", counted(count, "spec")),
        (count, false) => format!("wrote {}", counted(count, "spec")),
    }];
    lines.extend((!rows.is_empty()).then(|| table(rows).trim_end().into()));
    if added.written {
        let names: Vec<_> = added.requested.iter().map(Name::as_str).collect();
        lines.push(match added.is_default {
            true => "next: gpudist build".into(),
            false => format!("next: gpudist build {}", names.join(" ")),
        });
    }
    lines.join("\n")
}
