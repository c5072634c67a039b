//! conda, pip and apt-get, the real programs, against registries on loopback.

use std::io::Write;

use serde_json::json;
use zip::{ZipWriter, write::SimpleFileOptions};

use super::{installed, secrets::assert_no_secret_in, server::Server, sha256, unpacking};
use crate::support::World;

fn write_zip(world: &World, path: &str, files: &[(&str, &[u8])]) {
    let mut zip = ZipWriter::new(std::fs::File::create(world.write(path, "")).unwrap());
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, bytes) in files {
        zip.start_file(*name, stored).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap();
}

/// Publishes a conda package under `www/conda-forge`, and returns its record for the index.
fn conda_package(world: &World, version: &str, build: &str) -> serde_json::Value {
    let number: u32 = build.rsplit('_').next().unwrap().parse().unwrap();
    let mut record = json!({"name": "tool", "version": version, "build": build, "build_number": number,
        "subdir": "linux-64", "depends": []});
    let listed = |path: &str, mode: &str| json!({"_path": path, "path_type": "hardlink", "prefix_placeholder": "/opt/placehold", "file_mode": mode});
    let paths = json!({"paths": [listed("etc/text", "text"), listed("etc/binary", "binary")], "paths_version": 1});
    world.write("conda/info/index.json", record.to_string());
    world.write("conda/info/paths.json", paths.to_string());
    world.write("conda/etc/text", "/opt/placehold/lib:/opt/placehold");
    world.write("conda/etc/binary", "/opt/placehold");
    world.sh("tar -cf info.tar -C conda info; tar -cf pkg.tar -C conda etc");
    let [info, pkg] = ["info.tar", "pkg.tar"]
        .map(|tar| zstd::encode_all(std::fs::File::open(world.path(tar)).unwrap(), 1).unwrap());
    let stem = format!("tool-{version}-{build}");
    let path = format!("www/conda-forge/linux-64/{stem}.conda");
    let (info_name, pkg_name) = (format!("info-{stem}.tar.zst"), format!("pkg-{stem}.tar.zst"));
    let metadata = br#"{"conda_pkg_format_version": 2}"#;
    write_zip(world, &path, &[("metadata.json", metadata), (&pkg_name, &pkg), (&info_name, &info)]);
    record["sha256"] = sha256(world, &path).into();
    record
}

fn with_conda_source() -> (World, Server) {
    let world = World::new();
    let sha256 = &conda_package(&world, "1", "cpu_h1_0")["sha256"];
    unpacking(&world, &[&format!("conda = \"linux-64/tool-1-cpu_h1_0.conda\"\nsha256 = {sha256}")]);
    let server = Server::start(world.path("www"), &[]);
    (world, server)
}

fn with_micromamba() -> (World, Server) {
    let (world, server) = with_conda_source();
    world.write("home/.condarc", format!("channel_alias: {}\n", server.url));
    (world.with_tool("micromamba/bin/micromamba"), server)
}

#[test]
fn a_conda_file_comes_from_the_clients_own_mirror_without_an_index() {
    let (world, server) = with_micromamba();
    let (files, prefix) = (installed(&world), world.prefix("p").display().to_string());
    assert_eq!(
        files.replace(&prefix, "PREFIX"),
        "etc/binary=/opt/placehold etc/text=PREFIX/lib:PREFIX"
    );
    assert_eq!(server.requests(), ["/conda-forge/linux-64/tool-1-cpu_h1_0.conda"]);
}

/// With each of these settings, `client` must bring the file from a server that wants a login.
fn conda_settings_apply(client: &str, settings: &[&str]) {
    let (world, server) = with_conda_source();
    let mut world = world.with_tool(client);
    world.sh("mkdir -p www/t/tk-S3CRET; mv www/conda-forge www/t/tk-S3CRET");
    server.require("ci:S3CRET");
    let base = format!("http://ci:S3CRET@{}/t/${{TOKEN}}", &server.url[7..]);
    // Should a setting be passed over, the request ends here and not at conda-forge itself.
    let proxy = Server::start(world.path("nothing"), &[]);
    world
        .env
        .extend([("TOKEN".into(), "tk-S3CRET".into()), ("https_proxy".into(), proxy.url.clone())]);
    for setting in settings {
        let more = "create_default_packages: [pip]\nremote_max_retries: 0";
        world.write("home/.condarc", format!("{}\n{more}\n", setting.replace("BASE", &base)));
        world.sh("rm -rf home/.cache");
        world.run("fetch").ok().omits("S3CRET");
        assert_no_secret_in(&world, &["home/.cache"]);
    }
    world.sh("rm -r www home/.cache");
    world.run("fetch").failed().says("404").omits("S3CRET");
    assert_no_secret_in(&world, &["home/.cache"]);
}

