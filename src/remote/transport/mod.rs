//! Files of a repository by their paths, wherever it is.

mod aws;
mod directory;
mod existing;
mod sigv4;
mod web;

use std::{
    fmt,
    fs::File,
    io::{Read, Write},
};

use anyhow::{Context, Result, bail, ensure};

use crate::{
    config::RemoteSettings,
    model::{Address, ByteSize, Diagnostic, Refused},
    sys::http,
};
use directory::DirectoryTransport;
pub use existing::Existing;
use web::HttpTransport;

const SET_S3_CREDENTIALS: &str =
    "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE to a profile that has keys";

/// A file could not be read. This says nothing against what the repository holds.
#[derive(Debug)]
pub struct Unreachable(String);

impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unreachable {}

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
        let address = Address::from(url);
        let refuse = |message: String| {
            let help = "give a directory, or a file:///, https://, http:// or s3://BUCKET address";
            Diagnostic::error(message).help(help).refuse()
        };
        let web = |made: Result<HttpTransport>| match made {
            Ok(web) => Ok(RepositoryAddress::Web(web.into())),
            Err(error) => Err(refuse(error.to_string())),
        };
        let is_mistyped = url
            .split_once(':')
            .is_some_and(|(it, _)| ["file", "http", "https", "s3"].contains(&it));
        let place = match (url.split_once("://"), http::file_path(url)) {
            (_, Some(path)) => RepositoryAddress::Directory(DirectoryTransport(path)),
            (None, _) if !url.is_empty() && !is_mistyped && !address.has_secret() => {
                RepositoryAddress::Directory(DirectoryTransport(url.into()))
            }
            (Some(("http" | "https", _)), _) => web(HttpTransport::plain(address.clone()))?,
            (Some(("s3", _)), _) if address.has_secret() => {
                let problem = Diagnostic::error(format!("{address} has credentials in it"));
                return Err(problem.help(SET_S3_CREDENTIALS).refuse());
            }
            (Some(("s3", bucket)), _) if bucket.starts_with(|c| c != '/') => {
                web(HttpTransport::s3(bucket, settings))?
            }
            _ => return Err(refuse(format!("{address:?} is not an address"))),
        };
        Ok(Self { shown: address.to_string().trim_end_matches('/').into(), place })
    }

    pub fn address(&self, path: &str) -> String {
        let (base, query) = self.shown.split_at(self.shown.find('?').unwrap_or(self.shown.len()));
        if path.is_empty() { self.shown.clone() } else { format!("{base}/{path}{query}") }
    }

    /// Why the files that seemed to be missing may be there all the same.
    pub fn denial(&self) -> Option<Diagnostic> {
        let RepositoryAddress::Web(web) = &self.place else { return None };
        let help = match (web.is_s3, &web.credentials) {
            (true, Some(_)) => "check that the key in AWS_ACCESS_KEY_ID may read the bucket".into(),
            (true, None) => format!("if the bucket is private, {SET_S3_CREDENTIALS}"),
            (false, _) => format!("if the bucket is private, use s3:// and {SET_S3_CREDENTIALS}"),
        };
        let message = format!("{} has answered every request with HTTP 403", self.shown);
        web.denies_all().then(|| Diagnostic::error(message).help(help))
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
                ("there are no credentials", SET_S3_CREDENTIALS)
            }
            RepositoryAddress::Web(web) => {
                return web.prepare().with_context(|| format!("cannot write to {}", self.shown));
            }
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
