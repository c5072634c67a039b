use serde_json::json;

use super::*;

pub(super) fn chain() -> World {
    let w = repository();
    package(&w, "cmake", "3.25.2", "");
    package(&w, "geant4", "11.1.2", "\n[build-dependencies]\ncmake = \"*\"\n");
    package(&w, "app", "1", &needs("geant4 = \"*\""));
    package(&w, "zlib", "1.3", "");
    cut(&w);
    w
}

fn sets(ran: Ran) -> serde_json::Value {
    let json = ran.ok().json();
    json!([json["changed"], json["rebuild"], json["added"], json["removed"]])
}

#[test]
fn a_change_is_shown_with_what_it_rebuilds_and_through_what() {
    let w = &chain();
    assert_eq!(w.run("diff HEAD").ok().stdout, "no differences\n");
    package(w, "cmake", "3.28.3", "");
    package(w, "zlib", "1.3", "license = \"Zlib\" # a comment\n");
    assert_eq!(
        w.run("diff release").ok().stdout,
        "\
cmake 3.28.3: changed
  version: 3.25.2 -> 3.28.3

zlib 1.3: edited, in no hash
  package.license: (none) -> Zlib

app     through geant4, from cmake
cmake   changed
geant4  through cmake

3 packages to rebuild
"
    );
    let expected = json!([["cmake"], ["app", "cmake", "geant4"], [], []]);
    assert_eq!(sets(w.run("diff release --json")), expected);
    commit(w);
    w.spec("cmake", "the work tree plays no part");
    assert_eq!(sets(w.run("diff release master --json")), expected);
}

#[test]
fn packages_come_and_go() {
    let w = &chain();
    w.sh("git mv specs/zlib.toml specs/zlib-ng.toml");
    assert_eq!(sets(w.run("diff HEAD --json")), json!([[], ["zlib-ng"], ["zlib-ng"], ["zlib"]]));
}

#[test]
fn an_old_revision_is_read_with_its_own_flags_patches_and_directory() {
    let w = &repository();
    let flagged = "\n[build]\nsystem = \"script\"\nscript = \"cc {{flags.opt}}\"\n";
    w.stack("[flags]\nopt = [\"-O2\"]\n");
    package(w, "a", "1", &patch(w, "a", "fix.patch", "old", "new"));
    package(w, "b", "1", flagged);
    package(w, "c", "1", &source(w, "c", "text"));
    w.sh("mv specs/c.toml specs/c/linked.txt; ln -s c/linked.txt specs/c.toml; mv specs old");
    cut(w);
    w.sh("git mv old specs; git mv patches specs/fixes");
    w.stack("patches = \"fixes\"\n[flags]\nopt = [\"-O2\"]\n");
    assert_eq!(sets(w.run("diff release --json")), json!([[], [], [], []]));

    w.replace("specs/stack.toml", "-O2", "-O3");
    w.replace("specs/fixes/a/fix.patch", "new", "newer");
    w.run("diff release")
        .ok()
        .prints("flags.opt: [\"-O2\"] -> [\"-O3\"]")
        .prints("patch.1: fix.patch");
    assert_eq!(sets(w.run("diff release --json")), json!([["a", "b"], ["a", "b"], [], []]));
}

#[test]
fn a_faulty_past_warns_and_a_faulty_present_is_refused() {
    let w = &chain();
    w.spec("zlib", "[package]\nversion = 1.3\n");
    w.run("diff HEAD").refused().says("specs/zlib.toml:2");
    commit(w);
    package(w, "zlib", "1.3.1", "");
    w.run("diff master").ok().says("master:specs/zlib.toml:2").prints("1.3 -> 1.3.1");
}

#[test]
fn markdown_keeps_a_script_as_text() {
    let w = &chain();
    w.script("zlib", &[], "echo `a` | tee <b>\ncat <<E\n```\n@everyone\nE");
    w.append("specs/cmake.toml", "description = '`a` | <b>'\n");
    w.run("diff HEAD --markdown").ok().stdout_is(snapbox::str![[r#"
## Changes from `HEAD` to the work tree

| Package | From | To | Change |
|---|---|---|---|
| `cmake` | `3.25.2` | `3.25.2` | edited, in no hash |
| `zlib` | `1.3` | `1.0` | changed |

<details><summary>Field by field</summary>

| Package | Field | Old | New |
|---|---|---|---|
| `cmake` | `package.description` |  | <code>&#96;a&#96; &#124; &#60;b&#62;</code> |
| `zlib` | `build.env.CFLAGS` |  |  |
| `zlib` | `build.env.CUDAFLAGS` |  |  |
| `zlib` | `build.env.CXXFLAGS` |  |  |
| `zlib` | `build.env.LDFLAGS` |  |  |
| `zlib` | `build.system` |  | `script` |
| `zlib` | `compiler` |  | `host` |
| `zlib` | `host.c++` |  | `sha256:[HASH]` |
| `zlib` | `host.cc` |  | `sha256:[HASH]` |

`build.script` of `zlib`:

````diff
+ echo `a` | tee <b>
+ cat <<E
+ ```
+ @everyone
+ E
````

</details>

<details><summary>What rebuilds</summary>

| Package | Why |
|---|---|
| `zlib` | changed |

</details>

1 package to rebuild

"#]]);
}

#[test]
fn a_rebuild_is_estimated_once_there_is_history() {
    let w = &repository();
    w.script("a", &[], "echo 'int a;' > a.c && $CC -c a.c -o $PREFIX/a.o");
    commit(w);
    w.replace("specs/a.toml", "int a", "int b");
    assert!(w.run("diff HEAD --json").ok().json()["estimate"].is_null());
    w.build("");
    assert!(w.run("diff HEAD --json").ok().json()["estimate"].is_object());
}

#[test]
fn of_a_script_or_a_long_list_only_what_changed_is_shown() {
    let w = &repository();
    let lines: Vec<_> = (1..=40).map(|number| format!("echo 'step {number}'")).collect();
    let args: String = (1..=40).map(|number| format!("OPTION_{number}=1 ")).collect();
    package(w, "a", "1", &script(&Vec::from_iter(lines.iter().map(String::as_str))));
    package(w, "b", "1", &make(&args));
    commit(w);
    w.replace("specs/a.toml", "step 2'", "step two'");
    w.replace("specs/a.toml", "echo 'step 30'\n", "");
    w.replace("specs/b.toml", "OPTION_20=1", "OPTION_20=0");
    w.run("diff HEAD").ok().stdout_is(snapbox::str![[r#"
a 1: changed
  build.script:
      echo 'step 1'
    - echo 'step 2'
    + echo 'step two'
      echo 'step 3'
      echo 'step 4'
    …
      echo 'step 28'
      echo 'step 29'
    - echo 'step 30'
      echo 'step 31'
      echo 'step 32'

b 1: changed
  build.build: … OPTION_18=1 OPTION_19=1 OPTION_20=1 OPTION_21=1 OPTION_22=1 … -> … OPTION_18=1 OPTION_19=1 OPTION_20=0 OPTION_21=1 OPTION_22=1 …
  build.install: … OPTION_18=1 OPTION_19=1 OPTION_20=1 OPTION_21=1 OPTION_22=1 … -> … OPTION_18=1 OPTION_19=1 OPTION_20=0 OPTION_21=1 OPTION_22=1 …

a  changed
b  changed

2 packages to rebuild

"#]]);
}
