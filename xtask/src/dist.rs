//! `cargo xtask dist`: gpudist as one file that runs on glibc 2.28 and later.
//!
//! The shipped toolchain compiles its C parts and links it, since that has a sysroot of 2.28.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::{
    command::{self, cargo, checkout, output},
    tools,
};

const OLDEST_GLIBC: [u32; 2] = [2, 28];
/// All that the file may need of a machine.
pub const GLIBC_LIBRARIES: [&str; 7] = [
    "ld-linux-x86-64.so.2",
    "libc.so.6",
    "libdl.so.2",
    "libm.so.6",
    "libpthread.so.0",
    "librt.so.1",
    "libutil.so.1",
];

/// Returns the file's path.
pub fn build() -> Result<PathBuf> {
    ensure!(cfg!(target_arch = "x86_64"), "the shipped toolchain is for x86-64");
    let bin = tools::shipped_prefix(&command::debug_gpudist()?, "gcc")?.join("bin");
    let dist = checkout().join("target/dist");
    // Rust links libgcc_s for its unwinder. An empty one is found first, so that the static
    // unwinder serves, which build.rs links.
    let stubs = dist.join("stubs");
    fs_err::create_dir_all(&stubs)?;
    fs_err::write(stubs.join("libgcc_s.so"), "/* nothing */\n")?;

    let mut build = cargo(&["rustc", "--locked", "--release", "--bin", "gpudist"]);
    build.args(["--message-format=json-render-diagnostics", "--"]);
    build.arg(format!("-Clinker={}", bin.join("gcc").display())).arg("-L").arg(stubs);
    build.env("CC", bin.join("gcc")).env("AR", bin.join("ar")).env_remove("LD_RUN_PATH");
    if std::env::var_os("CARGO_TARGET_DIR").is_none() {
        // Another C compiler would have each ordinary release build start again.
        build.env("CARGO_TARGET_DIR", dist.join("build"));
    }
    let built = command::executable_of(&mut build)?;
    check(&built, &bin.join("readelf"))?;
    let file = dist.join("gpudist");
    fs_err::copy(built, &file)?;
    Ok(file)
}

fn check(program: &Path, readelf: &Path) -> Result<()> {
    let mut list = Command::new(readelf);
    let listing =
        output(list.args(["--dynamic", "--version-info"]).arg(program).env("LC_ALL", "C"))?;
    let unfit = unfit_needs(&listing).context("readelf lists no version of glibc")?;
    ensure!(unfit.is_empty(), "{} needs {}", program.display(), unfit.join(", "));
    Ok(())
}

/// The libraries, run paths and symbol versions in readelf's `listing` that glibc 2.28 lacks.
fn unfit_needs(listing: &str) -> Option<Vec<&str>> {
    let named = listing.lines().filter(|it| it.contains("(NEEDED)") || it.contains("PATH)"));
    let named = named.filter_map(|line| line.split(['[', ']']).nth(1));
    let versions = listing.lines().filter_map(|it| it.split_once("Name: ")?.1.split(' ').next());
    let is_old = |version: &&str| {
        let numbers = version.trim_start_matches("GLIBC_").split('.').map(str::parse);
        numbers.collect::<Result<Vec<u32>, _>>().is_ok_and(|it| it[..] <= OLDEST_GLIBC[..])
    };
    versions.clone().next()?;
    let foreign = named.filter(|name| !GLIBC_LIBRARIES.contains(name));
    Some(foreign.chain(versions.filter(|version| !is_old(version))).collect())
}

#[test]
fn a_newer_glibc_another_library_and_a_run_path_are_found() {
    let listing = " 0x1 (NEEDED) Shared library: [libc.so.6]\n 0x1 (NEEDED) Shared library: [libz.so.1]\n \
        0xf (RPATH) Library rpath: [/opt]\n 0x10: Name: GLIBC_2.3.4  Flags: none\n \
        0x20: Name: GLIBC_2.28  Flags: none\n 0x30: Name: GLIBC_2.34  Flags: none\n \
        0x40: Name: GLIBC_ABI_DT_RELR  Flags: none\n";
    assert_eq!(
        unfit_needs(listing).unwrap(),
        ["libz.so.1", "/opt", "GLIBC_2.34", "GLIBC_ABI_DT_RELR"]
    );
    assert_eq!(unfit_needs(""), None);
}
