//! Files of a repository by their paths, wherever it is.

mod directory;
mod sigv4;
mod web;

use std::{
    fmt,
    fs::File,
    io::{Read, Write},
};

use anyhow::{Result, bail, ensure};

use crate::{
    config::RemoteSettings,
    model::{ByteSize, Diagnostic, Refused},
    sys::http,
};
use directory::DirectoryTransport;
use web::HttpTransport;

/// A file could not be read. This says nothing against what the repository holds.
#[derive(Debug)]
pub struct Unreachable(String);

impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unreachable {}

/// What a write does with a file that is there already. Neither is an error.
#[derive(Clone, Copy)]
pub enum Existing {
    Keep,
    Replace,
}

pub struct Transport {
    /// As the user wrote it, without any password.
    shown: String,
    place: RepositoryAddress,
}

enum RepositoryAddress {
    Directory(DirectoryTransport),
    Web(Box<HttpTransport>),
}

impl Transport {
    pub fn new(url: &str, settings: &RemoteSettings) -> Result<Self, Refused> {
        let shown = http::redact(url.trim_end_matches('/'));
        let refuse = |message: String| {
            let help = "give a directory, or a file:///, https://, http:// or s3://BUCKET address";
            Diagnostic::error(message).help(help).refuse()
        };
        let is_mistyped = url
            .split_once(':')
            .is_some_and(|(it, _)| ["file", "http", "https", "s3"].contains(&it));
        let place = match (url.split_once("://"), http::file_path(url)) {
            (_, Some(path)) => RepositoryAddress::Directory(DirectoryTransport(path)),
            (None, _) if !url.is_empty() && !is_mistyped => {
                RepositoryAddress::Directory(DirectoryTransport(url.into()))
            }
            (Some(("http" | "https", _)), _) => {
                RepositoryAddress::Web(HttpTransport::plain(url).into())
            }
            (Some(("s3", bucket)), _) if bucket.starts_with(|c| c != '/') => {
                RepositoryAddress::Web(HttpTransport::s3(bucket, settings).into())
            }
            _ => return Err(refuse(format!("{:?} is not an address", http::redact(url)))),
        };
        if let RepositoryAddress::Web(web) = &place
            && let Some(fault) = web.fault()
        {
            return Err(refuse(fault));
        }
        Ok(Self { shown, place })
    }

    pub fn address(&self, path: &str) -> String {
        if path.is_empty() { self.shown.clone() } else { format!("{}/{path}", self.shown) }
    }

    pub fn is_local(&self) -> bool {
        matches!(self.place, RepositoryAddress::Directory(_))
    }

    fn reading<T>(&self, path: &str, read: impl FnOnce() -> Result<T>) -> Result<T> {
        read().map_err(|cause| {
            Unreachable(format!("cannot read {}: {cause:#}", self.address(path))).into()
        })
    }

    /// A small file, or `None` if there is none.
    pub fn read(&self, path: &str, limit: ByteSize) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        let mut take = |file: &mut dyn Read| file.take(limit.0 + 1).read_to_end(&mut bytes);
        let size = self.reading(path, || {
            let size = match &self.place {
                RepositoryAddress::Directory(directory) => {
                    directory.open(path)?.map(|mut it| take(&mut it))
                }
                RepositoryAddress::Web(web) => web.open(path)?.map(|mut body| take(&mut body)),
            };
            Ok(size.transpose()?)
        })?;
        ensure!(bytes.len() as u64 <= limit.0, "{} is larger than {limit}", self.address(path));
        Ok(size.map(|_| bytes))
    }

    pub fn size(&self, path: &str) -> Result<Option<u64>> {
        self.reading(path, || match &self.place {
            RepositoryAddress::Directory(directory) => Ok(directory
                .open(path)?
                .map(|file| file.metadata())
                .transpose()?
                .map(|it| it.len())),
            RepositoryAddress::Web(web) => web.size(path),
        })
    }

    /// A file that should have `size` bytes: where it lies, or else completed in `partial`.
    pub fn fetch(
        &self,
        path: &str,
        size: u64,
        partial: &std::path::Path,
        progress: impl FnMut(u64),
    ) -> Result<File> {
        match &self.place {
            RepositoryAddress::Directory(directory) => {
                self.reading(path, || match directory.open(path)? {
                    Some(file) => Ok(file.into_file()),
                    None => bail!("it is missing"),
                })
            }
            RepositoryAddress::Web(web) => {
                let mut options = fs_err::OpenOptions::new();
                let mut file =
                    options.read(true).write(true).create(true).open(partial)?.into_file();
                if file.metadata()?.len() < size {
                    self.reading(path, || web.download(path, &mut file, size, progress))?;
                }
                Ok(file)
            }
        }
    }

    /// Refuses a place that cannot be published to, and makes a directory that is missing.
    pub fn prepare_to_write(&self) -> Result<()> {
        let (cause, help) = match &self.place {
            RepositoryAddress::Directory(directory) => return directory.prepare(),
            RepositoryAddress::Web(web) if !web.is_s3 => (
                "a web server is read-only",
                "publish to the directory that it serves, or to s3://",
            ),
            RepositoryAddress::Web(web) if web.credentials.is_none() => {
                ("there are no credentials", "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
            }
            RepositoryAddress::Web(_) => return Ok(()),
        };
        bail!(
            Diagnostic::error(format!("cannot publish to {}: {cause}", self.shown))
                .help(help)
                .refuse()
        )
    }

    pub fn write(&self, path: &str, bytes: &[u8], existing: Existing) -> Result<()> {
        let mut file = tempfile::tempfile()?;
        file.write_all(bytes)?;
        self.write_file(path, &file, existing)
    }

    /// No reader sees a part of it.
    pub fn write_file(&self, path: &str, content: &File, existing: Existing) -> Result<()> {
        let written = match &self.place {
            RepositoryAddress::Directory(directory) => directory.write(path, content, existing),
            RepositoryAddress::Web(web) => web.write(path, content, existing),
        };
        written.map_err(|error| error.context(format!("cannot write {}", self.address(path))))
    }
}

/// Escapes all but letters, digits, `-._~` and the characters of `kept`.
pub fn percent_encode(text: &str, kept: &str) -> String {
    let escaped = |byte: u8| match char::from(byte) {
        c if c.is_ascii_alphanumeric() || "-._~".contains(c) || kept.contains(c) => c.to_string(),
        _ => format!("%{byte:02X}"),
    };
    text.bytes().map(escaped).collect()
}
