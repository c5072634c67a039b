use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use crate::{cli::Console, ops::log, workspace::Context};

/// Print a package's build log; with --json, its path
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "PKG")]
    package: String,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let path = log::log(context, &args.package)?;
    match console.json {
        true => console.result(&json!({ "name": args.package, "log": path }), String::new)?,
        false => console.copy(fs_err::File::open(path)?)?,
    }
    Ok(ExitCode::SUCCESS)
}
