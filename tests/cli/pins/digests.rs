use std::fmt::Write;

use serde_json::Value;

use super::{assert_pinned, stack_of_scripts, unpacked};
use crate::support::World;

pub const RAISE_THE_SCHEME: &str = "\
Users' roots and binary caches are found by these digests. If this change is meant, raise SCHEME in \
src/model/digest.rs unless the next release does so already, say in CHANGELOG.md that builds start \
cold, and run this test again with SNAPSHOTS=overwrite.";

/// Every kind of source and patch, and every key of `[build]` that counts.
const EVERY_KEY: &str = r#"
[package]
version = "2.5.1"

[options]
fast = true

[dependencies]
library = "*"
cuda = "*"

[build-dependencies]
ninja = "*"

[[source]]
url = "https://example.org/a-{{version}}.tar.gz"
sha256 = "1111111111111111111111111111111111111111111111111111111111111111"
from = "top"

[[source]]
url = "https://example.org/notes.txt"
sha256 = "2222222222222222222222222222222222222222222222222222222222222222"
into = "doc"

[[source]]
conda = "linux-64/b-1.0-0.conda"
sha256 = "3333333333333333333333333333333333333333333333333333333333333333"

[[source]]
pypi = "c-1.0-py3-none-any.whl"
sha256 = "4444444444444444444444444444444444444444444444444444444444444444"

[[source]]
debian = "bookworm/d_1.0-1_amd64.deb"
sha256 = "5555555555555555555555555555555555555555555555555555555555555555"

[[source]]
git = "https://example.org/e.git"
commit = "6666666666666666666666666666666666666666"
submodules = true
fetchcontent = "e"

[[source]]
path = "library"

[[patch]]
file = "one.patch"
dir = "doc"

[[patch]]
source-file = "debian/patches/series"

[build]
system = "cmake"
subdir = "cmake"
cflags = ["-DC"]
cxxflags = ["-DTWO=two words"]
cudaflags = ["-lineinfo"]
ldflags = ["-s"]
args = ["-Wno-dev"]
defines = { FAST = "{{options.fast}}", LIBRARY = "{{library.prefix}}" }
targets = ["all", "tools"]
install-targets = ["install/strip"]
env = { FROM = "{{src}}" }
post-install = "rm -r doc"
runpath = ["lib/plugins"]

[env]
set = { HOME_OF_IT = "{{prefix}}" }
"#;

#[test]
fn package_hashes_are_the_known_ones() {
    let world = stack_of_scripts();
    world.spec("every-key", EVERY_KEY);
    world.write("patches/every-key/one.patch", "--- a/one\n+++ b/one\n");
    world.write_program("specs/python/bin/python3", "#!/bin/sh\n");
    unpacked(&world, "python", "3.12.0", "");
    for system in ["autotools", "cmake", "make", "python"] {
        world.project(&format!("by-{system}"), system, &["python"], &[("file", "text\n")]);
    }
    world.script("by-script", &["by-make"], "true");
    world.spec("meta", "[package]\nversion = \"1\"\n[dependencies]\nby-script = \"*\"\n");
    let hashes = world.run("plan --json").ok().each("hash");
    let mut lines: Vec<_> = hashes.split(' ').map(|it| it.replace('=', " ") + "\n").collect();
    lines.sort();
    assert_pinned("package-hashes.txt", &lines.concat(), RAISE_THE_SCHEME);
}

fn record(world: &World, name: &str) -> Value {
    serde_json::from_str(&world.read(world.prefix(name).join(".gpudist/record.json"))).unwrap()
}

#[test]
fn action_keys_and_finished_trees_are_the_known_ones() {
    let world = stack_of_scripts();
    world.script(
        "finished",
        &["library", "cuda"],
        r#"cd "$PREFIX"; mkdir bin lib empty
           echo "$PREFIX $LIBRARY_ROOT" > paths; ln -s "$LIBRARY_ROOT/share" data
           printf '#!%s -u\ntext\n' "$LIBRARY_ROOT/bin/file" > bin/script; chmod +x bin/script
           printf '!<arch>\n%-16s%-12s%-6s%-6s%-8s%-10s`\nab' a.o/ 1234 5 6 644 2 > lib/liba.a"#,
    );
    world.build("finished");
    let mut lines = String::new();
    for name in ["gcc", "cuda", "library", "finished"] {
        let record = record(&world, name);
        for digest in ["action", "tree"] {
            writeln!(lines, "{name} {digest} {}", record[digest].as_str().unwrap()).unwrap();
        }
    }
    assert_pinned("keys-and-trees.txt", &lines, RAISE_THE_SCHEME);
}

/// Signed releases and roots name their trees by this digest, so no scheme may move it. The test
/// works it out as docs/architecture.md describes it, and there is no snapshot to overwrite.
#[test]
fn the_digest_of_a_tree_never_changes() {
    let world = World::new();
    world.write("specs/plain/dir/é.txt", "text\n");
    world.write_program("specs/plain/program", "text\n");
    world.sh("ln -s dir/é.txt specs/plain/link");
    unpacked(&world, "plain", "1", "");

    let content = hex::decode(crate::support::sha256_of(b"text\n")).unwrap();
    let values: [&[&[u8]]; 5] = [
        &[b"gpudist-1", b"tree"],
        &[b"dir", b"dir"],
        &["dir/é.txt".as_bytes(), b"file", &content],
        &[b"link", b"link", "dir/é.txt".as_bytes()],
        &[b"program", b"program", &content],
    ];
    let with_length = |value: &[u8]| [&(value.len() as u64).to_le_bytes(), value].concat();
    let encoded: Vec<u8> = values.concat().into_iter().flat_map(with_length).collect();
    assert_eq!(world.build("").field("plain", "tree"), crate::support::sha256_of(&encoded));
}
