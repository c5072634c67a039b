//! Reads `http`, `https` and `file` addresses.
//!
//! Proxies come from `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`. Certificates are the
//! platform's, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`. Bytes are never decompressed.

use std::{
    ffi::OsString,
    fmt,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::ffi::OsStringExt,
    path::PathBuf,
    thread,
    time::Duration,
};

use ureq::tls::{RootCerts, TlsConfig};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HttpErrorKind {
    NotFound,
    /// It may work later: a timeout, a dropped connection, a busy server.
    Passing,
    Lasting,
}

/// Its message leaves out the address, which the caller knows.
#[derive(Debug)]
pub struct HttpError {
    pub kind: HttpErrorKind,
    message: String,
}

impl HttpError {
    fn new(kind: HttpErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    fn local(error: io::Error) -> Self {
        let missing = error.kind() == io::ErrorKind::NotFound;
        Self::new(if missing { HttpErrorKind::NotFound } else { HttpErrorKind::Lasting }, error)
    }
}

impl From<ureq::Error> for HttpError {
    fn from(error: ureq::Error) -> Self {
        use ureq::Error as E;
        match error {
            E::StatusCode(status) => {
                let kind = match status {
                    404 | 410 => HttpErrorKind::NotFound,
                    408 | 429 | 500.. => HttpErrorKind::Passing,
                    _ => HttpErrorKind::Lasting,
                };
                Self::new(kind, format!("the server answered HTTP {status}"))
            }
            // rustls reports a certificate that it rejects this way.
            E::Io(cause) if cause.kind() == io::ErrorKind::InvalidData => Self::new(
                HttpErrorKind::Lasting,
                format!("{cause} (SSL_CERT_FILE names a site's own certificates)"),
            ),
            E::Io(cause) => Self::new(HttpErrorKind::Passing, cause),
            E::Timeout(_) | E::ConnectionFailed | E::BodyStalled | E::Protocol(_) => {
                Self::new(HttpErrorKind::Passing, error)
            }
            _ => Self::new(HttpErrorKind::Lasting, error),
        }
    }
}

impl fmt::Display for HttpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for HttpError {}

pub struct Body {
    /// The offset of the first byte: the one asked for, or 0 if the server cannot resume.
    pub start: u64,
    /// The size of the whole file.
    pub total: Option<u64>,
    pub reader: Box<dyn Read + Send>,
}

/// Cheap to clone; the clones share their connections.
#[derive(Clone)]
pub struct HttpClient {
    agent: ureq::Agent,
    retries: u32,
    limit: u64,
}

impl HttpClient {
    /// `timeout` bounds each silence of a server, not a whole transfer.
    pub fn new(timeout: Duration, retries: u32) -> Self {
        let config = ureq::Agent::config_builder()
            .user_agent(concat!("gpudist/", env!("CARGO_PKG_VERSION")))
            .accept_encoding("identity")
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_connect(Some(timeout))
            .timeout_per_read(Some(timeout))
            .timeout_per_write(Some(timeout));
        Self { agent: config.build().new_agent(), retries, limit: u64::MAX }
    }

    /// This client, reading no further than the first `limit` bytes of what a server sends.
    pub fn at_most(&self, limit: u64) -> Self {
        Self { limit, ..self.clone() }
    }

    /// For requests other than GET. A status of 400 or more is an error.
    pub fn agent(&self) -> &ureq::Agent {
        &self.agent
    }

    /// One attempt to read `url` from the byte at `from`.
    pub fn get(&self, url: &str, from: u64) -> Result<Body, HttpError> {
        if let Some(path) = file_path(url) {
            return open(path, from).map_err(HttpError::local);
        }
        if !url.starts_with("http://") && !url.starts_with("https://") {
            let message = "an address starts with https://, http:// or file:///";
            return Err(HttpError::new(HttpErrorKind::Lasting, message));
        }
        let mut request = self.agent.get(escape(url));
        if from > 0 {
            request = request.header("Range", format!("bytes={from}-"));
        }
        let response = match request.call() {
            Err(ureq::Error::StatusCode(416)) if from > 0 => return self.get(url, 0),
            other => other?,
        };
        let start = if response.status() == 206 { from } else { 0 };
        let range = response.headers().get("Content-Range").map(|range| range.as_bytes());
        if start > 0 && !range.is_some_and(|it| it.starts_with(format!("bytes {from}-").as_bytes()))
        {
            return self.get(url, 0);
        }
        let total = response.body().content_length().map(|rest| start.saturating_add(rest));
        let reader = response.into_body().into_reader().take(self.limit.saturating_sub(start));
        Ok(Body { start, total, reader: Box::new(reader) })
    }

