//! Where a file is in a Debian archive, found without apt.

use std::io::{BufRead, BufReader, Read, Seek};

use anyhow::{Context, Result, anyhow};

use super::names::split;
use crate::{
    model::{Address, Diagnostic},
    sys::{http::HttpClient, retry::Retry},
};

pub const COMPONENTS: [&str; 3] = ["main", "contrib", "non-free"];
/// Far above Debian's largest index, which has 60 MB unpacked.
const MAX_INDEX_SIZE: u64 = 1 << 30;

/// What `debian = "SUITE/FILE"` names.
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

    /// Where Debian's own layout has the file, if its source package has the same name. Asking there
    /// first saves reading an index of 10 MB.
    pub fn usual_addresses(&self, mirror: &Address) -> [Address; 3] {
        let Self { name, package, .. } = self;
        let initial = package.get(..if package.starts_with("lib") { 4 } else { 1 }).unwrap_or("l");
        COMPONENTS.map(|part| below(mirror, &format!("pool/{part}/{initial}/{package}/{name}")))
    }

    /// The file's address, as the suite's indexes give it. Their signature is not checked.
    pub fn look_up(&self, http: &HttpClient, mirror: &Address) -> Result<Address> {
        let index =
            self.cpu.map_or("source/Sources".into(), |cpu| format!("binary-{cpu}/Packages"));
        let (mut paths, mut failures) = (Vec::new(), Vec::new());
        for component in COMPONENTS {
            match open_index(http, mirror, &format!("dists/{}/{component}/{index}", self.suite)) {
                Ok(text) => paths.extend(self.paths_in(BufReader::new(text.take(MAX_INDEX_SIZE)))?),
                Err(error) => failures.push(error),
            }
            if let Some(path) = paths.iter().find(|path| file_name(path) == self.name) {
                return Ok(below(mirror, path));
            }
        }
        if failures.len() == COMPONENTS.len() {
            return Err(failures.swap_remove(0));
        }
        Err(self.not_in_suite(paths.iter().map(|path| file_name(path)).collect()))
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
