use std::process::ExitCode;

use anyhow::Result;

use super::push::{Destination, describe};
use crate::{
    cli::Console,
    model::ReleaseName,
    ops::{
        release,
        release::{Allow, ReleaseRequest},
    },
    workspace::Context,
};

/// Publish the built stack as an immutable, signed release
#[derive(clap::Args)]
pub struct Args {
    name: ReleaseName,
    /// [default: the stack's default]
    #[arg(value_name = "PKG")]
    packages: Vec<String>,
    #[command(flatten)]
    destination: Destination,
    /// Release what would be refused
    #[arg(long, value_name = "WHAT", value_delimiter = ',')]
    allow: Vec<Allow>,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let Args { name, packages, destination: Destination { to, key }, allow } = &args;
    let released =
        release::release(context, &ReleaseRequest { name, targets: packages, to, key, allow })?;
    console.result(&released, || {
        let (platform, key) = (&released.platform, released.key);
        match released.new {
            true => {
                let packages = describe(&released.packages, "as its sources");
                format!("{packages}released {name} for {platform}, signed by key {key}")
            }
            false => format!("nothing new: {name} for {platform} already holds this very build"),
        }
    })?;
    Ok(ExitCode::SUCCESS)
}
