//! Proxies, logins and retries, each against what the real curl does. Every address is on loopback.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    time::{Duration, Instant, SystemTime},
};

use super::{
    CACHE,
    server::{Fault, Server},
    sha256, unpacking,
};
use crate::support::{Ran, World, needs};

fn world() -> World {
    let world = World::new();
    world.write("www/data", "content");
    world
}

fn serve(world: &World, faults: &[Fault]) -> Server {
    Server::start(world.path("www"), faults)
}

fn fetch(world: &World, url: &str, env: &[(&str, &str)]) -> Ran {
    let _ = std::fs::remove_dir_all(world.path(CACHE));
    unpacking(world, &[&format!("url = \"{url}\"\nsha256 = \"{}\"", sha256(world, "www/data"))]);
    Ran::of(world.command("fetch").envs(env.iter().copied()))
}

/// What `observe` adds while gpudist fetches `url`, which must be what it adds while curl does.
#[track_caller]
fn as_curl(
    world: &World,
    url: &str,
    env: &[(&str, &str)],
    observe: impl Fn() -> Vec<String>,
) -> Vec<String> {
    let start = observe().len();
    needs(&["curl"]);
    let mut curl = world.program("curl");
    let curl = Ran::of(curl.args(["-sSfL", "--netrc-optional", url]).envs(env.iter().copied()));
    let middle = observe().len();
    let ours = fetch(world, url, env);
    let all = observe();
    assert_eq!(ours.code == Some(0), curl.code == Some(0), "{env:?}: {ours:?} {curl:?}");
    assert_eq!(all[middle..], all[start..middle], "{url} with {env:?}");
    all[middle..].into()
}

#[test]
fn each_scheme_has_its_proxy_and_plain_http_needs_no_tunnel() {
    let world = world();
    let (server, proxy) = (serve(&world, &[]), serve(&world, &[]));
    let (url, at) = (format!("{}/data", server.url), proxy.url.as_str());
    let asked = |url: &str, env: &[(&str, &str)]| as_curl(&world, url, env, || proxy.requests());
    assert_eq!(asked(&url, &[("http_proxy", at), ("ALL_PROXY", &server.url)]), [url.as_str()]);
    assert_eq!(asked(&url, &[("http_proxy", ""), ("all_proxy", &at[7..])]), [url.as_str()]);
    assert!(asked(&url, &[("https_proxy", at)]).is_empty());
    assert_eq!(asked(&url.replace("http", "https"), &[("HTTPS_PROXY", at)]), [&server.url[7..]]);

    let with_login = at.replace("//", "//c%40i:p%2Fw@");
    let logins = || proxy.logins("Proxy-Authorization");
    for url in [url.replace("http", "https"), url] {
        assert_eq!(as_curl(&world, &url, &[("all_proxy", &with_login)], logins), ["c@i:p/w"]);
    }
}

#[test]
fn no_proxy_takes_domains_ranges_and_lists() {
    let world = world();
    let (server, proxy) = (serve(&world, &[]), serve(&world, &[]));
    for (host, list, is_direct) in [
        ("127.0.0.1", "other, 127.0.0.1", true),
        ("127.0.0.1", "10.0.0.0/8,127.0.0.0/24", true),
        ("127.0.0.1", "127.0.1.0/24,0.1,localhost", false),
        ("127.0.0.1", "*", true),
        ("localhost", ".LocalHost.", true),
        ("localhost", "host,*,", false),
    ] {
        let url = format!("{}/data", server.url.replace("127.0.0.1", host));
        let env = [("http_proxy", proxy.url.as_str()), ("NO_PROXY", list)];
        assert_eq!(
            as_curl(&world, &url, &env, || proxy.requests()).is_empty(),
            is_direct,
            "{list}"
        );
    }
}

