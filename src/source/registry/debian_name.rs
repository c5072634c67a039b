//! What the name of a file in Debian's archive says.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::model::Version;

/// What Debian adds to the version of an archive from which it removed files.
static REPACKED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[+~._-](dfsg|ds|repack|repacked|debian|cleaned)(\.?\d+)*\b|dfsg\d*")
        .expect("the pattern is valid")
});

/// `zlib_1.2.13.dfsg.orig.tar.bz2`, in its parts.
#[derive(Clone, Copy, Debug)]
pub struct DebianName<'a> {
    pub package: &'a str,
    /// Without Debian's revision.
    pub version: &'a str,
    revision: &'a str,
    /// Which of the package's files it is: `orig`, `orig-COMPONENT`, `debian`, `dsc` or `deb`.
    pub role: &'a str,
}

impl<'a> DebianName<'a> {
    /// `None` for a signature, and for what is no file of a package.
    pub fn parse(name: &'a str) -> Option<Self> {
        let (package, rest) = name.split_once('_')?;
        let revised = |text: &'a str, role| {
            let (version, revision) = text.rsplit_once('-').unwrap_or((text, ""));
            Some(Self { package, version, revision, role })
        };
        if let Some(stem) = rest.strip_suffix(".deb") {
            return revised(stem.rsplit_once('_')?.0, "deb");
        } else if let Some(stem) = rest.strip_suffix(".dsc") {
            return revised(stem, "dsc");
        } else if let Some(stem) = rest.strip_suffix(".diff.gz") {
            return revised(stem, "debian");
        }
        let (stem, _) = rest.rsplit_once(".tar.").filter(|(_, ending)| !ending.contains('.'))?;
        if let Some(stem) = stem.strip_suffix(".debian") {
            return revised(stem, "debian");
        }
        // The one archive of a package that Debian itself wrote has no `.orig`.
        let (version, role) =
            stem.rfind(".orig").map_or((stem, "orig"), |at| (&stem[..at], &stem[at + 1..]));
        Some(Self { package, version, revision: "", role })
    }

    /// The version as its makers call it: `1.3.1` of `1.3.dfsg+really1.3.1`.
    pub fn upstream_version(&self) -> String {
        let real = self.version.rsplit("really").next().unwrap_or(self.version);
        REPACKED.replace_all(real.trim_start_matches(['.', '-', '+']), "").into()
    }

    /// Orders the files of one role, the newest last.
    pub fn age(&self) -> [Option<Version>; 3] {
        [&self.upstream_version(), self.version, self.revision].map(|text| text.parse().ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names_give_their_upstream_version_and_role() {
        for (name, version, role) in [
            ("zlib_1.2.13.dfsg.orig.tar.bz2", "1.2.13", "orig"),
            ("zlib_1.3.dfsg+really1.3.1.orig.tar.gz", "1.3.1", "orig"),
            ("fmtlib_10.1.1+ds1.orig.tar.gz", "10.1.1", "orig"),
            ("ucx_1.23.0~rc1+ds.orig.tar.xz", "1.23.0~rc1", "orig"),
            ("a_2.0-3+dfsg.1.orig-docs.tar.xz", "2.0-3", "orig-docs"),
            ("pytorch_2.6.0+dfsg-7.debian.tar.xz", "2.6.0", "debian"),
            ("libsafeint-dev_3.0.28a+dfsg-4_all.deb", "3.0.28a", "deb"),
            ("dpkg_1.22.21.tar.xz", "1.22.21", "orig"),
        ] {
            let parsed = DebianName::parse(name).unwrap();
            assert_eq!((&*parsed.upstream_version(), parsed.role), (version, role));
        }
        assert!(DebianName::parse("make_4.4.orig.tar.gz.asc").is_none());
    }
}
