use std::{
    ffi::OsString,
    io::ErrorKind,
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
};

use anyhow::Result;

use crate::{
    cli::Console,
    model::Diagnostic,
    workspace::{Context, python},
};

/// Run a command in the environment of packages
#[derive(clap::Args)]
pub struct Args {
    /// [default: the stack's default]
    #[arg(value_name = "PKG")]
    packages: Vec<String>,
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(args: Args, context: &Context, console: &Console) -> Result<ExitCode> {
    let selection = context.select(&args.packages)?;
    let mut environment = selection.environment(&selection.plan.targets)?;
    context.shorten_by_view(&mut environment, &selection, &selection.plan.targets)?;
    python::keep_venv_first(&mut environment);
    let variables = environment.apply(|name| {
        // With no PATH at all, the system's programs are found by default, and must stay so.
        std::env::var(name).ok().or_else(|| (name == "PATH").then(|| "/usr/bin:/bin".into()))
    });
    let program = &args.command[0];
    let error = Command::new(program).args(&args.command[1..]).envs(variables).exec();
    let problem = Diagnostic::error(format!("cannot run {}: {error}", program.display()));
    console.report([&problem.help("name the package that holds it before `--`")]);
    // As a shell would.
    Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
}
