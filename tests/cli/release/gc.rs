//! `gc`.

use std::io::{BufRead, BufReader};

use super::*;
use crate::support::wait_until;

fn removed_prefixes(ran: &Ran) -> Vec<PathBuf> {
    let json = ran.json();
    let prefixes = json["removed"].as_array().unwrap().iter().filter(|it| it["kind"] == "prefix");
    prefixes.map(|it| it["path"].as_str().unwrap().into()).collect()
}

#[test]
fn an_old_build_goes_and_its_size_is_told_first() {
    let world = publisher();
    world.script("large", &[], "head -c 1000000 /dev/urandom > $PREFIX/noise");
    world.build("");
    let old = world.prefix("large");
    world.replace("specs/large.toml", "1000000", "10");
    world.build("");
    let used = || world.sh("du -sB1 root | cut -f1").parse::<u64>().unwrap();
    let before = used();

    let dry = world.run("gc --dry-run --json").ok();
    assert_eq!((removed_prefixes(&dry), used()), (vec![old.clone()], before));
    world.run("gc -n").ok().prints("would remove").prints("KiB");
    let freed = world.run("gc --json").ok().json()["freed"].as_u64().unwrap();
    assert_eq!(dry.json()["freed"], freed);
    assert!(freed > 1_000_000 && freed.abs_diff(before - used()) < 20_000, "{freed}");
    assert!(!old.exists());
    world.run("verify").ok();
    world.run("log large").ok();
    assert_eq!(world.run("gc --json").ok().json()["freed"], 0);
    world.replace("specs/large.toml", "-c 10", "-c 1000000");
    assert_eq!(world.build("large").each("result"), "large=built");
}

#[test]
fn a_stack_keeps_what_it_last_built_and_what_it_needs_now_until_it_is_gone() {
    let world = publisher();
    world.replace("specs/other.toml", "1000", "2000");
    world.build("");
    world.sh("git checkout -q specs");
    assert_eq!(removed_prefixes(&world.run("gc --json").ok()), [] as [PathBuf; 0]);
    world.write("root/el8_test/external/other/notes/mine.txt", "not a prefix");
    world.sh("rm -r specs");
    assert_eq!(removed_prefixes(&world.run("gc --json").ok().prints("stack")).len(), 4);
    assert_eq!(world.sh("ls root/trees root/actions root/stacks | grep -c '[0-9]' || true"), "0");
    assert_eq!(world.read("root/el8_test/external/other/notes/mine.txt"), "not a prefix");
}

#[test]
fn a_package_whose_spec_is_gone_stays_until_the_next_build() {
    let world = publisher();
    let other = world.prefix("other");
    world.sh("rm specs/other.toml");
    assert_eq!(removed_prefixes(&world.run("gc --json").ok()), [] as [PathBuf; 0]);
    world.build("");
    assert_eq!(removed_prefixes(&world.run("gc --json").ok()), [other]);
}

#[test]
fn releases_stay_until_they_are_forgotten() {
    let world = released();
    world.replace("specs/other.toml", "1000", "2000");
    commit_and_build(&world);
    release(&world, "r2").ok();
    let user = user_of(&world);
    user.run("gc").ok();
    assert!(!user.root.exists());
    let old = PathBuf::from(install(&user, "r1").ok().field("other", "prefix"));
    install(&user, "r2").ok();
    assert_eq!(user.run("gc --json").ok().json()["freed"], 0);
    user.run("gc --forget r3").refused().says("r3 is not installed");
    user.run("gc --forget r1 --dry-run").ok().prints("would forget release r1");
    assert_works(&user, "r1");
    let mine = user.write("root/releases/r1/notes.json", "mine");
    assert_eq!(removed_prefixes(&user.run("gc --forget r1 --json").ok()), [old]);
    assert_eq!(user.read(mine), "mine");
    user.run("--release r1 path app").refused();
    assert_works(&user, "r2");
    user.run("checkout r2 out").ok();
}

#[test]
fn dev_results_and_a_failed_build_stay() {
    let world = publisher();
    world.run("dev start base work").ok();
    world.write("work/greeting", "hello, dev\n");
    world.build("");
    world.script("broken", &[], "exit 1");
    world.run("build broken").failed();
    assert_eq!(world.run("gc --json").ok().json()["freed"], 0);
    assert_eq!(world.sh("$GPUDIST run app -- app"), "hello, dev");
    assert!(world.root.join("work/broken").exists());

    world.run("dev stop base").ok();
    world.sh("rm specs/broken.toml");
    assert_eq!(removed_prefixes(&world.run("gc --json").ok()).len(), 2);
    assert!(!world.root.join("work/broken").exists());
    assert_eq!(world.sh("$GPUDIST run app -- app"), "hello, patched");
}

#[test]
fn it_waits_for_a_running_build_and_keeps_all_that_it_made() {
    let world = World::new();
    world.script("first", &[], "echo 1 > $PREFIX/file");
    world.script(
        "second",
        &["first"],
        "touch started; until [ -e go ]; do sleep 0.05; done; cp $FIRST_ROOT/file $PREFIX",
    );
    let mut build =
        world.command("build").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the build runs", || world.root.join("work/second/src/started").exists());
    let mut gc = world.command("gc").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(gc.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    world.write("root/work/second/src/go", "");
    assert!(build.wait().unwrap().success() && gc.wait().unwrap().success());
    assert!(said.contains("waiting for process"), "{said}");
    assert_eq!(world.run("verify --json").ok().each("result"), "first=intact second=intact");
}

#[test]
fn a_failed_build_stays_while_its_spec_is_being_mended() {
    let world = World::new();
    world.script("a", &[], "test {{options.n}} = 1");
    world.append("specs/a.toml", "[options]\nn = 1\n");
    world.build("");
    world.run("build --set a.n=2").failed();
    world.run("gc --set a.n=2").ok();
    world.append("specs/a.toml", "half a line");
    world.run("gc").ok().says("every build directory stays");
    assert!(world.path("root/work/a").exists());
}

#[test]
fn install_mends_a_release_whose_upstream_lost_a_package() {
    let world = released();
    world.append("specs/app.toml", "post-install = \"touch new\"\n");
    commit_and_build(&world);
    release(&world, "r2").ok();
    let user = user_of(&world);
    install(&user, "r1 --root up").ok();
    user.config(&format!("upstream = {:?}\n", user.path("up")));
    install(&user, "r2").ok();
    user.run("gc --root up --forget r1").ok();
    user.run("--release r2 run app -- app").failed().says("which is gone");
    install(&user, "r2").ok();
    assert_works(&user, "r2");
}
