//! Where a file is in a Debian archive, found without apt.

use std::io::{BufRead, BufReader, Read, Seek};

use anyhow::{Context, Result, anyhow};

use super::names::split;
use crate::{
    model::{Address, Diagnostic, Version},
    sys::{http::HttpClient, retry::Retry},
};

pub const COMPONENTS: [&str; 3] = ["main", "contrib", "non-free"];
/// Far above Debian's largest index, which has 60 MB unpacked.
const MAX_INDEX_SIZE: u64 = 1 << 30;

/// What `debian = "SUITE/FILE"` names.
#[derive(Clone, Copy)]
pub struct DebianFile<'a> {
    pub suite: &'a str,
    pub name: &'a str,
    pub package: &'a str,
    /// The CPU whose index lists a `.deb`, and `None` for a source file.
    pub cpu: Option<&'a str>,
}

impl<'a> DebianFile<'a> {
    pub fn parse(address: &'a str) -> Result<Self> {
        let (suite, name) = split(address).context("it is not of the form SUITE/FILE")?;
        let (package, _) =
            name.split_once('_').context("a Debian file's name starts with PACKAGE_")?;
        let cpu = name.strip_suffix(".deb").and_then(|stem| stem.rsplit('_').next());
        // Every CPU's index lists the packages for all.
        Ok(Self { suite, name, package, cpu: cpu.map(|it| if it == "all" { "amd64" } else { it }) })
    }

    /// `SUITE/PACKAGE`, which stands for any file of that source package.
    pub fn of_package(address: &'a str) -> Result<Self> {
        let (suite, package) = split(address).context("it is not of the form SUITE/PACKAGE")?;
        Ok(Self { suite, name: "", package, cpu: None })
    }

    /// Of a source package's files, the newest archive that its makers published.
    pub fn upstream_archive(&self, paths: &[String]) -> Result<String> {
        let version_of = |name: &str| {
            let (stem, compression) = name.rsplit_once(".tar.")?;
            let version = stem.split_once('_')?.1;
            let is_aside = compression.contains('.')
                || version.contains(".orig-")
                || version.ends_with(".debian");
            version.trim_end_matches(".orig").parse::<Version>().ok().filter(|_| !is_aside)
        };
        let archives = paths
            .iter()
            .map(|path| file_name(path))
            .filter_map(|name| Some((version_of(name)?, name)));
        let (_, name) = archives.max().ok_or_else(|| {
            Diagnostic::error(format!("{} has no source package {}", self.suite, self.package))
                .help("give the name of the source package, which `apt-cache showsrc` prints for a binary one")
        })?;
        Ok(format!("{}/{name}", self.suite))
    }

    /// Where Debian's own layout has the file, if its source package has the same name. Asking there
    /// first saves reading an index of 10 MB.
    pub fn usual_addresses(&self, mirror: &Address) -> [Address; 3] {
        let Self { name, package, .. } = self;
        let initial = package.get(..if package.starts_with("lib") { 4 } else { 1 }).unwrap_or("l");
        COMPONENTS.map(|part| below(mirror, &format!("pool/{part}/{initial}/{package}/{name}")))
    }

    /// The file's address, as the suite's indexes give it. Their signature is not checked.
    pub fn look_up(&self, http: &HttpClient, mirror: &Address) -> Result<Address> {
        let is_it = |path: &String| file_name(path) == self.name;
        let paths = self.list(http, mirror, is_it)?;
        match paths.iter().find(|path| is_it(path)) {
            Some(path) => Ok(below(mirror, path)),
            None => Err(self.not_in_suite(paths.iter().map(|path| file_name(path)).collect())),
        }
    }

    /// The paths of the package's files, from one index after another until one of them `is_enough`.
    pub fn list(
        &self,
        http: &HttpClient,
        mirror: &Address,
        is_enough: impl Fn(&String) -> bool,
    ) -> Result<Vec<String>> {
        let index =
            self.cpu.map_or("source/Sources".into(), |cpu| format!("binary-{cpu}/Packages"));
        let (mut paths, mut failures) = (Vec::new(), Vec::new());
        for component in COMPONENTS {
            match open_index(http, mirror, &format!("dists/{}/{component}/{index}", self.suite)) {
                Ok(text) => paths.extend(self.paths_in(BufReader::new(text.take(MAX_INDEX_SIZE)))?),
                Err(error) => failures.push(error),
            }
            if paths.iter().any(&is_enough) {
                break;
            }
        }
        if failures.len() == COMPONENTS.len() { Err(failures.swap_remove(0)) } else { Ok(paths) }
    }

    /// The paths of this package's files in an index, from the top of the archive.
    pub fn paths_in(&self, index: impl BufRead) -> Result<Vec<String>> {
        let (mut paths, mut files, mut directory) = (Vec::new(), Vec::new(), String::new());
        let start = format!("{}_", self.package);
        for line in index.split(b'\n').chain([Ok(Vec::new())]) {
            let line = line.context("cannot read the suite's index")?;
            let line = String::from_utf8_lossy(&line);
            let last_word = line.rsplit(' ').next().unwrap_or_default();
            if line.is_empty() {
                paths.extend(files.drain(..).map(|file| format!("{directory}{file}")));
                directory.clear();
            } else if line.starts_with("Directory: ") {
                directory = format!("{last_word}/");
            } else if (line.starts_with("Filename: ")
                || self.cpu.is_none() && line.starts_with(' '))
                && file_name(last_word).starts_with(&start)
            {
                files.push(last_word.to_owned());
            }
        }
        Ok(paths)
    }

    /// The error for a suite that has `others` of this package, and not the file.
    pub fn not_in_suite(&self, mut others: Vec<&str>) -> anyhow::Error {
        if others.is_empty() {
            return anyhow!("the suite has no package {}", self.package);
        }
        others.sort();
        others.dedup();
        let help = format!(
            "Debian drops a file when its package moves on; the suite now has\n{}",
            others.join("\n")
        );
        Diagnostic::error("the suite does not hold this file").help(help).into()
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Mirrors on S3 read a plus as a space.
fn below(mirror: &Address, path: &str) -> Address {
    mirror.join(&path.replace('+', "%2B"))
}

fn open_index(http: &HttpClient, mirror: &Address, path: &str) -> Result<Box<dyn Read>> {
    let mut failure = anyhow!("there is no index");
    for ending in [".xz", ".gz", ""] {
        let (address, mut file) = (mirror.join(&format!("{path}{ending}")), tempfile::tempfile()?);
        let Err(error) = http.download(&address, &mut file, MAX_INDEX_SIZE, |_, _| ()) else {
            file.rewind()?;
            return Ok(match ending {
                ".xz" => Box::new(liblzma::read::XzDecoder::new_multi_decoder(file)),
                ".gz" => Box::new(flate2::read::MultiGzDecoder::new(file)),
                _ => Box::new(file),
            });
        };
        failure = anyhow!("cannot read {address}: {error}");
        if error.retry != Retry::Never {
            break;
        }
    }
    Err(failure)
}
