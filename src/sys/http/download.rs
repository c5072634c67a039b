//! Completes a file from an address, resuming where the server can.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use ureq::http::Method;

use super::{
    client::{HttpClient, HttpRequest},
    error::HttpError,
};
use crate::{
    model::{Address, path::normalize},
    sys::retry::{Retry, retry},
};

/// The rest of a file.
struct Remainder {
    /// The offset of the first byte: the one asked for, or 0 if the server cannot resume.
    start: u64,
    /// The size of the whole file.
    total: Option<u64>,
    reader: Box<dyn Read>,
}

impl HttpClient {
    /// Completes `file` from `address`, up to `limit` bytes, keeping what it already holds where the
    /// server can resume. `progress` gets the bytes so far and the total.
    pub fn download(
        &self,
        address: &Address,
        file: &mut File,
        limit: u64,
        mut progress: impl FnMut(u64, Option<u64>),
    ) -> Result<(), HttpError> {
        let mut furthest = 0;
        retry(self.retries, || {
            self.resume(address, file, limit, &mut progress).map_err(|error| {
                // A long transfer may drop often and still be getting somewhere.
                let reached = file.stream_position().unwrap_or(0);
                if error.retry == Retry::Soon && reached > furthest {
                    furthest = reached;
                    return (error, Retry::Progressed);
                }
                error.for_retry()
            })
        })
    }

    fn resume(
        &self,
        address: &Address,
        file: &mut File,
        limit: u64,
        progress: &mut impl FnMut(u64, Option<u64>),
    ) -> Result<(), HttpError> {
        let held = file.seek(SeekFrom::End(0)).map_err(HttpError::lasting)?;
        let Remainder { start: mut done, total, reader } = match file_path(address.public()) {
            Some(path) => open(path, held).map_err(HttpError::lasting)?,
            None => self.get(address, held)?,
        };
        let mut reader = reader.take(limit.saturating_sub(done));
        file.set_len(done)
            .and_then(|()| file.seek(SeekFrom::Start(done)))
            .map_err(HttpError::lasting)?;
        let mut buffer = vec![0; 256 << 10];
        loop {
            progress(done, total);
            let count = match reader.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(count) => count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(HttpError::new(Retry::Soon, error)),
            };
            file.write_all(&buffer[..count]).map_err(HttpError::lasting)?;
            done += count as u64;
        }
    }

    /// One attempt to read `address` from the byte at `from`.
    fn get(&self, address: &Address, from: u64) -> Result<Remainder, HttpError> {
        let range = format!("bytes={from}-");
        let headers = if from > 0 { &[("Range", range.as_str())][..] } else { &[] };
        let response =
            self.send(&HttpRequest { method: Method::GET, address, headers, upload: None })?;
        let given = response.headers().get("Content-Range").map_or(&[][..], |it| it.as_bytes());
        let start = match response.status().as_u16() {
            206 if given.starts_with(format!("bytes {from}-").as_bytes()) => from,
            206 | 416 if from > 0 => return self.get(address, 0),
            200..300 => 0,
            _ => return Err(HttpError::of_response(response)),
        };
        let total = response.body().content_length().map(|rest| start.saturating_add(rest));
        Ok(Remainder { start, total, reader: Box::new(response.into_body().into_reader()) })
    }
}

fn open(path: PathBuf, from: u64) -> io::Result<Remainder> {
    let mut file = File::open(path)?;
    let meta = file.metadata()?;
    if !meta.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let start = file.seek(SeekFrom::Start(if from <= meta.len() { from } else { 0 }))?;
    Ok(Remainder { start, total: Some(meta.len()), reader: Box::new(file) })
}

pub fn file_url(path: &Path) -> String {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    let path = normalize(&std::path::absolute(path).unwrap_or_else(|_| path.into()));
    format!("file://{}", percent_encode(path.as_os_str().as_bytes(), ESCAPED))
}

/// The path that a `file://` address names.
pub fn file_path(url: &str) -> Option<PathBuf> {
    let path = url.strip_prefix("file://")?;
    let bytes: Vec<_> =
        percent_decode_str(path.strip_prefix("localhost").unwrap_or(path)).collect();
    bytes.starts_with(b"/").then(|| OsString::from_vec(bytes).into())
}
