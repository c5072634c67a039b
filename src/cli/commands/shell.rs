use std::process::ExitCode;

use anyhow::Result;

use crate::{cli::Console, ops::shell, workspace::Context};

/// Enter a build's own environment, in its kept build directory
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "PKG")]
    package: String,
    /// Run this in place of bash
    #[arg(last = true, value_name = "CMD")]
    command: Vec<String>,
}

pub fn run(args: Args, context: &Context, _: &Console) -> Result<ExitCode> {
    Ok(shell::shell(context, &args.package, &args.command)?.into())
}
