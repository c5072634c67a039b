//! A password or token in an address reaches its server, and nothing else.

use std::fs;

use super::{installed, server::Server, sha256, unpacking};
use crate::support::World;

const SECRET: &str = "S3CRET";

fn served() -> (World, Server, String) {
    let world = World::new();
    world.write("www/data", "content");
    let server = Server::start(world.path("www"), &[]);
    let host = server.url.trim_start_matches("http://").to_owned();
    (world, server, host)
}

fn source(world: &World, url: &str) -> String {
    format!("url = \"{url}\"\nsha256 = \"{}\"", sha256(world, "www/data"))
}

/// Looks into compressed archives too.
#[track_caller]
pub fn assert_no_secret_in(world: &World, dirs: &[&str]) {
    let entries = dirs.iter().flat_map(|dir| walkdir::WalkDir::new(world.path(dir)));
    for file in entries.map(Result::unwrap).filter(|entry| entry.file_type().is_file()) {
        let bytes = fs::read(file.path()).unwrap();
        let bytes = zstd::decode_all(&bytes[..]).unwrap_or(bytes);
        let text = format!("{} {}", file.path().display(), String::from_utf8_lossy(&bytes));
        assert!(!text.contains(SECRET), "{} has the secret", file.path().display());
    }
}

#[test]
fn a_release_holds_no_secret_and_its_specs_keep_their_hashes() {
    let (world, server, host) = served();
    server.require("c@i:S3CRET");
    world.write("www/t/S3CRET/data", "content");
    let plain = source(&world, &format!("http://{host}/data?ref=v1"));
    unpacking(&world, &[&plain]);
    let hash = world.hash("p");
    let urls = format!(
        "[\"http://{{{{options.user}}}}:{{{{options.token}}}}@{host}/data?k=S3CRET&ref=v1\",\n\
         'http://S3CRET@{host}/t/S3CRET/data'] # or http://ci:S3CRET@{host}/old"
    );
    world.replace("specs/p.toml", &format!("\"http://{host}/data?ref=v1\""), &urls);
    world.append("specs/p.toml", "[options]\nuser = \"S3CRET\"\ntoken = \"\"\n");
    world.stack("[options.p]\nuser = \"c%40i\"\n");
    world.sh("git init -q; git add specs; git commit -qm specs; $GPUDIST keygen key");

    let run =
        |command: &str| world.run(&format!("--set p.token=S3CRET {command}")).ok().omits(SECRET);
    assert_eq!(run("build --json").field("p", "hash"), hash);
    assert_eq!(server.requests(), ["/data?k=S3CRET&ref=v1"]);
    run("export sbom").prints(&format!("http://{host}/data?ref=v1"));
    run("push --to www/repo --key key");
    run("release r1 --to www/repo --key key")
        .says("in: specs/p.toml, specs/stack.toml, --set p.token=");

    let from = format!("--from 'http://c%40i:S3CRET@{host}/repo?key=S3CRET' --trust key.pub");
    world.run(&format!("--root other install r1 {from}")).ok().omits(SECRET);
    world.run("--root other checkout r1 copy").ok().omits(SECRET);
    assert_no_secret_in(&world, &["root", "other", "www/repo", "copy", "home/.cache"]);

    // One who builds from the checkout brings a login of their own.
    world.sh("rm -r home/.cache");
    let build = "--stack copy --root third build --json";
    world.run(build).failed().says("HTTP 401; put a login for this host in ~/.netrc");
    world.write("home/.netrc", "machine 127.0.0.1 login c@i password S3CRET");
    assert_eq!(world.run(build).ok().field("p", "hash"), hash);
}

#[test]
fn no_message_shows_a_secret() {
    let (mut world, _server, host) = served();
    let spec = |url: &str| unpacking(&world, &[&source(&world, url)]);
    for url in [
        "http://S3CRET@HOST/none",
        "http://ci:a/S3CRET@HOST/none",
        "http://HOST/t/S3CRET/x?a1=S3CRET",
    ] {
        spec(&url.replace("HOST", &host));
        world.run("fetch").failed().says("***").says("HTTP 404").omits(SECRET);
    }
    world.sh("git init -q; git add specs; git commit -qm specs");
    spec(&format!("http://ci:S3CRET@{host}/x"));
    world.run("diff HEAD").ok().prints("http://***@").omits(SECRET);
    world.run("bump p 2 --dry-run --json").omits(SECRET);
    for url in ["htps://ci:S3CRET@host/x", "ci:S3CRET@host/x", "http://ci:S3CRET@host/x\" oops"] {
        spec(url);
        world.run("check --json").refused().says("*@host/x").omits(SECRET);
    }
    world.run("path p http://ci:S3CRET@host/x").refused().says("***@host").omits(SECRET);
    world.config(&format!("[remote]\ns3-endpoint = \"http://{host}\""));
    world.run("install r1 --from s3://id:S3CRET@bucket").refused().omits(SECRET);
    world.config("[sources]\nmirrors = \"http://ci:S3CRET@host\"");
    world.run("check").refused().says("*@host").omits(SECRET);
    world.config("");
    spec(&format!("http://{host}/data"));
    world.env.push(("http_proxy".into(), "bad://ci:S3CRET@localhost".into()));
    world
        .run("fetch")
        .failed()
        .says("http_proxy=bad://***@localhost is not of the form")
        .omits(SECRET);
}

