//! `export oci`, judged by umoci and by running what it unpacks. `cargo xtask bench image` has the
//! real base and CUDA, a registry and apptainer.

use serde_json::Value;

use super::{
    trimmed::{KIT_RUNTIME, listing, with_kit},
    *,
};

/// Adds a base, `tiny`, in which every program is the host's dash, or else an empty file.
fn add_base(world: &World, runs: bool) {
    let source = include_str!("../../../src/model/base.rs");
    let programs = source.split('"').nth(1).unwrap().replace("\\\n", "");
    world.sh(&format!(
        "mkdir -p specs/tiny/{{bin,lib64}}; cd specs/tiny; ln -s lib64 lib; : > lib64/empty
         if {runs}; then
           cp /bin/dash bin/dash; cp $(ldd /bin/dash | grep -o '/[^ ]*') lib64
         else : > bin/dash; fi
         set -f; for name in {}; do ln -s dash bin/$name; done",
        programs.replace('\n', " ")
    ));
    let base = format!("[base]\ncpu = '{}'\nglibc = '2.36'\n", std::env::consts::ARCH);
    let build = "[[source]]\npath = 'tiny'\n[build]\nsystem = 'unpack'\n";
    let waiver = "[[waive]]\nfinding = 'glibc'\nreason = 'It is the host.'\n";
    world.spec("tiny", &format!("[package]\nversion = '1'\n{base}{build}{waiver}"));
    commit_and_build(world);
}

fn export(world: &World, arguments: &str) -> Value {
    world.run(&format!("export oci --json {arguments}")).ok().json()
}

fn layers(image: &Value) -> &Vec<Value> {
    image["layers"].as_array().unwrap()
}

/// The packages of each layer that `after` has and `before` lacks.
fn sent(before: &Value, after: &Value) -> Vec<Value> {
    let new = layers(after).iter().filter(|layer| !layers(before).contains(layer));
    new.map(|layer| layer["packages"].clone()).collect()
}

#[test]
fn an_image_runs_and_is_the_same_from_specs_and_from_any_install() {
    crate::support::needs(&["umoci", "bubblewrap"]);
    let world = with_kit();
    world.run("export oci app -o image").refused().says("an image needs a base");
    add_base(&world, true);
    let image = export(&world, "app tiny -o image");
    assert_eq!(world.sh("ls -A image | xargs"), "blobs index.json oci-layout");
    world.sh("umoci unpack --rootless --image image:latest bundle");
    let config: Value = serde_json::from_str(&world.read("bundle/config.json")).unwrap();
    let variables = config["process"]["env"].as_array().unwrap().iter();
    let mut container = world.program("/usr/bin/env");
    container.arg("-i").args(variables.map(|it| it.as_str().unwrap()));
    container.args("/usr/bin/bwrap --unshare-user --ro-bind bundle/rootfs / /bin/sh -c".split(' '));
    let script =
        "app; read -r line < $KIT_ROOT/lib/libkit.so.1; echo ${line%/*} $NVIDIA_VISIBLE_DEVICES";
    assert_eq!(
        Ran::of(container.arg(script)).ok().stdout,
        "hello, patched\n/opt/gpudist/el8_test/external/kit all\n"
    );
    let prefixes = "bundle/rootfs/opt/gpudist/el8_test/external";
    assert_eq!(world.sh(&format!("ls {prefixes} | xargs")), "app base kit");
    assert_eq!(listing(&world, format!("{prefixes}/kit/*")), KIT_RUNTIME);

    release(&world, "r1").ok();
    let user = user_of(&world);
    install(&user, "r1 app tiny").ok();
    assert_eq!(export(&user, "--release r1 tiny app -o image"), image);
}

#[test]
fn a_change_sends_one_layer_and_nothing_of_the_users_is_lost() {
    let world = publisher();
    add_base(&world, false);
    let first = export(&world, "-o image --tag v1");
    world.replace("specs/other.toml", "seq 1000", "seq 1001");
    world.replace("specs/other.toml", "[package]", "[package]\nredistributable = false");
    world.build("");
    world.run("export oci -o image").refused().stderr_is(snapbox::str![[r#"
error: the image would hold packages that are not redistributable
  = packages: other
  = help: if their licences allow your use of it, give `--allow non-redistributable`


"#]]);
    let second = export(&world, "-o image --tag v2 --allow non-redistributable");
    assert_eq!(sent(&first, &second), [serde_json::json!(["other"])]);
    let index: Value = serde_json::from_str(&world.read("image/index.json")).unwrap();
    let tagged = [&index["manifests"][0]["digest"], &index["manifests"][1]["digest"]];
    assert_eq!(tagged, [&first["digest"], &second["digest"]]);

    world.run("export oci app tiny -o specs").refused().says("is not an OCI image layout");
    world.run("export oci app tiny").refused().says("--output");
    let greeting = world.prefix("base").join("greeting");
    world.sh(&format!("chmod u+w {0}; echo edited > {0}", greeting.display()));
    world.run("export oci app tiny -o image").failed().says("cannot put base in the image");
}

#[test]
fn many_packages_share_at_most_a_hundred_layers() {
    let world = publisher();
    (0..110).for_each(|at| world.spec(&format!("p{at}"), "[package]\nversion = '1'\n"));
    add_base(&world, false);
    let first = export(&world, "-o image");
    let count = |layer: &Value| layer["packages"].as_array().unwrap().len();
    assert!(layers(&first).len() <= 100);
    assert_eq!(layers(&first).iter().map(count).sum::<usize>(), 114);
    world.spec("p99", "[package]\nversion = '2'\n");
    world.build("");
    let counts = sent(&first, &export(&world, "-o image"))
        .into_iter()
        .map(|it| it.as_array().unwrap().len());
    let [changed, view] = counts.collect::<Vec<_>>()[..] else { panic!("more than two layers") };
    assert!(changed > 0 && view == 0);
}
