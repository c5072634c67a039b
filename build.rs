//! Makes what the binary carries: the shipped stack's files for `gpudist init`, and the
//! libraries that builds preload. It also says how to link that binary.

use std::{fmt::Write, fs, io, os::unix::fs::PermissionsExt, path::Path, process::Command};

fn list(dir: &Path, table: &mut String) -> io::Result<()> {
    let mut paths: Vec<_> =
        fs::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    paths.sort();
    for path in paths {
        if path.is_dir() {
            list(&path, table)?;
        } else {
            let executable = path.metadata()?.permissions().mode() & 0o100 != 0;
            let bytes =
                format!("include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {path:?}))");
            let _ = writeln!(table, "({path:?}, {executable}, {bytes}),");
        }
    }
    Ok(())
}

fn compile_library(source: &str, library: &Path) -> io::Result<()> {
    // With no C library to link against, it names no symbol version, so any glibc loads it. These
    // are all its flags: a user's CFLAGS could add a runtime, or keep dlopen's wrapper from its jump.
    const FLAGS: &str = "-std=gnu11 -O2 -shared -fPIC -fvisibility=hidden -nostdlib -s \
        -fno-stack-protector -U_FORTIFY_SOURCE";
    let compiler = cc::Build::new().try_get_compiler().map_err(io::Error::other)?;
    let mut command = Command::new(compiler.path());
    let status =
        command.args(FLAGS.split(' ')).args([source, "-lgcc", "-o"]).arg(library).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(format!("{command:?} failed"))) }
}

fn main() -> io::Result<()> {
    // The program starts for every compile. At a fixed address, as GCC's own programs are, it has
    // nothing to relocate; with the unwinder inside it, there is one library less to load.
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|env| env == "gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
        println!(
            "cargo::rustc-link-arg-bins=-Wl,--whole-archive,-l:libgcc_eh.a,--no-whole-archive"
        );
    }
    let mut table = String::new();
    for dir in ["specs", "patches"] {
        println!("cargo::rerun-if-changed={dir}");
        list(Path::new(dir), &mut table)?;
    }
    let out = std::env::var_os("OUT_DIR").ok_or(io::Error::other("OUT_DIR is not set"))?;
    println!("cargo::rerun-if-changed=src/launcher");
    compile_library("src/launcher/observer/observer.c", &Path::new(&out).join("observer.so"))?;
    compile_library("src/launcher/gate.c", &Path::new(&out).join("gate.so"))?;
    compile_library("src/launcher/reads.c", &Path::new(&out).join("reads.so"))?;
    fs::write(Path::new(&out).join("shipped.rs"), format!("&[{table}]"))
}
