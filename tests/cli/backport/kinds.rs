//! One history for each kind of commit that cmsdist's release branches hold.

use serde_json::json;

use super::*;

fn tarball(digit: char) -> String {
    let (url, sha256) = ("https://example.org/{{version}}.tar.gz", digit.to_string().repeat(64));
    format!("\n[[source]]\nurl = \"{url}\"\nsha256 = \"{sha256}\"\n")
}

/// Asserts that the branch's spec is this one, to the byte.
#[track_caller]
fn assert_spec(world: &World, name: &str, version: &str, more: &str) {
    let expected = format!("[package]\nversion = \"{version}\"\n{more}");
    assert_eq!(world.read(format!("specs/{name}.toml")), expected);
}

#[test]
fn a_data_packages_version() {
    let w = &repository();
    let data = |digit| fork(digit) + "\n[build]\nsystem = \"unpack\"\n";
    package(w, "data-L1", "V00-09-00", &data('1'));
    cut(w);
    let mut commits = Vec::new();
    for (version, digit) in [("V00-10-00", '2'), ("V01-00-00", '3'), ("V01-01-00", '4')] {
        package(w, "data-L1", version, &data(digit));
        commits.push(commit(w));
    }
    switch(w, "release");
    for arguments in ["data-L1@V01-00-00".into(), format!("--pick {}", commits[1])] {
        assert_eq!(steps(&backport(w, &arguments)), ["data-L1 V00-09-00>V01-00-00"]);
        assert_spec(w, "data-L1", "V01-00-00", &data('3'));
        w.sh("git checkout -q .");
    }
}

