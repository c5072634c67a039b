use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use crate::{cli::Console, workspace::Context};

/// Print an installed package's prefix
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "PKG")]
    package: String,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let selection = context.select(&[args.package])?;
    let name = &selection.target()?.recipe.name;
    let prefix = &selection.require(name)?.prefix;
    console.result(&json!({ "name": name, "prefix": prefix }), || prefix.display().to_string())?;
    Ok(ExitCode::SUCCESS)
}
