use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use serde_json::json;

use crate::{
    cli::{Console, table::table},
    model::ByteSize,
    ops::{
        push,
        push::{Published, UploadOutcome},
    },
    workspace::Context,
};

/// Put built packages in a binary cache, for `build --cache`
#[derive(clap::Args)]
pub struct Args {
    /// [default: the stack's default]
    #[arg(value_name = "PKG")]
    packages: Vec<String>,
    /// Push every package of the stack that is built, inside the default set or not
    #[arg(long, conflicts_with_all = ["packages", "release"])]
    all: bool,
    #[command(flatten)]
    destination: Destination,
}

#[derive(clap::Args)]
pub struct Destination {
    /// A directory, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "URL")]
    pub to: String,
    /// The secret key to sign with
    #[arg(long, value_name = "FILE")]
    pub key: PathBuf,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let packages = push::push(
        context,
        (!args.all).then_some(&args.packages[..]),
        &args.destination.to,
        &args.destination.key,
    )?;
    console.result(&json!({ "packages": packages }), || describe(&packages, "left out"))?;
    Ok(ExitCode::SUCCESS)
}

/// `instead` is what becomes of a package that is not redistributable.
pub(super) fn describe(packages: &[Published], instead: &str) -> String {
    let rows = packages.iter().map(|package| {
        let result = match package.result {
            UploadOutcome::Uploaded => "uploaded".into(),
            UploadOutcome::Present => "already there".into(),
            UploadOutcome::NotRedistributable => format!("{instead}: not redistributable"),
            UploadOutcome::Marked => "left out: not a clean build".into(),
        };
        let size = package.size.map_or(String::new(), |size| size.to_string());
        [package.name.to_string(), package.version.to_string(), size, result]
    });
    let uploaded = packages.iter().filter(|package| package.result == UploadOutcome::Uploaded);
    let sent = ByteSize(uploaded.filter_map(|package| package.size).map(|size| size.0).sum());
    format!("{}sent {sent} of packages\n", table(rows))
}
