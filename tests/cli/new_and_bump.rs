//! `new` and `bump`.

use serde_json::json;

use crate::{
    sources::{server::Server, sha256},
    support::World,
};

/// Publishes `www/tool-VERSION.tar.gz`, and returns its checksum.
pub fn publish(world: &World, version: &str, files: &[(&str, &str)]) -> String {
    for (name, text) in files {
        world.write(format!("tool-{version}/{name}"), text);
    }
    world.sh(&format!("mkdir -p www; chmod -R +x tool-{version}; tar -czf www/tool-{version}.tar.gz tool-{version}"));
    sha256(world, &format!("www/tool-{version}.tar.gz"))
}

pub fn tag(world: &World, repository: &str, tag: &str) -> String {
    world.write(format!("{repository}/file"), tag);
    world.sh(&format!("cd {repository}; git init -q; git add -A; git commit -qm {tag}; git tag -am {tag} {tag}; git rev-parse HEAD"))
}

#[test]
fn new_writes_a_cmake_spec_that_builds() {
    let world = World::with_cmake();
    world.script("base", &[], "mkdir $PREFIX/cmake; touch $PREFIX/cmake/BaseConfig.cmake");
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(tool C)\n# find_package(Old REQUIRED)
        find_package(Base REQUIRED)\nfind_package(Optional QUIET)\nadd_executable(tool main.c)\ninstall(TARGETS tool)";
    let main = "#include <stdio.h>\nint main(void) { puts(\"works\"); }";
    let pin = publish(&world, "1.2.0", &[("CMakeLists.txt", lists), ("main.c", main)]);
    let Server { url, .. } = &Server::start(world.path("www"), &[]);
    world
        .run(&format!("new tool {url}/tool-1.2.0.tar.gz"))
        .ok()
        .omits("warning")
        .prints("wrote specs/tool.toml");
    let expected = format!(
        "[package]\nversion = \"1.2.0\"\n\n[dependencies]\nbase = \"*\"\n\n[[source]]\n\
         url = \"{url}/tool-{{{{version}}}}.tar.gz\"\nsha256 = \"{pin}\"\n\n[build]\nsystem = \"cmake\"\n"
    );
    assert_eq!(world.read("specs/tool.toml"), expected);
    world.build("--offline tool");
    world.run("run tool -- tool").ok().prints("works");
}

#[test]
fn new_knows_the_other_systems_and_says_what_it_doubts() {
    let world = World::new();
    let install = "all:\ninstall:\n\ttouch $(prefix)/done\n";
    let configure = "#!/bin/sh\n(echo prefix=${1#--prefix=}; cat Makefile.in) > Makefile";
    let cases: [(&[_], _, _); 5] = [
        (&[("Makefile", install)], "make", None),
        (&[("configure", configure), ("Makefile.in", install)], "autotools", None),
        (&[("setup.py", "")], "python", Some("the project may need python, which the stack lacks")),
        (&[("cmake/CMakeLists.txt", "project(a LANGUAGES CUDA)")], "cmake", Some("may need cuda")),
        (&[("BUILD.bazel", "")], "script", Some("no build system for BUILD.bazel")),
    ];
    for (number, (files, system, doubt)) in cases.into_iter().enumerate() {
        publish(&world, &format!("1.{number}"), files);
        let ran = world.run(&format!("new p{number} www/tool-1.{number}.tar.gz --json")).ok();
        assert_eq!(ran.json()["system"], system);
        match doubt {
            Some(doubt) => _ = ran.says(doubt),
            None => {
                _ = world.read(
                    world.build(&format!("p{number}")).field(&format!("p{number}"), "prefix")
                        + "/done",
                )
            }
        }
    }
}

#[test]
fn new_writes_nothing_unless_all_is_well() {
    let world = World::new();
    world.spec("taken", "[package]\nversion = \"1\" # mine\n");
    world.write("latest.tar.gz", "<html>");
    world.run("new taken latest.tar.gz").refused().says("specs/taken.toml already exists");
    world.run("new stack latest.tar.gz").refused();
    world.run("new ../up latest.tar.gz").refused().says("is not a package name");
    world.run("new p specs").refused().says("is a directory").says("`path`");
    world.run("new p nowhere").refused().says("is not an address or a file");
    let Server { url, .. } = &Server::start(world.dir.clone(), &[]);
    world.run(&format!("new p {url}/latest.tar.gz")).refused().says("--version");
    world
        .run(&format!("new p {url}/latest.tar.gz --version 1"))
        .failed()
        .says("it is not an archive");
    world.run(&format!("new p {url}/p-1.0.tar.gz")).failed().says("HTTP 404");
    assert_eq!(
        world.sh("ls -A specs; tail -1 specs/taken.toml"),
        "stack.toml\ntaken.toml\nversion = \"1\" # mine"
    );
}

#[test]
fn new_and_bump_follow_a_repositorys_tags() {
    let world = World::new();
    let [_, newest, _] = ["v1.9", "v1.10", "v2.0-rc1"].map(|name| tag(&world, "repo", name));
    let ran = world.run(&format!("new p git+file://{}/repo --json", world.dir.display())).ok();
    assert_eq!(ran.json()["version"], "1.10");
    let other = tag(&world, "other", "v3");
    world.append(
        "specs/p.toml",
        &format!("[[source]]\ngit = '{}/other'\ncommit = '{other}'\n", world.dir.display()),
    );
    let before = world.read("specs/p.toml");
    assert!(before.contains(&newest));

    world.run("bump p 2.0").failed().says("the repository has no tag for 2.0").says("--commit");
    let next = tag(&world, "repo", "v2.0");
    world.run("bump p 2.0").ok().prints(&format!("tag v2.0: {next}"));
    assert_eq!(
        world.read("specs/p.toml"),
        before.replace("\"1.10\"", "\"2.0\"").replace(&newest, &next)
    );
    world.run("bump p 1.10 --commit abc").refused();
    world.run(&format!("bump p 1.10 --commit {newest}")).ok();
    assert_eq!(world.read("specs/p.toml"), before);
}

