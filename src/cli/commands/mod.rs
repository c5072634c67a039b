//! One file per command: its arguments, and how its result is printed.

mod add;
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
mod outdated;
mod path;
mod plan;
mod push;
mod release;
mod report;
mod run;
mod shell;
mod show;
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
    ($($heading:literal { $($variant:ident => $module:ident,)* })*) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($($variant($module::Args),)*)*
        }

        /// The headings of `--help`, each with the names of its commands.
        pub const GROUPS: &[(&str, &[&str])] = &[$(($heading, &[$(stringify!($module),)*]),)*];

        impl Command {
            pub fn run(self, context: &Context, console: &Console) -> Result<ExitCode> {
                match self {
                    $($(Self::$variant(args) => $module::run(args, context, console),)*)*
                }
            }
        }
    };
}

commands! {
    "Write specs" {
        Init => init,
        Add => add,
        New => new,
        Outdated => outdated,
        Bump => bump,
        Check => check,
        Show => show,
        Graph => graph,
    }
    "Build and test" {
        Plan => plan,
        Fetch => fetch,
        Build => build,
        Test => test,
    }
    "Use what is built" {
        Run => run,
        Env => env,
        Path => path,
        Export => export,
        Doctor => doctor,
    }
    "Look into a build" {
        Why => why,
        Log => log,
        Shell => shell,
        Report => report,
        Simulate => simulate,
    }
    "Work on a package" {
        Dev => dev,
        Verify => verify,
    }
    "Keep release branches" {
        Diff => diff,
        Backport => backport,
        Branches => branches,
    }
    "Publish and install" {
        Keygen => keygen,
        Release => release,
        Push => push,
        Install => install,
        Checkout => checkout,
    }
    "Look after a machine" {
        Gc => gc,
        Completions => completions,
    }
}
