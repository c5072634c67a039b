//! `show`.

use serde_json::json;

use crate::support::{World, assert_transcript};

#[test]
fn show_gives_a_package_before_and_after_its_build() {
    let world = World::new();
    world.script("base", &[], "touch $PREFIX/a");
    world.script("tool", &[], "touch $PREFIX/a");
    world.project("p", "unpack", &["base"], &[("a", "1")]);
    let about = "description = 'Does things'\nlicense = 'MIT'\n[options]\nfast = true\n\
                 [build-dependencies]\ntool = '*'\n[dependencies]";
    world.replace("specs/p.toml", "[dependencies]", about);
    world.script("user", &["p"], "touch $PREFIX/a");
    world.spec("tester", "[package]\nversion = '2'\n[build-dependencies]\np = '*'\n");
    let source = format!(
        "[[source]]\nurl = 'https://ci:S3CRET@example.org/u-1.tar.gz'\n\
         debian = 'sid/u_1.orig.tar.gz'\nsha256 = '{}'\n",
        "0".repeat(64)
    );
    world.append("specs/user.toml", &source);
    world.run("show p").ok();
    world.run("show user").ok().omits("S3CRET");
    world.sh("$GPUDIST build p");
    world.run("show p").ok();
    world.run("show q").refused();
    world.replace("specs/user.toml", "p = \"*\"", "p = \">1\"");
    world.run("show user").ok();
    assert_transcript();

    world.run("show user --json").ok().omits("S3CRET");
    let shown = world.run("show p --json").ok().json();
    assert_eq!(shown["prefix"], json!(world.prefix("p")));
    assert_eq!(shown["state"], "installed");
    assert_eq!(shown["dependents"], json!(["tester", "user"]));
    assert_eq!(shown["dependencies"], json!(["base"]));
    let other = world.run("show p --json --set p.fast=false").ok().json();
    assert_eq!(other["options"], json!({"fast": false}));
}
