//! Reads `http`, `https` and `file` addresses, with curl's rules for proxies, logins and retries.
//!
//! Certificates are the platform's, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`. Bytes are never
//! decompressed.

mod client;
mod download;
mod error;
mod forward;
mod netrc;
mod proxy;

pub use client::{HttpClient, HttpRequest, parse};
pub use download::{file_path, file_url};
pub use error::HttpError;
