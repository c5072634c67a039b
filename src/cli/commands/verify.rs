use std::{fmt::Write, process::ExitCode};

use anyhow::Result;
use serde_json::json;

use crate::{
    cli::{Console, status, table::counted},
    ops::{
        verify,
        verify::{PackageVerification, VerifyStatus},
    },
    workspace::Context,
};

/// Check that installed files are the ones that were built
#[derive(clap::Args)]
pub struct Args {
    /// [default: the stack's default]
    #[arg(value_name = "PKG")]
    packages: Vec<String>,
    /// Also build the packages again, with no cache, and compare the bytes
    #[arg(long)]
    rebuild: bool,
    /// Remove damaged prefixes, and build them again
    #[arg(long)]
    repair: bool,
}

/// Of one package; `--json` has them all.
const FILES_SHOWN: usize = 20;

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let mut selection = context.select(&args.packages)?;
    let mut verdicts = match args.repair {
        true => verify::repair(context, &mut selection)?,
        false => verify::verify(context, &selection),
    };
    if args.rebuild {
        verify::rebuild(context, &selection, args.packages.is_empty(), &mut verdicts)?;
    }
    let damaged = match context.options.release {
        Some(_) => "damaged; `verify --repair` removes it, and `install` brings it back",
        None => "damaged; `gpudist verify --repair` makes it again",
    };
    let text = || verdicts.iter().map(|verdict| describe(verdict, damaged)).collect();
    console.result(&json!({ "packages": verdicts }), text)?;
    Ok(status(verdicts.iter().all(PackageVerification::passed)))
}

fn describe(verdict: &PackageVerification, damaged: &str) -> String {
    let finding = match verdict.result {
        VerifyStatus::Intact => "intact",
        VerifyStatus::Reproduced => "intact, and a new build gave the same bytes",
        VerifyStatus::Damaged => damaged,
        VerifyStatus::Differs => "a new build gave other bytes",
        VerifyStatus::NotInstalled => "not installed",
        VerifyStatus::Failed => "could not be verified",
    };
    let mut text = format!("{}: {finding}\n", verdict.name);
    let (bytecode, files): (Vec<_>, Vec<_>) = verdict.files.iter().partition(|it| it.is_bytecode());
    for file in files.iter().take(FILES_SHOWN) {
        let cause = file.cause.as_ref().map_or(String::new(), |cause| format!(": likely {cause}"));
        let _ = writeln!(text, "  {} {}{cause}", file.difference, file.path);
    }
    if files.len() > FILES_SHOWN {
        let _ = writeln!(text, "  and {} more", files.len() - FILES_SHOWN);
    }
    if !bytecode.is_empty() {
        let count = counted(bytecode.len(), "path");
        let _ = writeln!(text, "  Python's bytecode adds {count}, which --json names");
    }
    text
}
