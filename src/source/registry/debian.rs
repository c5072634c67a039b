//! Where a file is in a Debian archive, found without apt.

use std::io::{BufRead, BufReader, Read, Seek};

use anyhow::{Context, Result, anyhow};

use super::names::{is_word, split};
use crate::{
    model::{Address, Diagnostic},
    sys::{http::HttpClient, retry::Retry},
};

pub const COMPONENTS: [&str; 3] = ["main", "contrib", "non-free"];
/// Far above Debian's largest index, which has 60 MB unpacked.
const MAX_INDEX_SIZE: u64 = 1 << 30;

/// A suite's list of its source files, or of its `.deb` files for one CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DebianIndex<'a> {
    pub suite: &'a str,
    /// `None` for source files.
    pub cpu: Option<&'a str>,
}

impl DebianIndex<'_> {
    /// The paths of the packages' files, from one component after another until one `is_enough`.
    pub fn list(
        &self,
        http: &HttpClient,
        mirror: &Address,
        packages: &[&str],
        is_enough: impl Fn(&String) -> bool,
    ) -> Result<Vec<String>> {
        let index =
            self.cpu.map_or("source/Sources".into(), |cpu| format!("binary-{cpu}/Packages"));
        let mut paths = Vec::new();
        for component in COMPONENTS {
            match open_index(http, mirror, &format!("dists/{}/{component}/{index}", self.suite)) {
                Ok(text) => paths
                    .extend(self.paths_in(BufReader::new(text.take(MAX_INDEX_SIZE)), packages)?),
                // A mirror may leave out the others.
                Err(error) if component == COMPONENTS[0] => return Err(error),
                Err(_) => {}
            }
            if paths.iter().any(&is_enough) {
                break;
            }
        }
        Ok(paths)
    }

    /// The paths of the packages' files in this index's `text`, from the top of the archive.
    pub fn paths_in(&self, text: impl BufRead, packages: &[&str]) -> Result<Vec<String>> {
        let (mut paths, mut files, mut directory) = (Vec::new(), Vec::new(), String::new());
        for line in text.split(b'\n').chain([Ok(Vec::new())]) {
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
                && let Some((package, _)) = file_name(last_word).split_once('_')
                && packages.contains(&package)
            {
                files.push(last_word.to_owned());
            }
        }
        Ok(paths)
    }

    pub fn codename(&self, http: &HttpClient, mirror: &Address) -> Result<String> {
        let mut file = tempfile::tempfile()?;
        let address = mirror.join(&format!("dists/{}/Release", self.suite));
        http.download(&address, &mut file, MAX_INDEX_SIZE, |_, _| ())?;
        file.rewind()?;
        codename_in(&std::io::read_to_string(file)?)
    }
}

/// The value of the first `Codename` field in `text`.
pub fn codename_in(text: &str) -> Result<String> {
    let name = text.lines().find_map(|line| line.strip_prefix("Codename: "));
    Ok(name.filter(|name| is_word(name)).context("the suite has no codename")?.into())
}

/// What `debian = "SUITE/FILE"` names.
#[derive(Clone, Copy)]
pub struct DebianFile<'a> {
    /// The one that lists it.
    pub index: DebianIndex<'a>,
    pub name: &'a str,
    pub package: &'a str,
}

impl<'a> DebianFile<'a> {
    pub fn parse(address: &'a str) -> Result<Self> {
        let (suite, name) = split(address).context("it is not of the form SUITE/FILE")?;
        let (package, _) =
            name.split_once('_').context("a Debian file's name starts with PACKAGE_")?;
        let cpu = name.strip_suffix(".deb").and_then(|stem| stem.rsplit('_').next());
        // Every CPU's index lists the packages for all.
        let cpu = cpu.map(|it| if it == "all" { "amd64" } else { it });
        Ok(Self { index: DebianIndex { suite, cpu }, name, package })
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
        let paths = self.index.list(http, mirror, &[self.package], is_it)?;
        match paths.iter().find(|path| is_it(path)) {
            Some(path) => Ok(below(mirror, path)),
            None => Err(self.not_in_suite(paths.iter().map(|path| file_name(path)).collect())),
        }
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
