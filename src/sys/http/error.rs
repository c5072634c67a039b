//! Why a request failed, and whether to repeat it.

use std::{
    fmt, io,
    time::{Duration, SystemTime},
};

use ureq::{Body, http::Response};

use crate::{model::secrets, sys::retry::Retry};

/// The longest `Retry-After` that is waited for. Past it, the next mirror is the better hope.
const MAX_WAIT: Duration = Duration::from_secs(300);

/// Its message leaves out the address, which the caller knows.
#[derive(Debug)]
pub struct HttpError {
    pub retry: Retry,
    /// The server's status, if it answered.
    pub status: Option<u16>,
    /// The name that an S3 store gave to the cause, such as `AccessDenied`.
    pub code: Option<String>,
    message: String,
}

impl HttpError {
    pub(super) fn new(retry: Retry, message: impl ToString) -> Self {
        Self { retry, status: None, code: None, message: secrets::hide(&message.to_string()) }
    }

    pub fn lasting(message: impl ToString) -> Self {
        Self::new(Retry::Never, message)
    }

    /// The error that an unwanted response stands for.
    pub fn of_response(mut response: Response<Body>) -> Self {
        let status = response.status().as_u16();
        let text = response.body_mut().with_config().limit(16 << 10).read_to_string();
        let code = text.ok().and_then(|text| {
            Some(text.split_once("<Code>")?.1.split_once("</Code>")?.0.escape_debug().to_string())
        });
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        let mut message = format!("the server answered HTTP {status}");
        message.extend(code.as_ref().map(|code| format!(" ({code})")));
        let is_busy = matches!(status, 408 | 429 | 500..);
        let retry = match header("Retry-After").and_then(parse_retry_after) {
            _ if !is_busy => Retry::Never,
            Some(wait) if wait > MAX_WAIT => {
                message += &format!(", and asks to wait for {} seconds", wait.as_secs());
                Retry::Never
            }
            Some(wait) if !wait.is_zero() => Retry::After(wait),
            _ => Retry::Soon,
        };
        match (status, header("x-amz-bucket-region")) {
            (301 | 400, Some(region)) => {
                message += &format!("; the bucket is in {region}, so set AWS_REGION={region}")
            }
            (401, _) => {
                message += "; put a login for this host in ~/.netrc, or check the one given"
            }
            (407, _) => message += "; the proxy wants a user and password in its address",
            _ => {}
        }
        Self { status: Some(status), code, ..Self::new(retry, message) }
    }

    /// As an attempt of [`crate::sys::retry::retry`] fails.
    pub fn for_retry(self) -> (Self, Retry) {
        let retry = self.retry;
        (self, retry)
    }
}

/// Seconds, or a date.
fn parse_retry_after(value: &str) -> Option<Duration> {
    let date = || httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok();
    value.trim().parse().ok().map(Duration::from_secs).or_else(date)
}

impl From<ureq::Error> for HttpError {
    fn from(error: ureq::Error) -> Self {
        use ureq::Error as E;
        match error {
            // rustls reports a certificate that it rejects this way.
            E::Io(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                Self::lasting(format!("{cause} (SSL_CERT_FILE names a site's own certificates)"))
            }
            E::Io(cause) => Self::new(Retry::Soon, cause),
            E::Timeout(_) | E::ConnectionFailed | E::BodyStalled | E::Protocol(_) => {
                Self::new(Retry::Soon, error)
            }
            _ => Self::lasting(error),
        }
    }
}

impl fmt::Display for HttpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for HttpError {}
