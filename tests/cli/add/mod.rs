//! `add`, with the real uv, pip and micromamba, on registries that the tests make.

mod channel;
mod conda;
mod index;
mod pypi;
mod requirement_files;
mod source_distributions;
mod updates;

use crate::support::World;

/// Every file of the stack, with its content.
fn specs_of(world: &World) -> String {
    world.sh("cd specs; find . -type f | sort | xargs tail -v -n +1")
}

/// The names that `add ARGUMENTS` adds.
#[track_caller]
fn added(world: &World, arguments: &str) -> String {
    let json = world.run(&format!("add --json {arguments}")).ok().json();
    let names = json["added"].as_array().unwrap().iter().map(|name| name.as_str().unwrap());
    names.collect::<Vec<_>>().join(" ")
}

/// `add ARGUMENTS` must fail with this status, and leave the stack as it was.
#[track_caller]
fn not_added(world: &World, arguments: &str, status: i32) -> crate::support::Ran {
    let before = specs_of(world);
    let ran = world.run(&format!("add {arguments}")).exits(status);
    assert_eq!(specs_of(world), before);
    ran
}