#[test]
fn bump_changes_only_the_version_addresses_and_checksums() {
    let world = World::new();
    let (old, new) = (publish(&world, "1.0", &[("a", "1")]), publish(&world, "1.1", &[("a", "2")]));
    let Server { url, .. } = &Server::start(world.path("www"), &[]);
    let fixed = "0".repeat(64);
    let spec = |version: &str, pin: &str| {
        let text = format!(
            "\u{feff}# Since 1.0.\nsource = [\n  {{ url = \"{url}/tool-{{{{version}}}}.tar.gz\", sha256 = \"{pin}\" }}, # main\n\
             \x20 {{ url = [\"{url}/gone-{version}.zip\", \"{url}/tool-{version}.tar.gz\"], sha256 = \"{pin}\" }},\n\
             \x20 {{ url = '{url}/data-11.0.txt', sha256 = '{fixed}', when = {{ cpu = 'riscv64' }} }},\n\
             \x20 {{ url = '{url}/old-{{{{version}}}}.txt', sha256 = '{fixed}', when = {{ p = '<1.1' }} }},\n]\n\n\
             [package]\nversion   =  \"{version}\"   # ours\n\n[build]\nsystem = 'unpack'\n"
        );
        text.replace('\n', "\r\n")
    };
    world.spec("p", &spec("1.0", &old));
    world.run("bump p 1.1 --dry-run").ok().prints(&new);
    world.run("bump p 1.2").failed().says("HTTP 404").says("specs/p.toml:3");
    assert_eq!(world.read("specs/p.toml"), spec("1.0", &old));
    world.run("bump p 1.1").ok().prints("p 1.0 -> 1.1: wrote specs/p.toml");
    assert_eq!(world.read("specs/p.toml"), spec("1.1", &new));
    world.run("bump p 1.1").ok().prints("nothing changes");
    world.build("--offline");
}

#[test]
fn bump_says_what_became_of_each_patch_and_what_now_conflicts() {
    let world = World::new();
    let files = |texts: [&'static str; 4]| {
        Vec::from_iter(["keeps", "merged", "clashes", "limited"].into_iter().zip(texts))
    };
    publish(&world, "1.0", &files(["old\n"; 4]));
    publish(&world, "2.0", &files(["old\n", "new\n", "rewritten\n", "old\n"]));
    world.run("new tool www/tool-1.0.tar.gz").ok();
    for (file, when) in files(["", "", "", "when = { tool = '<2' }"]) {
        world.write(
            format!("patches/tool/{file}"),
            format!("--- a/{file}\n+++ b/{file}\n@@ -1 +1 @@\n-old\n+new\n"),
        );
        world.append("specs/tool.toml", &format!("[[patch]]\nfile = '{file}'\n{when}\n"));
    }
    world.spec("user", "[package]\nversion = '1'\n[dependencies]\ntool = '<2'\n");
    world.spec("unrelated", "[package]\nversion = '1'\n[dependencies]\nuser = '>5'\n");
    world.append(
        "specs/tool.toml",
        "[[conflict]]\nwhen = { tool = '>=2' }\nreason = 'it eats data'\n",
    );

    let ran = world
        .run("bump tool 2.0 --json")
        .ok()
        .says("it eats data")
        .says("specs/user.toml:4")
        .omits("unrelated");
    let report = ran.json();
    let states: Vec<_> = report["patches"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["name"], it["state"]]))
        .collect();
    let expected = json!([
        ["keeps", "applies"],
        ["merged", "already-upstream"],
        ["clashes", "no-longer-applies"],
        ["limited", "inactive"]
    ]);
    assert_eq!(json!(states), expected);
    assert_eq!(report["conflicts"].as_array().unwrap().len(), 2);
}

#[test]
fn bump_refuses_a_version_that_no_source_would_follow() {
    let world = World::new();
    publish(&world, "7.7", &[("a", "1")]);
    let new = publish(&world, "8.8", &[("a", "2")]);
    world.run("new p www/tool-7.7.tar.gz --version 1.0").ok();
    world.run("bump p 2.0").refused().says("no source of p names its version").says("--refresh");
    world.replace("specs/p.toml", "tool-7.7", "tool-8.8");
    world.run("bump p 2.0 --refresh").ok();
    assert!(world.read("specs/p.toml").contains(&new));

    world.run("bump q 2.0").refused().says("did you mean `p`?");
    world.write("overlay/stack.toml", "[stack]\nextends = '../specs'\n");
    world.run("bump --stack overlay p 3.0").refused().says("copy specs/p.toml into the overlay");
}

#[test]
fn a_directory_per_series_is_followed_and_a_login_page_is_not_pinned() {
    let world = World::new();
    for version in ["1.2.3", "1.3.0"] {
        publish(&world, version, &[("README", version)]);
        world.sh(&format!("mkdir www/v{0}; mv www/*.gz www/v{0}", &version[..3]));
    }
    world.run("new tool www/v1.2/tool-1.2.3.tar.gz").ok();
    world.run("bump tool 1.3.0").ok();
    world.write("www/v1.3/tool-1.3.1.tar.gz", "<html>login</html>");
    world.run("bump tool 1.3.1").failed();
    assert!(world.read("specs/tool.toml").contains("version = \"1.3.0\""));
}
