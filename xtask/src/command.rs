//! Running other programs.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

pub fn checkout() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

pub fn cargo(arguments: &[&str]) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(arguments);
    // `cargo run` set these for xtask. Build scripts that watch them would run again.
    let is_ours =
        |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    std::env::vars()
        .map(|(name, _)| name)
        .filter(is_ours)
        .for_each(|name| _ = cargo.env_remove(name));
    cargo
}

/// The program that `GPUDIST` names, or else the one that `build` makes.
pub fn given_gpudist_or(build: impl FnOnce() -> Result<PathBuf>) -> Result<PathBuf> {
    std::env::var_os("GPUDIST").map_or_else(build, |given| Ok(given.into()))
}

pub fn release_gpudist() -> Result<PathBuf> {
    let arguments = ["build", "--locked", "--release", "--message-format=json-render-diagnostics"];
    given_gpudist_or(|| executable_of(&mut cargo(&arguments)))
}

/// The gpudist that the tests use. A running test names it, as cargo must not replace it meanwhile.
pub fn debug_gpudist() -> Result<PathBuf> {
    // `cargo build` would choose other features, and so compile it all a second time.
    let arguments = ["test", "--locked", "--no-run", "--message-format=json-render-diagnostics"];
    given_gpudist_or(|| executable_of(&mut cargo(&arguments)))
}

/// Runs a build of cargo's that prints JSON, and returns the program that it made.
pub fn executable_of(build: &mut Command) -> Result<PathBuf> {
    let messages = output(build.stderr(Stdio::inherit()))?;
    let executable = |line| {
        let message = serde_json::from_str::<serde_json::Value>(line).ok()?;
        let is_test = message["profile"]["test"] == true;
        Some(message["executable"].as_str().filter(|_| !is_test)?.into())
    };
    messages.lines().find_map(executable).context("cargo built no program")
}

pub fn is_root() -> bool {
    // SAFETY: the call has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

/// Runs its arguments as root.
pub fn as_root() -> Command {
    Command::new(if is_root() { "env" } else { "sudo" })
}

/// With its output on ours.
pub fn run(command: &mut Command) -> Result<()> {
    let status =
        command.status().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(status.success(), "{} failed: {status}", describe(command));
    Ok(())
}

/// What it prints. If it fails, the error holds that.
pub fn output(command: &mut Command) -> Result<String> {
    let output =
        command.output().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    let (stdout, stderr) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(
        output.status.success(),
        "{} failed: {}\n{stdout}{stderr}",
        describe(command),
        output.status
    );
    Ok(stdout.into_owned())
}

/// What a command of gpudist prints with `--json`.
pub fn json(command: &mut Command) -> Result<serde_json::Value> {
    Ok(serde_json::from_str(&output(command.arg("--json"))?)?)
}

fn describe(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args().take(8));
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}
