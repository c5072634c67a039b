use std::process::ExitCode;

use anyhow::Result;

use crate::{
    cli::Console,
    model::{Name, Version},
    ops::new,
    workspace::Context,
};

/// Write a spec from a source's address, with its checksum and build system
#[derive(clap::Args)]
pub struct Args {
    name: Name,
    /// An archive's address or path, git+URL, conda:SUBDIR/FILE, pypi:FILE, debian:SUITE/PACKAGE or debian:SUITE/FILE
    address: String,
    /// [default: the one in the address, or a repository's newest release]
    #[arg(long)]
    version: Option<Version>,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let Args { name, address, version } = &args;
    let written = new::new(context, &new::NewOptions { name, address, version: version.as_ref() })?;
    console.report(&written.warnings);
    console.result(&written, || {
        let new::WrittenSpec { path, version, system, .. } = &written;
        let path = path.display();
        format!("wrote {path}: {name} {version}, system {system}\nnext: gpudist build {name}")
    })?;
    Ok(ExitCode::SUCCESS)
}
