//! One request, with the proxy and the login of each address that it is redirected to.

use std::{
    fs::File,
    io::Seek,
    sync::{LazyLock, OnceLock},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use ureq::{
    Agent, Body, Proxy, ProxyProtocol, SendBody,
    config::Config,
    http::{Method, Request, Response, Uri},
    tls::{RootCerts, TlsConfig},
};

use super::{error::HttpError, forward, netrc::Netrc, proxy};
use crate::model::{Address, Login};

const MAX_REDIRECTS: usize = 20;
/// What a browser escapes in a pasted address, besides accents.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

pub struct HttpClient {
    pub(super) retries: u32,
    timeout: Duration,
    netrc: LazyLock<Netrc>,
    direct: OnceLock<Agent>,
    /// For `http` and for `https`.
    proxied: [OnceLock<Result<Option<ProxyAgent>, String>>; 2],
}

struct ProxyAgent {
    agent: Agent,
    variable: &'static str,
    /// The proxy, if it is asked for whole addresses and not for a tunnel.
    forwarder: Option<Proxy>,
}

pub struct HttpRequest<'a> {
    pub method: Method,
    pub address: &'a Address,
    pub headers: &'a [(&'a str, &'a str)],
    pub upload: Option<&'a File>,
}

impl HttpClient {
    /// `timeout` bounds each silence of a server, not a whole transfer.
    pub fn new(timeout: Duration, retries: u32) -> Self {
        let netrc = LazyLock::new(Netrc::load as fn() -> Netrc);
        Self { retries, timeout, netrc, direct: OnceLock::new(), proxied: Default::default() }
    }

    /// For addresses that carry a signature, beside which a server accepts no login.
    pub fn without_netrc(self) -> Self {
        Self { netrc: LazyLock::new(Netrc::default), ..self }
    }

    /// One attempt. Any status is a response. Redirects are followed, except for an upload.
    pub fn send(&self, request: &HttpRequest<'_>) -> Result<Response<Body>, HttpError> {
        let (first, first_login) = parse(request.address)?;
        let (mut uri, mut login) = (first.clone(), first_login.clone());
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_to(&uri, login, request)?;
            let is_redirect = response.status().is_redirection() && request.upload.is_none();
            let Some(location) = response.headers().get("Location").filter(|_| is_redirect) else {
                return Ok(response);
            };
            let location = percent_encode(location.as_bytes(), UNSAFE).to_string();
            (uri, login) = parse(&resolve(&uri, &location).into())?;
            // A password goes only to the server that it was written for.
            let is_first = (uri.scheme(), uri.authority()) == (first.scheme(), first.authority());
            login = login.or(first_login.clone().filter(|_| is_first));
        }
        Err(HttpError::lasting(format!("the server redirected more than {MAX_REDIRECTS} times")))
    }

    fn send_to(
        &self,
        uri: &Uri,
        login: Option<Login>,
        request: &HttpRequest<'_>,
    ) -> Result<Response<Body>, HttpError> {
        let mut head = Request::builder().method(&request.method).uri(uri);
        for (name, value) in request.headers {
            head = head.header(*name, *value);
        }
        if let Some(login) = self.netrc.complete(uri.host().unwrap_or_default(), login) {
            let password = login.password.unwrap_or_default();
            head = head.header("Authorization", basic(&login.user, &password));
        }
        let proxy = self.proxy_for(uri)?;
        if let Some(to) = proxy.and_then(|proxy| proxy.forwarder.as_ref()) {
            let scheme = if to.protocol() == ProxyProtocol::Https { "https" } else { "http" };
            let host = uri.authority().map_or("", |authority| authority.as_str());
            head = head.uri(format!("{scheme}://{}:{}/{uri}", to.host(), to.port()));
            head = head.header("Host", host.strip_suffix(":80").unwrap_or(host));
            if let Some((user, password)) = to.username().zip(to.password()) {
                head = head.header("Proxy-Authorization", basic(user.as_ref(), password.as_ref()));
            }
        }
        let mut body = SendBody::none();
        if let Some(mut file) = request.upload {
            file.rewind().map_err(HttpError::lasting)?;
            head =
                head.header("Content-Length", file.metadata().map_err(HttpError::lasting)?.len());
            body = SendBody::from_owned_reader(file.try_clone().map_err(HttpError::lasting)?);
        }
        let direct = || self.direct.get_or_init(|| self.config(None).new_agent());
        let agent = proxy.map_or_else(direct, |proxy| &proxy.agent);
        agent.run(head.body(body).map_err(HttpError::lasting)?).map_err(|error| {
            let error = HttpError::from(error);
            let Some(ProxyAgent { variable, .. }) = proxy else { return error };
            HttpError::new(error.retry, format!("{error}, through the proxy in {variable}"))
        })
    }

    fn proxy_for(&self, uri: &Uri) -> Result<Option<&ProxyAgent>, HttpError> {
        if proxy::is_bypassed(uri.host().unwrap_or_default()) {
            return Ok(None);
        }
        let is_https = uri.scheme_str() == Some("https");
        let with_agent = |(variable, proxy): (_, Proxy)| match proxy.protocol() {
            ProxyProtocol::Http | ProxyProtocol::Https if !is_https => {
                let agent = forward::agent(self.config(None));
                ProxyAgent { agent, variable, forwarder: Some(proxy) }
            }
            _ => {
                let agent = self.config(Some(proxy)).new_agent();
                ProxyAgent { agent, variable, forwarder: None }
            }
        };
        let found = self.proxied[usize::from(is_https)]
            .get_or_init(|| Ok(proxy::from_environment(is_https)?.map(with_agent)));
        found.as_ref().map(Option::as_ref).map_err(HttpError::lasting)
    }

    fn config(&self, proxy: Option<Proxy>) -> Config {
        Agent::config_builder()
            .user_agent(concat!("gpudist/", env!("CARGO_PKG_VERSION")))
            .accept_encoding("identity")
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .proxy(proxy)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(self.timeout))
            .timeout_per_read(Some(self.timeout))
            .timeout_per_write(Some(self.timeout))
            .build()
    }
}

