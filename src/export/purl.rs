//! Package URLs for the files that come from a registry, by which scanners know them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::Download;

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b':');

pub struct RegistryPackage {
    pub name: String,
    pub version: String,
    pub purl: String,
}

/// `qualifiers` are in the order of their names.
pub fn purl(kind: &str, name: &str, version: &str, qualifiers: &[(&str, &str)]) -> String {
    let escape = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
    let mut purl = format!("pkg:{kind}/{}@{}", escape(name), escape(version));
    for (at, (key, value)) in qualifiers.iter().enumerate() {
        purl += &format!("{}{key}={}", if at == 0 { '?' } else { '&' }, escape(value));
    }
    purl
}

impl RegistryPackage {
    /// One for each registry that the source names, unless the file's name has no version in it.
    pub fn all_of(download: &Download) -> impl Iterator<Item = Self> {
        let Download { conda, pypi, debian, .. } = download;
        let found = [
            conda.as_deref().and_then(Self::conda),
            pypi.as_deref().and_then(Self::pypi),
            debian.as_deref().and_then(Self::debian),
        ];
        found.into_iter().flatten()
    }

    fn new(kind: &str, name: &str, version: &str, qualifiers: &[(&str, &str)]) -> Self {
        let purl = purl(kind, name, version, qualifiers);
        Self { name: name.into(), version: version.into(), purl }
    }

    /// `SUBDIR/NAME-VERSION-BUILD.conda`
    fn conda(address: &str) -> Option<Self> {
        let (subdir, file) = address.split_once('/')?;
        let split = |kind| Some((file.strip_suffix(kind)?.strip_suffix('.')?, kind));
        let (stem, kind) = ["conda", "tar.bz2"].into_iter().find_map(split)?;
        let (rest, build) = stem.rsplit_once('-')?;
        let (name, version) = rest.rsplit_once('-')?;
        let qualifiers =
            [("build", build), ("channel", "conda-forge"), ("subdir", subdir), ("type", kind)];
        Some(Self::new("conda", name, version, &qualifiers))
    }

    /// `NAME-VERSION-TAGS.whl`, or `NAME-VERSION.tar.gz` where the name may have hyphens.
    fn pypi(file: &str) -> Option<Self> {
        let (name, version) = match file.strip_suffix(".whl") {
            Some(stem) => stem.split('-').next().zip(stem.split('-').nth(1))?,
            None => {
                let endings = [".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip"];
                endings.iter().find_map(|it| file.strip_suffix(it))?.rsplit_once('-')?
            }
        };
        let name = name.to_ascii_lowercase().replace('_', "-");
        Some(Self::new("pypi", &name, version, &[("file_name", file)]))
    }

    /// `SUITE/NAME_VERSION_ARCH.deb`, or `SUITE/NAME_VERSION` and a source file's ending.
    fn debian(address: &str) -> Option<Self> {
        let (suite, file) = address.split_once('/')?;
        let (name, rest) = file.split_once('_')?;
        let (version, arch) = match rest.strip_suffix(".deb") {
            Some(stem) => stem.rsplit_once('_')?,
            None => {
                let endings = [".orig.tar.", ".orig-", ".debian.tar.", ".diff.", ".tar."];
                (endings.iter().find_map(|it| rest.split_once(it))?.0, "source")
            }
        };
        Some(Self::new("deb/debian", name, version, &[("arch", arch), ("distro", suite)]))
    }
}
