use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;

use crate::{
    cli::{Cli, Console},
    workspace::Context,
};

/// Print a shell's completion script
#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args, _: &Context, console: &Console) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "gpudist", &mut script);
    console.copy(script.as_slice())?;
    Ok(ExitCode::SUCCESS)
}
