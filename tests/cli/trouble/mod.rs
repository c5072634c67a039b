//! Known trouble: refused before a build, named in its log, found in its result, or foreseen by `doctor`.

mod audit;
mod cmake;
mod doctor;
mod huge_output;
mod known_logs;
mod logs;
mod nvcc;
mod refusals;
mod silence;

use crate::support::{Ran, World};

const CONFIG: &str = "home/.config/gpudist/config.toml";

/// `app` compiles with this CUDA and GCC. Nothing in it can be fetched or built.
fn gpu_stack(cuda: &str, gcc: &str, archs: &str) -> World {
    let world = World::new();
    world.write(
        "specs/stack.toml",
        format!("[stack]\ntoolchain = \"gcc\"\n[gpu]\narchs = [{archs}]\n"),
    );
    let toolchain = "[toolchain]\ncc = \"bin/gcc\"\ncxx = \"bin/g++\"\nglibc = \"2.28\"\n";
    world.spec("gcc", &format!("[package]\nversion = \"{gcc}\"\n{toolchain}"));
    version(&world, "cuda", cuda, "");
    world.script("app", &["cuda"], "false");
    world
}

/// A spec of only a version, and then `more`.
fn version(world: &World, name: &str, version: &str, more: &str) {
    world.spec(name, &format!("[package]\nversion = \"{version}\"\n{more}"));
}

/// A failed build, whose report must fit a screen and say how to go on.
#[track_caller]
fn failure(world: &World, name: &str) -> Ran {
    let ran = world.run(&format!("build {name}")).failed();
    assert!(ran.stderr.lines().count() < 60, "{}", ran.stderr);
    ran.says(&format!("gpudist shell {name}")).says("= log: ")
}
