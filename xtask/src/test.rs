//! `cargo xtask test`: all that a change must pass.

use anyhow::{Context, Result};

use crate::{
    command::{self, cargo, run as run_command},
    imports, tools,
};

/// The tests of real CUDA, Fortran, Meson and autotools builds, and of `add`, stand on these packages of the shipped stack.
const SHIPPED: [&str; 8] =
    ["gcc", "gfortran", "autotools", "meson", "cmake", "ninja", "cuda", "uv"];

/// These tests of the host toolchain run a second time, with the distribution's cmake and ninja.
const WITH_DISTRIBUTION_TOOLS: [&str; 6] = [
    "systems::cmake",
    "trouble::cmake::",
    "dev::an_edit_is_compiled_alone",
    "compile_cache::one_edit",
    "parallelism::kills::cmake",
    "parallelism::budget::an_error",
];

pub fn run(filters: &[String]) -> Result<()> {
    if filters.is_empty() {
        // The downloads need little CPU, so they run beside the compiler.
        let installing = std::thread::spawn(install_tools);
        let linted = lint();
        installing.join().ok().context("installing the tools panicked")??;
        linted?;
        build_shipped()?;
    }
    // Many tests wait for a child or a server, so more of them than cores run at once.
    let threads = (std::thread::available_parallelism()?.get() * 2).min(16).to_string();
    let mut test = cargo(&["test", "--locked", "--no-fail-fast", "--", "--test-threads", &threads]);
    if !filters.is_empty() {
        // Each test then asks for the tools that it needs: see tests/cli/support/tools.rs.
        test.env("GPUDIST_XTASK", std::env::current_exe()?);
    }
    run_command(test.args(filters))?;
    if filters.is_empty() {
        let mut again = cargo(&["test", "--locked", "--test", "cli", "--"]);
        again.env("GPUDIST_TEST_DISTRIBUTION_TOOLS", "1");
        run_command(again.args(WITH_DISTRIBUTION_TOOLS))?;
    }
    run_command(cargo(&["test", "--locked", "--package", "xtask", "--"]).args(filters))
}

fn lint() -> Result<()> {
    run_command(&mut cargo(&["fmt", "--all", "--", "--check"]))?;
    imports::check()?;
    let mut clippy = cargo(&["clippy", "--locked", "--workspace", "--all-targets"]);
    run_command(clippy.args(["--", "-D", "warnings"]))
}

fn install_tools() -> Result<()> {
    tools::FOR_TESTS.iter().try_for_each(|tool| tool.install().map(drop))
}

/// Installs the named tools, or all that tests need.
pub fn setup(names: &[String]) -> Result<()> {
    if names.is_empty() {
        install_tools()?;
        return build_shipped();
    }
    names.iter().try_for_each(|name| match name.as_str() {
        "shipped" | "sources" => build_shipped(),
        _ => {
            let tool = tools::FOR_TESTS.iter().find(|tool| tool.name == name);
            tool.with_context(|| format!("no tool is named {name}"))?.install().map(drop)
        }
    })
}

fn build_shipped() -> Result<()> {
    tools::shipped(&command::debug_gpudist()?, &SHIPPED).map(drop)
}
