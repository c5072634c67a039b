//! `dev`: edit one external, and turn the edits into patches.

use crate::{support::World, systems::cmake_pair};

const PATCH: &str = "--- a/mul.c\n+++ b/mul.c\n@@ -1,2 +1,2 @@\n #include \"calc.h\"\n\
                     -int mul(int a, int b) { return a * b; }\n+int mul(int a, int b) { return b * a; }\n";

fn started(world: World) -> World {
    cmake_pair(&world);
    world.write("patches/calc/commute.patch", PATCH);
    world.append(
        "specs/calc.toml",
        "\n# Keep this comment.\n[[patch]]\nfile = \"commute.patch\"\nreason = \"Why not\"\n",
    );
    world.run("dev start calc 'my calc'").ok();
    world
}

#[test]
fn an_edit_is_compiled_alone_and_dependents_see_it() {
    let world = started(World::with_cmake());
    assert_eq!(world.sh("git -C 'my calc' log --format=%s"), "commute.patch\ncalc 1.0");
    assert_eq!(world.build("").each("marks"), r#"calc=["dev"] app=["dev"]"#);
    assert_eq!(world.build("").each("result"), "calc=installed app=installed");
    world.replace("my calc/add.c", "a + b", "a + b + 10");
    assert_eq!(world.build("calc").compiles(), (1, 0));
    assert_eq!(world.sh("$GPUDIST run app -- app"), "15");
    assert_eq!(world.build("").each("result"), "calc=installed app=built");

    let real = world.path("my calc/add.c").display().to_string();
    let compiles: serde_json::Value =
        serde_json::from_str(&world.read("my calc/compile_commands.json")).unwrap();
    assert_eq!(compiles[0]["file"], real);
    world.sh(&format!(
        "cd {}; {}",
        compiles[0]["directory"],
        compiles[0]["command"].as_str().unwrap().replace(" -o ", " -fsyntax-only -o ")
    ));
    assert_eq!(world.sh("git -C 'my calc' status --porcelain"), "M add.c");
    world.replace("my calc/add.c", "+ 10", "+ oops");
    world.run("build").failed().says(&format!("{real}:2:"));

    world.run("dev stop calc").ok().says("holds work that the spec of calc lacks");
    assert!(world.read("my calc/add.c").contains("oops"));
    assert_eq!(world.build("").each("marks"), "calc=[] app=[]");
    assert_eq!(world.sh("$GPUDIST run app -- app"), "5");
}

#[test]
fn the_first_build_comes_from_the_cache_and_debuggers_get_real_paths() {
    let world = started(World::with_cmake());
    world.run("dev stop calc").ok().omits("holds work");
    world.build("calc");
    world.run("dev start calc 'my calc'").ok();
    assert_eq!(world.build("calc").compiles(), (0, 2));
    world.replace("specs/calc.toml", "system = \"cmake\"", "system = \"cmake\"\ncflags = [\"-g\"]");
    world.build("calc");
    let debug_info = world.sh("readelf --debug-dump=info $($GPUDIST path calc)/lib/libcalc.so");
    assert!(debug_info.contains(world.path("my calc/add.c").to_str().unwrap()), "{debug_info}");
}

#[test]
fn export_follows_new_amended_and_dropped_commits() {
    let world = started(World::with_cmake());
    let spec = world.read("specs/calc.toml");
    world.run("dev export calc").ok().prints("already has every commit");
    assert_eq!(world.read("specs/calc.toml"), spec);

    world.replace("my calc/add.c", "a + b", "a + b + 1");
    world.sh("git -C 'my calc' commit -qam 'Add one: \"more\"'");
    world.run("dev export calc").ok().prints("added patches/calc/add-one-more.patch");
    let exported = world.read("specs/calc.toml");
    assert!(exported.starts_with(&spec) && exported.contains("add-one-more.patch"), "{exported}");
    world.run("dev export calc").ok().prints("already has every commit");

    world.replace("my calc/add.c", "+ 1", "+ 2");
    world.sh("git -C 'my calc' commit -qa --amend --no-edit");
    world.run("dev export calc").ok().prints("rewrote patches/calc/add-one-more.patch");
    assert_eq!(
        (world.read("specs/calc.toml"), world.read("patches/calc/commute.patch")),
        (exported, PATCH.into())
    );

    world.sh("git -C 'my calc' rebase -q --onto HEAD~2 HEAD~1");
    world.run("dev export calc").ok().prints("took commute.patch out of the spec");
    assert_eq!(world.read("patches/calc/commute.patch"), PATCH);
    world.run("dev stop calc").ok().omits("holds work");
    world.build("");
    assert_eq!(world.sh("$GPUDIST run app -- app"), "7");
}

#[test]
fn refusals_leave_everything_as_it_was() {
    let world = started(World::with_cmake());
    world.write("notes/mine", "precious");
    world.run("dev start app notes").refused().says("is not empty");
    assert_eq!(world.sh("ls -A notes"), "mine");
    world.run("dev start calc elsewhere").refused().says("gpudist dev stop calc");
    world.run("dev export app").refused().says("gpudist dev start app DIR");

    let spec = world.read("specs/calc.toml");
    world.write("my calc/logo.png", b"\0\x01");
    world.sh("cd 'my calc'; git add logo.png; git commit -qm Logo");
    world.run("dev export calc").refused().says("binary file");
    assert_eq!(world.read("specs/calc.toml"), spec);
    world.sh("rm -r 'my calc'");
    world.run("build").refused().says("is gone");
    world.run("dev stop calc").ok();
}

#[test]
fn a_patch_keeps_its_condition_when_commits_around_it_move() {
    let world = started(World::with_cmake());
    world.sh("cd 'my calc'; echo > notes; git add notes; git commit -qm Notes");
    world.run("dev export calc").ok();
    let own = "# Until 2.\nwhen = { calc = \"<2\" }\n";
    world.append("specs/calc.toml", own);
    let patch = world.read("patches/calc/notes.patch");
    world.sh("cd 'my calc'; old=$(git rev-parse HEAD); git reset -q --hard HEAD~2; git cherry-pick $old $old~");
    world.run("dev export calc").ok();
    let spec = world.read("specs/calc.toml");
    assert!(spec.find(own).unwrap() < spec.find("# Keep this comment.").unwrap(), "{spec}");
    world.sh("cd 'my calc'; git reset -q --hard HEAD~");
    assert_eq!(world.run("dev export calc --json").ok().json()["removed"][0], "commute.patch");
    assert!(world.read("specs/calc.toml").contains(own));
    assert_eq!(world.read("patches/calc/notes.patch"), patch);
}

#[test]
fn what_the_tree_and_the_spec_do_not_share_is_pointed_out() {
    let world = started(World::with_cmake());
    world.run("plan").ok().omits("warning");
    world.write("my calc/new.c", "");
    world.run("dev export calc").ok().says("changes that are not committed");
    world.replace("specs/calc.toml", "[[patch]]", "[[patch]]\nwhen = { calc = \">5\" }");
    world.run("plan").ok().says("lacks a change to the spec's patches");
    world.write("specs/calc/extra.c", "");
    world.build("calc").says("lacks a change to the spec's sources");
}
