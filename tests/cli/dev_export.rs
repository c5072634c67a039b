//! `dev export` loses nobody's work, whatever has changed and whenever it is killed.

use crate::support::{GPUDIST, Ran, World, needs};

const PATCH: &str = "--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n-one\n+ONE\n two\n";
const AMEND: &str = "echo mine >> tree/a.txt; git -C tree commit -qa --amend --no-edit";
const FIX: &str = "patches/p/fix.patch";

fn started() -> World {
    let world = World::new();
    world.project("p", "script", &[], &[("a.txt", "one\ntwo\n")]);
    world.append("specs/p.toml", "script = 'cp *.txt $PREFIX'\n[[patch]]\nfile = \"fix.patch\"\n");
    world.write(FIX, PATCH);
    world.run("dev start p tree").ok();
    world
}

fn commit_new_file(world: &World) {
    world.sh("cd tree; echo b > b.txt; git add b.txt; git commit -qm More");
}

#[test]
fn a_patch_that_changed_in_the_stack_is_neither_rewritten_nor_dropped() {
    let world = started();
    world.write(FIX, PATCH.replace('\n', "\r\n"));
    world.run("plan").ok().omits("warning");
    let theirs = PATCH.replace("ONE", "THEIRS");
    world.write(FIX, &theirs);
    world.run("plan").ok().says("lacks a change to the spec's patches");
    commit_new_file(&world);
    world.run("dev export p").ok().prints("added patches/p/more.patch");
    world.run("plan").ok().says("lacks a change to the spec's patches");

    let spec = world.read("specs/p.toml");
    world.sh(&format!("git -C tree reset -q --hard HEAD~; {AMEND}"));
    world.run("dev export p").refused().stderr_is(snapbox::str![[r#"
error: fix.patch has changed in the stack, and so has its commit in [DIR]/tree
  = help: run `gpudist dev stop p`, start a new tree, and cherry-pick your commits


"#]]);
    world.sh("git -C tree reset -q --hard HEAD~");
    world.run("dev export p").refused().says("fix.patch has changed in the stack");
    assert_eq!((world.read(FIX), world.read("specs/p.toml")), (theirs, spec));
}

#[test]
fn a_tree_with_no_record_of_its_patch_files_is_checked_by_applying_them() {
    let world = started();
    world.sh(&format!("sed -i -E 's/,\"text\":\"[0-9a-f]+\"//' tree/.git/gpudist.json; {AMEND}"));
    assert!(!world.read("tree/.git/gpudist.json").contains("text"));
    world.write(FIX, PATCH.replace("ONE", "THEIRS"));
    world.run("dev export p").refused().says("fix.patch has changed in the stack");
    world.write(FIX, PATCH);
    world.run("dev export p").ok().prints("rewrote");
}

#[test]
fn a_kill_at_any_rename_leaves_a_valid_stack_and_the_next_export_finishes() {
    needs(&["strace"]);
    let mut kills = 0;
    loop {
        let world = started();
        world.sh(AMEND);
        commit_new_file(&world);
        let inject = format!("inject=/^rename:signal=KILL:when={}", kills + 1);
        let arguments = ["-o", "/dev/null", "-e", &inject, GPUDIST, "dev", "export", "p"];
        if Ran::of(world.program("strace").args(arguments)).code == Some(0) {
            break;
        }
        kills += 1;
        world.run("plan").ok().omits("warning");
        // The commit may move on before the next try.
        world
            .sh("cd tree; git checkout -q HEAD~; echo later >> a.txt; git commit -qa --amend -C @");
        world.sh("git -C tree cherry-pick main");
        world.run("dev export p").ok();
        world.run("dev stop p").ok().omits("holds work");
        world.build("");
        assert_eq!(world.sh("cat $($GPUDIST path p)/*"), "ONE\ntwo\nmine\nlater\nb");
    }
    assert_eq!(kills, 5);
}
