//! `backport`, `diff` and `branches`, on real git histories.

mod branches;
mod cases;
mod diff;
mod kinds;
mod pick_properties;
mod picks;
mod properties;
mod pull_request_9051;
mod refusals;
mod repositories;

use std::collections::BTreeMap;

use crate::support::{Ran, World};

/// A repository on `master`, whose stack has no package yet.
fn repository() -> World {
    let world = World::new();
    world.write(".gitignore", "/home\n/root\n/tools\n");
    world.sh("git init -q -b master");
    world
}

/// A spec whose `more` follows its version.
fn package(world: &World, name: &str, version: &str, more: &str) {
    world.spec(name, &format!("[package]\nversion = \"{version}\"\n{more}"));
}

fn needs(dependencies: &str) -> String {
    format!("\n[dependencies]\n{dependencies}\n")
}

fn conflict(when: &str, more: &str) -> String {
    format!("\n[[conflict]]\nwhen = {{ {when} }}\nreason = \"they do not get on\"\n{more}")
}

/// A local source with the one file `main.c`, and how to install it.
fn source(world: &World, name: &str, content: &str) -> String {
    world.write(format!("specs/{name}/main.c"), format!("{content}\n"));
    format!("\n[[source]]\npath = \"{name}\"\n\n[build]\nsystem = \"unpack\"\n")
}

/// A patch of `main.c`, and its entry.
fn patch(world: &World, name: &str, file: &str, old: &str, new: &str) -> String {
    let text = format!("--- a/main.c\n+++ b/main.c\n@@ -1 +1 @@\n-{old}\n+{new}\n");
    world.write(format!("patches/{name}/{file}"), text);
    format!("\n[[patch]]\nfile = \"{file}\"\n")
}

/// A source at the commit whose id is `digit` 40 times.
fn fork(digit: char) -> String {
    let commit = digit.to_string().repeat(40);
    format!("\n[[source]]\ngit = \"https://example.org/fork.git\"\ncommit = \"{commit}\"\n")
}

/// A build whose script has these lines.
fn script(lines: &[&str]) -> String {
    format!("\n[build]\nsystem = \"script\"\nscript = '''\n{}\n'''\n", lines.join("\n"))
}

/// A build with these `args`, each a word.
fn make(args: &str) -> String {
    format!("\n[build]\nsystem = \"make\"\nargs = {:?}\n", Vec::from_iter(args.split_whitespace()))
}

/// Holds a table or a refusal to a snapshot, in which `[COMMIT]` stands for each short id.
#[track_caller]
fn assert_shown(output: &str, expected: impl snapbox::IntoData) {
    let commit = regex_lite::Regex::new(r"\b[0-9a-f]{10}\b").unwrap();
    crate::support::assert_snapshot(&commit.replace_all(output, "[COMMIT]"), expected);
}

fn commit(world: &World) -> String {
    world.sh("git add -A && git commit -q --allow-empty -m change && git rev-parse HEAD")
}

/// Commits, and cuts the branch `release` there.
fn cut(world: &World) {
    commit(world);
    world.sh("git branch release");
}

/// Commits, and goes to `branch`.
fn switch(world: &World, branch: &str) {
    commit(world);
    world.sh(&format!("git checkout -q {branch}"));
}

fn hashes(world: &World) -> BTreeMap<String, String> {
    let plan = world.run("plan --json").ok().json();
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    plan["packages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (text(&it["name"]), text(&it["hash"])))
        .collect()
}

/// Each step as `NAME FROM>TO`, or `NAME+PATCH`.
fn steps(ran: &Ran) -> Vec<String> {
    let shown = |step: &serde_json::Value| {
        let text = |key: &str| step[key].as_str().unwrap_or("-").to_owned();
        match step["patch"].as_str() {
            Some(patch) => format!("{}+{patch}", text("name")),
            None => format!("{} {}>{}", text("name"), text("from"), text("to")),
        }
    };
    ran.json()["steps"].as_array().unwrap().iter().map(shown).collect()
}

/// Backports from master, and checks what every backport promises.
#[track_caller]
fn backport(world: &World, arguments: &str) -> Ran {
    let before = hashes(world);
    let ran = world.run(&format!("backport --from master --json {arguments}")).ok();
    check_promises(world, arguments, &before, &ran);
    ran
}

#[track_caller]
fn check_promises(world: &World, arguments: &str, before: &BTreeMap<String, String>, ran: &Ran) {
    // `plan` refuses all that `check` does.
    let moved = hashes(world).into_iter().filter(|(name, hash)| before.get(name) != Some(hash));
    assert_eq!(
        ran.json()["rebuild"],
        serde_json::json!(moved.map(|(name, _)| name).collect::<Vec<_>>())
    );
    let again = world.run(&format!("backport --from master --json {arguments}")).ok().json();
    assert_eq!(again["files"], serde_json::json!([]), "a second run changed something: {again}");
}

/// A backport from master that is refused, and leaves the work tree as it was.
#[track_caller]
fn refusal(world: &World, arguments: &str) -> Ran {
    let state = || world.sh("git status --porcelain -uall; git diff; git rev-parse HEAD");
    let before = state();
    let ran = world.run(&format!("backport --from master {arguments}")).refused();
    assert_eq!(state(), before);
    ran
}
