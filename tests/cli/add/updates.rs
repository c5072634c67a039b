//! `outdated` and `bump` of what `add` wrote.

use super::{
    added,
    index::{on_index, wheel},
    specs_of,
};

#[test]
fn a_wheel_moves_with_the_file_and_the_dependencies_of_its_new_version() {
    let (world, _server) = on_index();
    wheel(&world, "app-1.0", &["lib<2", "old"]);
    wheel(&world, "lib-1.0-cp311-cp311-manylinux2014_x86_64", &[]);
    for stem in ["old-1.0", "early-1.0rc1", "gone-1.0"] {
        wheel(&world, stem, &[]);
    }
    assert_eq!(added(&world, "pypi:app pypi:early pypi:gone"), "app early gone lib old");
    world.append("specs/app.toml", "# Ours.\n");

    wheel(&world, "app-2.0", &["lib>=2", "new"]);
    let unfit = ["lib-2.1-cp39-cp39-manylinux2014_x86_64", "lib-2.2rc1", "lib-2.3"];
    let fit = ["lib-1.5", "lib-2.0-cp38-abi3-manylinux_2_17_x86_64", "new-1.0", "early-1.0rc2"];
    unfit.iter().chain(&fit).for_each(|stem| _ = wheel(&world, stem, &[]));
    world.replace("www/lib/index.html", "\">lib-2.3", "\" data-yanked=\"\">lib-2.3");
    world.sh("rm -r www/gone");

    let before = specs_of(&world);
    let ran = world.run("outdated --json").failed().says("cannot look up gone");
    assert_eq!(ran.each("latest"), "app=2.0 early=1.0rc2 gone=null lib=2.0 old=null");
    assert_eq!([ran.field("lib", "allowed"), ran.field("old", "state")], ["1.5", "current"]);
    assert_eq!(ran.package("lib")["refused-by"][0]["rule"], "range");
    world.run("outdated --offline").refused();
    world.run("bump app latest").refused().says("--upgrade");
    let tried = world.run("bump lib latest --dry-run").ok().prints("app 1.0 needs lib <2");
    tried.prints("pinned    lib-2.0-cp38-abi3-manylinux_2_17_x86_64.whl");
    assert_eq!(specs_of(&world), before);

    let bumped = world.run("bump app latest --upgrade").ok().omits("conflict");
    bumped.prints("added   new 1.0").prints("moved   lib 1.0 -> 2.0");
    let spec = world.read("specs/app.toml");
    assert!(spec.contains("[dependencies]\nlib = \">=2\"\nnew = \"*\"\n"), "{spec}");
    assert!(spec.ends_with("# Ours.\n"), "{spec}");
    world.build("app");
    let imports = "python3 -c 'import app, lib, new; print(app.VERSION, lib.VERSION)'";
    assert_eq!(world.sh(&format!("$GPUDIST run app -- {imports}")), "2.0 2.0");
}

#[test]
fn wheels_get_the_files_for_a_python_that_has_moved() {
    let (world, _server) = on_index();
    for python in ["cp311", "cp312"] {
        for (name, needs) in [("app", &["lib"][..]), ("lib", &[]), ("other", &[])] {
            wheel(&world, &format!("{name}-1.0-{python}-{python}-manylinux2014_x86_64"), needs);
        }
    }
    world.spec("python", "[package]\nversion = '3.11.0'\n");
    assert_eq!(added(&world, "pypi:app pypi:other"), "app lib other");
    world.run("bump python 3.12.0").ok().prints("conflict");
    world.run("bump other 1.0").ok().prints("other-1.0-cp312").omits("conflict");
    world.run("check").refused();
    assert_eq!(added(&world, "pypi:app"), "");
    world.run("check").ok();
    assert!(!specs_of(&world).contains("cp311"));
}
