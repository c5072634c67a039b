//! `test --baseline` with no package named: the one check of a pull request.

use std::{os::unix::fs::symlink, path::Path};

use serde_json::json;

use crate::{
    support::{CHECKOUT, GPUDIST, Ran, World},
    testing::add_test,
};

/// `tool` needs `lib`, and neither is in the default set. All is committed.
fn stack() -> World {
    let world = World::new();
    world.stack("default = [\"app\"]\n");
    world.script("app", &[], "touch $PREFIX/app");
    world.script("lib", &[], "echo 100 > $PREFIX/speed");
    world.script("tool", &["lib"], "cp $LIB_ROOT/speed $PREFIX/");
    add_test(&world, "app", "runs", "", "true");
    add_test(&world, "tool", "reads", "", "test -s $PREFIX/speed");
    world.write(".gitignore", "/home\n/root\n/tools\n");
    world.sh("git init -q -b main; git add .; git commit -qm baseline");
    world
}

fn tested(ran: &Ran) -> serde_json::Value {
    ran.json()["baseline"]["tested"].clone()
}

#[test]
fn all_that_rebuilds_or_has_other_tests_is_tested_and_nothing_else() {
    let world = stack();
    world.run("test --baseline HEAD").ok().stdout_is(snapbox::str![[r#"
no tests ran: nothing rebuilds, and no test changed

0 packages against HEAD: 0 new failures, 0 metrics worse

"#]]);
    assert!(!world.root.exists());

    world.replace("specs/lib.toml", "echo 100", "true");
    let ran = world.run("test --baseline HEAD --json").failed();
    assert_eq!(tested(&ran), json!(["lib", "tool"]));
    assert_eq!(ran.json()["baseline"]["without_tests"], json!(["lib"]));

    world.sh("git checkout -q .");
    world.replace("specs/tool.toml", "test -s", "test -d");
    assert_eq!(tested(&world.run("test --baseline HEAD --json").failed()), json!(["tool"]));
}

#[test]
fn a_changed_package_must_build_even_if_it_did_not_before() {
    let world = stack();
    world.replace("specs/tool.toml", "cp ", "false ");
    world.sh("git commit -qam broken");
    world.replace("specs/lib.toml", "100", "200");
    world.run("test --baseline HEAD").ok().prints("old failure  tool (build)");
    world.replace("specs/tool.toml", "false ", "false again ");
    world.run("test --baseline HEAD").failed().stdout_is(snapbox::str![[r#"
failed   tool (build) (it was not built, so no test ran)

0 passed, 1 failed, 0 skipped
changed, and without a test: lib

2 packages against HEAD: 1 new failure, 0 metrics worse
  changed, and still fails  tool (build)
  files                     lib: 0 added, 0 removed, 1 changed; 4 B -> 4 B

"#]]);
}

#[test]
fn skip_leaves_out_a_package_and_its_dependents() {
    let world = stack();
    world.replace("specs/lib.toml", "echo 100", "false");
    world.replace("specs/app.toml", "touch", "echo >");
    world.run("test --baseline HEAD --skip lib").ok().stdout_is(snapbox::str![[r#"
passed   app runs ([TIME])

1 passed, 0 failed, 0 skipped
left out by --skip: lib, tool (needs lib)

1 package against HEAD: 0 new failures, 0 metrics worse
  files  app: 0 added, 0 removed, 1 changed; 0 B -> 1 B

"#]]);
    world.run("test tool --skip lib").ok().stdout_is(snapbox::str![[r#"
no tests ran
left out by --skip: tool (needs lib)

"#]]);
    world
        .run("test --baseline HEAD --skip tool")
        .failed()
        .prints("left out by --skip: tool")
        .says("the change reaches app, lib\n");
    world.run("test --skip tol").refused().says("did you mean `tool`?");
}

#[test]
fn a_fault_that_rebuilds_nothing_is_refused_unless_it_is_old() {
    let world = stack();
    world.replace("specs/tool.toml", "lib = \"*\"", "lib = \">=2\"");
    world.run("test --baseline HEAD --markdown").refused().stdout_is(snapbox::str![[r###"
## gpudist test: failed

Nothing was tested.

```text
error: tool 1.0 needs lib >=2, and the stack has 1.0
 --> specs/tool.toml:5:7
  |
5 | lib = ">=2"
  |       ^^^^^
  |
 ::: specs/lib.toml:2:11
  |
2 | version = "1.0"
  |           ----- lib is 1.0
  = help: move lib into that range, or widen it if tool works with 1.0
```

"###]]);
    world.run("test --baseline HEAD --skip tool").ok();
    world.spec("typo", "[package]\nverison = \"1\"\n");
    world.run("test --baseline HEAD --skip tool").refused().says("verison");
    world.sh("git add .; git commit -qm faulty");
    world.replace("specs/app.toml", "touch", "echo >");
    assert_eq!(tested(&world.run("test --baseline HEAD --json").ok()), json!(["app"]));
    world.spec("typo", "[package]\nversion = \"1\"\n");
    let mended = world.run("test --baseline HEAD --json").ok().says("typo has a fault at HEAD");
    assert_eq!(tested(&mended), json!(["app", "typo"]));
}

#[test]
fn the_comment_has_changes_errors_metrics_and_sizes_and_keeps_text_as_text() {
    let world = stack();
    let metric = "metrics.gflops = { better = 'higher' }";
    add_test(&world, "tool", "speed", metric, "echo gflops=$(< $PREFIX/speed) > $METRICS");
    world.sh("git commit -qam speed");
    world.replace("specs/lib.toml", "100", "50");
    add_test(&world, "tool", "a|<b> @all", "", r"printf '```\n\033[31m# red\033[0m\n'; false");
    world.script("new", &[], "echo 'int main() { return missing; }' > a.c; $CC -c a.c");
    let ran = world.run("test --baseline HEAD --markdown").failed().prints("undeclared");
    // The excerpt of the build's log is the compiler's own wording.
    let excerpt = regex_lite::Regex::new("(?s)```text\n[^`]*undeclared.*?```").unwrap();
    crate::support::assert_snapshot(
        &excerpt.replace(&ran.stdout, "[ERROR]"),
        snapbox::str![[r###"
## gpudist test: failed

- 3 packages against `HEAD`: 2 new failures, 1 metric worse
- 2 passed, 2 failed, 0 skipped
- changed, and without a test: `lib`, `new`

### Failures

**new failure** `new` `(build)`: `it was not built, so no test ran`

[ERROR]

**new failure** `tool` <code>a&#124;&#60;b&#62; &#64;all</code>: `it exited with 1`

````text
```
# red
````

### Metrics

| Package | Test | Metric | Change |
|---|---|---|---|
| `tool` | `speed` | `gflops 100 -> 50 (-50.0%, tolerance 10%, 5 runs a side)` | worse |

### Sizes

| Package | Before | After | Files added | Removed | Changed |
|---|---|---|---|---|---|
| `lib` | 4 B | 3 B | 0 | 0 | 1 |
| `tool` | 4 B | 3 B | 0 | 0 | 1 |

### Changes

| Package | From | To | Change |
|---|---|---|---|
| `lib` | `1.0` | `1.0` | changed |
| `new` |  | `1.0` | added |
| `tool` | `1.0` | `1.0` | edited, in no hash |

<details><summary>Field by field</summary>

| Package | Field | Old | New |
|---|---|---|---|
| `tool` | <code>test.a&#124;&#60;b&#62; &#64;all</code> |  | <code>{ name = "a&#124;&#60;b&#62; &#64;all", run = "printf '&#96;&#96;&#96;&#92;&#92;n&#92;&#92;033&#91;31m&#35; red&#92;&#92;033&#91;0m&#92;&#92;n'; false&#92;n" }</code> |

`build.script` of `lib`:

```diff
- echo 100 > $PREFIX/speed
+ echo 50 > $PREFIX/speed
```

</details>

<details><summary>What rebuilds</summary>

| Package | Why |
|---|---|
| `lib` | changed |
| `new` | added |
| `tool` | through lib |

</details>

<details><summary>All tests</summary>

| Package | Test | Result | Details |
|---|---|---|---|
| `new` | `(build)` | new failure | `it was not built, so no test ran` |
| `tool` | <code>a&#124;&#60;b&#62; &#64;all</code> | new failure | `it exited with 1` |
| `tool` | `reads` | passed |  |
| `tool` | `speed` | passed | `gflops=50` |

</details>

"###]],
    );
}

#[test]
fn a_comment_stays_within_the_size_that_github_takes() {
    let world = stack();
    for number in 0..6 {
        add_test(&world, "app", &format!("loud-{number}"), "", "seq -f %0400g 100; false");
    }
    let comment =
        world.run("test --baseline HEAD --markdown").failed().prints("does not fit").stdout;
    assert!(comment.len() < 65_536 && comment.contains("loud-5"), "{}", comment.len());
}

/// The `run` scripts of the job in docs/testing.md whose `if` holds for this event.
fn scripts_of_the_job(world: &World, event: &str) -> Vec<String> {
    let page = world.read(Path::new(CHECKOUT).join("docs/testing.md"));
    let job = page.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0;
    let steps = job.split_once("steps:").unwrap().1.split("\n      - ");
    let is_run = |step: &&str| !step.contains("if: ") || step.contains(&format!("== '{event}'"));
    steps.filter(is_run).filter_map(|step| Some(step.split_once("run: |\n")?.1.into())).collect()
}

#[test]
fn the_job_of_the_manual_checks_a_pull_request_and_fills_the_cache_after_a_merge() {
    let mut world = stack();
    symlink(GPUDIST, world.path("tools/bin/gpudist")).unwrap();
    world.write_program("tools/bin/gh", "#!/bin/sh\necho \"$@\" > ~/gh; cp comment.md ~/posted\n");
    world.sh("gpudist keygen home/ci.key; mv home/ci.key.pub .; git add .; git commit -qm key");
    let (cache, key) = (world.path("home/cache").display().to_string(), world.read("home/ci.key"));
    let variables = [
        ("BASE", "HEAD^1"),
        ("CACHE_URL", &cache),
        ("CACHE_BUCKET", &cache),
        ("SIGNING_KEY", &key),
        ("PR", "7"),
    ];
    world.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    // Each run is on a new machine. A step that follows a failure is one that always runs.
    let run = |event: &str| {
        world.sh("git clean -fdq; if test -e root; then chmod -R u+w root; rm -r root; fi");
        let shell = |script: &String| Ran::of(world.program("bash").args(["-e", "-c", script]));
        let steps: Vec<_> = scripts_of_the_job(&world, event).iter().map(shell).collect();
        <[Ran; 2]>::try_from(steps).unwrap()
    };

    world.replace("specs/lib.toml", "100", "200");
    world.sh("git commit -qam faster");
    let [check, comment] = run("pull_request");
    check.ok();
    comment.ok();
    assert!(world.read("home/posted").starts_with("## gpudist test: passed\n"));
    assert!(world.read("home/gh").starts_with("pr comment 7 "));
    assert!(!world.path("home/cache").exists());

    let [check, push] = run("push");
    check.ok();
    push.ok().prints("tool");

    world.replace("specs/tool.toml", "cp ", "false ");
    world.sh("git commit -qam broken");
    let [check, comment] = run("pull_request");
    check.failed().says("downloaded");
    comment.ok();
    assert!(world.read("home/posted").contains("**new failure** `tool` `(build)`"));
    assert!(world.read("results.xml").contains("<failure"));
}
