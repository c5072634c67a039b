//! Arguments, progress and all printing.

mod arguments;
mod changes;
mod commands;
mod console;
mod diagnostics;
mod forecast;
mod help;
mod markdown;
mod progress;
mod table;

use std::{ffi::OsString, io, process::ExitCode};

use clap::{CommandFactory, FromArgMatches};

use self::{arguments::Cli, console::Console};
use crate::{
    launcher,
    model::{Diagnostic, Refused, secrets},
    remake,
    slurm::worker,
    source::python_project,
    sys::panics,
    workspace::Context,
};

/// A fetch, build, test or verification failed.
const FAILED: u8 = 1;
/// The input was refused, and nothing was built.
const REFUSED: u8 = 2;

pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    // A build runs this program for every compile, so those parts come before any other work.
    if let [_, entry, rest @ ..] = arguments.as_slice()
        && let Some(played) = entry.to_str().and_then(|entry| play_part(entry, rest))
    {
        return played.unwrap_or_else(|error| {
            progress::to_stderr(&format!("gpudist: {error:#}"));
            FAILED.into()
        });
    }
    let matches = help::with_grouped_commands(Cli::command()).try_get_matches_from(arguments);
    let matches = matches.unwrap_or_else(|error| exit_for_usage(&error));
    let Cli { globals, command } = Cli::from_arg_matches(&matches).unwrap_or_else(|it| it.exit());
    let console = Console::new(globals.json);
    exit_on_panic(globals.json);
    let context = Context::new(globals, console.events());
    let result = context.and_then(|context| command.run(&context, &console));
    console.end_progress();
    result.unwrap_or_else(|error| fail(&console, error))
}

/// clap quotes an argument that it does not expect, and that may be an address with a password.
fn exit_for_usage(error: &clap::Error) -> ! {
    let shown = secrets::hide(&error.to_string());
    if error.use_stderr() && shown != error.to_string() {
        progress::to_stderr(shown.trim_end());
        std::process::exit(error.exit_code());
    }
    error.exit()
}

fn play_part(entry: &str, arguments: &[OsString]) -> Option<anyhow::Result<ExitCode>> {
    match entry {
        worker::ENTRY => {
            exit_on_panic(false);
            Some(worker::main(arguments))
        }
        remake::shim::ENTRY => Some(remake::shim::main(arguments)),
        python_project::ENTRY => {
            Some(python_project::metadata_of_current_dir().and_then(|metadata| {
                io::Write::write_all(&mut io::stdout(), metadata.as_bytes())?;
                Ok(ExitCode::SUCCESS)
            }))
        }
        _ => launcher::dispatch(entry, arguments),
    }
}

fn exit_on_panic(json: bool) {
    panics::exit_on_panic(move |problem| {
        // A console of its own, since the thread that panicked may hold the lock of the first.
        Console::new(json).fail_with(&[problem]);
        FAILED
    });
}

fn fail(console: &Console, error: anyhow::Error) -> ExitCode {
    if error.is::<console::PipeClosed>() {
        return ExitCode::SUCCESS;
    }
    let is_disk_full = |cause: &(dyn std::error::Error + 'static)| {
        cause
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::StorageFull)
    };
    let (problems, code) = match error.downcast::<Refused>() {
        Ok(Refused(problems)) => (problems, REFUSED),
        Err(error) if error.chain().any(is_disk_full) => (
            vec![Diagnostic::from_error(&error).help("free some space, as with `gpudist gc`")],
            FAILED,
        ),
        Err(error) => (vec![Diagnostic::from_error(&error)], FAILED),
    };
    console.fail_with(&problems);
    code.into()
}

/// The exit code of a command that ran to its end.
fn status(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { FAILED.into() }
}
