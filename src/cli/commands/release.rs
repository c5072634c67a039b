use std::process::ExitCode;

use anyhow::Result;

use super::push::{Destination, describe, describe_sent_packs};
use crate::{
    cli::Console,
    model::{Mark, ReleaseName},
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
    allow: Vec<AllowArg>,
    /// Also publish the pinned sources that may be redistributed
    #[arg(long)]
    sources: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum AllowArg {
    /// Specs that differ from their commit, or have none
    Uncommitted,
    /// Results built from a `dev` work tree
    Dev,
    /// Results built without namespaces
    Unsandboxed,
    /// Results that `build --keep-dependents` carried over
    Kept,
    /// Publishing the `path` sources of a package that is not redistributable
    LocalSources,
}

impl From<AllowArg> for Allow {
    fn from(written: AllowArg) -> Self {
        match written {
            AllowArg::Uncommitted => Self::Uncommitted,
            AllowArg::Dev => Self::Marked(Mark::Dev),
            AllowArg::Unsandboxed => Self::Marked(Mark::Unsandboxed),
            AllowArg::Kept => Self::Marked(Mark::Kept),
            AllowArg::LocalSources => Self::LocalSources,
        }
    }
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let Args { name, packages, destination, allow, sources } = &args;
    let (Destination { to, key, .. }, packs) = (destination, destination.packs());
    let allow = &Vec::from_iter(allow.iter().copied().map(Allow::from));
    let released = release::release(
        context,
        &ReleaseRequest { name, targets: packages, to, key, allow, packs, sources: *sources },
    )?;
    console.result(&released, || {
        let (platform, key) = (&released.platform, released.key);
        match released.new {
            true => {
                let packages = describe(&released.packages, "as its sources");
                format!("{packages}released {name} for {platform}, signed by key {key}")
            }
            false => {
                let packs = describe_sent_packs(&released.packages);
                let start = if packs.is_empty() { "nothing new: " } else { &packs };
                format!("{start}{name} for {platform} already holds this very build")
            }
        }
    })?;
    Ok(ExitCode::SUCCESS)
}
