//! Sources of every kind, from their address to a build's source directory.

mod archives;
mod downloads;
mod git;
mod http;
mod patches;
mod registries;
mod secrets;
pub mod server;

use crate::support::World;

const CACHE: &str = "home/.cache/gpudist/sources";

pub fn sha256(world: &World, path: &str) -> String {
    crate::support::sha256_of(&std::fs::read(world.path(path)).unwrap())
}

/// The keys of a source that is the file `path`.
fn file_source(world: &World, path: &str) -> String {
    format!("url = \"file://{}\"\nsha256 = \"{}\"", world.path(path).display(), sha256(world, path))
}

/// Writes the package `p`, which installs these sources as they are.
fn unpacking(world: &World, sources: &[&str]) {
    let sources: String = sources.iter().map(|keys| format!("[[source]]\n{keys}\n")).collect();
    world
        .spec("p", &format!("[package]\nversion = \"1\"\n[build]\nsystem = \"unpack\"\n{sources}"));
}

/// Builds `p`, and describes its files: `a=content b*=program c->target`.
#[track_caller]
fn installed(world: &World) -> String {
    let prefix = world.build("p").field("p", "prefix");
    let describe = r#"find . -path ./.gpudist -prune -o ! -type d -printf '%P\n' | sort | while read -r f; do
        if [ -L "$f" ]; then echo "$f->$(readlink "$f")"
        elif [ -x "$f" ]; then echo "$f*=$(<"$f")"
        else echo "$f=$(<"$f")"; fi; done"#;
    world.sh(&format!("cd '{prefix}'; {describe}")).replace('\n', " ")
}
