//! Mirrors, retries, checksums and the cache.

use std::process::Stdio;

use super::{
    CACHE, installed,
    server::{Fault, Server},
    sha256, unpacking,
};
use crate::support::{Ran, World, wait_until};

const CONTENT: &str = "0123456789abcdefghij";

/// A package whose source is `www/data`, at each of these paths of a server.
fn served(paths: &[&str], faults: &[Fault]) -> (World, Server) {
    let world = World::new();
    world.write("www/data", CONTENT);
    let server = Server::start(world.path("www"), faults);
    let urls: Vec<_> = paths.iter().map(|path| format!("{}/{path}", server.url)).collect();
    unpacking(&world, &[&format!("url = {urls:?}\nsha256 = \"{}\"", sha256(&world, "www/data"))]);
    (world, server)
}

#[test]
fn what_was_fetched_builds_offline() {
    let (world, server) = served(&["data"], &[]);
    world
        .run("build --offline")
        .failed()
        .says("data is not in the source cache")
        .says("gpudist fetch");
    assert!(server.requests().is_empty());
    world.run("fetch").ok().prints("1 source verified, 1 of them new");
    world.run("build --offline").ok();
    assert_eq!(installed(&world), format!("data={CONTENT}"));
    assert_eq!(server.requests(), ["/data"]);
}

#[test]
fn a_wrong_checksum_shows_both_values_and_caches_nothing() {
    let (world, _server) = served(&["data"], &[]);
    let expected = sha256(&world, "www/data");
    world.write("www/data", "<html>please log in</html>");
    let found = format!("found: {}", sha256(&world, "www/data"));
    world.run("build").failed().says(&format!("expected: {expected}")).says(&found);
    assert!(!world.path(CACHE).join("sha256").exists());
}

#[test]
fn a_missing_or_wrong_mirror_gives_way_to_the_next() {
    let (world, server) = served(&["gone/data", "wrong/data", "data"], &[]);
    world.write("www/wrong/data", "other bytes");
    world.run("fetch").ok().says("a copy of data has the wrong checksum");
    assert_eq!(server.requests(), ["/gone/data", "/wrong/data", "/data"]);
}

#[test]
fn a_busy_server_is_asked_again_and_a_dropped_download_resumes() {
    let (world, server) = served(&["data"], &[Fault::Status(503), Fault::Drop(4), Fault::Drop(3)]);
    assert_eq!(installed(&world), format!("data={CONTENT}"));
    assert_eq!(server.requests(), ["/data", "/data", "/data from 4", "/data from 7"]);
}

#[test]
fn a_server_that_cannot_resume_starts_over() {
    let (world, server) = served(&["data"], &[Fault::Drop(4), Fault::IgnoreRange]);
    assert_eq!(installed(&world), format!("data={CONTENT}"));
    assert_eq!(server.requests(), ["/data", "/data from 4"]);
}

#[test]
fn retries_end_and_the_error_names_each_address_without_its_password() {
    let (world, server) = served(
        &["a/data", "b/data"],
        &[Fault::Status(500), Fault::Status(503), Fault::Status(403)],
    );
    world.replace("specs/p.toml", "http://", "http://user:secret@");
    world.config("[sources]\nretries = 1");
    let ran = world.run("fetch").failed().omits("secret");
    ran.says("/a/data: the server answered HTTP 503").says("/b/data: the server answered HTTP 403");
    assert_eq!(server.requests(), ["/a/data", "/a/data", "/b/data"]);
}

#[test]
fn a_silent_server_times_out() {
    let (world, _server) = served(&["data"], &[Fault::Stall(0)]);
    world.config("[sources]\nretries = 0\ntimeout-seconds = 1");
    world.run("fetch").failed().says("timeout");
}

