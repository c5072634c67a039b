//! `backport --pick`, on histories of every shape.

use serde_json::json;

use super::*;

fn args_of(world: &World, name: &str) -> String {
    world.sh(&format!("sed -n 's/^args = //p' specs/{name}.toml | tr -d '[]\",'"))
}

/// `a` gets one more argument in each commit of master. Returns the commits, on `release`.
fn growing(world: &World, words: &[&str]) -> Vec<String> {
    package(world, "a", "1", &make("A"));
    cut(world);
    let grow = |count| {
        package(world, "a", "1", &make(&format!("A {}", words[..count].join(" "))));
        commit(world)
    };
    let commits = (1..=words.len()).map(grow).collect();
    world.sh("git checkout -q release");
    commits
}

#[test]
fn picks_and_ranges_are_made_in_the_order_of_history() {
    let w = &repository();
    let commits = growing(w, &["B", "C", "D", "E", "F"]);
    backport(w, &format!("--pick {} --pick master~4..master~2 --commit", commits[4]));
    assert_eq!(args_of(w, "a"), "A C D F");
    assert_shown(
        &w.sh("git log -1 --format=%B"),
        snapbox::str![[r#"
Backport [COMMIT], [COMMIT] from master

Picks [COMMIT]..[COMMIT]: change

Picks [COMMIT]..[COMMIT]: change

- a: 1 -> 1
  from [HASH]
- a: 1 -> 1
  from [HASH]
"#]],
    );
    backport(w, &format!("--pick {} --commit", commits[0]));
    assert_eq!(args_of(w, "a"), "A B C D F");
    refusal(w, "--pick master..master~2").says("holds no commit");
    refusal(w, "--pick master~2...master").says("write two dots: master~2..master");
    refusal(w, "--pick mastre").says("did you mean `master`?");
    let old = w.run("backport --pick HEAD~2 --from master").ok();
    old.says("in this branch's history already").prints("nothing to do");
}

#[test]
fn a_merge_is_what_it_brought_and_an_unmerged_commit_needs_no_branch() {
    let w = &repository();
    package(w, "a", "1", &make("A"));
    package(w, "b", "1", "");
    cut(w);
    w.sh("git checkout -qb topic");
    package(w, "a", "1", &make("A X"));
    commit(w);
    package(w, "a", "1", &make("A X Y"));
    switch(w, "master");
    package(w, "b", "2", "");
    commit(w);
    w.sh("git merge -q --no-ff -m merge topic; git checkout -q --detach");
    package(w, "a", "1", &make("A X Y Z"));
    let unmerged = commit(w);
    w.sh("git checkout -q release");
    assert_eq!(steps(&backport(w, "--pick master --commit")), ["a 1>1"]);
    assert_eq!(args_of(w, "a"), "A X Y");
    w.run(&format!("backport --pick {unmerged}")).ok();
    assert_eq!(args_of(w, "a"), "A X Y Z");
}

#[test]
fn a_root_commit_adds_all_that_it_holds() {
    let w = &repository();
    package(w, "a", "1", "");
    cut(w);
    w.sh("git checkout -q --orphan import; git rm -rqf specs");
    package(w, "b", "1", &source(w, "b", "text"));
    let root = commit(w);
    w.sh("git checkout -q master; git merge -q --allow-unrelated-histories -m merge import");
    w.sh("git checkout -q release");
    assert_eq!(steps(&backport(w, &format!("--pick {root} --commit"))), ["b ->1"]);
    assert_eq!(w.sh("git diff master"), "");
}

#[test]
fn a_revert_undoes_a_pick_and_lowers_a_version_only_if_told() {
    let w = &repository();
    package(w, "a", "1", &make("A"));
    cut(w);
    package(w, "a", "2", &(make("A BAD") + &patch(w, "a", "bad.patch", "a", "b")));
    let bad = commit(w);
    w.sh("git revert --no-edit HEAD; git checkout -q release");
    assert_eq!(
        backport(w, &format!("--pick {bad} --pick master --offline")).json()["files"],
        json!([])
    );
    assert_eq!(backport(w, "--pick master").json()["files"], json!([]));
    backport(w, &format!("--pick {bad} --offline --commit"));
    refusal(w, "--pick master").says("a would fall from 2 to 1").says("--take a.version");
    backport(w, "--pick master --take a.version --commit");
    assert_eq!(w.sh("git diff master"), "");
}

#[test]
fn renames_keep_the_branchs_version_and_files() {
    let w = &repository();
    let spec = |text: &str| source(w, "old", text) + &patch(w, "old", "fix.patch", text, "fixed");
    package(w, "old", "1", &format!("license = \"MIT\"\n{}", spec("one")));
    package(w, "app", "1", &needs("old = \"*\""));
    cut(w);
    package(w, "old", "2", &format!("license = \"MIT\"\n{}", spec("two")));
    commit(w);
    w.sh("git mv patches/old/fix.patch patches/old/01.patch; sed -i s/fix.patch/01.patch/ specs/old.toml");
    commit(w);
    w.sh("for it in specs/old.toml specs/old patches/old; do git mv $it ${it/old/new}; done");
    w.sh("sed -i s/old/new/ specs/new.toml specs/app.toml");
    commit(w);
    w.replace("specs/new.toml", "MIT", "BSD");
    switch(w, "release");

    refusal(w, "--pick master").says("changes new, which this branch does not have");
    backport(w, "--pick master~2 --commit");
    assert_eq!(w.sh("ls patches/old; grep '^-[a-z]' patches/old/*"), "01.patch\n-one");
    assert_eq!(steps(&backport(w, "--pick master~ --commit")), ["app 1>1", "new ->1", "old 1>-"]);
    backport(w, "--pick master --commit");
    assert_eq!(
        w.sh(
            "git ls-files specs patches | xargs; cat specs/new/main.c; sed -n 2,3p specs/new.toml"
        ),
        "patches/new/01.patch specs/app.toml specs/new.toml specs/new/main.c specs/stack.toml\n\
         one\nversion = \"1\"\nlicense = \"BSD\""
    );
}

#[test]
fn a_deleted_spec_or_patch_goes_unless_the_branch_changed_it() {
    let w = &repository();
    let base = source(w, "a", "old");
    package(w, "a", "1", &(base.clone() + &patch(w, "a", "fix.patch", "old", "new")));
    package(
        w,
        "gone",
        "1",
        &(source(w, "gone", "old") + &patch(w, "gone", "x.patch", "old", "new")),
    );
    package(w, "app", "1", &needs("gone = \"*\""));
    cut(w);
    package(w, "app", "1", "");
    commit(w);
    package(w, "a", "1", &base);
    w.sh("git rm -rq patches specs/gone specs/gone.toml");
    switch(w, "release");
    w.append("specs/gone.toml", "reason = \"ours\"\n");
    commit(w);
    refusal(w, "--pick master").says("removes gone, which this branch has changed");
    assert_eq!(steps(&backport(w, "--pick master --keep gone")), ["a 1>1"]);
    w.sh("git checkout -q .");
    let ran = w.run("backport --pick master --take gone --commit --json").ok();
    assert_eq!(steps(&ran), ["a 1>1", "gone 1>-", "app 1>1"]);
    assert_eq!(w.sh("git diff master"), "");
}

#[test]
fn a_change_to_what_the_branch_lacks_or_changed_itself_is_refused() {
    let w = &repository();
    package(w, "a", "1", &script(&["start", "cp lib1 out", "end"]));
    package(w, "b", "1", "license = \"MIT\"\n");
    package(w, "c", "1", "");
    cut(w);
    package(w, "a", "2", &script(&["start", "cp lib2 out", "end"]));
    package(w, "c", "1", &patch(w, "c", "new.patch", "a", "b"));
    commit(w);
    package(w, "a", "2", &script(&["start", "cp -a lib2 out", "end"]));
    package(w, "b", "1", "license = \"Zlib\"\n");
    patch(w, "c", "new.patch", "a", "c");
    switch(w, "release");
    package(w, "b", "1", "license = \"BSD\"\n");
    commit(w);
    assert_shown(
        &refusal(w, "--pick master").stderr,
        snapbox::str![[r#"
error: [COMMIT] changes `build.script` of a, after a change that this branch lacks
  = file: specs/a.toml
  = here:
      start
      cp lib1 out
      end
  = on [COMMIT]:
      start
      cp -a lib2 out
      end
  = help: pick that change as well
  = help: choose with --take a.build.script or --keep a.build.script
  = help: or bring the upgrade that it follows: name a@2 as well

error: both sides changed `package.license` of b
  = file: specs/b.toml
  = here: BSD
  = on [COMMIT]: Zlib
  = help: choose with --take b.package.license or --keep b.package.license

error: [COMMIT] changes patches/c/new.patch, which c does not use here
  = help: name c/new.patch as well, or leave it out with --keep patches/c/new.patch

refused for 3 errors

"#]],
    );
    let decisions = "a@2 c/new.patch --take b.package.license --offline";
    backport(w, &format!("--pick master {decisions} --commit"));
    assert_eq!(w.sh("git diff master"), "");
}

#[test]
fn a_pick_obeys_the_rules_and_the_refusals_of_any_backport() {
    let w = &repository();
    let user = "\n[build]\nsystem = \"make\"\ncxxflags = [\"{{flags.abi}}\"]\n";
    let stack = |archs, abi| {
        w.stack(&format!(
            "frozen = [\"c\"]\n[gpu]\narchs = [{archs}]\n[flags]\nabi = [\"{abi}\"]\n"
        ))
    };
    stack(80, "-DABI=0");
    package(w, "a", "1", user);
    package(w, "b", "1", user);
    package(w, "c", "1", "");
    package(w, "d", "1", "");
    cut(w);
    for version in ["2", "3"] {
        package(w, "d", version, "");
        commit(w);
    }
    stack(90, "-DABI=1");
    package(w, "a", "1", &(needs("d = \">=2\"") + user));
    package(w, "c", "2", "");
    switch(w, "release");
    refusal(w, "--pick master")
        .says("the frozen package c would move unasked")
        .says("the archs would move unasked")
        .says("also used by: b")
        .says("refused for 3 errors");
    let ran = backport(w, "--pick master --keep c --keep gpu.archs --take flags.abi");
    assert_eq!(steps(&ran), ["a 1>1", "flags.abi [\"-DABI=0\"]>[\"-DABI=1\"]", "d 1>2"]);
    let left = ran.json()["left"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].clone())
        .collect::<Vec<_>>();
    assert_eq!(left, ["c", "gpu.archs"]);
}

#[test]
fn a_local_source_gets_the_changed_lines_alone() {
    let w = &repository();
    package(w, "a", "1", &source(w, "a", "one\ntwo\nthree"));
    cut(w);
    package(w, "a", "2", &source(w, "a", "ONE\ntwo\nthree"));
    w.write("specs/a/upgrade.c", "");
    commit(w);
    source(w, "a", "ONE\ntwo\nfixed");
    w.write("specs/a/fix.c", "");
    switch(w, "release");
    backport(w, "--pick master");
    assert_eq!(w.sh("cat specs/a/main.c; ls specs/a"), "one\ntwo\nfixed\nfix.c\nmain.c");
}

#[test]
fn a_renamed_source_file_keeps_the_branchs_lines() {
    for (edit, last) in [("", "5"), ("s/5/fixed/", "fixed")] {
        let w = &repository();
        package(w, "a", "1", &source(w, "a", "1\n2\n3\n4\n5\n"));
        cut(w);
        package(w, "a", "2", &source(w, "a", "upgraded\n2\n3\n4\n5\n"));
        commit(w);
        w.sh(&format!("cd specs/a; mv main.c new.c; sed -i '{edit}' new.c"));
        switch(w, "release");
        backport(w, "--pick master");
        assert_eq!(w.sh("ls specs/a; cat specs/a/*"), format!("new.c\n1\n2\n3\n4\n{last}"));
    }
}

#[test]
fn line_ends_a_bom_and_comments_stay_in_an_overlay_in_a_sub_directory() {
    let w = &repository();
    let (base, overlay) = ("ext dir/specs", "ext dir/specs/é");
    let write = |text: String| {
        let text =
            format!("\u{feff}[package]\nversion = \"1\"\n\n[build]\nsystem = \"make\"\n{text}");
        w.write(format!("{base}/a.toml"), text.replace('\n', "\r\n"));
    };
    let build =
        |items: &str, lines: &str| format!("args = [\n{items}]\npost-install = '''\n{lines}'''\n");
    w.sh("mkdir 'ext dir'; mv specs 'ext dir'");
    w.write(format!("{overlay}/stack.toml"), "[stack]\nextends = \"..\"\n");
    write(build("  \"A\",\n", "first\n"));
    cut(w);
    write(build("  \"A\",\n  \"UP\", # upgrade\n", "first\nup\n"));
    commit(w);
    write(build("  \"A\",\n  \"UP\", # upgrade\n  # why\n  \"FIX\", # fix\n", "first\nup\nfix\n"));
    switch(w, "release");
    write(build("  \"A\", # ours\n", "first\n"));
    commit(w);
    w.run(&format!("--stack '{overlay}' backport --pick master --commit")).ok();
    write(build("  \"A\", # ours\n  # why\n  \"FIX\", # fix\n", "first\nfix\n"));
    assert_eq!(w.sh("git diff"), "");
}

#[test]
fn a_shallow_clone_does_not_pass_its_oldest_commit_for_a_root() {
    let w = &repository();
    growing(w, &["B", "C"]);
    w.sh("git clone -q --depth 1 --no-single-branch -b release file://$PWD home/clone");
    let pick = "--stack home/clone/specs backport --pick origin/master";
    w.run(pick).refused().says("this clone is shallow").says("git fetch --unshallow");
    w.sh("git -C home/clone fetch -q --depth 3 origin master");
    w.run(pick).ok();
    assert!(w.read("home/clone/specs/a.toml").contains("[\"A\", \"C\"]"));
}

#[test]
fn a_patch_that_was_mended_after_its_version_is_named_in_the_refusal() {
    let w = &repository();
    package(w, "a", "1", &(source(w, "a", "one") + &patch(w, "a", "fix.patch", "one", "fixed")));
    cut(w);
    w.replace("specs/a.toml", "\"1\"", "\"2\"");
    source(w, "a", "two");
    commit(w);
    patch(w, "a", "fix.patch", "two", "fixed");
    let mended = commit(w);
    switch(w, "release");
    refusal(w, "a@2").says(&format!("--pick {} changes patches/a/fix.patch", &mended[..10]));
    backport(w, &format!("a@2 --pick {mended} --commit"));
    assert_eq!(w.sh("git diff master"), "");
}

#[test]
fn inline_tables_and_lists_keep_their_layout_and_a_key_comes_to_its_place() {
    let w = &repository();
    let entry = |digit: &str| {
        format!("  {{ git = \"https://example.org/a\", commit = \"{}\" }},\n", digit.repeat(40))
    };
    let spec = |version: &str, sources: &str, keys: &str, defines: &str| {
        let sources: String = sources.split(' ').map(entry).collect();
        let build =
            format!("[build]\nsystem = \"make\"\n{keys}# last\ndefines = {{ {defines} }}\n");
        format!("source = [\n{sources}]\n\n[package]\nversion = \"{version}\"\n\n{build}")
    };
    let key = "# why\nargs = [\"X\"] # beside\n";
    w.spec("a", &spec("1", "1", "", "A = 1"));
    cut(w);
    w.spec("a", &spec("2", "2", "", "A = 1, UP = 1"));
    commit(w);
    w.spec("a", &spec("2", "2 3", key, "A = 1, UP = 1, FIX = 1"));
    switch(w, "release");
    backport(w, "--pick master --commit");
    assert_eq!(w.read("specs/a.toml"), spec("1", "1 3", key, "A = 1, FIX = 1"));
    backport(w, "a");
    assert_eq!(w.sh("git diff master"), "");
}
