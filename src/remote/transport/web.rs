//! A repository on a web server, or in an S3-compatible store.

use std::{
    fs::File,
    io::Read,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use anyhow::{Result, ensure};
use percent_encoding::{AsciiSet, utf8_percent_encode};
use ureq::{
    Body,
    http::{Method, Response},
};

use super::{
    aws::{Profile, variable},
    existing::Existing,
    sigv4::{Credentials, RESERVED},
};
use crate::{
    config::RemoteSettings,
    model::{Address, ByteSize},
    sys::{
        http::{self, HttpClient, HttpError, HttpRequest},
        retry::{Retry, retry},
    },
};

const TIMEOUT: Duration = Duration::from_secs(30);
const RETRIES: u32 = 2;
/// The most that S3 takes in one request.
const MAX_UPLOAD: ByteSize = ByteSize::gib(5);
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'/');
/// An empty file that publishers leave in a bucket. To one who may not list a bucket, S3 answers 403
/// for a missing file just as for a forbidden one, and only a file that is there tells them apart.
const PROBE: &str = "readable";
/// A file that no repository has.
const ABSENT: &str = "never-written";

pub struct HttpTransport {
    client: HttpClient,
    base: Address,
    pub is_s3: bool,
    pub credentials: Option<Credentials>,
    was_denied: AtomicBool,
    has_read: AtomicBool,
    probed: OnceLock<()>,
    /// Whether the store answers 404 for a missing file, so that its 403 is a denial and nothing else.
    admits_absence: OnceLock<bool>,
    /// `BUCKET/PREFIX`, if the endpoint is Amazon's, which depends on the region.
    at_amazon: Option<String>,
    /// What the store has named in the place of the region that was given.
    bucket_region: OnceLock<String>,
}

impl HttpTransport {
    pub fn plain(base: Address) -> Result<Self> {
        http::parse(&base)?;
        Ok(Self {
            client: HttpClient::new(TIMEOUT, RETRIES),
            base,
            is_s3: false,
            credentials: None,
            was_denied: false.into(),
            has_read: false.into(),
            probed: OnceLock::new(),
            admits_absence: OnceLock::new(),
            at_amazon: None,
            bucket_region: OnceLock::new(),
        })
    }

