//! The cache's directory is shared, damaged, full or too large.

use super::*;
use crate::support::Ran;

const ENTRIES: &str = "find home/.cache/gpudist/compiles/results-1 -mindepth 3 -type f";

fn with_three_files() -> World {
    let world = World::new();
    let script =
        "for n in 1 2 3; do echo \"int v$n = $n;\" > $n.c; $CC -c $n.c -o $PREFIX/$n.o; done";
    world.script("app", &[], script);
    world
}

#[test]
fn a_damaged_entry_or_memo_is_a_miss() {
    let world = with_three_files();
    let tree = world.build("").each("tree");
    let entries = world.sh(ENTRIES);
    let entries: Vec<_> = entries.lines().map(|entry| world.path(entry)).collect();
    assert_eq!(entries.len(), 3);
    for round in 0..3 {
        let whole: Vec<_> = entries.iter().map(|entry| std::fs::read(entry).unwrap()).collect();
        let mut flipped = whole[0].clone();
        flipped[whole[0].len() - [1, 30, 300][round]] ^= 1;
        world.write(&entries[0], flipped);
        world.write(&entries[1], &whole[1][..[0, 100, whole[1].len() - 2][round]]);
        world.write(&entries[2], &whole[0]);
        world.sh("head -c 4M /dev/urandom > root/state/digests");
        world.append("specs/app.toml", &format!("# {round}\n"));
        world.replace("specs/app.toml", "done", "done; true");
        let build = world.build("");
        assert_eq!((build.each("tree"), build.compiles()), (tree.clone(), (3, 0)), "{round}");
    }
    assert_eq!(world.build("--root another").compiles(), (0, 3));
}

#[test]
fn a_full_cache_disk_costs_only_the_caching() {
    let world = with_three_files();
    world.config("[compile-cache]\ndir = \"~/full\"\n");
    world.sh(r#"mkdir home/full; unshare -rm sh -ec 'mount -t tmpfs -o size=4k full home/full
        head -c 4096 /dev/zero > home/full/filler
        "$GPUDIST" build; test -z "$(find home/full -mindepth 4)"'"#);
    world.run("log app").ok().prints("1.c: the cache cannot be written: no storage space");
    assert_eq!(
        world.build("--root another").field("app", "tree"),
        world.build("").field("app", "tree")
    );
}

#[test]
fn builds_share_a_cache_that_is_being_trimmed() {
    let world = World::new();
    world.config("[compile-cache]\nmax-size = \"100KiB\"\n");
    let script =
        "for n in {1..8}; do echo \"int v$n;\" > $n.c; $CC -c $n.c -o $PREFIX/$n.o & done; wait";
    world.script("app", &[], script);
    let expected = world.build("--no-compile-cache").each("tree");
    std::thread::scope(|scope| {
        for root in 0..4 {
            let (world, expected) = (&world, &expected);
            scope.spawn(move || {
                let built = Ran::of(&mut world.command(&format!("build --json --root root{root}")));
                assert_eq!(built.ok().each("tree"), *expected);
            });
        }
    });
}

#[test]
fn the_cache_keeps_to_its_size_and_removes_only_its_own() {
    let world = World::new();
    world.config("[compile-cache]\ndir = \"~/small\"\nmax-size = \"400KiB\"\n");
    let theirs = ["home/small/a/b/notes", "home/small/results-1/ab/cd/notes"];
    theirs.iter().for_each(|file| _ = world.write(file, vec![0; 500 << 10]));
    world.sh("touch -d 2001-01-01 home/small/a/b/notes home/small/results-1/ab/cd/notes");
    let noise =
        "(echo 'char x[] = \"'$(head -c 60000 /dev/urandom | base64 -w0)'\";') > $n.c; $CC -c $n.c";
    let kept = "echo 'int kept;' > kept.c; $CC -c kept.c";
    world.script("noise", &[], &format!("{kept}; for n in {{1..12}}; do {noise}; done; {kept}"));
    assert_eq!(world.build("").compiles(), (13, 1));
    let size = world.sh("find home/small -type f ! -name notes -exec cat {} + | wc -c");
    assert!((200 << 10..400 << 10).contains(&size.parse().unwrap()), "{size}");
    assert!(theirs.iter().all(|file| world.path(file).exists()));
    world.script("noise", &[], kept);
    assert_eq!(world.build("").compiles(), (0, 1), "the last used stays");
}

#[test]
fn the_observer_needs_no_library_and_no_symbol_version() {
    let world = World::new();
    world.script("app", &[], "readelf -dV /gpudist/observer.so > $PREFIX/listed");
    world.build("");
    let listed = world.read(world.prefix("app").join("listed"));
    assert!(listed.contains("No version information") && !listed.contains("NEEDED"), "{listed}");
}
