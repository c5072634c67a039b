//! `build`: order, results, and what is left when it goes wrong.

use std::{fs, path::Path};

use crate::support::{Ran, World};

fn chain() -> World {
    let world = World::new();
    world.script("base", &[], "echo base > $PREFIX/file");
    world.script("top", &["base"], "cat $BASE_ROOT/file > $PREFIX/copy");
    world
}

#[test]
fn a_second_build_does_nothing() {
    let world = chain();
    assert_eq!(world.run("plan --json").ok().each("state"), "base=build top=build");
    let first = world.build("");
    assert_eq!(first.each("result"), "base=built top=built");
    let (hash, prefix) = (first.field("top", "hash"), world.prefix("top"));
    assert!(prefix.ends_with(format!("external/top/1.0-{hash}")), "{}", prefix.display());
    assert_eq!(world.read(prefix.join("copy")), "base\n");
    let second = world.build("");
    assert_eq!(second.each("result"), "base=installed top=installed");
    assert_eq!(second.each("tree"), first.each("tree"));
    assert_eq!(world.run("plan --json").ok().each("state"), "base=installed top=installed");
}

#[test]
fn a_failure_skips_dependents_and_keep_going_builds_the_rest() {
    let world = chain();
    world.script("base", &[], "echo 'error: no luck' >&2; exit 3");
    world.script("other", &[], "touch $PREFIX/file");
    let ran = world.run("build --json --keep-going --jobs 1").failed().says("error: no luck");
    assert_eq!(ran.field("base", "result"), "failed");
    assert_eq!(ran.field("top", "result"), "skipped");
    assert_eq!(ran.field("other", "result"), "built");
    assert!(!Path::new(&ran.field("base", "prefix")).exists());
    world.run("path base").failed().says("gpudist build base");
    world.run("log base").ok().prints("error: no luck");
}

#[test]
fn a_refused_build_still_prints_json() {
    let ran = chain().run("build --json tpo").refused().says("did you mean `top`?");
    assert_eq!(ran.json()["packages"], serde_json::json!([]));
}

#[test]
fn what_was_needed_only_to_build_may_go() {
    let world = chain();
    world.replace("specs/top.toml", "[dependencies]", "[build-dependencies]");
    world.build("top");
    fs::remove_dir_all(world.prefix("base")).unwrap();
    assert_eq!(world.build("top").each("result"), "top=installed");
}

#[test]
fn a_meta_package_gives_its_dependencies() {
    let world = chain();
    world.spec("all", "[package]\nversion = \"1\"\n[dependencies]\ntop = \"*\"\n");
    assert_eq!(world.build("all").each("result"), "base=built top=built all=built");
    assert_eq!(world.sh("$GPUDIST run all -- sh -c 'cat $TOP_ROOT/copy'"), "base");
}

#[test]
fn a_missing_host_program_is_refused_before_any_build() {
    let world = chain();
    world.stack("host-tools = [\"no-such-tool\"]\n");
    world.project("lib", "cmake", &[], &[("CMakeLists.txt", "")]);
    let mut command = world.command("build");
    let ran = Ran::of(command.env("PATH", world.path("tools/bin"))).refused();
    ran.says("`no-such-tool`").says("`cmake`").says("`ninja`");
    assert!(!world.root.exists());
}

#[test]
fn an_upstream_root_is_reused_and_never_written() {
    let mut world = chain();
    world.build("");
    let listing = || "find root -printf '%p %T@\\n' | sort";
    let before = world.sh(listing());
    let base = world.prefix("base");
    world.root = world.path("mine");
    world.script("top", &["base"], "echo $BASE_ROOT > $PREFIX/copy");
    let ran = world.build("--upstream root");
    assert_eq!(ran.each("result"), "base=installed top=built");
    let copy = Path::new(&ran.field("top", "prefix")).join("copy");
    assert!(copy.starts_with(&world.root));
    assert_eq!(world.read(copy).trim(), base.to_str().unwrap());
    assert_eq!(world.sh(listing()), before);
    world.run("build --upstream specs").refused().says("is not a root");
}

#[test]
fn a_directory_of_the_users_own_is_not_taken_for_a_root() {
    let world = chain();
    world.write("root/work/thesis.tex", "years of it");
    world.run("build").refused().says("is not a root");
    assert_eq!(world.read("root/work/thesis.tex"), "years of it");
}

#[test]
fn newer_formats_are_named() {
    let world = chain();
    world.build("");
    let record = world.prefix("top").join(".gpudist/record.json");
    let text = world.read(&record).replacen("\"format\":1", "\"format\":99", 1);
    fs::remove_file(&record).unwrap();
    world.write(&record, text);
    world.run("plan").refused().says("format 99, from a newer gpudist");
    world.write("root/format", "99\n");
    world.run("plan").refused().says("format 99, from a newer gpudist");
}

#[test]
fn a_terminal_gets_live_progress_and_a_pipe_plain_lines() {
    let world = World::new();
    world.script("slow", &[], "echo '[3/7] compiling'; sleep 1.5");
    let shown =
        world.sh("TERM=xterm script -qec \"stty cols 120 rows 30; $GPUDIST build\" /dev/null");
    assert!(shown.contains("script 3/7") && shown.contains("0/1 packages"), "{shown}");
    world.script("slow", &[], "true");
    world.run("build").ok().says("slow: script\n[1/1] built slow 1.0").omits("\x1b");
}