    /// `location` is `BUCKET/PREFIX`.
    pub fn s3(location: &str, settings: &RemoteSettings) -> Result<Self> {
        let profile = Profile::load();
        let region = (variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")))
            .or_else(|| settings.s3_region.clone())
            .or_else(|| profile.get("region"))
            .unwrap_or_else(|| "us-east-1".into());
        let endpoint = (variable("AWS_ENDPOINT_URL_S3").or_else(|| variable("AWS_ENDPOINT_URL")))
            .map(Address::from)
            .or_else(|| settings.s3_endpoint.clone())
            .or_else(|| profile.get("endpoint_url").map(Address::from));
        let at_amazon = endpoint.is_none().then(|| escape(location));
        let plain =
            Self::plain(endpoint.unwrap_or_else(|| amazon(&region)).join(&escape(location)))?;
        let (credentials, client) = (profile.credentials(&region), plain.client.without_netrc());
        Ok(Self { is_s3: true, credentials, client, at_amazon, ..plain })
    }

    fn address(&self, method: &Method, path: &str) -> Result<Address, HttpError> {
        let region = self.bucket_region.get();
        let address = match region.zip(self.at_amazon.as_ref()) {
            Some((region, location)) => amazon(region).join(location).join(&escape(path)),
            None => self.base.join(&escape(path)),
        };
        let Some(mut credentials) = self.credentials.clone() else { return Ok(address) };
        credentials.region = region.cloned().unwrap_or(credentials.region);
        let (uri, _) = http::parse(&address)?;
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        let default_port = if uri.scheme_str() == Some("https") { ":443" } else { ":80" };
        let host = authority.strip_suffix(default_port).unwrap_or(authority);
        let query = credentials.query(method.as_str(), host, uri.path(), SystemTime::now());
        Ok(format!("{uri}?{query}").into())
    }

    /// A bucket in another region answers with that region's name, and is then asked there.
    fn send(
        &self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
        upload: Option<&File>,
    ) -> Result<Response<Body>, HttpError> {
        let may_move = self.is_s3 && self.bucket_region.get().is_none();
        let response = self.send_here(method.clone(), path, headers, upload)?;
        let named = response.headers().get("x-amz-bucket-region").and_then(|it| it.to_str().ok());
        // It becomes part of a host's name.
        let is_plain = |it: &&str| it.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        match (response.status().as_u16(), named.filter(is_plain)) {
            (301 | 400, Some(region)) if may_move => {
                self.bucket_region.get_or_init(|| region.into());
                self.send_here(method, path, headers, upload)
            }
            _ => Ok(response),
        }
    }

    /// Tries again where that may help. Any other status is a response.
    fn send_here(
        &self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
        upload: Option<&File>,
    ) -> Result<Response<Body>, HttpError> {
        let address = &self.address(&method, path)?;
        let request = HttpRequest { method, address, headers, upload };
        retry(RETRIES, || {
            let response = self.client.send(&request).map_err(HttpError::for_retry)?;
            match response.status().as_u16() {
                // S3's answer to two conditional writes at once.
                409 => Err((HttpError::of_response(response), Retry::Soon)),
                408 | 429 | 500.. => Err(HttpError::of_response(response).for_retry()),
                _ => Ok(response),
            }
        })
    }

    fn find(&self, method: Method, path: &str) -> Result<Option<Response<Body>>> {
        let response = self.send(method, path, &[], None)?;
        let is_s3 = self.is_s3 || is_from_s3(&response);
        if response.status() == 200 {
            self.has_read.store(true, Ordering::Relaxed);
            return Ok(Some(response));
        }
        let error = HttpError::of_response(response);
        match (error.status, error.code.as_deref()) {
            (_, Some("NoSuchBucket")) => return Err(error.into()),
            (Some(404 | 410), _) => {}
            (Some(403), None | Some("AccessDenied")) if is_s3 && !self.admits_absence() => {
                self.was_denied.store(true, Ordering::Relaxed)
            }
            _ => return Err(error.into()),
        }
        Ok(None)
    }

    fn admits_absence(&self) -> bool {
        // Only a second denial makes the first one doubtful.
        let ask = || !self.send(Method::HEAD, ABSENT, &[], None).is_ok_and(|it| it.status() == 403);
        *self.admits_absence.get_or_init(ask)
    }

    /// Whether files were taken for missing because the store forbade them, and it has given none.
    pub fn denies_all(&self) -> bool {
        let is_in_doubt =
            || self.was_denied.load(Ordering::Relaxed) && !self.has_read.load(Ordering::Relaxed);
        if is_in_doubt() {
            self.probed.get_or_init(|| _ = self.find(Method::HEAD, PROBE));
        }
        is_in_doubt()
    }

    pub fn prepare(&self) -> Result<()> {
        self.write(PROBE, &tempfile::tempfile()?, Existing::Keep)
    }

    pub fn open(&self, path: &str) -> Result<Option<impl Read + use<>>> {
        Ok(self.find(Method::GET, path)?.map(|response| response.into_body().into_reader()))
    }

    pub fn size(&self, path: &str) -> Result<Option<u64>> {
        let length = |found: Response<Body>| {
            found.headers().get("Content-Length")?.to_str().ok()?.parse().ok()
        };
        Ok(self.find(Method::HEAD, path)?.and_then(length))
    }

    /// Completes `file`, and stops once it holds more than `size` bytes.
    pub fn download(
        &self,
        path: &str,
        file: &mut File,
        size: u64,
        mut progress: impl FnMut(u64),
    ) -> Result<()> {
        let address = self.address(&Method::GET, path)?;
        Ok(self.client.download(&address, file, size + 1, |done, _| progress(done))?)
    }

    pub fn write(&self, path: &str, content: &File, existing: Existing) -> Result<()> {
        let size = ByteSize(content.metadata()?.len());
        ensure!(size <= MAX_UPLOAD, "it has {size}, and one upload to S3 holds {MAX_UPLOAD}");
        let headers = match existing {
            Existing::Keep => &[("If-None-Match", "*")][..],
            Existing::Replace => &[],
        };
        let response = self.send(Method::PUT, path, headers, Some(content))?;
        match response.status().as_u16() {
            200..300 | 412 => Ok(()),
            _ => Err(HttpError::of_response(response).into()),
        }
    }
}

fn amazon(region: &str) -> Address {
    format!("https://s3.{region}.amazonaws.com").into()
}

fn escape(path: &str) -> String {
    utf8_percent_encode(path, RESERVED_IN_PATH).to_string()
}

fn is_from_s3(response: &Response<Body>) -> bool {
    let server = response.headers().get("Server");
    response.headers().contains_key("x-amz-request-id") || server.is_some_and(|it| it == "AmazonS3")
}
