use super::*;

#[test]
fn the_stack_may_be_in_a_sub_directory_and_the_command_run_anywhere() {
    let w = &repository();
    let move_down =
        "mkdir -p 'ext dir/é' && cp -r specs patches 'ext dir/é/' && rm -r specs patches";
    package(w, "a", "1", &(source(w, "a", "old") + &patch(w, "a", "one.patch", "old", "mid")));
    w.sh(move_down);
    cut(w);
    w.append("ext dir/é/specs/a.toml", &patch(w, "a", "two.patch", "mid", "new"));
    w.sh("mv patches/a/two.patch 'ext dir/é/patches/a/'");
    switch(w, "release");
    w.run("--stack 'ext dir/é/specs' backport a --from master --dry-run")
        .ok()
        .prints("2 files would change");
    w.sh("cd 'ext dir/é/specs/a' && $GPUDIST backport a --from master --commit");
    assert_eq!(w.sh("git diff master; git status --porcelain"), "");
}

#[test]
fn a_shallow_clone_works_if_it_reaches_the_merge_base() {
    let w = &repository();
    package(w, "a", "1", "");
    commit(w);
    cut(w);
    for version in ["2", "3"] {
        package(w, "a", version, "");
        commit(w);
    }
    w.sh("git clone -q --depth 1 --no-single-branch -b release file://$PWD home/clone");
    let backport = "--stack home/clone/specs backport a@2 --from origin/master";
    w.run(backport).refused().says("shallow").says("git fetch --unshallow");
    w.run("--stack home/clone/specs backport a --from master")
        .refused()
        .says("did you mean `origin/master`?");
    w.sh("git -C home/clone fetch -q --depth 3 origin master");
    w.run(backport).ok();
    assert_eq!(w.sh("git -C home/clone rev-parse --is-shallow-repository"), "true");
    assert!(w.read("home/clone/specs/a.toml").contains("\"2\""));
}

#[test]
fn an_interruption_leaves_the_work_tree_as_it_was() {
    let w = &repository();
    package(w, "a", "1", "");
    cut(w);
    package(w, "a", "2", &(source(w, "a", "old") + &patch(w, "a", "fix.patch", "old", "new")));
    switch(w, "release");
    // The hook runs once every file is written. Its parent is git, and git's is gpudist.
    let in_hook = |signal: &str| {
        let hook = format!("#!/bin/sh\nkill -{signal} $(cut -d' ' -f4 /proc/$PPID/stat)\nexit 1\n");
        w.write_program(".git/hooks/pre-commit", &hook);
        w.run("backport a --from master --commit")
    };
    in_hook("INT").failed().says("the backport is undone");
    assert_eq!(w.sh("git status --porcelain -uall; test ! -e patches"), "");

    assert_eq!(in_hook("KILL").code, None);
    // Git dies with its parent, and cannot give up its lock.
    w.sh("rm -f .git/hooks/pre-commit .git/index.lock");
    w.run("backport a --from master --commit").ok().says("cut short, and is now undone");
    assert_eq!(w.sh("git diff master; git status --porcelain"), "");
}

#[test]
fn every_edit_is_on_the_disk_before_the_journal_goes() {
    crate::support::needs(&["strace"]);
    let w = &repository();
    package(w, "a", "1", "");
    cut(w);
    package(w, "a", "2", &(source(w, "a", "old") + &patch(w, "a", "fix.patch", "old", "new")));
    switch(w, "release");
    w.sh("strace -y -o home/calls -e trace=/sync,/^rename,/^unlink $GPUDIST backport a --from master");
    let calls = w.read("home/calls");
    let (before, after) = calls.rsplit_once("gpudist-backport.json").unwrap();
    let (journalled, _) = before.split_once("gpudist-backport.json").unwrap();
    let syncs = |calls: &str, dir: &str| {
        let descriptor = format!("<{}{dir}>)", w.dir.display());
        calls.lines().any(|call| call.starts_with("fsync(") && call.contains(&descriptor))
    };
    let (writing, written) = before[journalled.len()..].rsplit_once("\nrename").unwrap();
    assert_eq!(writing.matches("\nfdatasync(").count(), 3, "{calls}");
    for dir in ["", "/specs", "/specs/a", "/patches", "/patches/a"] {
        assert!(syncs(written, dir), "{dir}: {calls}");
    }
    assert!(syncs(writing, "/.git") && syncs(after, "/.git"), "{calls}");
}