#[test]
fn a_socks_proxy_is_used() {
    let world = world();
    let server = serve(&world, &[]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("socks5h://{}", listener.local_addr().unwrap());
    let target = server.url[7..].to_owned();
    let socks = std::thread::spawn(move || {
        let mut client = listener.accept().unwrap().0;
        let mut buffer = [0; 512];
        assert!(client.read(&mut buffer).unwrap() > 0);
        client.write_all(&[5, 0]).unwrap();
        let count = client.read(&mut buffer).unwrap();
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
        let mut server = TcpStream::connect(target).unwrap();
        let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        std::io::copy(&mut server, &mut client).unwrap();
        buffer[5..count - 2].to_vec()
    });
    // This server has no such file, so only the proxy can bring it.
    let empty = Server::start(world.path("nothing"), &[]);
    let url = format!("{}/data", empty.url.replace("127.0.0.1", "localhost"));
    fetch(&world, &url, &[("ALL_PROXY", &proxy)]).ok();
    assert_eq!(socks.join().unwrap(), b"localhost");
}

#[test]
fn logins_come_from_the_address_and_from_netrc() {
    let world = world();
    let server = serve(&world, &[]);
    let own = "machine 127.0.0.1 login me password own\n";
    for (netrc, written, login) in [
        ("", "c%40i:p%2Fw@", "c@i:p/w"),
        ("", "token@", "token:"),
        (own, "", "me:own"),
        (own, "me@", "me:own"),
        (own, "you:yours@", "you:yours"),
        ("machine other login a password b\n", "", ""),
        ("machine other login a password b\ndefault login c password d\n", "", "c:d"),
        (
            "# machine 127.0.0.1 login a password b\nmachine 127.0.0.1\r\n\tlogin c\r\n\tpassword \"d \\\"e\"\r\n",
            "",
            "c:d \"e",
        ),
        (
            "macdef init\nmachine 127.0.0.1 login a password b\n\nmachine 127.0.0.1 login c password d\n",
            "",
            "c:d",
        ),
    ] {
        world.write("home/.netrc", netrc);
        let url = format!("http://{written}{}/data", &server.url[7..]);
        assert_eq!(as_curl(&world, &url, &[], || server.logins("Authorization")), [login]);
    }
}

#[test]
fn a_password_follows_a_redirect_only_to_its_own_server() {
    let world = world();
    let other = serve(&world, &[]);
    let away = format!("Location: {}/data", other.url.replace("127.0.0.1", "localhost"));
    let redirects = [Fault::Answer(302, "Location: ../b/c"), Fault::Answer(307, away.leak())];
    let server = serve(&world, &redirects.repeat(2));
    let url = format!("http://me:own@{}/a/data", &server.url[7..]);
    assert_eq!(as_curl(&world, &url, &[], || other.logins("Authorization")), [""]);
    assert_eq!(server.requests(), ["/a/data", "/b/c"].repeat(2));
    assert_eq!(server.logins("Authorization"), ["me:own"; 4]);
}

#[test]
fn a_server_that_asks_for_a_pause_gets_it() {
    let world = world();
    let server = serve(&world, &[Fault::Answer(429, "Retry-After: 2")]);
    let started = Instant::now();
    fetch(&world, &format!("{}/data", server.url), &[]).ok();
    assert!(started.elapsed() >= Duration::from_secs(2));

    let tomorrow = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(86_000));
    let server = serve(&world, &[Fault::Answer(503, format!("Retry-After: {tomorrow}").leak())]);
    fetch(&world, &format!("{}/data", server.url), &[]).failed().says("asks to wait for 85");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_bucket_that_forbids_everything_is_not_taken_for_an_empty_one() {
    let world = world();
    world.script("p", &[], ": > $PREFIX/a");
    world.run("keygen key").ok();
    let denied = Fault::Answer(403, "x-amz-request-id: 1");
    let run = |command: &str, faults: &[Fault]| {
        let _ = std::fs::remove_dir_all(&world.root);
        let mut command = world.command(&format!("{command} s3://bucket --trust key.pub"));
        Ran::of(command.env("AWS_ENDPOINT_URL", serve(&world, faults).url))
    };
    let said = "s3://bucket has answered every request with HTTP 403";
    run("build --cache", &[denied; 9]).ok().says(said).says("set AWS_ACCESS_KEY_ID");
    run("install r1 --from", &[denied; 9]).failed().says(said);
    // One that may be read but not listed gives the file that its publisher left.
    world.write("www/bucket/readable", "");
    run("build --cache", &[denied; 2]).ok().omits("403");
    run("install r1 --from", &[denied; 2]).failed().says("has no release r1");
    // One that answers 404 for a missing file means what it says with 403.
    run("install r1 --from", &[denied])
        .failed()
        .says("releases/r1/1: the server answered HTTP 403");
    run("build --cache", &[denied]).ok().says("HTTP 403");
    let server = serve(&world, &[]);
    let with_profile = || {
        let mut command = world.command("install r1 --from s3://bucket --trust key.pub");
        Ran::of(command.env("AWS_ENDPOINT_URL", &server.url).env("AWS_PROFILE", "ci"))
    };
    with_profile().failed().says("has no release r1");
    let keys = |id| format!("aws_access_key_id = {id}\r\naws_secret_access_key = s\r\n");
    world.write("home/.aws/credentials", format!("[default]\n{}[ci]\n{}", keys("a"), keys("b")));
    with_profile().failed().says("has no release r1");
    let signed = server.requests().into_iter().map(|path| path.contains("X-Amz-Credential=b%2F"));
    assert_eq!(signed.collect::<Vec<_>>(), [false, true]);
    let elsewhere = Fault::Answer(301, "x-amz-bucket-region: eu-north-1");
    run("install r1 --from", &[elsewhere; 2]).failed().says("set AWS_REGION=eu-north-1");

    // The default profile gives the keys, the region and the endpoint, and the bucket another region.
    let server = serve(&world, &[elsewhere]);
    let config = format!("[default]\nregion = us-west-2\nendpoint_url = {}\n", server.url);
    world.write("home/.aws/config", config);
    let mut command = world.command("install r1 --from s3://bucket --trust key.pub");
    // Should the endpoint be missed, the request still stays on this machine.
    Ran::of(command.env("https_proxy", &server.url)).failed().says("has no release r1");
    let requests = server.requests();
    assert_eq!(requests.len(), 2);
    for (request, region) in requests.iter().zip(["us-west-2", "eu-north-1"]) {
        assert!(request.contains("X-Amz-Credential=a%2F") && request.contains(region), "{request}");
    }
}
