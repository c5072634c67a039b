use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use serde_json::json;

use crate::{
    cli::{Console, table::counted},
    model::{PackageOutcome, Platform, ReleaseName},
    ops::{install, install::PublishedRelease},
    workspace::Context,
};

/// Install a release, without specs, git or a compiler
#[derive(clap::Args)]
pub struct Args {
    name: ReleaseName,
    /// Install only these, and the files that they need to run [default: the whole release]
    #[arg(value_name = "PKG")]
    packages: Vec<String>,
    /// A directory, a web address, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "URL")]
    from: String,
    /// The publisher's public key; may be repeated [default: the site's]
    #[arg(long, value_name = "FILE.pub")]
    trust: Vec<PathBuf>,
    /// [default: the newest that this machine can run]
    #[arg(long)]
    platform: Option<Platform>,
    /// The path that the root will have when it is used, as when it is staged for CVMFS
    #[arg(long, value_name = "DIR")]
    final_root: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let Args { name, packages, from, trust, platform, final_root } = &args;
    let release = PublishedRelease { name, from, trust, platform: platform.as_ref() };
    let report =
        install::install(context, &release, packages, final_root.as_deref()).inspect_err(|_| {
            let _ = console.result(&json!({ "packages": [] }), String::new);
        })?;
    console.result(&report, || {
        let new =
            report.packages.iter().filter(|package| package.result != PackageOutcome::Installed);
        let once = final_root.as_ref().map(|dir| format!("once it is at {}, ", dir.display()));
        let used_root = final_root.as_ref().or(context.options.root.as_ref());
        let root = used_root
            .and_then(|dir| Some(format!(" --root {}", shlex::try_quote(dir.to_str()?).ok()?)));
        format!(
            "release {name} for {} is in {}: {}, {} new\n\
             {}use it as in `gpudist{} --release {name} run -- COMMAND`",
            report.platform,
            report.root.display(),
            counted(report.packages.len(), "package"),
            new.count(),
            once.unwrap_or_default(),
            root.unwrap_or_default(),
        )
    })?;
    Ok(ExitCode::SUCCESS)
}
