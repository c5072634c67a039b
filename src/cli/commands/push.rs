use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use serde_json::json;

use crate::{
    cli::{
        Console,
        table::{counted, table},
    },
    model::ByteSize,
    ops::{
        packs::{PackOptions, PackOutcome},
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
    /// Do not publish the results of each package's compiles
    #[arg(long)]
    no_packs: bool,
    /// A cache to copy the packs of downloaded packages from; may be repeated [default: the site's]
    #[arg(long, value_name = "URL", conflicts_with = "no_packs")]
    cache: Vec<String>,
    /// A public key that may sign those packs; may be repeated [default: the site's]
    #[arg(long, value_name = "FILE.pub", conflicts_with = "no_packs")]
    trust: Vec<PathBuf>,
}

impl Destination {
    pub fn packs(&self) -> PackOptions<'_> {
        PackOptions { is_off: self.no_packs, caches: &self.cache, trust: &self.trust }
    }
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let packages = push::push(
        context,
        (!args.all).then_some(&args.packages[..]),
        &args.destination.to,
        &args.destination.key,
        args.destination.packs(),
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
    let (packs, lacking) = (describe_sent_packs(packages), describe_lacking_packs(packages));
    format!("{}sent {sent} of packages\n{packs}{lacking}", table(rows))
}

/// A line, or nothing.
pub(super) fn describe_sent_packs(packages: &[Published]) -> String {
    let sent = packages.iter().filter_map(|package| match package.pack? {
        PackOutcome::Uploaded { size } => Some(size.0),
        _ => None,
    });
    match &sent.collect::<Vec<_>>()[..] {
        [] => String::new(),
        sizes => {
            format!("sent {} in {}\n", ByteSize(sizes.iter().sum()), counted(sizes.len(), "pack"))
        }
    }
}

fn describe_lacking_packs(packages: &[Published]) -> String {
    let lacking = packages.iter().filter(|package| package.pack == Some(PackOutcome::Unavailable));
    match &lacking.map(|package| package.name.as_str()).collect::<Vec<_>>()[..] {
        [] => String::new(),
        names => format!(
            "no pack for {}: not built in this root with the compile cache, and in no --cache\n",
            names.join(", ")
        ),
    }
}
