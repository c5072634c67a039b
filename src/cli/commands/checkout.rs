use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;

use crate::{
    cli::{Console, table::counted},
    model::{Platform, ReleaseName},
    ops::{checkout, install::PublishedRelease},
    workspace::Context,
};

/// Write out the specs and patches that a release was built from
#[derive(clap::Args)]
pub struct Args {
    /// A release in the root or upstream, unless --from says
    name: ReleaseName,
    /// A new or empty directory
    dir: PathBuf,
    /// Where the release is published
    #[arg(long, value_name = "URL")]
    from: Option<String>,
    /// The publisher's public key; may be repeated [default: the site's]
    #[arg(long, value_name = "FILE.pub", requires = "from")]
    trust: Vec<PathBuf>,
    /// [default: the newest that this machine can run]
    #[arg(long)]
    platform: Option<Platform>,
    /// Also put the sources that the release holds in the source cache
    #[arg(long, requires = "from")]
    sources: bool,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let Args { name, dir, from, trust, platform, sources } = &args;
    let written = match (from, platform.as_ref()) {
        (Some(from), platform) => checkout::published(
            context,
            &PublishedRelease { name, from, trust, platform },
            dir,
            *sources,
        ),
        (None, Some(platform)) => checkout::installed(context, &format!("{name}/{platform}"), dir),
        (None, None) => checkout::installed(context, name.as_str(), dir),
    }?;
    let stack = written.stack.to_string_lossy();
    let upstream = context.upstream().map_or("ROOT".into(), Path::to_string_lossy);
    let arguments = (["--stack", &stack].into_iter())
        .chain(written.arguments.iter().map(String::as_str))
        .chain(["--upstream", &upstream]);
    let arguments = shlex::try_join(arguments)?;
    console.result(&written, || {
        format!(
            "wrote {} in {}\nbuild on the release with `gpudist build {arguments}`",
            counted(written.files, "file"),
            dir.display()
        )
    })?;
    Ok(ExitCode::SUCCESS)
}
