//! What the address given to `new` names.

use std::path::Path;

use crate::{
    model::{Address, ContentDigest, Diagnostic, Download, Refused, Version},
    source::DebianName,
};

pub enum NewSource {
    /// `key` is that of `[[source]]`: `url`, `conda`, `pypi` or `debian`.
    File {
        key: &'static str,
        address: String,
    },
    Git(String),
}

impl NewSource {
    pub fn parse(text: &str) -> Result<Self, Refused> {
        let file = |key, address: &str| Ok(Self::File { key, address: address.into() });
        for key in ["conda", "pypi", "debian"] {
            if let Some(address) = text.strip_prefix(key).and_then(|rest| rest.strip_prefix(':')) {
                return file(key, address);
            }
        }
        if let Some(url) = text.strip_prefix("git+") {
            return Ok(Self::Git(url.into()));
        }
        if text.trim_end_matches('/').ends_with(".git") && text.contains(':') {
            return Ok(Self::Git(text.into()));
        }
        if ["https://", "http://", "file://"].iter().any(|scheme| text.starts_with(scheme)) {
            return file("url", text);
        }
        match Path::new(text).canonicalize() {
            Ok(path) if path.is_file() => {
                file("url", &format!("file://{}", path.display().to_string().replace('%', "%25")))
            }
            Ok(path) if path.is_dir() => Err(Diagnostic::error(format!("{text:?} is a directory"))
                .help("write its spec by hand, with a [[source]] whose `path` leads there from the spec")
                .refuse()),
            _ => Err(Diagnostic::error(format!("{:?} is not an address or a file", Address::from(text)))
                .help("give an https:// address, git+URL, conda:SUBDIR/FILE, pypi:FILE or debian:SUITE/PACKAGE")
                .refuse()),
        }
    }
}

/// The download that one key names. Its checksum is not known yet.
pub fn download(key: &str, address: &str) -> Download {
    let under = |wanted| (key == wanted).then(|| address.to_owned());
    Download {
        sha256: ContentDigest([0; 32]),
        urls: under("url").into_iter().map(Address::from).collect(),
        conda: under("conda"),
        pypi: under("pypi"),
        debian: under("debian"),
    }
}

/// The version in a file's name, or else in the nearest directory that has one.
pub fn guess_version(address: &str) -> Option<Version> {
    let path = address
        .split_once("://")
        .map_or(address, |(_, rest)| rest.split_once('/').map_or("", |it| it.1));
    let path = path.split(['?', '#']).next()?;
    let of_debian = path.rsplit('/').next().filter(|name| name.contains(".orig."));
    let of_debian = of_debian.and_then(DebianName::parse).map(|name| name.upstream_version());
    let path = of_debian.as_deref().unwrap_or(path);
    let pattern = r"(?:^|[-_.vV])(\d+-\d\d-\d\d\b|\d+(?:\.\d+)+(?:[-~.]?(?i:rc|alpha|beta|pre|dev)\d*\b|[ab]\d+\b|[a-z]\b)?|\d+(?:_\d+)+|\d+(?:[a-z]\b)?)";
    let pattern = regex_lite::Regex::new(pattern).expect("the pattern is valid");
    path.rsplit('/').take(3).find_map(|part| {
        let found: Vec<_> = pattern.captures_iter(part).filter_map(|it| it.get(1)).collect();
        // `x86_64` and `linux-64` are no versions, and a bare number is the last resort.
        let mut found = found.iter().map(|it| it.as_str()).filter(|&it| it != "64");
        let best =
            found.clone().find(|it| it.contains(['.', '-', '_'])).or_else(|| found.next())?;
        best.replace('_', ".").parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_found_in_real_names() {
        for (address, version) in [
            ("https://example.org/NVIDIA/gdrcopy/archive/v2.4.1.tar.gz", Some("2.4.1")),
            ("https://example.org/geant4-v11.1.2.tar.gz", Some("11.1.2")),
            ("https://example.org/re2/archive/2024-07-02.tar.gz", Some("2024-07-02")),
            ("https://example.org/boost_1_82_0.tar.bz2", Some("1.82.0")),
            (
                "https://example.org/cudnn-linux-x86_64-8.9.7.29_cuda12-archive.tar.xz",
                Some("8.9.7.29"),
            ),
            ("https://example.org/3.0.1/source.zip?x=1.2", Some("3.0.1")),
            ("https://example.org/llvm-18.1.0-rc2.tar.xz", Some("18.1.0-rc2")),
            ("https://example.org/openssl-1.1.1w.tar.gz", Some("1.1.1w")),
            ("https://example.org/jpegsrc.v9e.tar.gz", Some("9e")),
            ("https://example.org/V01-02-03.tar.gz", Some("01-02-03")),
            ("trixie/re2_20240702.orig.tar.gz", Some("20240702")),
            ("sid/sdl-1.2_2.0~rc1+ds.orig.tar.gz", Some("2.0~rc1")),
            ("trixie/zlib_1.3.dfsg+really1.3.1.orig.tar.gz", Some("1.3.1")),
            ("torch-2.6.0a0.tar.gz", Some("2.6.0a0")),
            ("linux-64/gcc_impl_linux-64-12.3.0-h58ffeeb_13.conda", Some("12.3.0")),
            ("http://127.0.0.1:8000/latest.tar.bz2", None),
        ] {
            assert_eq!(
                guess_version(address).map(|it| it.to_string()).as_deref(),
                version,
                "{address}"
            );
        }
    }
}
