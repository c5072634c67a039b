//! A web server on loopback that serves a directory, and misbehaves on request.

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use base64::{Engine, prelude::BASE64_STANDARD};

#[derive(Clone, Copy)]
pub enum Fault {
    Status(u16),
    /// Sends this many bytes of the body, and hangs up.
    Drop(usize),
    /// Sends this many bytes of the body, and waits for the client to leave.
    Stall(usize),
    IgnoreRange,
    /// A status with these header lines, and no body.
    Answer(u16, &'static str),
}

#[derive(Default)]
struct State {
    faults: VecDeque<Fault>,
    requests: Vec<String>,
    heads: Vec<Vec<String>>,
    login: Option<String>,
}

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    /// The first requests meet `faults`, one each.
    pub fn start(dir: PathBuf, faults: &[Fault]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let faults = faults.iter().copied().collect();
        let state = Arc::new(Mutex::new(State { faults, ..State::default() }));
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (dir, state) = (dir.clone(), shared.clone());
                std::thread::spawn(move || answer(stream, &dir, &state));
            }
        });
        Self { url, state }
    }

    /// From now on, a request without `USER:PASSWORD` gets 401.
    pub fn require(&self, login: &str) {
        self.state.lock().unwrap().login = Some(login.into());
    }

    /// The `USER:PASSWORD` in this header of each request, or an empty string.
    pub fn logins(&self, header: &str) -> Vec<String> {
        self.state.lock().unwrap().heads.iter().map(|head| login_in(head, header)).collect()
    }

    /// Each path that was asked for, with ` from N` for a range.
    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }
}

fn login_in(head: &[String], header: &str) -> String {
    let found = head.iter().filter_map(|line| line.split_once(": Basic "));
    let mut found = found.filter(|(name, _)| name.eq_ignore_ascii_case(header));
    let decoded = found.next().map(|(_, login)| BASE64_STANDARD.decode(login).unwrap());
    String::from_utf8(decoded.unwrap_or_default()).unwrap()
}

fn answer(mut stream: TcpStream, dir: &Path, state: &Mutex<State>) -> io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    let range = |line: &String| {
        line.to_lowercase().strip_prefix("range: bytes=")?.trim_end_matches('-').parse().ok()
    };
    let from: Option<usize> = head.iter().find_map(range);
    let fault = {
        let mut state = state.lock().unwrap();
        state.requests.push(from.map_or(path.into(), |from| format!("{path} from {from}")));
        state.heads.push(head.clone());
        match &state.login {
            Some(login) if *login != login_in(&head, "Authorization") => {
                Some(Fault::Answer(401, "WWW-Authenticate: Basic realm=\"test\""))
            }
            _ => state.faults.pop_front(),
        }
    };
    // As a proxy, it serves the same files for every host.
    let path = path.strip_prefix("http://").map_or(path, |rest| &rest[rest.find('/').unwrap()..]);
    let path = path.split('?').next().unwrap();
    let file = dir.join(&percent_encoding::percent_decode_str(path).decode_utf8().unwrap()[1..]);
    let file = if file.is_dir() { file.join("index.html") } else { file };
    let content = std::fs::read(file);
    let (status, range, body) = match (fault, &content, from) {
        (Some(Fault::Status(status)), ..) => (status, String::new(), &[][..]),
        (Some(Fault::Answer(status, headers)), ..) => (status, format!("{headers}\r\n"), &[][..]),
        (_, Err(_), _) => (404, String::new(), &[][..]),
        (Some(Fault::IgnoreRange), Ok(all), _) | (_, Ok(all), None) => {
            (200, String::new(), &all[..])
        }
        (_, Ok(all), Some(from)) if from >= all.len() => (416, String::new(), &[][..]),
        (_, Ok(all), Some(from)) => (
            206,
            format!("Content-Range: bytes {from}-{}/{}\r\n", all.len() - 1, all.len()),
            &all[from..],
        ),
    };
    let headers =
        format!("Content-Length: {}\r\nContent-Type: text/html\r\nConnection: close", body.len());
    stream.write_all(format!("HTTP/1.1 {status} Status\r\n{range}{headers}\r\n\r\n").as_bytes())?;
    match fault {
        Some(Fault::Drop(count)) => stream.write_all(&body[..count]),
        Some(Fault::Stall(count)) => {
            stream.write_all(&body[..count])?;
            stream.read(&mut [0]).map(drop)
        }
        _ => stream.write_all(body),
    }
}
