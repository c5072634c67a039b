//! The command line.

use clap::Parser;

use super::commands::Command;
use crate::workspace::GlobalOptions;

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
    pub globals: GlobalOptions,
    #[command(subcommand)]
    pub command: Command,
}
