use std::{fmt::Write, process::ExitCode};

use anyhow::Result;

use crate::{
    cli::{Console, changes},
    model::{Mark, Name},
    ops::{why, why::Why},
    workspace::{Context, previous::PackageChange},
};

/// Say why a package needs a rebuild: the changed field, and the path from it
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "PKG")]
    package: String,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let why = why::why(context, &args.package)?;
    console.result(&why, || text(&why))?;
    Ok(ExitCode::SUCCESS)
}

fn text(why: &Why) -> String {
    let name = &why.name;
    let marks: Vec<_> = why.marks.iter().map(Mark::to_string).collect();
    let mut text = match why.installed {
        true if let Some(cause) = &why.outdated => format!("{name} needs a build: {cause}\n"),
        true if marks.is_empty() => format!("{name} is installed and up to date\n"),
        true => format!(
            "{name} is installed, marked {}: no clean build takes it\n",
            marks.join(" and ")
        ),
        false => format!("{name} needs a build\n"),
    };
    for cause in &why.causes {
        let what = match cause.change {
            PackageChange::New => "has no earlier build in this root",
            PackageChange::Dev => "is built from its work tree",
            _ => "changed",
        };
        let _ = writeln!(text, "\n{} {what}", cause.package);
        for change in &cause.fields {
            text += &changes::as_text(change);
        }
        if cause.path.len() > 1 {
            let _ = writeln!(
                text,
                "  path: {}",
                cause.path.iter().map(Name::as_str).collect::<Vec<_>>().join(" -> ")
            );
        }
    }
    text
}
