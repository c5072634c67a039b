//! `outdated` and `bump PKG latest`, on registries that the tests make.

use serde_json::{Map, Value, json};

use crate::{
    new_and_bump::{publish, tag},
    sources::{server::Server, sha256},
    support::{World, assert_transcript, needs},
};

/// A package that unpacks one download, which is never fetched.
fn pinned(world: &World, name: &str, version: &str, address: &str) {
    let source = format!("[[source]]\n{address}\nsha256 = '{}'\n", "0".repeat(64));
    world.spec(
        name,
        &format!("[package]\nversion = '{version}'\n[build]\nsystem = 'unpack'\n{source}"),
    );
}

/// Lists each `NAME-VERSION`, with what it depends on, in `www/conda-forge`.
fn conda_index(world: &World, packages: &[(&str, &[&str])]) {
    let record = |(package, depends): &(&str, &[&str])| {
        let (name, version) = package.rsplit_once('-').unwrap();
        let record = json!({"name": name, "version": version, "build": "h1_0", "build_number": 0,
            "subdir": "linux-64", "depends": depends});
        (format!("{package}-h1_0.conda"), record)
    };
    let records: Map<_, _> = packages.iter().map(record).collect();
    let index = json!({"info": {"subdir": "linux-64"}, "packages": {}, "packages.conda": records});
    world.write("www/conda-forge/linux-64/repodata.json", index.to_string());
    world.write("www/conda-forge/noarch/repodata.json", r#"{"packages": {}}"#);
}

fn from_conda(world: &World, name: &str, version: &str) {
    pinned(world, name, version, &format!("conda = 'linux-64/{name}-{version}-h1_0.conda'"));
}

#[test]
fn each_rule_that_would_refuse_a_version_is_named() {
    let world = World::new();
    let none = &[][..];
    let plain = "free-1.1 free-2.0rc1 ranged-1.9 ranged-1.10 ranged-2.0 clashing-1.5 clashing-2.0 \
                 kept-2.0 same-1.0.0 early-2.0rc2 cudnn-9.12.0";
    let mut packages: Vec<_> = plain.split(' ').map(|package| (package, none)).collect();
    packages.push(("cublas-12.4.9", &["cuda-version >=12.4,<12.5.0a0"]));
    packages.push(("cublas-13.0.0", &["cuda-version >=13.0,<13.1.0a0"]));
    conda_index(&world, &packages);
    world.config(&format!(
        "[sources]\nconda-channel = 'file://{}/www/conda-forge'",
        world.dir.display()
    ));
    for name in ["free", "ranged", "clashing", "kept", "same", "gone"] {
        from_conda(&world, name, "1.0");
    }
    from_conda(&world, "early", "2.0rc1");
    world.spec("cuda", "[package]\nversion = '12.4.1'\n");
    for (name, version) in [("cublas", "12.4.5"), ("cudnn", "8.9.7")] {
        from_conda(&world, name, version);
        world.append(&format!("specs/{name}.toml"), "[dependencies]\ncuda = '*'\n");
    }
    world.script("user", &["free", "clashing"], "true");
    world.replace("specs/user.toml", "[dependencies]", "[dependencies]\nranged = '<2'");
    world.append(
        "specs/user.toml",
        "[[conflict]]\nwhen = { clashing = '>=2' }\nreason = 'it eats data'\n",
    );
    world.script("top", &["user"], "true");
    world.stack("frozen = ['kept']\n[gpu]\narchs = ['60']\n");
    let before = world.sh("cat specs/*");

    world.run("outdated --offline").ok();
    world.run("outdated same").ok();
    world.run("outdated sane").refused();
    assert_transcript();
    let expected = json!({"name": "ranged", "version": "1.0", "state": "outdated", "latest": "2.0",
        "upstream": "conda-forge", "rebuild": ["ranged", "top", "user"], "allowed": "1.10",
        "refused-by": [{"rule": "range", "place": "specs/user.toml:5",
            "message": "user 1.0 needs ranged <2, and the stack has 2.0"}],
        "unreachable": [], "reason": null});
    assert_eq!(world.run("outdated ranged --json").ok().package("ranged"), expected);
    assert_eq!(world.sh("cat specs/*"), before);
    assert!(!world.root.exists());
}

#[test]
fn one_search_of_each_conda_client_serves_all_packages() {
    for client in ["micromamba/bin/micromamba", "conda/bin/conda"] {
        let world = World::new();
        conda_index(
            &world,
            &[("a-2.0", &[]), ("b.c-3.0", &[]), ("d-1.0", &[]), ("other-9.0", &[])],
        );
        let server = Server::start(world.path("www"), &[]);
        world.write("home/.condarc", format!("channel_alias: {}\n", server.url));
        let (real, log) = (crate::support::tool(client), world.path("calls"));
        let logging = format!("#!/bin/sh\necho $1 >> {log:?}\nexec {real:?} \"$@\"\n");
        world.write_program("tools/bin/conda", &logging);
        ["a", "b.c", "d"].iter().for_each(|name| from_conda(&world, name, "1.0"));
        assert_eq!(world.run("outdated --json").ok().each("latest"), "a=2.0 b.c=3.0 d=null");
        assert_eq!(world.read("calls").matches("search").count(), 1);
    }
}

#[test]
fn tags_and_download_directories_give_versions_and_a_dead_server_gives_none() {
    let world = World::new();
    let dir = world.dir.display();
    let tags = ["v1.0", "v1.2", "v2.0-rc1", "v3.x", "v20080101", "docs-9.0", "lib_1_0", "lib_1_4"];
    let commits = tags.map(|name| tag(&world, "forge/a/b", name));
    let git = format!("[[source]]\ngit = '{dir}/forge/a/b'\ncommit = '{}'\n", commits[0]);
    world.spec("tagged", &format!("[package]\nversion = '1.0'\n[build]\nsystem = 'unpack'\n{git}"));
    let server = Server::start(world.path("www"), &[]);
    let url = &server.url;
    world.config(&format!(
        "[sources]\nretries = 0\nrewrite = {{ '{url}/forge/' = 'file://{dir}/forge/' }}"
    ));
    pinned(
        &world,
        "forged",
        "1.0",
        &format!("url = '{url}/forge/a/b/releases/download/lib_1_0/b.zip'"),
    );

    let links =
        |names: &str| String::from_iter(names.split(' ').map(|it| format!("<A HREF=\"{it}\">")));
    world.write("www/index.html", links("../ v1.0/ v1.1/ v1.2/"));
    world.write("www/v1.0/index.html", links("tool-1.0.0.tar.gz tool-1.0.1.tar.gz"));
    world.write(
        "www/v1.1/index.html",
        links("tool-1.1.3.tar.gz tool-1.1.4-arm.tar.gz tool-1.1.5.zip"),
    );
    world.write("www/v1.2/index.html", links("tool-1.2.0-rc1.tar.gz"));
    let pin = publish(&world, "1.1.3", &[("a", "new")]);
    world.sh("mv www/tool-1.1.3.tar.gz www/v1.1");
    let listed = format!("url = '{url}/v{{{{version.major-minor}}}}/tool-{{{{version}}}}.tar.gz'");
    pinned(&world, "listed", "1.0.0", &listed);
    pinned(&world, "unlisted", "1.0", &format!("url = '{url}/files/tool-1.0.tar.gz'"));
    let locked = Server::start(world.path("www"), &[]);
    locked.require("ci:other");
    pinned(
        &world,
        "locked",
        "1.0",
        &format!("url = '{}/tool-1.0.tar.gz?token=S3CRET'", locked.url),
    );

    let ran = world
        .run("outdated --json")
        .failed()
        .says("cannot look up locked")
        .says("401")
        .omits("S3CRET");
    assert_eq!(ran.each("latest"), "forged=1.4 listed=1.1.3 locked=null tagged=1.2 unlisted=null");
    assert_eq!(
        [ran.field("locked", "state"), ran.field("unlisted", "state")],
        ["failed", "unknown"]
    );
    let asked = server.requests().len();
    let offline = world.run("outdated --offline --json tagged listed").failed();
    assert_eq!(offline.each("state"), "listed=failed tagged=outdated");
    world.run("outdated --offline listed").refused().says("--offline forbids");
    world.run("bump --offline listed latest").refused().says("--offline forbids");
    assert_eq!(server.requests().len(), asked);

    world.run("bump tagged latest").ok().prints("tagged 1.0 -> 1.2").prints(&commits[1]);
    world.run("bump tagged latest").ok().prints("nothing changes");
    world.run("bump listed latest").ok().prints("listed 1.0.0 -> 1.1.3").prints(&pin);
    world.run("bump locked latest").failed().says("401").omits("S3CRET");
    world.run("bump unlisted latest").refused().says("give a version");
}

/// Signed suites in `www`, whose archives of `tool` are named in three ways. `stable` stands for `two`.
const DEBIAN_SUITES: &str = r#"
    mkdir -p www/pool; chmod a+rx ~ ~/..
    trap 'gpgconf --kill gpg-agent' EXIT
    gpg --batch --passphrase '' --quick-generate-key archive ed25519 sign; gpg --export > ~/keys.gpg
    line() { echo " $(sha256sum < "$1" | cut -c1-64) $(stat -c %s "$1") $1"; }
    suite() (
        name=$1 alias=$2; shift 2; dir=$PWD/www/dists/$name
        mkdir -p $dir/{main,contrib,non-free}/source; touch $dir/{contrib,non-free}/source/Sources
        for file; do
            mkdir -p tool; echo $file > tool/a; tar -caf www/pool/tool_$file tool
            printf 'Package: tool\nBinary: tool\nVersion: %s-1\nDirectory: pool\nChecksums-Sha256:\n' ${file%.orig*}
            (cd www/pool; line tool_$file); echo
        done > $dir/main/source/Sources
        cd $dir; ln -s $name ../$alias
        (printf 'Suite: %s\nCodename: %s\nDate: %s\nSHA256:\n' $alias $name "$(date -Ru -d yesterday)"
         for index in */*/*; do line $index; done) > Release
        gpg --clearsign --output InRelease Release
    )
    suite one oldstable 1.2.13.dfsg.orig.tar.gz
    suite two stable 1.3.dfsg+really1.3.1.orig.tar.gz
    suite sid unstable 1.3.2+ds1.orig.tar.xz 1.4~rc1+ds.orig.tar.xz
"#;

#[test]
fn debians_files_are_found_in_any_suite_under_any_name() {
    needs(&["gpg", "xz"]);
    let mut world = World::new();
    world.sh(DEBIAN_SUITES);
    let server = Server::start(world.path("www"), &[]);
    let sources = world.write("sources.list", format!("deb {}/debian two main\n", server.url));
    let apt = world.write(
        "apt.conf",
        format!("Dir::Etc::SourceList {sources:?}; Dir::Etc::SourceParts \"-\";"),
    );
    world.env.push(("APT_CONFIG".into(), apt.display().to_string()));
    world.sh("ln -s . www/debian");
    let has = |file: &str| {
        let (address, spec) = (file.replace("VERSION", "{{version}}"), world.read("specs/p.toml"));
        assert!(spec.contains(&format!("debian = \"{address}\"")), "{spec}");
    };
    // Through apt-get, and then without.
    for mirror in [String::new(), format!("debian-mirror = '{}'", server.url)] {
        world.config(&format!("[sources]\ndebian-keyring = '~/keys.gpg'\n{mirror}"));
        pinned(&world, "p", "1.2.13", "debian = 'one/tool_{{version}}.dfsg.orig.tar.gz'");
        assert_eq!(world.run("outdated --json").ok().omits("warning").each("latest"), "p=1.3.2");
        world.run("bump p 1.3.1").ok().omits("warning");
        has("two/tool_1.3.dfsg+reallyVERSION.orig.tar.gz");
        let pin = sha256(&world, "www/pool/tool_1.3.2+ds1.orig.tar.xz");
        world.run("bump p latest").ok().prints(&pin).says("Debian drops sid/");
        has("sid/tool_VERSION+ds1.orig.tar.xz");
        assert_eq!(world.run("outdated --json").ok().each("state"), "p=current");
    }
    world
        .run("bump p 1.9")
        .failed()
        .says("Debian has no tool 1.9")
        .says("it has 1.2.13, 1.3.1, 1.3.2");

    world.run("bump p 1.3.1").ok();
    world.sh("rm -r www/dists/sid");
    world.run("outdated").ok().says("Debian's sid is left out");
    world.sh("rm -r www/dists");
    let failed: Value = world.run("outdated --json").failed().says("404").package("p");
    assert_eq!((&failed["state"], &failed["unreachable"]), (&json!("failed"), &json!(["debian"])));
}
