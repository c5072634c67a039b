use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use crate::{
    cli::{Console, status, table::counted},
    ops::fetch,
    workspace::Context,
};

/// Download and verify sources, so that a later build can be --offline
#[derive(clap::Args)]
pub struct Args {
    /// [default: the stack's default]
    #[arg(value_name = "PKG")]
    packages: Vec<String>,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let packages = fetch::fetch(context, &args.packages)?;
    let sum = |part: fn(&fetch::Fetched) -> usize| packages.iter().map(part).sum::<usize>();
    let (all, new, failed) = (sum(|it| it.sources), sum(|it| it.new), sum(|it| it.failed));
    console.result(&json!({ "packages": packages }), || match failed {
        0 => format!("{} verified, {new} of them new", counted(all, "source")),
        _ => format!("{failed} of {} failed", counted(all, "source")),
    })?;
    Ok(status(failed == 0))
}
