//! A proxy inside a sandbox's own network, which refuses every request and prints what it was for.
//! So a download shows in the log even where the project hides its failure.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, TcpListener, TcpStream},
    time::Duration,
};

/// Above the ports that Linux hands out, and the same in every build.
const PORT: u16 = 61_403;
const MAX_REQUEST_LEN: u64 = 64 << 10;
/// Starts the printed line. An address follows, or for HTTPS only `HOST:PORT`.
pub const REFUSED_REQUEST: &str = "gpudist: builds have no network, and this one asked for ";
/// The body never comes, so that curl fails even without `--fail`.
const ANSWER: &[u8] =
    b"HTTP/1.1 403 builds have no network\r\nContent-Length: 1\r\nConnection: close\r\n\r\n";

/// Serves until the process ends, and returns the variables that lead clients to it.
pub(super) fn start() -> io::Result<Vec<(String, String)>> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, PORT))?;
    let serve = move || listener.incoming().flatten().for_each(|client| _ = refuse(&client));
    std::thread::Builder::new().spawn(serve)?;
    let through = ["all_proxy", "http_proxy", "https_proxy"]
        .map(|name| (name.into(), format!("http://127.0.0.1:{PORT}")));
    // Build-time tests often talk to themselves.
    Ok(through.into_iter().chain([("no_proxy".into(), "localhost,127.0.0.1,::1".into())]).collect())
}

fn refuse(mut client: &TcpStream) -> io::Result<()> {
    client.set_read_timeout(Some(Duration::from_secs(5)))?;
    let lines = BufReader::new(client.take(MAX_REQUEST_LEN)).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    if let Some(target) = head.first().and_then(|request| request.split(' ').nth(1)) {
        io::stderr().write_all(format!("{REFUSED_REQUEST}{target}\n").as_bytes())?;
    }
    client.write_all(ANSWER)
}
