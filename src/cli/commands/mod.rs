//! One file per command: its arguments, and how its result is printed.

mod backport;
mod branches;
mod build;
mod bump;
mod check;
mod checkout;
mod completions;
mod dev;
mod diff;
mod doctor;
mod env;
mod export;
mod fetch;
mod gc;
mod graph;
mod init;
mod install;
mod keygen;
mod log;
mod new;
mod path;
mod plan;
mod push;
mod release;
mod report;
mod run;
mod shell;
mod simulate;
mod test;
mod verify;
mod why;

use std::process::ExitCode;

use anyhow::Result;

use super::Console;
use crate::workspace::Context;

/// Each command's help is the comment on its `Args`.
macro_rules! commands {
    ($($variant:ident => $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($variant($module::Args),)*
        }

        impl Command {
            pub fn run(self, context: &Context, console: &Console) -> Result<ExitCode> {
                match self {
                    $(Self::$variant(args) => $module::run(args, context, console),)*
                }
            }
        }
    };
}

// In the order of `--help`.
commands! {
    Init => init,
    Check => check,
    Plan => plan,
    Build => build,
    Test => test,
    Why => why,
    Fetch => fetch,
    Graph => graph,
    Path => path,
    Env => env,
    Run => run,
    Log => log,
    Report => report,
    Simulate => simulate,
    Shell => shell,
    Dev => dev,
    Diff => diff,
    Backport => backport,
    Branches => branches,
    New => new,
    Bump => bump,
    Doctor => doctor,
    Verify => verify,
    Keygen => keygen,
    Release => release,
    Push => push,
    Install => install,
    Checkout => checkout,
    Export => export,
    Gc => gc,
    Completions => completions,
}
