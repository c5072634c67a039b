use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use serde_json::json;

use crate::{
    cli::{Console, table::counted},
    ops::init,
    workspace::Context,
};

/// Write out the shipped stack
#[derive(clap::Args)]
pub struct Args {
    /// Where specs/ and patches/ go
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Write a minimal stack, with only a compiler and build tools
    #[arg(long)]
    empty: bool,
}

pub fn run(args: Args, _: &Context, console: &Console) -> Result<ExitCode> {
    let files = init::init(&args.dir, args.empty)?;
    console.result(&json!({ "files": files }), || {
        let next = if args.empty { "gpudist new NAME ADDRESS" } else { "gpudist build" };
        format!(
            "wrote {} in {}; run `{next}` there",
            counted(files.len(), "file"),
            args.dir.display()
        )
    })?;
    Ok(ExitCode::SUCCESS)
}
