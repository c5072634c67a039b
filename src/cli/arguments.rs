//! The flags that every command takes.

use std::path::PathBuf;

use clap::{Args, Parser};

use super::commands::Command;
use crate::{model::ByteSize, workspace::GlobalOptions};

/// Builds a GPU software stack reproducibly, from TOML specs.
#[derive(Parser)]
#[command(
    name = "gpudist",
    version,
    max_term_width = 100,
    after_help = "Exit status: 0 done; 1 a fetch, build, test or verification failed; \
                  2 the input was refused and nothing was built."
)]
pub struct Cli {
    #[command(flatten)]
    pub globals: GlobalArgs,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct GlobalArgs {
    /// The directory of stack.toml [default: the nearest specs/]
    #[arg(long, global = true, value_name = "DIR")]
    stack: Option<PathBuf>,
    /// Use an installed release in place of specs
    #[arg(long, global = true, value_name = "NAME", conflicts_with_all = ["stack", "set", "archs"])]
    release: Option<String>,
    /// Where packages are installed [default: gpudist/ in the XDG data directory]
    #[arg(long, global = true, value_name = "DIR", env = "GPUDIST_ROOT", hide_env_values = true)]
    root: Option<PathBuf>,
    /// A read-only root whose packages are reused
    #[arg(long, global = true, value_name = "ROOT")]
    upstream: Option<PathBuf>,
    /// The site's settings [default: gpudist/config.toml in the XDG config directory, or in /etc]
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "GPUDIST_CONFIG",
        hide_env_values = true
    )]
    config: Option<PathBuf>,
    /// Set a package's option; may be repeated
    #[arg(long, global = true, value_name = "PACKAGE.OPTION=VALUE")]
    set: Vec<String>,
    /// GPU archs in place of the stack's, such as 80,90
    #[arg(long, global = true, value_name = "LIST")]
    archs: Option<String>,
    /// The cores of the budget [default: all that this process may use]
    #[arg(long, short, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,
    /// The memory of the budget, such as 32GiB [default: what is free, less a margin]
    #[arg(long, global = true, value_name = "SIZE", value_parser = some_memory)]
    memory: Option<ByteSize>,
    /// Use only the sources that are cached or on this machine
    #[arg(long, global = true)]
    offline: bool,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

fn some_memory(text: &str) -> Result<ByteSize, String> {
    match text.parse()? {
        ByteSize(0) => Err("a budget needs some memory".into()),
        size => Ok(size),
    }
}

impl From<GlobalArgs> for GlobalOptions {
    fn from(globals: GlobalArgs) -> Self {
        let GlobalArgs {
            stack,
            release,
            root,
            upstream,
            config,
            set,
            archs,
            jobs,
            memory,
            offline,
            ..
        } = globals;
        Self {
            stack,
            release,
            root,
            upstream,
            config,
            sets: set,
            archs,
            offline,
            jobs: jobs.map(usize::from),
            memory,
        }
    }
}
