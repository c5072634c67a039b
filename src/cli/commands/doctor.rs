use std::process::ExitCode;

use anyhow::Result;

use crate::{
    cli::{Console, status, table::table},
    model::{Arch, Version},
    ops::doctor::{Check, CheckStatus, DoctorReport, TargetMachine, doctor},
    workspace::Context,
};

/// Say whether the stack will run here, or with another driver and GPU
#[derive(clap::Args)]
pub struct Args {
    /// [default: the stack's default]
    #[arg(value_name = "PKG")]
    packages: Vec<String>,
    /// The NVIDIA driver to judge by, such as 535.86.10 [default: this machine's]
    #[arg(long, value_name = "VERSION", value_parser = driver)]
    driver: Option<Version>,
    /// The GPUs' archs, such as 90 or 7.5,8.0 [default: this machine's]
    #[arg(long, value_name = "ARCH", value_delimiter = ',')]
    gpu: Vec<Arch>,
}

fn driver(text: &str) -> Result<Version, String> {
    let is_driver = |version: &Version| {
        version.major() >= 100 && text.chars().all(|c| c.is_ascii_digit() || c == '.')
    };
    let help = "write the \"Driver Version\" that nvidia-smi shows, such as 535.86.10";
    text.parse().ok().filter(is_driver).ok_or(help.into())
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let selection = context.select(&args.packages)?;
    console.report(&selection.plan.warnings);
    let checkup =
        doctor(context, &selection, &TargetMachine { driver: args.driver, gpus: args.gpu })?;
    console.result(&checkup, || describe(&checkup))?;
    Ok(status(checkup.runs))
}

fn describe(checkup: &DoctorReport) -> String {
    let rows = checkup.checks.iter().flat_map(|Check { topic, verdict, text, help }| {
        let verdict = match verdict {
            CheckStatus::Ok => "ok",
            CheckStatus::Note => "note",
            CheckStatus::Warning => "warning",
            CheckStatus::Problem => "problem",
        };
        let help = help.iter().map(|help| [String::new(), String::new(), format!("help: {help}")]);
        std::iter::once([verdict.into(), (*topic).into(), text.clone()]).chain(help)
    });
    let has_warnings = checkup.checks.iter().any(|check| check.verdict == CheckStatus::Warning);
    table(rows)
        + match (checkup.runs, has_warnings) {
            (false, _) => "The stack will not run.\n",
            (true, true) => "The stack should run; mind the warnings.\n",
            (true, false) => "The stack will run.\n",
        }
}
