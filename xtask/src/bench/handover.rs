//! The shipped stack, from its builder to another user who has no specs, git or compiler.

use std::{
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::{Bench, measure::once, release::copy_shipped_specs};
use crate::{
    command::{checkout, output},
    tools,
};

/// All that the user has: what the `post-install` of CUDA runs.
const PROGRAMS: [&str; 3] = ["bash", "ln", "rm"];
const NOBODY: u32 = 65534;

pub fn run(bench: &mut Bench) -> Result<()> {
    let shipped = tools::shipped(&bench.gpudist, &tools::BENCHMARK_STACK)?;
    // Not in the bench's own directory, which lies in a home that others may not enter.
    let site = tempfile::tempdir_in("/var/tmp")?;
    let (site, builder) = (site.path(), bench.dir.join("builder"));
    fs_err::create_dir(&builder)?;
    copy_shipped_specs(&builder)?;
    let commit = "git init -q && git add . && git -c user.name=bench -c user.email=bench@localhost commit -qm specs";
    output(Command::new("sh").current_dir(&builder).args(["-c", commit]))?;
    let publisher = || bench.command(&builder.join("specs"), &builder.join("root"));
    output(publisher().current_dir(site).args(["keygen", "key"]))?;
    let release = "release first --to repo --key key --upstream".split(' ');
    let released = once(
        publisher().current_dir(site).args(release).arg(&shipped).args(tools::BENCHMARK_STACK),
    )?;
    fs_err::remove_dir_all(&builder)?;

    fs_err::set_permissions(site, PermissionsExt::from_mode(0o777))?;
    fs_err::copy(&bench.gpudist, site.join("gpudist"))?;
    fs_err::create_dir(site.join("bin"))?;
    for program in PROGRAMS {
        fs_err::os::unix::fs::symlink(
            Path::new("/bin").join(program),
            site.join("bin").join(program),
        )?;
    }
    copy_nvidias_files(&site.join("sources"))?;
    fs_err::write(site.join("config.toml"), "[sources]\ndir = \"sources\"\n")?;

    // SAFETY: the call has no preconditions.
    let is_root = unsafe { libc::geteuid() } == 0;
    let as_user = |program: &Path| {
        let mut command = Command::new(program);
        command.current_dir(site).env_clear();
        if is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    };
    let root = site.join("a much/deeper/path with/a space");
    let gpudist = |arguments: &str| {
        let mut command = as_user(&site.join("gpudist"));
        command
            .env("PATH", site.join("bin"))
            .env("HOME", site.join("home"))
            .env("GPUDIST_ROOT", &root);
        command.args(["--config", "config.toml", "--offline"]).args(arguments.split(' '));
        command
    };
    let installed = once(&mut gpudist("install first --from repo --trust key.pub"))?;
    output(&mut gpudist("--release first verify"))?;
    let prefix = output(&mut gpudist("--release first path gpu-probe"))?;
    let probe = Path::new(prefix.trim_end()).join("bin/gpu-probe");
    let said = output(&mut as_user(&probe))?;
    let loaded = output(as_user(&probe).env("LD_TRACE_LOADED_OBJECTS", "1"))?;
    let is_from =
        |root: &Path| root.to_str().map(|root| loaded.contains(root)).context("not UTF-8");
    ensure!(is_from(&root)? && !is_from(&shipped)?, "gpu-probe loads other libraries:\n{loaded}");

    let user =
        if is_root { "another user" } else { "the same user, since only root can become another" };
    println!(
        "  release: {released}\n  install, as {user}, with CUDA and cuDNN remade: {installed}"
    );
    println!("  gpu-probe, with an empty environment:");
    said.lines().for_each(|line| println!("    {line}"));
    Ok(())
}

/// As a site without a network would be given them.
fn copy_nvidias_files(sources: &Path) -> Result<()> {
    fs_err::create_dir_all(sources.join("sha256"))?;
    for spec in ["specs/cuda.toml", "specs/cudnn.toml"] {
        for rest in fs_err::read_to_string(checkout().join(spec))?.split("sha256 = \"").skip(1) {
            let file = format!("sha256/{}", rest.split('"').next().unwrap_or(rest));
            fs_err::copy(tools::dir().join("sources").join(&file), sources.join(&file))?;
        }
    }
    output(Command::new("chmod").args(["-R", "a+rwX"]).arg(sources)).map(drop)
}
