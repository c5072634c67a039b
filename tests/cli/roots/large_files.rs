//! No large file is stored twice, and all that reads a tree still gets the bytes that were built.

use crate::support::World;

/// `big` has a binary and a text of over 4 MiB that hold its prefix, and `user` looks at them.
fn with_large_files() -> World {
    let world = World::new();
    world.stack("platform = \"el8_test\"\n");
    let script = "cd $PREFIX; { echo $PREFIX; head -c 4200000 /dev/zero; } > binary; cp binary twin
                  { echo $PREFIX:$PREFIX/a; head -c 4200000 /dev/zero | tr '\\0' x; } > text";
    world.script("big", &[], script);
    let looks = "for f in binary twin text; do test $(head -c 320 $BIG_ROOT/$f) = $BIG_ROOT; done";
    world.script("user", &["big"], looks);
    world
}

/// How many different files of over 1 MiB there are under `dir`.
fn large_files(world: &World, dir: &str) -> String {
    world.sh(&format!("find {dir} -type f -size +1M -printf '%i\\n' | sort -u | wc -l"))
}

fn assert_relocated(world: &World, arguments: &str) {
    let prefix = world.sh(&format!("$GPUDIST {arguments} path big"));
    let first_lines = world.sh(&format!("cd {prefix}; head -qn 1 binary twin text | tr -s /"));
    assert_eq!(first_lines, format!("{prefix}\n{prefix}\n{prefix}:{prefix}/a"));
    world.run(&format!("{arguments} verify big")).ok();
}

#[test]
fn a_large_file_that_holds_a_prefix_is_stored_once_and_is_released_as_it_was_built() {
    let world = with_large_files();
    world.build("");
    assert_eq!(large_files(&world, "root"), "2");
    assert_relocated(&world, "");
    world.run("verify --rebuild big").ok();

    world.run("keygen key").ok();
    world.run("release r --allow uncommitted --to repo --key key").ok();
    world.run("install r --from repo --trust key.pub --root elsewhere").ok();
    assert_eq!(large_files(&world, "elsewhere"), "2");
    assert_relocated(&world, "--root elsewhere --release r");
}

#[test]
fn a_second_prefix_of_the_tree_takes_over_and_gc_leaves_one_copy() {
    let world = with_large_files();
    world.build("");
    for (old, new) in [("1.0", "1.10"), ("1.10", "1.0")] {
        world.replace("specs/big.toml", old, new);
        world.build("");
        assert_eq!(large_files(&world, "root"), "4");
    }
    // The prefix that goes is the one that the tree shares with.
    world.run("gc").ok();
    assert_eq!(large_files(&world, "root"), "2");
    assert_relocated(&world, "");
    world.run("verify --rebuild user").ok();

    world.sh("f=$($GPUDIST path big)/text; chmod u+w $f; echo edit >> $f");
    world.run("verify").failed();
    world.run("verify --repair").ok();
    assert_eq!(large_files(&world, "root"), "2");

    world.sh("rm -r specs");
    world.run("gc").ok();
    assert_eq!(world.sh("ls root/trees | wc -l"), "0");
}

#[test]
fn an_upstream_roots_large_files_serve_builds_and_new_prefixes() {
    for sandbox in ["", "sandbox = \"off\"\n"] {
        let world = with_large_files();
        world.config(sandbox);
        world.build("big --root up");
        world.config(&format!("{sandbox}upstream = {:?}\n", world.path("up")));
        world.build("");
        assert_eq!(large_files(&world, "root"), "0");
        world.replace("specs/big.toml", "1.0", "1.1");
        assert_eq!(world.build("big").each("result"), "big=reused");
        assert_eq!(large_files(&world, "root"), "2");
        assert_relocated(&world, "");
    }
}

#[test]
fn equal_large_files_are_one_file_until_that_is_edited() {
    let world = World::new();
    let script =
        |name: &str| format!("cd $PREFIX; head -c 2000000 /dev/zero | tee {name}1 > {name}2");
    ["a", "b"].iter().for_each(|name| world.script(name, &[], &script(name)));
    world.build("a");
    world.build("b");
    assert_eq!(large_files(&world, "root"), "1");

    world.sh("f=$($GPUDIST path a)/a1; cp -p $f was; chmod u+w $f; echo x 1<> $f
              chmod u-w $f; touch -r was $f");
    world.script("c", &[], &script("c"));
    world.build("c");
    world.sh("cmp was $($GPUDIST path c)/c1");
    world.run("verify --repair").ok();
    world.sh("cmp was $($GPUDIST path b)/b2");
}
