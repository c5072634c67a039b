use std::{io::IsTerminal, path::PathBuf, process::ExitCode};

use anyhow::Result;

use crate::{
    cli::Console,
    export::{report, report::Summary},
    workspace::Context,
};

/// Write an HTML page of the last build: its timeline, memory and critical path
#[derive(clap::Args)]
pub struct Args {
    /// Where the page goes [default: stdout, or gpudist-report.html if that is a terminal]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A saved copy of a root's last-build.json
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let trace = crate::ops::report::load(context, args.trace.as_deref())?;
    let is_watched = !console.json && std::io::stdout().is_terminal();
    let output = args.output.or(is_watched.then(|| "gpudist-report.html".into()));
    if let Some(file) = &output {
        fs_err::write(file, report::page(&trace))?;
    }
    console.result(&Summary::of(&trace), || match output {
        Some(file) => file.display().to_string(),
        None => report::page(&trace),
    })?;
    Ok(ExitCode::SUCCESS)
}