    /// Completes `file` from `url`, keeping what it already holds where the server can resume.
    /// `progress` gets the bytes so far and the total. Returns the size.
    pub fn download(
        &self,
        url: &str,
        file: &mut File,
        mut progress: impl FnMut(u64, Option<u64>),
    ) -> Result<u64, HttpError> {
        let (mut failures, mut furthest) = (0, 0);
        loop {
            let error = match self.resume(url, file, &mut progress) {
                Ok(size) => return Ok(size),
                Err(error) => error,
            };
            // A long transfer may drop often and still be getting somewhere.
            let reached = file.stream_position().map_err(HttpError::local)?;
            if reached > furthest {
                (failures, furthest) = (0, reached);
            }
            if error.kind != HttpErrorKind::Passing || failures >= self.retries {
                return Err(error);
            }
            pause(failures);
            failures += 1;
        }
    }

    fn resume(
        &self,
        url: &str,
        file: &mut File,
        progress: &mut impl FnMut(u64, Option<u64>),
    ) -> Result<u64, HttpError> {
        let held = file.seek(SeekFrom::End(0)).map_err(HttpError::local)?;
        let Body { start: mut done, total, mut reader } = self.get(url, held)?;
        file.set_len(done)
            .and_then(|()| file.seek(SeekFrom::Start(done)))
            .map_err(HttpError::local)?;
        let mut buffer = vec![0; 256 << 10];
        loop {
            progress(done, total);
            let count = match reader.read(&mut buffer) {
                Ok(0) => return Ok(done),
                Ok(count) => count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(HttpError::new(HttpErrorKind::Passing, error)),
            };
            file.write_all(&buffer[..count]).map_err(HttpError::local)?;
            done += count as u64;
        }
    }
}

/// Waits before another attempt, for longer after more `failures`.
pub fn pause(failures: u32) {
    thread::sleep(Duration::from_millis(250 << failures.min(6)));
}

fn open(path: PathBuf, from: u64) -> io::Result<Body> {
    let mut file = File::open(path)?;
    let meta = file.metadata()?;
    if !meta.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let start = file.seek(SeekFrom::Start(if from <= meta.len() { from } else { 0 }))?;
    Ok(Body { start, total: Some(meta.len()), reader: Box::new(file) })
}

/// The path that a `file://` address names.
pub fn file_path(url: &str) -> Option<PathBuf> {
    let path = url.strip_prefix("file://")?;
    let mut rest = path.strip_prefix("localhost").unwrap_or(path).as_bytes();
    let mut bytes = Vec::new();
    while let Some((&first, tail)) = rest.split_first() {
        let escaped = tail.get(..2).filter(|_| first == b'%').and_then(|it| hex::decode(it).ok());
        bytes.push(escaped.as_ref().map_or(first, |byte| byte[0]));
        rest = if escaped.is_some() { &tail[2..] } else { tail };
    }
    bytes.starts_with(b"/").then(|| OsString::from_vec(bytes).into())
}

/// Escapes spaces and accents, as a browser does with a pasted address.
fn escape(url: &str) -> String {
    let escaped = |byte: u8| match byte {
        b'!'..=b'~' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    url.bytes().map(escaped).collect()
}

/// `url` without its user and password, for messages.
pub fn redact(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    match rest.split('/').next().and_then(|authority| authority.rfind('@')) {
        Some(at) => format!("{scheme}://***{}", &rest[at..]),
        None => url.into(),
    }
}
