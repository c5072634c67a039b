//! The flags that every command takes.

use std::path::PathBuf;

use crate::model::ByteSize;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct GlobalOptions {
    /// The directory of stack.toml [default: the nearest specs/]
    #[arg(long, global = true, value_name = "DIR")]
    pub stack: Option<PathBuf>,
    /// Use an installed release in place of specs
    #[arg(long, global = true, value_name = "NAME", conflicts_with_all = ["stack", "sets", "archs"])]
    pub release: Option<String>,
    /// Where packages are installed [default: gpudist/ in the XDG data directory]
    #[arg(long, global = true, value_name = "DIR", env = "GPUDIST_ROOT", hide_env_values = true)]
    pub root: Option<PathBuf>,
    /// A read-only root whose packages are reused
    #[arg(long, global = true, value_name = "ROOT")]
    pub upstream: Option<PathBuf>,
    /// The site's settings [default: gpudist/config.toml in the XDG config directory, or in /etc]
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "GPUDIST_CONFIG",
        hide_env_values = true
    )]
    pub config: Option<PathBuf>,
    /// Set a package's option; may be repeated
    #[arg(long = "set", global = true, value_name = "PACKAGE.OPTION=VALUE")]
    pub sets: Vec<String>,
    /// GPU archs in place of the stack's, such as 80,90
    #[arg(long, global = true, value_name = "LIST")]
    pub archs: Option<String>,
    /// The cores of the budget [default: all that this process may use]
    #[arg(long, short, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub jobs: Option<u16>,
    /// The memory of the budget, such as 32GiB [default: what is free, less a margin]
    #[arg(long, global = true, value_name = "SIZE", value_parser = some_memory)]
    pub memory: Option<ByteSize>,
    /// Use only the sources that are cached or on this machine
    #[arg(long, global = true)]
    pub offline: bool,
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
