//! `install NAME PKG…`: only those packages, and of their dependencies only the runtime.

use serde_json::json;

use super::{remake::with_vendor, tampering::publish_changed, *};

/// `app` runs on `kit`, which is also a compiler, and is built with `other`.
pub fn with_kit() -> World {
    let world = publisher();
    let script = "cd $PREFIX; mkdir -p bin lib/stubs; echo compiler > bin/kitcc\n\
                  echo $PREFIX > lib/libkit.so.1; ln -s lib lib64; : > lib/libkit.a; : > lib/stubs/a.so.1";
    world.script("kit", &[], script);
    world.replace("specs/kit.toml", "[package]", "[package]\nruntime = ['lib/*.so*', 'lib64']");
    let needs = "[build-dependencies]\nother = '*'\n[dependencies]\nkit = '*'";
    world.replace("specs/app.toml", "[dependencies]", needs);
    commit_and_build(&world);
    world
}

pub const KIT_RUNTIME: &str = "lib lib/libkit.so.1 lib64";

pub fn listing(world: &World, dir: impl AsRef<Path>) -> String {
    let dir = dir.as_ref().display();
    world.sh(&format!("cd {dir}; find * | LC_ALL=C sort | xargs"))
}

#[test]
fn named_packages_bring_only_what_they_need_to_run_and_more_can_be_added() {
    let world = with_kit();
    release(&world, "r1").ok();
    let user = user_of(&world);
    install(&user, "r1 ap").refused().says("has no package `ap`");
    let ran = install(&user, "r1 app").ok();
    let kit = ran.field("kit", "prefix");
    assert_eq!(ran.json()["packages"].as_array().unwrap().len(), 3);
    assert_eq!(listing(&world, &kit), KIT_RUNTIME);
    assert_eq!(user.read(format!("{kit}/lib/libkit.so.1")).trim(), kit);
    assert!(
        files_under(&user.root).iter().all(|it| !it.ends_with("kitcc") && !it.ends_with("numbers"))
    );
    user.run("gc").ok();
    assert_works(&user, "r1");
    for command in ["test", "export cmake"] {
        user.run(&format!("--release r1 {command}")).refused().says("only the runtime of kit");
    }
    // No build takes a trimmed package for the whole one.
    let upstream = format!("--root mine --upstream {}", user.root.display());
    assert_eq!(world.build(&format!("kit {upstream}")).each("result"), "kit=built");

    let added = install(&user, "r1 other").ok();
    let results = ["app", "kit", "other"].map(|name| added.field(name, "result"));
    assert_eq!(results, ["installed", "installed", "downloaded"]);
    assert_works(&user, "r1");
    assert_eq!(install(&user, "r1").ok().field("kit", "result"), "downloaded");
    install(&user, "r1 app").ok();
    assert_eq!(user.read(format!("{kit}/bin/kitcc")), "compiler\n");
    assert_works(&user, "r1");
    user.run("gc --forget r1").ok();
    assert!(!user.root.join("releases/r1").exists());

    let named = user_of(&world);
    assert!(Path::new(&install(&named, "r1 kit").ok().field("kit", "prefix")).join("bin").exists());
}

#[test]
fn the_runtime_is_in_no_hash_and_is_signed() {
    let world = with_kit();
    let hash = world.hash("app");
    world.replace("specs/kit.toml", "'lib64'", "'lib64', 'lib64/libkit.a'");
    assert_eq!(world.hash("app"), hash);
    commit_and_build(&world);
    release(&world, "r1").ok().says("`lib64/libkit.a`, in the runtime of kit, matches no file");

    let signed = manifest(&world, "r1");
    let sha256 = signed["stack"]["runtimes"]["kit"]["archive"]["sha256"].as_str().unwrap();
    let archive = world.path(format!("repo/archives/{sha256}.tar.zst"));
    let mut bytes = fs::read(&archive).unwrap();
    bytes[20] ^= 1;
    fs::write(&archive, bytes).unwrap();
    let user = user_of(&world);
    install(&user, "r1 app").failed().says("does not have the digest that was signed");
    release(&world, "r1").ok().says("restored the runtime of kit");
    publish_changed(&world, "swapped", |it| {
        it["stack"]["runtimes"]["kit"]["archive"] = it["stack"]["archive"].clone()
    });
    install(&user, "swapped app").failed().says("the files have the tree digest");
    assert_nothing_installed(&user);
    install(&user, "r1 app").ok();
}

#[test]
fn what_is_not_redistributable_is_made_whole_and_then_trimmed() {
    for step in ["mv notice moved", "tar -xf inner.tar.gz; cat $BASE_ROOT/greeting > copied"] {
        let world = with_vendor(&format!("system = 'unpack'\npost-install = '{step}'"));
        world.replace("specs/vendor.toml", "[package]", "[package]\nruntime = ['lib']");
        world.replace("specs/base.toml", "[package]", "[package]\nruntime = []");
        commit_and_build(&world);
        release(&world, "r1 client").ok();
        assert_eq!(manifest(&world, "r1")["stack"]["runtimes"]["vendor"]["archive"], json!(null));
        let mut user = user_of(&world);
        user.env.clear();
        publish_changed(&world, "other", |it| {
            it["stack"]["runtimes"]["vendor"]["tree"] = "ab".repeat(32).into()
        });
        let elsewhere = "other client --root elsewhere";
        install(&user, elsewhere).failed().says("the runtime of vendor differs");
        let vendor = install(&user, "r1 client").ok().field("vendor", "prefix");
        assert_eq!(listing(&world, vendor), "lib lib/libwords.so");
        assert!(files_under(&user.root).iter().all(|file| !file.ends_with("bin/tool")));
        user.run("--release r1 verify").ok();
    }
}
