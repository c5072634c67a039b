use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use serde_json::json;

use crate::{cli::Console, ops::dev, workspace::Context};

/// Build one package from a git work tree, and turn its commits into patches
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: DevCommand,
}

#[derive(clap::Subcommand)]
enum DevCommand {
    /// Make DIR a git work tree with the patches as commits; `build` then compiles it incrementally
    Start {
        #[arg(value_name = "PKG")]
        package: String,
        dir: PathBuf,
    },
    /// Write the work tree's commits as patches, and add them to the spec
    Export {
        #[arg(value_name = "PKG")]
        package: String,
    },
    /// Build from the spec again; the work tree stays
    Stop {
        #[arg(value_name = "PKG")]
        package: String,
    },
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    match args.action {
        DevCommand::Start { package, dir } => {
            let dir = dev::start(context, &package, &dir)?;
            console.result(&json!({ "name": package, "dir": dir }), || {
                format!(
                    "{package} is now built from {}: edit it, and run `gpudist build`",
                    dir.display()
                )
            })
        }
        DevCommand::Export { package } => {
            let exported = dev::export(context, &package)?;
            console.result(&exported, || describe(&exported))
        }
        DevCommand::Stop { package } => {
            let dir = dev::stop(context, &package)?;
            console.result(&json!({ "name": package, "dir": dir }), || {
                format!("{package} is built from its spec again; {} stays as it is", dir.display())
            })
        }
    }?;
    Ok(ExitCode::SUCCESS)
}

fn describe(exported: &dev::Exported) -> String {
    let added = exported.added.iter().map(|path| format!("added {}\n", path.display()));
    let rewritten = exported.rewritten.iter().map(|path| format!("rewrote {}\n", path.display()));
    let removed = exported
        .removed
        .iter()
        .map(|name| format!("took {name} out of the spec; its file stays\n"));
    let text: String = added.chain(rewritten).chain(removed).collect();
    if text.is_empty() { "the spec already has every commit".into() } else { text }
}
