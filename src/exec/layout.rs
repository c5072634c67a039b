//! Where a build's files are: as the build sees them, and on the disk.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::isolation::Isolation;
use crate::{
    model::{ContentDigest, Name, Text, Variable, placeholder},
    schedule::Capacity,
    sys::files,
};

/// One package's build. Its directory holds `src`, `build`, `tmp`, `bin` (shims) and `host` (tools).
#[derive(Clone, Debug)]
pub(super) struct BuildLayout {
    /// On the disk.
    pub dir: PathBuf,
    /// The same directory, as the build sees it.
    pub support: String,
    /// The directory of the placeholders, as the build sees it.
    pub parent: String,
    /// The directory of each input that is a site package.
    pub sites: BTreeMap<String, String>,
    /// The package and its prefix, if its spec asks for a shorter one.
    pub short_prefix: Option<(Name, String)>,
    pub isolation: Isolation,
    pub capacity: Capacity,
    /// How many commands ninja or make offers at once.
    pub queue: usize,
}

impl BuildLayout {
    pub fn inside(&self, path: &str) -> String {
        format!("{}/{path}", self.support)
    }

    /// Where the build sees a package.
    pub fn prefix(&self, name: &str) -> String {
        let short =
            self.short_prefix.as_ref().filter(|(own, _)| own == name).map(|(_, short)| short);
        self.sites.get(name).or(short).cloned().unwrap_or_else(|| self.placeholder(name))
    }

    pub fn placeholder(&self, name: &str) -> String {
        format!("{}{}", self.parent, placeholder::tail(name))
    }

    /// Where the prefix that is being built is on the disk.
    pub fn output(&self, name: &str) -> PathBuf {
        match self.isolation {
            Isolation::Namespaces => self.dir.join("prefix"),
            Isolation::None => self.placeholder(name).into(),
        }
    }

    pub fn fill(&self, text: &Text) -> String {
        text.fill(|variable| match variable {
            Variable::Prefix(name) => self.prefix(name),
            Variable::Src => self.inside("src"),
            Variable::Build => self.inside("build"),
            Variable::Support => self.support.clone(),
            Variable::Jobs => self.capacity.cores.to_string(),
            Variable::Queue => self.queue.to_string(),
        })
    }
}

/// A name for the root that is short, and that no Makefile or shell script misreads.
pub(super) fn plain_name_of(root: &Path) -> Result<String> {
    let is_plain = |path: &&str| {
        path.len() < 100 && path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
    };
    if let Some(plain) = root.to_str().filter(is_plain) {
        return Ok(plain.into());
    }
    let links = files::private_dir_in("/tmp".as_ref()).context(
        "cannot make a directory in /tmp: use a root whose path is short, with only letters and digits",
    )?;
    let link = links.join(ContentDigest::of(root.as_os_str().as_encoded_bytes()).short());
    if !link.is_symlink() {
        fs_err::os::unix::fs::symlink(root, &link)?;
    }
    link.into_os_string().into_string().ok().context("the path is not UTF-8")
}
