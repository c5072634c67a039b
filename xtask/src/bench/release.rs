//! `install` against `tar` and `zstd` on the same archives, and what a second release moves.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use super::{
    Bench, Target,
    measure::{Cost, median, once},
};
use crate::{
    command::{checkout, output},
    tools::{self, ZSTD},
};

/// Those that travel as archives. CUDA is remade from its sources, which `tar` cannot stand for.
const PACKAGES: [&str; 3] = ["gcc", "cmake", "ninja"];
const ROUNDS: usize = 5;

pub fn run(bench: &mut Bench) -> Result<()> {
    ZSTD.install()?;
    let (dir, shipped) = (bench.dir.clone(), tools::shipped(&bench.gpudist, &PACKAGES)?);
    let (specs, fresh) = (dir.join("specs"), dir.join("fresh"));
    copy_shipped_specs(&dir)?;
    let gpudist = |root: &Path, arguments: &str| {
        let mut command = bench.command(&specs, root);
        command.current_dir(&dir).args(arguments.split(' '));
        command
    };
    let publish = |name: &str| -> Result<Cost> {
        let spec = format!(
            "[package]\nversion = \"1\"\n[build]\nsystem = \"unpack\"\npost-install = \"echo {name} > name\"\n"
        );
        fs_err::write(specs.join("label.toml"), spec)?;
        let (root, packages) = (dir.join("root"), PACKAGES.join(" "));
        output(gpudist(&root, "build label --upstream").arg(&shipped))?;
        let release = format!(
            "release {name} label {packages} --allow uncommitted --to repo --key key --upstream"
        );
        once(gpudist(&root, &release).arg(&shipped))
    };
    let install =
        |name: &str| gpudist(&fresh, &format!("install {name} --from repo --trust key.pub --json"));
    output(&mut gpudist(&fresh, "keygen key"))?;
    let first = publish("first")?;
    let archives = archives_in(&dir)?;

    let untar = |then: &str| {
        let script = format!(
            "set -e; for a; do d=fresh/${{a##*/}}; mkdir -p $d; tar -I zstd -xf \"$a\" -C $d; done; {then}"
        );
        let mut shell = Command::new("sh");
        shell.current_dir(&dir).args(["-c", &script, "sh"]).args(&archives);
        shell
    };
    let mut commands = [untar(""), untar("sync -f fresh"), install("first")];
    let mut costs: [Vec<Cost>; 3] = Default::default();
    for _ in 0..ROUNDS {
        for (command, costs) in commands.iter_mut().zip(&mut costs) {
            output(Command::new("sh").current_dir(&dir).args(["-c", "rm -rf fresh; sync -f ."]))?;
            costs.push(once(command)?);
        }
    }
    let [tar, synced, ours] = costs.map(median);

    let second = publish("second")?;
    let added: Vec<_> = archives_in(&dir)?.difference(&archives).cloned().collect();
    let downloads = output(&mut install("second"))?.matches("\"result\":\"downloaded\"").count();
    println!("  first release, {:.0} MB of archives: {first}", megabytes(&archives)?);
    println!("  second release, {:.2} MB more: {second}", megabytes(&added)?);
    println!("  tar and zstd: {tar}\n  the same, then sync: {synced}\n  install: {ours}");
    println!("  install over tar, zstd and sync: {:.2}", ours.seconds / synced.seconds);
    bench.judge("install over tar and zstd", ours.seconds / tar.seconds, Target::AtMost(1.3));
    bench.judge("peak memory of install, MB", ours.megabytes, Target::AtMost(100.0));
    bench.judge(
        "archives that the second release adds (its package, its specs)",
        added.len() as f64,
        Target::AtMost(2.0),
    );
    bench.judge("packages that its install downloads", downloads as f64, Target::AtMost(1.0));
    Ok(())
}

pub fn copy_shipped_specs(to: &Path) -> Result<()> {
    output(Command::new("cp").current_dir(checkout()).args(["-r", "specs", "patches"]).arg(to))
        .map(drop)
}

fn archives_in(dir: &Path) -> Result<BTreeSet<PathBuf>> {
    fs_err::read_dir(dir.join("repo/archives"))?.map(|entry| Ok(entry?.path())).collect()
}

fn megabytes<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> Result<f64> {
    files.into_iter().map(|file| Ok(fs_err::metadata(file)?.len() as f64 / 1e6)).sum()
}
