//! A root on top of another.

use crate::support::World;

/// `app` prints a file of `lib` through `mid`, and each names only the next one's prefix.
fn chain() -> World {
    let world = World::new();
    world.script("lib", &[], "echo hello > $PREFIX/text");
    world.script("mid", &["lib"], "echo cat $LIB_ROOT/text > $PREFIX/show");
    world.script("app", &["mid"], "echo . $MID_ROOT/show > $PREFIX/app");
    world
}

fn run_app(world: &World) -> String {
    world.sh("sh $($GPUDIST path app)/app")
}

#[test]
fn no_file_is_shared_with_the_upstream_root_or_needed_from_its_trees() {
    for sandbox in ["", "sandbox = \"off\"\n"] {
        let world = chain();
        world.config(sandbox);
        world.build("lib --root up");
        world.config(&format!("{sandbox}upstream = {:?}\n", world.path("up")));
        world.replace("specs/lib.toml", "1.0", "1.1");
        assert_eq!(world.build("").each("result"), "lib=reused mid=built app=built");
        let files_of = |root: &str| world.sh(&format!("find {root} -type f -printf '%i\\n'"));
        let (ours, theirs) = (files_of("root"), files_of("up"));
        assert!(ours.lines().all(|inode| theirs.lines().all(|other| other != inode)));
        world.sh("rm -rf up/trees");
        world.run("verify").ok();
    }
}

#[test]
fn build_mends_what_names_a_package_that_upstream_lost() {
    let world = chain();
    world.build("lib --root up");
    world.config(&format!("upstream = {:?}\n", world.path("up")));
    world.build("");
    let lost = world.prefix("lib");
    world.sh(&format!("rm -r {}", lost.display()));
    world.run("run mid -- true").failed().says("which is gone");
    world.run("verify").failed().stdout_is(snapbox::str![[r#"
lib: not installed
mid: damaged; `gpudist verify --repair` makes it again
  missing [DIR]/up/[PLATFORM]/external/lib/1.0-[HASH]
app: intact

"#]]);
    // Apart, since a kill may come between the two.
    world.build("lib");
    assert_eq!(world.build("").each("result"), "lib=installed mid=reused app=installed");
    assert_eq!(run_app(&world), "hello");
    assert_eq!(world.build("").each("result"), "lib=installed mid=installed app=installed");
}

#[test]
fn upstreams_own_users_of_a_lost_package_are_installed_here() {
    let world = chain();
    world.build("--root up");
    world.config(&format!("upstream = {:?}\n", world.path("up")));
    world.sh("rm -r $($GPUDIST path lib)");
    world.build("mid");
    assert_eq!(world.build("").each("result"), "lib=installed mid=installed app=reused");
    assert_eq!(run_app(&world), "hello");
}

#[test]
fn a_prefix_that_works_is_not_installed_again() {
    let world = chain();
    world.build("lib --root up");
    world.build("--upstream up");
    assert_eq!(world.build("").each("result"), "lib=built mid=installed app=installed");
    world.sh("rm -rf up");
    assert_eq!(world.build("").each("result"), "lib=installed mid=reused app=installed");
    assert_eq!(run_app(&world), "hello");
}

#[test]
fn repair_leaves_an_upstream_root_that_lies_inside_this_one() {
    let world = chain();
    world.build("lib --root root/up");
    world.config(&format!("upstream = {:?}\n", world.path("root/up")));
    let added = world.write(world.prefix("lib").join("added"), "");
    world.run("verify --repair lib").failed();
    assert!(added.exists());
}