#[test]
fn a_version_comes_without_its_later_edits_and_the_listed_commands_take_those() {
    let w = &repository();
    package(w, "a", "1", &(source(w, "a", "one")));
    cut(w);
    let base = source(w, "a", "two") + &patch(w, "a", "fix.patch", "two", "fixed");
    package(w, "a", "2", &base);
    let arrival = commit(w);
    package(w, "a", "2", &format!("license = \"MIT\"\n{base}"));
    commit(w);
    patch(w, "a", "fix.patch", "two", "better");
    commit(w);
    w.write("specs/a/more.c", "more\n");
    let last = commit(w);
    package(w, "a", "3", "");
    switch(w, "release");

    assert_shown(
        &w.run("backport a@2 --from master --dry-run").ok().stdout,
        snapbox::str![[r#"
package  from  to  revision    because
a        1     2   [COMMIT]  named
a        2     2   [COMMIT]  left: a later edit of package.license
a        2     2   [COMMIT]  left: a later edit of patches/a/fix.patch
a        2     2   [COMMIT]  left: a later edit of specs/a/more.c

these take the later edits, oldest first:
  gpudist backport --from master --pick [COMMIT]
  gpudist backport --from master --pick [COMMIT]
  gpudist backport --from master --pick [COMMIT]

rebuilds 1 package: a
patches not verified: a
dry run: 3 files would change

"#]],
    );
    let left = backport(w, "a@2 --commit").json()["left"].clone();
    assert_eq!(w.sh(&format!("git diff {arrival}")), "");
    assert_eq!(w.run("backport a@2 --from master --json").ok().json()["left"], left);
    for edit in left.as_array().unwrap() {
        w.sh(&(edit["command"].as_str().unwrap().replacen("gpudist", "$GPUDIST", 1) + " --commit"));
    }
    assert_eq!(w.sh(&format!("git diff {last}")), "");
    assert_eq!(backport(w, "a@2").json()["left"], json!([]));
}

#[test]
fn a_later_edit_comes_if_a_rule_needs_it() {
    let w = &repository();
    let spec = |range: &str, args| needs(&format!("b = \"{range}\"")) + &make(args);
    package(w, "a", "1", &spec("*", "A"));
    package(w, "b", "1", "");
    cut(w);
    package(w, "a", "2", &spec("<2", "A"));
    commit(w);
    package(w, "a", "2", &spec("<2", "A UNNEEDED"));
    let unneeded = commit(w);
    package(w, "a", "2", &spec("<3", "A UNNEEDED FOR_B"));
    package(w, "b", "2", "");
    switch(w, "release");
    let ran = backport(w, "a@2 b@2");
    assert_eq!(steps(&ran), ["a 1>2", "b 1>2", "a 2>2"]);
    assert_spec(w, "a", "2", &spec("<3", "A FOR_B"));
    assert_eq!(ran.json()["left"][0]["revision"], unneeded);
    assert_eq!(ran.json()["left"].as_array().unwrap().len(), 1);
}

#[test]
fn a_version_and_other_edits() {
    let w = &repository();
    package(w, "a", "1", &(tarball('1') + &make("A OLD")));
    cut(w);
    package(w, "a", "2", &(tarball('2') + &make("A OLD TWO")));
    commit(w);
    package(w, "a", "3", &(tarball('3') + &make("A TWO THREE")));
    switch(w, "release");
    backport(w, "--pick master");
    assert_spec(w, "a", "3", &(tarball('3') + &make("A THREE")));
}

#[test]
fn a_new_package_with_its_place_in_the_stack() {
    let w = &repository();
    w.stack("default = [\"tools\"]\n");
    package(w, "tools", "1", &needs("old = \"*\""));
    package(w, "old", "1", "");
    cut(w);
    w.stack("default = [\"tools\", \"other\"]\n");
    package(w, "other", "1", "");
    package(w, "lib", "1", "");
    package(w, "tools", "1", &needs("old = \"*\"\nother = \"*\""));
    commit(w);
    w.stack("default = [\"tools\", \"other\", \"new\"]\n");
    package(w, "new", "1", &(needs("lib = \"*\"") + &source(w, "new", "text")));
    package(w, "tools", "1", &needs("old = \"*\"\nother = \"*\"\nnew = \"*\""));
    switch(w, "release");
    let default = "stack.default [\"tools\"]>[\"tools\", \"new\"]";
    assert_eq!(steps(&backport(w, "--pick master")), ["tools 1>1", "new ->1", default, "lib ->1"]);
    assert_spec(w, "tools", "1", &needs("old = \"*\"\nnew = \"*\""));
    assert!(!w.path("specs/other.toml").exists());
}

#[test]
fn the_same_version_at_another_commit_of_its_source() {
    let w = &repository();
    package(w, "a", "1", &(fork('1') + &make("A")));
    cut(w);
    package(w, "a", "1", &(fork('2') + &make("A UNWANTED")));
    commit(w);
    package(w, "a", "1", &(fork('3') + &make("A UNWANTED")));
    let wanted = commit(w);
    package(w, "a", "2", &(fork('4') + &make("A UNWANTED")));
    commit(w);
    package(w, "a", "2", &(fork('5') + &make("A UNWANTED")));
    switch(w, "release");
    assert_shown(
        &refusal(w, "--pick master").stderr,
        snapbox::str![[r#"
error: [COMMIT] changes the sources of a, after a change that this branch lacks
  = file: specs/a.toml
  = here: 1
  = on [COMMIT]: 2 with other sources
  = help: pick that change as well
  = help: choose with --take a.version or --keep a.version
  = help: or bring the upgrade that it follows: name a@2 as well


"#]],
    );
    backport(w, &format!("--pick {wanted}"));
    assert_spec(w, "a", "1", &(fork('3') + &make("A")));
}

/// In pull request 9051, the fixes of Geant4 and PyTorch were such commits.
#[test]
fn a_conflict_is_fixed_by_another_commit_of_the_source() {
    let w = &repository();
    let spec = |digit, args| needs("cuda = \"*\"") + &fork(digit) + &make(args);
    let rule = conflict("pytorch = \"<2.3\", cuda = \">=12.4\"", "fixed-by = \"2222222\"\n");
    package(w, "cuda", "12.2.1", "");
    package(w, "pytorch", "2.1.1", &spec('1', "A"));
    cut(w);
    package(w, "cuda", "12.4.1", "");
    package(w, "pytorch", "2.1.1", &(spec('1', "A UNWANTED") + &rule));
    w.run("check").refused().says("move the source to 2222222");
    package(w, "pytorch", "2.1.1", &(spec('2', "A UNWANTED") + &rule));
    commit(w);
    package(w, "pytorch", "2.1.1", &spec('3', "A UNWANTED"));
    switch(w, "release");

    let dry_run = w.run("backport cuda@12.4.1 --from master --dry-run").ok();
    assert_shown(
        &dry_run.stdout,
        snapbox::str![[r#"
package  from    to                revision    because
cuda     12.2.1  12.4.1            [COMMIT]  named
pytorch  2.1.1   2.1.1 at 2222222  [COMMIT]  pytorch 2.1.1 with cuda 12.4.1: they do not get on
pytorch  2.1.1   2.1.1             [COMMIT]  left: no range or conflict asks for its change

copied the conflict of pytorch: cuda >=12.4 and pytorch <2.3
rebuilds 2 packages: cuda, pytorch
dry run: 2 files would change

"#]],
    );
    backport(w, "cuda@12.4.1 --commit");
    assert_spec(w, "pytorch", "2.1.1", &(spec('2', "A") + &rule));
    // The fork's next commit holds the fix too, so the rule does not pull the source back.
    backport(w, "pytorch --commit");
    assert_eq!(w.sh("git diff master"), "");
    w.sh("git reset -q --hard HEAD~2");
    backport(w, "cuda pytorch");
    assert_eq!(w.sh("git diff master; git checkout -q ."), "");
    // A rule that only the branch still has follows the source.
    backport(w, "cuda --commit");
    w.sh("git checkout -q master");
    package(w, "pytorch", "2.1.1", &spec('4', "A UNWANTED"));
    switch(w, "release");
    backport(w, "--pick master");
    assert_spec(
        w,
        "pytorch",
        "2.1.1",
        &(spec('4', "A") + &rule.replace("2222222", &"4".repeat(40))),
    );
}

/// Pull request 7346 takes a packaging fix of CUDA without the upgrade before it.
#[test]
fn the_same_version_with_other_steps_flags_and_dependencies() {
    let w = &repository();
    let old = ["sh installer.run", "mv build/lib64 $PREFIX/", "mv build/nsight-2021 $PREFIX/"];
    let new = ["sh installer.run", "mv build/lib64 $PREFIX/", "mv build/nsight-2022 $PREFIX/"];
    let fixed = |lines: [&str; 3]| {
        script(&[lines[0], "rm build/lib64/*_static.a", lines[1], lines[2], "chmod -R a+r $PREFIX"])
    };
    let flags = "# The linker drops it otherwise.\nldflags = [\"-lz\"] # since the split\n";
    package(w, "zlib", "1", "");
    package(w, "python3", "3", "");
    package(w, "cuda", "11.4.2", &(tarball('1') + &script(&old)));
    cut(w);
    package(w, "cuda", "11.5.0", &(tarball('2') + &script(&new) + &needs("python3 = \"*\"")));
    commit(w);
    let dependencies = needs("python3 = \"*\"\nzlib = \"*\" # for nvdisasm");
    package(w, "cuda", "11.5.0", &(tarball('2') + &fixed(new) + flags + &dependencies));
    switch(w, "release");

    assert_eq!(steps(&backport(w, "--pick master --commit")), ["cuda 11.4.2>11.4.2"]);
    let dependencies = needs("zlib = \"*\" # for nvdisasm");
    assert_spec(w, "cuda", "11.4.2", &(tarball('1') + &fixed(old) + flags + &dependencies));
    // What the pick brought is not the branch's own edit.
    backport(w, "cuda");
    assert_eq!(w.hash("cuda"), {
        w.sh("git checkout -q master -- specs");
        w.hash("cuda")
    });
}

#[test]
fn the_same_version_with_a_patch() {
    let w = &repository();
    let base = source(w, "a", "old");
    package(w, "a", "1", &base);
    cut(w);
    let (unwanted, fix) =
        (patch(w, "a", "other.patch", "new", "x"), patch(w, "a", "fix.patch", "old", "new"));
    w.sh("mv patches/a/fix.patch home/");
    package(w, "a", "2", &(base.clone() + &unwanted));
    commit(w);
    w.sh("mv home/fix.patch patches/a/");
    package(w, "a", "2", &(base.clone() + &fix + &unwanted));
    switch(w, "release");
    for arguments in ["a/fix.patch", "patches/a/fix.patch", "--pick master"] {
        backport(w, arguments);
        assert_spec(w, "a", "1", &(base.clone() + &fix));
        assert_eq!(w.sh("ls patches/a; git checkout -q .; git clean -fdq"), "fix.patch");
    }
    refusal(w, "a/fx.patch").says("did you mean `fix.patch`?");
    refusal(w, "a/other.patch").says("a patch does not apply to a 1");
}

/// CMS's own build rules are what a stack has as flag groups, and its tool files as `[env]`.
#[test]
fn build_rules_and_tool_files() {
    let w = &repository();
    let user = "\n[build]\nsystem = \"make\"\ncxxflags = [\"{{flags.cuda}}\"]\n";
    let env = "\n[env]\nset = { TOOL = \"a\" }\n";
    w.stack("[flags]\ncuda = [\"-O2\"]\nother = [\"-g\"]\n");
    package(w, "a", "1", user);
    package(w, "b", "1", user);
    cut(w);
    w.stack("[flags]\ncuda = [\"-O2\", \"-DUP\"]\nother = [\"-g3\"]\n");
    commit(w);
    w.stack(
        "[flags]\n# For every kernel.\ncuda = [\"-O2\", \"-DUP\", \"-DFIX\"]\nother = [\"-g3\"]\n",
    );
    let rules = commit(w);
    package(w, "a", "1", &format!("{user}{env}"));
    w.write("README", "no part of the stack");
    switch(w, "release");

    let flags = || w.sh("sed 1,4d specs/stack.toml; git checkout -q .");
    assert_eq!(backport(w, &format!("--pick {rules}")).json()["rebuild"], json!(["a", "b"]));
    assert_eq!(flags(), "# For every kernel.\ncuda = [\"-O2\", \"-DFIX\"]\nother = [\"-g\"]");
    backport(w, "flags.cuda");
    assert_eq!(
        flags(),
        "# For every kernel.\ncuda = [\"-O2\", \"-DUP\", \"-DFIX\"]\nother = [\"-g\"]"
    );
    refusal(w, "flags.cdua").says("did you mean `flags.cuda`?");

    assert_shown(
        &w.run("backport --pick master").ok().stdout,
        snapbox::str![[r#"
package  from  to  revision    because
a        1     1   [COMMIT]  picked
README   -     -   [COMMIT]  left: it is no part of this stack

rebuilds 1 package: a
changed 1 file; `git diff` shows how

"#]],
    );
    assert_spec(w, "a", "1", &format!("{user}{env}"));
}

/// Pull request 9010 goes from `develop-20230621` to `1.1.0`.
#[test]
fn history_orders_versions_that_have_no_order() {
    let w = &repository();
    package(w, "alpaka", "develop-20230621", "");
    package(w, "tool", "f00dfee", "");
    package(w, "app", "1", "");
    cut(w);
    package(w, "alpaka", "1.1.0", "");
    package(w, "tool", "9abc123", "");
    commit(w);
    package(w, "alpaka", "1.2.0", "");
    package(w, "tool", "0abc123", "");
    package(w, "app", "2", &needs("alpaka = \">=1.1, <2\""));
    switch(w, "release");
    assert_eq!(steps(&backport(w, "app")), ["app 1>2", "alpaka develop-20230621>1.1.0"]);
    w.sh("git checkout -q .");
    assert_eq!(steps(&backport(w, "alpaka@1.1.0 --commit")), ["alpaka develop-20230621>1.1.0"]);
    assert_eq!(steps(&backport(w, "tool --commit")), ["tool f00dfee>0abc123"]);
    refusal(w, "tool@9abc123").says("tool would fall from 0abc123 to 9abc123");
    refusal(w, "alpaka@develop-20230621").says("would fall from 1.1.0");
}