#[test]
fn a_secret_that_a_hash_would_cover_is_refused() {
    let (world, _server, host) = served();
    world.script("p", &[], "echo https://ci:S3CRET%21@example.org/simple > $PREFIX/index");
    world.run("check").refused().says("is stored with the package").omits(SECRET);

    world.script("p", &[], ": {{options.token}}; cp data $PREFIX");
    let url = format!("http://{host}/data?token={{{{options.token}}}}");
    let more = format!("[options]\ntoken = \"S3CRET\"\n[[source]]\n{}", source(&world, &url));
    world.append("specs/p.toml", &more);
    world.sh(
        "git init -q; git add specs; git commit -qm specs; $GPUDIST keygen key; $GPUDIST build",
    );
    world.run("release r1 --to repo --key key").refused().says("the hash of p covers a password");
}

#[test]
fn each_kind_of_secret_is_refused_in_a_test_or_a_description() {
    let world = World::new();
    for (address, is_secret) in [
        ("https://S3CRET@host/x", true),
        ("http://u:S3CRET@127.0.0.1:81/", true),
        ("https://host/x?private_token=S3CRET", true),
        ("https://host/t/S3CRET/conda-forge", true),
        ("https://host/t/a-forum-topic/12?q=words&author=x", false),
        ("https://u:$PASSWORD@host/ ssh://git@host/x", false),
    ] {
        for key in ["description", "[[test]]\nname = 't'\nrun"] {
            world.spec("p", &format!("[package]\nversion = '1'\n{key} = 'see {address}'\n"));
            world.run("check").exits(if is_secret { 2 } else { 0 }).omits("S3CRET");
        }
    }
}

#[test]
fn git_gets_a_login_that_is_in_no_argument() {
    let (world, server, host) = served();
    let commit = world.sh(
        "git init -q repo; cd repo; echo 1 > a; git add a; git commit -qm a
         git clone -q --bare . ../www/a.git; git -C ../www/a.git update-server-info; git rev-parse HEAD",
    );
    // Git 3's default, a helper that would keep the password, and a list of every program started.
    let trace = world.path("home/.cache/trace");
    let settings = "[init]\ndefaultObjectFormat = sha256\n[credential]\nhelper = store\n";
    world.write("home/.gitconfig", format!("{settings}[trace2]\nnormalTarget = {trace:?}\n"));
    for (written, login) in
        [("c%40i:S3CRET'%20$x", "c@i:S3CRET' $x"), ("S3CRET", "S3CRET:"), ("me", "me:own")]
    {
        world.sh("rm -rf root home/.cache; mkdir home/.cache");
        world.write("home/.git-credentials", format!("http://me:own@{host}\n"));
        server.require(login);
        unpacking(
            &world,
            &[&format!("git = \"http://{written}@{host}/a.git\"\ncommit = \"{commit}\"")],
        );
        assert_eq!(installed(&world), "a=1");
        assert!(world.read(&trace).contains("remote-http"));
        assert_no_secret_in(&world, &["root", "home/.cache"]);
        assert!(!world.read("home/.git-credentials").contains("c%40i"));
    }
}

#[test]
fn keygen_gives_an_encrypted_key_the_id_of_its_public_half() {
    let mut world = World::new();
    world.env.push(("GPUDIST_KEY_PASSWORD".into(), "made up".into()));
    let made = world.run("keygen key").ok();
    let public = world.read("key.pub");
    made.prints(public.lines().next().unwrap().rsplit(' ').next().unwrap());
}

#[test]
fn keygen_says_when_a_key_is_not_encrypted() {
    World::new().run("keygen key").ok().stderr_is(snapbox::str![[r#"
warning: key is not encrypted: whoever can read it can sign as you
  = help: for an encrypted key, delete both files, put a password in GPUDIST_KEY_PASSWORD, and run `gpudist keygen` again


"#]]);
}