/// Where a request for `address` goes, and the login that the address has.
pub fn parse(address: &Address) -> Result<(Uri, Option<Login>), HttpError> {
    let (bare, login) = address.split_login();
    let uri = percent_encode(bare.expose().as_bytes(), UNSAFE).to_string().parse::<Uri>().ok();
    let uri = uri.filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    Ok((uri.ok_or_else(|| HttpError::lasting(format!("{address} is not a web address")))?, login))
}

fn basic(user: &[u8], password: &[u8]) -> String {
    format!("Basic {}", BASE64_STANDARD.encode([user, password].join(&b':')))
}

/// The address that `location` names, as seen from `base`.
fn resolve(base: &Uri, location: &str) -> String {
    let scheme = base.scheme_str().unwrap_or_default();
    let (path, query) = location.split_at(location.find(['?', '#']).unwrap_or(location.len()));
    if path.split('/').next().is_some_and(|first| first.contains(':')) {
        return location.into();
    }
    if location.starts_with("//") {
        return format!("{scheme}:{location}");
    }
    let mut segments: Vec<_> = base.path().split('/').collect();
    if !path.is_empty() {
        segments.truncate(if path.starts_with('/') { 1 } else { segments.len() - 1 });
        for segment in path.strip_prefix('/').unwrap_or(path).split('/') {
            match segment {
                "." => {}
                ".." => segments.truncate((segments.len() - 1).max(1)),
                _ => segments.push(segment),
            }
        }
    }
    let authority = base.authority().map_or("", |authority| authority.as_str());
    format!("{scheme}://{authority}{}{query}", segments.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_starts_from_the_address_that_gave_it() {
        for (location, whole) in [
            ("http://other/x", "http://other/x"),
            ("//other/x", "https://other/x"),
            ("/x?to=http://y", "https://h:1/x?to=http://y"),
            ("./x", "https://h:1/a/x"),
            ("../../x/", "https://h:1/x/"),
            ("?r", "https://h:1/a/b?r"),
        ] {
            assert_eq!(resolve(&Uri::from_static("https://h:1/a/b?q"), location), whole);
        }
    }
}
