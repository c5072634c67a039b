//! The project's automation: tests, benchmarks and the file to distribute.

mod bench;
mod command;
mod corpus;
mod dist;
mod imports;
mod other_hosts;
mod test;
mod tools;

use anyhow::{Result, bail};

const USAGE: &str = "usage: cargo xtask COMMAND
  test [FILTER...]   format, lints, imports and every test, after `setup`; or only those tests,
                     with only the programs that they need
  setup [TOOL...]    install the programs that tests use
  imports            check what each folder of src/ imports
  dist               write target/dist/gpudist, one file that runs on glibc 2.28
  other-hosts [PKG...]  build the default stack, or those packages, on Debian trixie and on a
                     bare glibc 2.28, and compare the trees with this machine's
  corpus [NAME...]   `new` and `build` on libraries from Debian: all, those named, any as
                     SUITE/PACKAGE, or with --failed those that failed last time
  bench [NAME...]    every benchmark but those of PyTorch, or those named";

fn main() -> Result<()> {
    std::env::set_current_dir(command::checkout())?;
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.split_first().map(|(command, rest)| (command.as_str(), rest)) {
        Some(("test", filters)) => test::run(filters),
        Some(("setup", names)) => test::setup(names),
        Some(("imports", [])) => imports::check(),
        Some(("dist", [])) => dist::build().map(|file| println!("wrote {}", file.display())),
        Some(("other-hosts", packages)) => other_hosts::run(packages),
        Some(("corpus", names)) => corpus::run(names),
        Some(("bench", names)) => bench::run(names),
        _ => bail!(USAGE),
    }
}
