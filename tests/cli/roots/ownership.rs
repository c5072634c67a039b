//! gpudist deletes only what it made.

use crate::support::{CHECKOUT, World, assert_transcript};

/// The paths in the table of docs/roots.md.
fn documented_paths() -> Vec<String> {
    let page = std::fs::read_to_string(format!("{CHECKOUT}/docs/roots.md")).unwrap();
    let names = page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    names.map(String::from).collect()
}

fn with_package() -> World {
    let world = World::new();
    world.project("p", "script", &[], &[("file", "one")]);
    world.append("specs/p.toml", "script = 'cp file $PREFIX'\n");
    world
}

#[test]
fn a_directory_with_one_of_a_roots_names_does_not_become_one() {
    let world = with_package();
    for name in documented_paths() {
        let mine = world.write(format!("root/{name}/job/mine"), "");
        world.run("build").refused().says(&format!("its `{name}` is in the way"));
        world.run("gc").ok();
        assert!(mine.exists());
        assert_eq!(world.sh("ls -A root; rm -r root"), name);
    }
}

#[test]
fn only_a_version_in_format_makes_a_root() {
    let world = with_package();
    for text in ["", "#!/bin/sh\nclang-format -i *.c\n", "0\n"] {
        world.write("root/format", text);
        world.run("build").refused().says("its `format` is in the way");
        assert_eq!(world.sh("ls -A root"), "format");
        world.run("--root other --upstream root plan").refused().says("is not a root");
    }
    world.run("dev start p tree").refused().says("its `format` is in the way");
    assert!(!world.path("tree").exists());
}

#[test]
fn what_people_put_in_a_root_stays() {
    let world = with_package();
    world.build("");
    let prefix = world.prefix("p");
    world.sh(&format!("cp -a {0} {0}.bak", prefix.display()));
    let known = documented_paths();
    let mut mine = vec![prefix.with_added_extension("bak").join("file")];
    for dir in known.iter().filter(|name| !world.root.join(name).is_file()) {
        let names = ["data.json", "thesis/ch1.log", "thesis/src/a.json", "thesis/unpacked"];
        mine.extend(names.map(|name| world.write(format!("root/{dir}/{name}"), "one")));
    }
    world.replace("specs/p.toml", "1.0", "1.1");
    world.build("");
    world.run("dev start p tree").ok();
    world.build("");
    world.run("dev stop p").ok();
    world.run("gc").ok();
    assert!(!prefix.exists() && !world.path("root/dev/p").exists());
    mine.iter().for_each(|file| assert_eq!(world.read(file), "one"));

    let others = world.sh("ls -A root");
    let others: Vec<_> = others.lines().filter(|name| !known.contains(&name.to_string())).collect();
    assert!(others.len() == 1 && prefix.starts_with(world.root.join(others[0])), "{others:?}");
}

#[test]
fn a_large_build_directory_goes_whole_and_what_it_links_to_stays() {
    let world = World::new();
    let mine = world.write("mine/file", "one");
    let script = format!(
        "mkdir -p many closed; (cd many; seq 3000 | xargs touch); touch closed/file; chmod 500 closed; \
         ln -s {} file; ln -s {} directory; touch $PREFIX/file",
        mine.display(),
        world.path("mine").display()
    );
    world.script("p", &[], &script);
    world.build("");
    assert!(!world.path("root/work/p").exists());
    assert_eq!(world.read(mine), "one");
}

#[test]
fn a_directory_in_the_way_of_a_build_is_named_and_stays() {
    let world = with_package();
    world.run("dev start p root/dev/p").refused();
    world.run("dev start p root").refused();
    world.run("dev start p tree").ok();
    let mine = ["dev", "work"].map(|area| world.write(format!("root/{area}/p/src/mine"), ""));
    assert_transcript();
    for area in ["dev", "work"] {
        let message = format!("root/{area}/p is in the way, and gpudist did not make it");
        world.run("build").failed().says(&message);
        world.run("shell p -- true").failed().says(&message);
        world.run("dev stop p");
    }
    world.run("gc").ok();
    assert!(mine.iter().all(|file| file.exists()));
}

#[test]
fn a_build_directory_without_a_marker_is_known_by_what_0_1_0_wrote() {
    let world = with_package();
    world.run("build --keep-build").ok();
    world.sh("rm root/work/p/.made-by-gpudist");
    // As a patch that failed left it.
    world.sh("mkdir -p root/work/q/{src,build,tmp,bin,prefix}; touch root/work/q/src/a.c");
    world.run("gc").ok();
    assert_eq!(world.sh("ls -A root/work"), "");
}

#[test]
fn a_modulefile_of_the_users_is_not_replaced() {
    let world = with_package();
    world.build("");
    world.run("export tcl").ok();
    let files = world.run("export tcl --json").ok().json()["files"].clone();
    let mine = world.write(files[1].as_str().unwrap(), "#%Module\n");
    world.run("export tcl").refused().says("gpudist did not write it");
    assert_eq!(world.read(mine), "#%Module\n");
}
