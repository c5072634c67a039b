//! Which proxy serves an address, by curl's rules.

use std::net::IpAddr;

use ureq::{Proxy, ProxyProtocol, http::Uri};

use crate::model::Address;

/// The first of these variables that is set and not empty, with its name.
fn variable(names: &[&'static str]) -> Option<(&'static str, String)> {
    names
        .iter()
        .find_map(|&name| Some((name, std::env::var(name).ok().filter(|it| !it.is_empty())?)))
}

/// The proxy for `https` addresses or for `http` ones, with the variable that names it.
pub fn from_environment(is_https: bool) -> Result<Option<(&'static str, Proxy)>, String> {
    // curl leaves out `HTTP_PROXY`, because a web server lets its clients set it for CGI programs.
    let names = match is_https {
        true => ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"],
        false => ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"],
    };
    let Some((name, value)) = variable(&names) else { return Ok(None) };
    let address =
        Address::from(if value.contains("://") { value } else { format!("http://{value}") });
    let proxy = parse(&address)
        .ok_or_else(|| format!("{name}={address} is not of the form [SCHEME://]HOST[:PORT]"))?;
    Ok(Some((name, proxy)))
}

fn parse(address: &Address) -> Option<Proxy> {
    let (address, login) = address.split_login();
    let uri: Uri = address.expose().trim().parse().ok()?;
    let protocol = ProxyProtocol::try_from(uri.scheme_str()?).ok()?;
    let port = match uri.authority()?.as_str().strip_prefix(uri.host()?)?.strip_prefix(':') {
        Some(port) => port.parse().ok()?,
        None if protocol == ProxyProtocol::Https => 443,
        None => 1080,
    };
    let mut proxy = Proxy::builder(protocol).host(uri.host()?).port(port);
    if let Some(login) = login {
        proxy = proxy.username(&String::from_utf8_lossy(&login.user));
        proxy = proxy.password(&String::from_utf8_lossy(&login.password.unwrap_or_default()));
    }
    proxy.build().ok()
}

/// Whether `no_proxy` names `host`, a domain above it, or a range of addresses that holds it.
pub fn is_bypassed(host: &str) -> bool {
    let Some((_, list)) = variable(&["no_proxy", "NO_PROXY"]) else { return false };
    let host = host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
    let matches = |entry: &str| match host.parse() {
        Ok(address) => is_in_range(address, entry).unwrap_or(false),
        Err(_) => host
            .strip_suffix(&entry.trim_matches('.').to_ascii_lowercase())
            .is_some_and(|below| below.is_empty() || below.ends_with('.')),
    };
    list == "*" || list.split([',', ' ', '\t']).any(matches)
}

/// `range` is `ADDRESS` or `ADDRESS/BITS`.
fn is_in_range(address: IpAddr, range: &str) -> Option<bool> {
    let (network, bits) = range.split_once('/').map_or((range, None), |(a, b)| (a, Some(b)));
    let (difference, width) = match (address, network.parse().ok()?) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (u128::from(a.to_bits() ^ b.to_bits()), 32),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits(), 128),
        _ => return None,
    };
    let free = u32::checked_sub(width, bits.map_or(Some(width), |bits| bits.parse().ok())?)?;
    Some(difference.checked_shr(free).unwrap_or(0) == 0)
}
