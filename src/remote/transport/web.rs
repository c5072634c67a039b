//! A repository on a web server, or in an S3-compatible store.

use std::{
    fs::File,
    io::{Read, Seek},
    time::{Duration, SystemTime},
};

use anyhow::{Result, bail, ensure};
use ureq::{
    Body, SendBody,
    http::{Method, Request, Response, Uri},
};

use super::{Existing, percent_encode, sigv4::Credentials};
use crate::{config::RemoteSettings, model::ByteSize, sys::http};

const TIMEOUT: Duration = Duration::from_secs(30);
const RETRIES: u32 = 2;
/// The most that S3 takes in one request.
const MAX_UPLOAD: ByteSize = ByteSize::gib(5);

pub struct HttpTransport {
    client: http::HttpClient,
    /// Escaped, and without a final slash.
    base: String,
    pub is_s3: bool,
    pub credentials: Option<Credentials>,
}

impl HttpTransport {
    pub fn plain(url: &str) -> Self {
        let base = percent_encode(url.trim_end_matches('/'), ":/@[]%!$&'()*+,;=");
        Self {
            client: http::HttpClient::new(TIMEOUT, RETRIES),
            base,
            is_s3: false,
            credentials: None,
        }
    }

    /// `location` is `BUCKET/PREFIX`. Credentials come from the environment and from nowhere else.
    pub fn s3(location: &str, settings: &RemoteSettings) -> Self {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let region = (variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")))
            .or_else(|| settings.s3_region.clone())
            .unwrap_or_else(|| "us-east-1".into());
        let endpoint = (variable("AWS_ENDPOINT_URL_S3").or_else(|| variable("AWS_ENDPOINT_URL")))
            .or_else(|| settings.s3_endpoint.clone())
            .unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));
        let session_token = variable("AWS_SESSION_TOKEN");
        let credentials = (variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY")))
            .map(|(id, secret)| Credentials { id, secret, session_token, region });
        let url = format!("{}/{}", endpoint.trim_end_matches('/'), percent_encode(location, "/"));
        Self { is_s3: true, credentials, ..Self::plain(&url) }
    }

    /// Why no request could be made to it.
    pub fn fault(&self) -> Option<String> {
        let uri = self.base.parse::<Uri>().ok();
        let is_web = uri.is_some_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        (!is_web).then(|| format!("{} is not a web address", http::redact(&self.base)))
    }

    fn url(&self, method: &Method, path: &str) -> Result<String> {
        let url = format!("{}/{}", self.base, percent_encode(path, "/"));
        let Some(credentials) = &self.credentials else { return Ok(url) };
        let uri: Uri = url.parse()?;
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        let default_port = if uri.scheme_str() == Some("https") { ":443" } else { ":80" };
        let host = authority.strip_suffix(default_port).unwrap_or(authority);
        Ok(format!(
            "{url}?{}",
            credentials.query(method.as_str(), host, uri.path(), SystemTime::now())
        ))
    }

    /// Tries again where that may help. Any status is a response.
    fn send(
        &self,
        method: Method,
        path: &str,
        upload: Option<(&File, Existing)>,
    ) -> Result<Response<Body>> {
        let agent = self.client.agent();
        let mut failures = 0;
        loop {
            let mut request = Request::builder().method(&method).uri(self.url(&method, path)?);
            let mut body = SendBody::none();
            if let Some((mut file, _)) = upload {
                file.rewind()?;
                request = request.header("Content-Length", file.metadata()?.len());
                body = SendBody::from_owned_reader(file.try_clone()?);
            }
            if let Some((_, Existing::Keep)) = upload {
                request = request.header("If-None-Match", "*");
            }
            let request = agent.configure_request(request.body(body)?).http_status_as_error(false);
            let outcome = agent.run(request.build()).map_err(http::HttpError::from);
            let passing = match &outcome {
                // 409 is S3's answer to two conditional writes at once.
                Ok(response) => matches!(response.status().as_u16(), 408 | 409 | 429 | 500..),
                Err(error) => error.kind == http::HttpErrorKind::Passing,
            };
            if !passing || failures == RETRIES {
                return Ok(outcome?);
            }
            http::pause(failures);
            failures += 1;
        }
    }

    fn find(&self, method: Method, path: &str) -> Result<Option<Response<Body>>> {
        let response = self.send(method, path, None)?;
        match response.status().as_u16() {
            200 => Ok(Some(response)),
            404 | 410 => Ok(None),
            // A public bucket that cannot be listed says this of a missing file.
            403 if self.credentials.is_none() && is_from_s3(&response) => Ok(None),
            _ => bail!(describe(response)),
        }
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
        let url = self.url(&Method::GET, path)?;
        self.client.at_most(size + 1).download(&url, file, |done, _| progress(done))?;
        Ok(())
    }

    pub fn write(&self, path: &str, content: &File, existing: Existing) -> Result<()> {
        let size = ByteSize(content.metadata()?.len());
        ensure!(size <= MAX_UPLOAD, "it has {size}, and one upload to S3 holds {MAX_UPLOAD}");
        let response = self.send(Method::PUT, path, Some((content, existing)))?;
        match response.status().as_u16() {
            200..300 | 412 => Ok(()),
            _ => bail!(describe(response)),
        }
    }
}

fn is_from_s3(response: &Response<Body>) -> bool {
    let server = response.headers().get("Server");
    response.headers().contains_key("x-amz-request-id") || server.is_some_and(|it| it == "AmazonS3")
}

/// The status, with the code by which S3 names the cause.
fn describe(mut response: Response<Body>) -> String {
    let text =
        response.body_mut().with_config().limit(16 << 10).read_to_string().unwrap_or_default();
    let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    let code = code.map_or(String::new(), |(code, _)| format!(" ({})", code.escape_debug()));
    format!("the server answered HTTP {}{code}", response.status().as_u16())
}
