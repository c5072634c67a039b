use serde_json::json;

use super::{diff::chain, *};

#[test]
fn the_table_shows_which_branches_lack_a_version_or_a_patch() {
    let w = &chain();
    w.append("specs/geant4.toml", &patch(w, "geant4", "fix.patch", "old", "new"));
    package(w, "new", "1", "");
    commit(w);
    w.sh("git branch release-2");
    package(w, "geant4", "11.2.2", "");
    commit(w);
    assert_eq!(
        w.run("branches --table").ok().stdout,
        "\
package      master  release   release-2
geant4       11.2.2  11.1.2 *  11.1.2 *
  fix.patch  -       LACKS     has
new          1       -         1

* older than on another branch; - absent, or not needed
"
    );
    let json = w.run("branches release release-2 --package geant4 --json").ok().json();
    assert_eq!(
        json["packages"][0]["patches"],
        json!([{ "name": "fix.patch", "states": ["lacks", "has"] }])
    );
    w.run("branches --package geant").refused().says("did you mean `geant4`?");
}

/// The branches that lack `what`.
#[track_caller]
fn lacking(world: &World, what: &str) -> String {
    let json = world.run(&format!("branches --json --lacking {what}")).ok().json();
    let names = json["lack"].as_array().unwrap().iter().map(|it| it["branch"].as_str().unwrap());
    names.collect::<Vec<_>>().join(" ")
}

#[test]
fn by_default_it_shows_what_this_branch_lacks() {
    let w = &chain();
    w.sh("git rm -q specs/zlib.toml");
    commit(w);
    w.sh("git branch release-2");
    w.append("specs/geant4.toml", &patch(w, "geant4", "fix.patch", "old", "new"));
    package(w, "cmake", "3.28.3", "");
    package(w, "new", "1", "");
    commit(w);
    w.run("branches").ok().stdout_is("master lacks no version or patch of 2 other branches\n");
    w.sh("git branch release-3; git checkout -q release-2");
    w.run("branches").ok().stdout_is(snapbox::str![[r#"
package  here    lacks      which is on
cmake    3.25.2  3.28.3     master and 1 more
geant4   11.1.2  fix.patch  master and 1 more
new      -       1          master and 1 more

release-2 lacks 2 versions and 1 patch of 3 other branches

"#]]);
    w.sh("git checkout -q --detach; git branch -m master 'a|<b>'");
    w.run("branches --markdown").ok().stdout_is(snapbox::str![[r#"
| `package` | `here` | `lacks` | `which is on` |
|---|---|---|---|
| `cmake` | `3.25.2` | `3.28.3` | <code>a&#124;&#60;b&#62; and 1 more</code> |
| `geant4` | `11.1.2` | `fix.patch` | <code>a&#124;&#60;b&#62; and 1 more</code> |
| `new` | `-` | `1` | <code>a&#124;&#60;b&#62; and 1 more</code> |

`HEAD` lacks 2 versions and 1 patch of 4 other branches

"#]]);
}

#[test]
fn a_hundred_branches_fit_a_screen() {
    let w = &chain();
    w.sh("seq -f 'create refs/heads/CMSSW_13_%g_X HEAD' 50 | git update-ref --stdin");
    package(w, "cmake", "3.28.3", "");
    commit(w);
    w.sh("seq -f 'create refs/heads/CMSSW_14_%g_X HEAD' 48 | git update-ref --stdin");
    w.sh("git checkout -q release");
    w.run("branches").ok().stdout_is(snapbox::str![[r#"
package  here    lacks   which is on
cmake    3.25.2  3.28.3  master and 48 more

release lacks 1 version and 0 patches of 99 other branches

"#]]);
    for arguments in ["--package cmake", "--lacking cmake@3.28.3"] {
        let shown = w.run(&format!("branches {arguments}")).ok().prints("CMSSW_13_50_X").stdout;
        assert!(shown.lines().count() < 32 && shown.lines().all(|it| it.len() <= 100), "{shown}");
    }
}

#[test]
fn it_answers_which_branches_lack_a_version_a_patch_or_a_commit() {
    let w = &repository();
    package(w, "other", "1", "");
    commit(w);
    w.sh("git branch ancient");
    package(w, "a", "1", &(fork('1') + &make("A")));
    cut(w);
    w.sh("git branch picked");
    package(w, "a", "2", &(fork('2') + &make("A UP")));
    commit(w);
    w.sh("git branch upgraded");
    package(w, "a", "2", &(fork('2') + &make("A UP FIX")));
    let fix = commit(w);
    package(w, "a", "2", &(fork('3') + &make("A UP FIX")));
    commit(w);
    package(w, "a", "2", &(fork('4') + &make("A UP FIX") + &patch(w, "a", "x.patch", "a", "b")));
    switch(w, "picked");
    backport(w, &format!("--pick {fix} --commit"));

    assert_eq!(lacking(w, "a@2"), "ancient picked release");
    assert_eq!(lacking(w, "a/x.patch"), "picked release upgraded");
    assert_eq!(lacking(w, "a@3333333"), "picked release upgraded");
    assert_eq!(lacking(w, &fix), "release upgraded");
    w.run("branches --lacking a/x.patch").ok().stdout_is(snapbox::str![[r#"
version  branches that lack it
2        upgraded
1        picked release

a/x.patch, of 5 branches: lacking on 3, present on 1, not needed on 1

"#]]);
    w.run("branches --lacking master~2").ok().stdout_is(snapbox::str![[r#"
branches that lack it
release upgraded

master~2, of 5 branches: lacking on 2, present on 2, not needed on 1

"#]]);
    w.run("branches --lacking a/y.patch").refused().says("did you mean `x.patch`?");
    w.run("branches --lacking a@abcdef0").refused().says("no branch has ever had a at abcdef0");
    w.run("branches --lacking othr@1").refused().says("did you mean `other`?");
}

#[test]
fn history_orders_the_versions_that_have_no_order() {
    let w = &repository();
    package(w, "a", "develop-20230621", "");
    package(w, "b", "f00dfee", "");
    cut(w);
    package(w, "a", "1.1.0", "");
    package(w, "b", "0abc123", "");
    switch(w, "release");
    w.run("branches master release").ok().stdout_is(snapbox::str![[r#"
package  master   release
a        1.1.0    develop-20230621 *
b        0abc123  f00dfee *

* older than on another branch; - absent, or not needed

"#]]);
    assert_eq!(lacking(w, "b@0abc123"), "release");
    assert_eq!(lacking(w, "a@develop-20230621"), "");
}