#[test]
fn a_second_fetch_waits_and_takes_over_from_a_killed_one() {
    let (world, server) = served(&["data"], &[Fault::Stall(5)]);
    world.config("[sources]\ntimeout-seconds = 600");
    let partial = world.path(format!("{CACHE}/partial/{}/download", sha256(&world, "www/data")));
    let mut first = world.command("fetch").stderr(Stdio::null()).spawn().unwrap();
    wait_until("five bytes came", || partial.metadata().is_ok_and(|file| file.len() == 5));

    let log = std::fs::File::create(world.path("log")).unwrap();
    let second = world.command("fetch").stdout(Stdio::piped()).stderr(log).spawn().unwrap();
    wait_until("the second waits", || {
        world.read("log").contains("waiting for another fetch of data")
    });
    first.kill().unwrap();
    first.wait().unwrap();
    Ran::from(second.wait_with_output().unwrap()).ok();
    assert_eq!(server.requests(), ["/data", "/data from 5"]);
    assert!(!partial.exists());
}

#[test]
fn a_bad_leftover_is_not_blamed_on_the_server() {
    let (world, server) = served(&["data"], &[]);
    world.write(format!("{CACHE}/partial/{}/download", sha256(&world, "www/data")), "junk");
    world.run("fetch").ok().omits("checksum");
    assert_eq!(server.requests(), ["/data from 4", "/data"]);
}

#[test]
fn a_damaged_cache_entry_is_never_used() {
    let (world, server) = served(&["data"], &[]);
    let entry = format!("{CACHE}/sha256/{}", sha256(&world, "www/data"));
    world.write(&entry, "rot");
    world.run("build --offline").failed().says("the cached copy of data is damaged");
    world.write(&entry, "rot");
    assert_eq!(installed(&world), format!("data={CONTENT}"));
    assert_eq!(server.requests(), ["/data"]);
}

#[test]
fn a_sites_mirror_rewrite_and_proxy_come_first() {
    let (mut world, server) = served(&["data"], &[]);
    world.run("fetch").ok();
    world.sh(&format!("mv {CACHE} 'other cache'; mkdir www/own; mv www/data www/own/"));
    world.config(&format!(
        "[sources]\nmirrors = [\"file://{}/other%20cache\"]",
        world.dir.display()
    ));
    world.run("fetch --offline").ok();
    world.config("[sources]\ndir = \"first\"\nmirrors = [\"../../../other cache\"]");
    world.run("fetch --offline").ok();

    let url = &server.url;
    world.config(&format!(
        "[sources]\ndir = \"second\"\nrewrite = {{ \"{url}/\" = \"{url}/own/\" }}"
    ));
    world.run("fetch").ok();
    assert_eq!(server.requests(), ["/data", "/own/data"]);

    let proxy = Server::start(world.path("www"), &[Fault::Status(403)]);
    world.env.push(("HTTP_PROXY".into(), proxy.url.clone()));
    world.config("[sources]\ndir = \"third\"");
    world.run("fetch").failed().says("403");
    assert_eq!((proxy.requests().len(), server.requests().len()), (1, 2));
}

#[test]
fn a_local_file_that_changes_during_the_build_is_refused() {
    let (world, _server) = served(&["data"], &[]);
    // The second source is read only once this one has come.
    let slow = Server::start(world.path("www"), &[Fault::Stall(0)]);
    let first = format!("url = \"{}/data\"\nsha256 = \"{}\"", slow.url, sha256(&world, "www/data"));
    unpacking(&world, &[&first, "path = \"local\""]);
    world.write("specs/local", "as planned");
    world.config("[sources]\ntimeout-seconds = 600");
    let mut holder = world.command("fetch").stderr(Stdio::null()).spawn().unwrap();
    wait_until("the download began", || !slow.requests().is_empty());

    let log = std::fs::File::create(world.path("log")).unwrap();
    let build = world.command("build").stdout(Stdio::piped()).stderr(log).spawn().unwrap();
    wait_until("the build waits", || world.read("log").contains("waiting for another fetch"));
    world.write("specs/local", "changed");
    holder.kill().unwrap();
    holder.wait().unwrap();
    Ran::from(build.wait_with_output().unwrap()).failed();
    assert!(world.read("log").contains("local changed after the build was planned"));
}
