//! Releases and caches: publishing, installing, exporting and collecting.

mod cache;
mod debugging;
mod export;
mod gc;
mod image;
mod install;
pub mod packs;
mod publish;
mod remake;
mod servers;
mod sources;
mod tampering;
mod trimmed;

use std::{
    fs,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use crate::support::{Ran, World};

const PATCH: &str = "--- a/greeting\n+++ b/greeting\n@@ -1 +1 @@\n-hello\n+hello, patched\n";

/// A committed and built stack, and the key `key`. `app` needs `base`, which has a local source and
/// a patch; `other` stands apart.
fn publisher() -> World {
    let world = World::new();
    world.stack("platform = \"el8_test\"\n");
    world.project("base", "script", &[], &[("greeting", "hello\n")]);
    world.append(
        "specs/base.toml",
        "script = 'cp greeting $PREFIX'\n[[patch]]\nfile = \"greet.patch\"\n",
    );
    world.write("patches/base/greet.patch", PATCH);
    let script = "mkdir $PREFIX/bin\n\
                  printf '#!/bin/sh\\nread -r line < \"%s/greeting\"; echo $line\\n' $BASE_ROOT > $PREFIX/bin/app\n\
                  chmod +x $PREFIX/bin/app";
    world.script("app", &["base"], script);
    world.script("other", &[], "seq 1000 > $PREFIX/numbers");
    world.run("keygen key").ok();
    world.sh("git init -q");
    commit_and_build(&world);
    world
}

fn commit_and_build(world: &World) {
    world.sh("git add specs patches; git commit -qm specs");
    world.build("");
}

fn release(world: &World, name: &str) -> Ran {
    world.run(&format!("release {name} --to repo --key key --json"))
}

/// A publisher whose release `r1` is in `repo`.
fn released() -> World {
    let world = publisher();
    release(&world, "r1").ok();
    world
}

/// Another machine, with no specs and no programs at all. It has the publisher's `key.pub`, and
/// sees its `repo`.
fn user_of(publisher: &World) -> World {
    let mut user = World::new();
    fs::remove_dir_all(user.path("specs")).unwrap();
    user.write("key.pub", publisher.read("key.pub"));
    std::os::unix::fs::symlink(publisher.path("repo"), user.path("repo")).unwrap();
    user.env.push(("PATH".into(), user.path("tools/bin").display().to_string()));
    user
}

fn install(user: &World, arguments: &str) -> Ran {
    user.run(&format!("install {arguments} --from repo --trust key.pub --json"))
}

#[track_caller]
fn assert_works(user: &World, name: &str) {
    user.run(&format!("--release {name} verify")).ok();
    assert_eq!(user.run(&format!("--release {name} run -- app")).ok().stdout, "hello, patched\n");
}

#[track_caller]
fn assert_nothing_installed(user: &World) {
    assert!(!user.root.join("el8_test").exists() && !user.root.join("releases").exists());
}

fn files_under(dir: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(dir).sort_by_file_name().into_iter().map(Result::unwrap);
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.path().into()).collect()
}

/// The manifest of a release with one platform.
fn manifest_file(world: &World, name: &str) -> PathBuf {
    let files = files_under(&world.path(format!("repo/releases/{name}")));
    files.into_iter().find(|file| file.extension().is_some_and(|it| it == "json")).unwrap()
}

fn manifest(world: &World, name: &str) -> serde_json::Value {
    serde_json::from_str(&world.read(manifest_file(world, name))).unwrap()
}

/// The archive of a package of the release `r1`.
fn archive_of(world: &World, package: &str) -> PathBuf {
    let manifest = manifest(world, "r1");
    let mut packages = manifest["packages"].as_array().unwrap().iter();
    let found = packages.find(|it| it["record"]["recipe"]["name"] == package).unwrap();
    world.path(format!("repo/archives/{}.tar.zst", found["archive"]["sha256"].as_str().unwrap()))
}

/// Runs `command(0)` to its end. Then kills each later one at another point of that time, and calls
/// `then` with its number.
fn kill_at_many_moments(command: impl Fn(u32) -> Command, then: impl Fn(u32)) {
    const MOMENTS: u32 = 10;
    let started = Instant::now();
    Ran::of(&mut command(0)).ok();
    let (mut whole, mut landed) = (started.elapsed(), 0);
    for moment in 1..=MOMENTS {
        let mut child =
            command(moment).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(whole * moment / (MOMENTS + 1));
        child.kill().unwrap();
        match child.wait().unwrap().signal() {
            Some(_) => landed += 1,
            // The machine is less loaded than when the first run was timed.
            None => whole /= 2,
        }
        then(moment);
    }
    assert!(landed >= 3, "only {landed} kills came before the command's end");
}
