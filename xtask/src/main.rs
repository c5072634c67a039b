//! The project's automation: `cargo xtask test`, `bench` and `setup`.

mod bench;
mod command;
mod imports;
mod test;
mod tools;

use anyhow::{Result, bail};

const USAGE: &str = "usage: cargo xtask COMMAND
  test [FILTER...]   format, lints, imports and every test, after `setup`; or only those tests,
                     with only the programs that they need
  setup [TOOL...]    install the programs that tests use
  imports            check what each folder of src/ imports
  bench [NAME...]    every benchmark but those of PyTorch, or those named";

fn main() -> Result<()> {
    std::env::set_current_dir(command::checkout())?;
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.split_first().map(|(command, rest)| (command.as_str(), rest)) {
        Some(("test", filters)) => test::run(filters),
        Some(("setup", names)) => test::setup(names),
        Some(("imports", [])) => imports::check(),
        Some(("bench", names)) => bench::run(names),
        _ => bail!(USAGE),
    }
}