#[test]
fn micromambas_mirrors_passwords_and_tokens_apply() {
    let settings = [
        "channel_alias: BASE",
        "channels:\n  - BASE/conda-forge",
        "mirrored_channels:\n  conda-forge:\n    - BASE/gone\n    - BASE/conda-forge",
    ];
    conda_settings_apply("micromamba/bin/micromamba", &settings);
}

#[test]
fn condas_passwords_and_tokens_apply_and_its_default_packages_do_not() {
    conda_settings_apply("conda/bin/conda", &["channel_alias: BASE"]);
}

#[test]
fn plan_and_build_say_at_once_which_client_is_missing() {
    let (mut world, _server) = with_conda_source();
    let pin = format!("sha256 = \"{}\"", "0".repeat(64));
    let spec = |keys: &str| {
        format!("[package]\nversion = \"1\"\n[build]\nsystem = \"unpack\"\n[[source]]\n{keys}")
    };
    world.spec("q", &spec(&format!("debian = \"other/q_1.orig.tar.gz\"\n{pin}")));
    world.spec("r", &spec(&format!("pypi = \"r-1-py3-none-any.whl\"\n{pin}")));
    world.spec("s", &spec(&format!("git = \"/nowhere\"\ncommit = \"{}\"", "0".repeat(40))));
    // As on Ubuntu, whose apt has no Debian archive.
    world.write_program("tools/bin/apt-get", "#!/bin/sh");
    world.env.push(("PATH".into(), world.path("tools/bin").display().to_string()));
    world.run("plan").ok().says("warning: cannot fetch the sources of q");
    world.run("build p q r s").refused().stderr_is(snapbox::str![[r#"
error: cannot fetch the sources of p: none of micromamba, mamba and conda is installed
  = help: install micromamba, which is one file and needs no root (see "Micromamba Installation" in mamba's manual)
  = help: or add the address of conda-forge or a mirror to the site config, ~/.config/gpudist/config.toml:
      [sources]
      conda-channel = "https://MIRROR/conda-forge"

error: cannot fetch the sources of r: pip is not installed
  = help: install Python 3 with pip

error: cannot fetch the sources of q: this machine's apt names no Debian archive
  = help: add the address of any Debian mirror to the site config, ~/.config/gpudist/config.toml:
      [sources]
      debian-mirror = "https://MIRROR/debian"

error: cannot fetch the sources of s: git is not installed
  = help: install git

refused for 4 errors

"#]]);
    assert!(!world.root.exists());
}

#[test]
fn without_a_conda_client_a_channel_address_serves() {
    let (mut world, server) = with_conda_source();
    world.env.push(("PATH".into(), world.path("tools/bin").display().to_string()));
    world.run("fetch").failed().says("install micromamba").says("conda-channel = ");
    world.config(&format!("[sources]\nconda-channel = \"{}/conda-forge/\"", server.url));
    world.run("fetch").ok();
}

#[test]
fn bump_finds_the_newest_conda_build_of_the_same_variant() {
    let (world, _server) = with_micromamba();
    let builds = ["cpu_h2_0", "cpu_h2_1", "cuda_h3_2"];
    let records =
        builds.map(|build| (format!("tool-2-{build}.conda"), conda_package(&world, "2", build)));
    let index = json!({"packages": {}, "packages.conda": serde_json::Map::from_iter(records)});
    world.write("www/conda-forge/linux-64/repodata.json", index.to_string());
    world.write("www/conda-forge/noarch/repodata.json", r#"{"packages": {}}"#);
    world.run("bump p 2").ok().says("others: cpu_h2_0.conda, cuda_h3_2.conda");
    let file = "linux-64/tool-2-cpu_h2_1.conda";
    let pin = sha256(&world, &format!("www/conda-forge/{file}"));
    assert!(
        world.read("specs/p.toml").contains(&format!("conda = \"{file}\"\nsha256 = \"{pin}\""))
    );
}

#[test]
fn pip_brings_the_named_wheel_whatever_python_it_runs_on() {
    crate::support::needs(&["pip"]);
    let mut world = World::new();
    let tags = [
        "cp36-cp36m-manylinux2014_aarch64",
        "cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64",
        "py2.py3-none-any",
    ];
    let wheel = |tags: &str| format!("a_tool-1.0-{tags}.whl");
    for tags in tags {
        let metadata = b"Metadata-Version: 2.1\nName: a-tool\nVersion: 1.0\n";
        let files: [(_, &[u8]); 3] = [
            ("a_tool/tags", tags.as_bytes()),
            ("a_tool-1.0.dist-info/METADATA", metadata),
            ("a_tool-1.0.dist-info/WHEEL", b"Wheel-Version: 1.0\n"),
        ];
        write_zip(&world, &format!("www/a-tool/{}", wheel(tags)), &files);
    }
    world.write(
        "www/a-tool/index.html",
        tags.map(|tags| format!("<a href=\"{}\">a</a>", wheel(tags))).concat(),
    );
    let server = Server::start(world.path("www"), &[]);
    world.env.extend([
        ("PIP_INDEX_URL".into(), server.url.clone()),
        ("PIP_CONFIG_FILE".into(), "/dev/null".into()),
    ]);
    for tags in tags {
        let pin = sha256(&world, &format!("www/a-tool/{}", wheel(tags)));
        unpacking(
            &world,
            &[&format!("pypi = \"{}\"\nsha256 = \"{pin}\"\nfrom = \"a_tool\"", wheel(tags))],
        );
        assert_eq!(installed(&world), format!("tags={tags}"));
    }
}

/// A signed archive with one source package and one binary package, in the suite `other`.
const DEBIAN_ARCHIVE: &str = r#"
    mkdir -p www/pool tool-1.0 deb/DEBIAN deb/usr; echo source > tool-1.0/a; echo binary > deb/usr/b
    tar -czf www/pool/tool_1.0+ds.orig.tar.gz tool-1.0
    printf 'Package: libtool1\nVersion: 2:1.0-1\nArchitecture: all\nMaintainer: test\nDescription: d\n' > deb/DEBIAN/control
    chmod 755 deb/DEBIAN; dpkg-deb -Zxz -b deb www/pool/libtool1_1.0-1_all.deb
    line() { echo " $(sha256sum < "$1" | cut -c1-64) $(stat -c %s "$1") $1"; }
    cd www; suite=$PWD/dists/other; mkdir -p $suite/{main,contrib,non-free}/{source,binary-amd64}
    touch $suite/{contrib,non-free}/{source/Sources,binary-amd64/Packages}
    (cd pool; printf 'Package: tool\nBinary: libtool1\nVersion: 2:1.0+ds-1\nDirectory: pool\nChecksums-Sha256:\n'; line *.gz) > $suite/main/source/Sources
    (cat ../deb/DEBIAN/control; line pool/*.deb | xargs printf 'SHA256: %s\nSize: %s\nFilename: %s\n') > $suite/main/binary-amd64/Packages
    cd $suite
    (echo "Suite: other"; echo "Date: $(date -Ru -d yesterday)"; echo SHA256:; for index in */*/*; do line $index; done) > Release
    trap 'gpgconf --kill gpg-agent' EXIT
    gpg --batch --passphrase '' --quick-generate-key archive ed25519 sign
    gpg --export > ~/keys.gpg; gpg --clearsign --output InRelease Release; chmod a+rx ~ ~/..
"#;

/// A world whose package has both files of the archive, which wants a login.
fn with_debian_sources() -> (World, Server) {
    let world = World::new();
    world.sh(DEBIAN_ARCHIVE);
    let server = Server::start(world.path("www"), &[]);
    server.require("ci:S3CRET");
    let source = |file: &str| {
        let pin = sha256(&world, &format!("www/pool/{file}"));
        format!("debian = \"other/{file}\"\nsha256 = \"{pin}\"")
    };
    unpacking(&world, &[&source("tool_1.0+ds.orig.tar.gz"), &source("libtool1_1.0-1_all.deb")]);
    (world, server)
}

#[track_caller]
fn assert_a_dropped_file_is_explained(world: &World) {
    let dropped =
        format!("debian = \"other/tool_0.9.orig.tar.gz\"\nsha256 = \"{}\"", "0".repeat(64));
    unpacking(world, &[&dropped]);
    let ran = world.run("fetch").failed().omits("S3CRET");
    ran.says("the suite does not hold this file").says("now has\n      tool_1.0+ds.orig.tar.gz");
}

#[test]
fn apt_get_brings_sources_and_debs_of_any_suite() {
    let (mut world, server) = with_debian_sources();
    let mirror = server.url.replace("//", "//ci:S3CRET@");
    world.sh("ln -s . www/debian");
    let own = world.write("sources.list", format!("deb {mirror}/debian stable main\n"));
    let settings = format!("Dir::Etc::SourceList {own:?}; Dir::Etc::SourceParts \"-\";");
    let settings = world.write("apt.conf", settings).display().to_string();
    world.env.push(("APT_CONFIG".into(), settings));
    world.config("[sources]\ndebian-keyring = \"~/keys.gpg\"");
    assert_eq!(installed(&world), "a=source usr/b=binary");
    assert_a_dropped_file_is_explained(&world);
    assert_no_secret_in(&world, &["home/.cache"]);
}

#[test]
fn a_debian_mirror_needs_no_apt_get() {
    let (mut world, server) = with_debian_sources();
    world.config(&format!(
        "[sources]\ndebian-mirror = \"{}\"",
        server.url.replace("//", "//ci:S3CRET@")
    ));
    world.sh(
        "xz www/dists/other/main/source/Sources; gzip www/dists/other/main/binary-amd64/Packages",
    );
    world.write("www/pool/contrib/libu/libusual/libusual_1+ds.orig.txt", "usual");
    world.env.push(("PATH".into(), world.path("tools/bin").display().to_string()));
    world.run("fetch").ok().prints("2 sources verified");
    assert_a_dropped_file_is_explained(&world);

    // A file in its usual place needs no index.
    let before = server.requests().len();
    let new = world.run("new usual debian:other/libusual_1+ds.orig.txt").ok();
    new.says("Debian's signature is not checked").omits("S3CRET");
    assert_eq!(server.requests()[before..].len(), 2);
}

#[test]
fn new_finds_the_archive_of_a_debian_source_package() {
    crate::support::needs(&["gpg", "xz"]);
    let (world, server) = with_debian_sources();
    let mirror = server.url.replace("://", "://ci:S3CRET@");
    world.config(&format!(
        "[sources]\ndebian-mirror = \"{mirror}\"\ndebian-keyring = \"~/keys.gpg\""
    ));
    world.run("new q debian:other/tool").ok();
    assert!(
        world.read("specs/q.toml").contains("debian = \"other/tool_{{version}}+ds.orig.tar.gz\"")
    );
    world.run("new r debian:other/absent").failed().says("other has no source package absent");
}

#[test]
fn a_conda_program_finds_its_files_in_builds_and_installed() {
    let placeholder = &"/build/_h_env_placehold".repeat(12)[..255];
    for sandbox in ["", "sandbox = \"off\"\n"] {
        let mut world = World::new();
        world.config(sandbox);
        let listed =
            json!({"_path": "bin/show", "prefix_placeholder": placeholder, "file_mode": "binary"});
        world.write("conda/info/paths.json", json!({"paths": [listed]}).to_string());
        world.write("conda/etc/setting", "found");
        let path = format!("\"{placeholder}/etc/setting\"");
        let main = format!(
            "#include <stdio.h>\nint main() {{ char s[9] = {{0}}; fread(s, 1, 8, fopen({path}, \"r\")); puts(s); puts({path}); }}"
        );
        world.write("main.c", main);
        world.sh("mkdir conda/bin; cc main.c -o conda/bin/show; tar -cjf specs/show.tar.bz2 -C conda info bin etc");
        let source = "[[source]]\npath = \"show.tar.bz2\"\nformat = \"conda\"\n";
        world.spec(
            "show",
            &format!("[package]\nversion = \"1\"\n{source}[build]\nsystem = \"unpack\"\n"),
        );
        world.script("user", &["show"], "show | head -1 > $PREFIX/said");
        world.build("");
        assert_eq!(world.read(world.prefix("user").join("said")), "found\n");
        let setting = world.prefix("show").join("etc/setting");
        assert_eq!(
            world.sh("$($GPUDIST path show)/bin/show"),
            format!("found\n{}", setting.display())
        );
        world.config("");
        world.root = world.path("x".repeat(150));
        world.run("build show").failed().says("may have 255 bytes");
    }
}
