use std::process::ExitCode;

use anyhow::Result;

use crate::{
    cli::{Console, table::table},
    model::{ByteSize, ReleaseName},
    ops::{
        gc,
        gc::{GarbageKind, GcReport},
    },
    workspace::Context,
};

/// Remove what no installed release, dev tree or known stack needs
#[derive(clap::Args)]
pub struct Args {
    /// Only say what would be removed
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Uninstall this release; may be repeated
    #[arg(long, value_name = "RELEASE")]
    forget: Vec<ReleaseName>,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let collection = gc::gc(context, &args.forget, args.dry_run)?;
    console.result(&collection, || describe(&collection))?;
    Ok(ExitCode::SUCCESS)
}

fn describe(collection: &GcReport) -> String {
    let GcReport { dry_run, removed, freed, kept, forgotten } = collection;
    let (forget, remove, free) = match dry_run {
        true => ("would forget", "would remove", "would free"),
        false => ("forgot", "removed", "freed"),
    };
    let mut text: String = kept.iter().map(|holder| format!("keeping {holder}\n")).collect();
    text.extend(forgotten.iter().map(|holder| format!("{forget} {holder}\n")));
    let (named, rest): (Vec<_>, Vec<_>) = removed
        .iter()
        .partition(|item| matches!(item.kind, GarbageKind::Prefix | GarbageKind::BuildDirectory));
    let mut rows: Vec<_> =
        named.iter().map(|item| (item.size, item.path.display().to_string())).collect();
    if !rest.is_empty() {
        let size = ByteSize(rest.iter().map(|item| item.size.0).sum());
        rows.push((size, "stored trees, logs and unfinished downloads".into()));
    }
    text += &table(rows.into_iter().map(|(size, what)| [remove.into(), size.to_string(), what]));
    text + &format!("{free} {freed}")
}
