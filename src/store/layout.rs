//! Every path of a root, and how to tell what gpudist made there from what people put there.
//!
//! Claiming a directory, emptying `staging`, `gc` and docs/roots.md all follow this one table.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::build_dir;
use crate::model::{ContentDigest, Name, Platform, placeholder};

macro_rules! root_paths {
    ($($variant:ident $name:literal $is_ours:ident $holds:literal)*) => {
        /// An entry at the top of a root. The others there are platforms, which hold prefixes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum RootPath {
            $(#[doc = $holds] $variant,)*
        }

        impl RootPath {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Whether gpudist made `child`, which is directly in this directory.
            pub fn is_ours(self, child: &Path) -> bool {
                match self { $(Self::$variant => $is_ours(child),)* }
            }

            #[cfg(test)]
            fn holds(self) -> &'static str {
                match self { $(Self::$variant => $holds,)* }
            }
        }
    };
}

// A row is: the variant, its name, which of its children are ours, and what the docs say it holds.
root_paths! {
    Format "format" unlisted "The version of this layout. It makes the directory a root."
    Lock "lock" unlisted "The name of the command that is writing."
    Destination "destination" unlisted "The path that the prefixes name: the root's own, unless it is staged or was moved."
    Actions "actions" is_digest "For each action key, a link to the tree that it made."
    Trees "trees" is_tree "Each result as it was built, the list of its files, and what lets it share large ones."
    HostFiles "host-files" is_host_file_list "For each result of an open build, the host's files that it was compiled and linked from."
    Compiled "compiled" is_digest "The results of each build's compiles and links, from which its pack is made."
    Stacks "stacks" is_known_stack "What each stack last built, or began to build."
    Releases "releases" unlisted "The signed manifests of installed releases."
    Views "views" is_view "For each set of packages that was built or installed, and is large or has Python modules, one directory of links to their files."
    Logs "logs" is_package_dir "The log of each build."
    Work "work" is_build_dir "The build directories of running and failed builds."
    Dev "dev" is_build_dir "The list of `dev` work trees, and their build directories."
    State "state" unlisted "The scheduler's history, the trace of the last build, and the digests of files that compilers read."
    Probes "probes" unlisted "Which compilers nvcc has been seen to work with."
    Downloads "downloads" is_digest "Archives that are still to be completed."
    Slurm "slurm" is_job_dir "Slurm jobs that have not been collected."
    Staging "staging" is_staged "What is not whole yet. Each writer clears what the last one left."
}

/// The directory in each prefix that is gpudist's own, and its files.
pub(super) const METADATA: &str = ".gpudist";
pub(super) const RECORD: &str = ".gpudist/record.json";
pub(super) const VIEW_RECORD: &str = ".gpudist/view.json";
pub(super) const RELOCATED: &str = ".gpudist/relocated.json";
/// In [`RootPath::Dev`]. No package's name starts with a dot, so no build directory has this one.
pub(super) const DEV_LIST: &str = ".trees";
/// In [`RootPath::Trees`]: the ending of a tree's directory of undo files, and the directory that has
/// a link to a large file under each digest.
pub(super) const UNDO: &str = "undo";
pub(super) const BY_CONTENT: &str = "by-content";
/// In a platform's directory.
pub(super) const PACKAGES: &str = "external";

impl RootPath {
    pub fn under(self, root: &Path) -> PathBuf {
        root.join(self.name())
    }

    /// The children that gpudist made in this directory of `root`. Only they may be removed.
    pub fn made_under(self, root: &Path) -> Result<Vec<PathBuf>> {
        let mut made = children(&self.under(root))?;
        made.retain(|child| self.is_ours(child));
        Ok(made)
    }
}

/// Whether `path` is in a prefix or a view, of any root.
pub fn is_in_prefix(path: &Path) -> bool {
    let is_one = |dir: &Path| [RECORD, VIEW_RECORD].iter().any(|file| dir.join(file).exists());
    path.ancestors().any(is_one)
}

/// The version of the layout in `dir`, or `None` if that is no root.
pub(super) fn format_of(dir: &Path) -> Option<u32> {
    let file = RootPath::Format.under(dir);
    file.metadata().ok().filter(|found| found.is_file() && found.len() < 16)?;
    std::fs::read_to_string(file).ok()?.trim_end().parse().ok().filter(|&format| format > 0)
}

/// What stops `dir`, which is no root yet, from becoming one.
pub(super) fn obstacle(dir: &Path) -> Option<RootPath> {
    let is_taken = |path: &RootPath| match path {
        // In 0.1.0, `dev start` wrote its list before anything had claimed the root.
        RootPath::Dev if path.under(dir).join(DEV_LIST).is_dir() => false,
        _ => path.under(dir).symlink_metadata().is_ok(),
    };
    RootPath::ALL.iter().copied().find(is_taken)
}

pub(super) fn versions_dir(platform: &Platform, name: &Name) -> String {
    format!("{platform}/{PACKAGES}/{name}")
}

/// The entries of `dir`, sorted. There are none if it is absent or a file.
pub(super) fn children(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs_err::read_dir(dir) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        entries => entries?,
    };
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

pub(super) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or("")
}

/// The short hash in the name of a log: `HASH.log`, or `HASH.rebuild.log`.
pub(super) fn hash_of_log(path: &Path) -> Option<&str> {
    let (hash, ending) = name_of(path).split_once('.')?;
    (is_short_digest(hash) && ["log", "rebuild.log"].contains(&ending)).then_some(hash)
}

/// For a file, and for a directory whose children are only ever opened by name.
fn unlisted(_: &Path) -> bool {
    false
}

fn is_short_digest(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_random(text: &str, len: usize) -> bool {
    text.len() == len && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

fn is_digest(path: &Path) -> bool {
    name_of(path).parse::<ContentDigest>().is_ok()
}

fn is_tree(path: &Path) -> bool {
    let (digest, ending) = name_of(path).split_once('.').unwrap_or((name_of(path), "json"));
    ["json", UNDO].contains(&ending) && is_digest(digest.as_ref())
}

/// `TREE.ACTION`.
fn is_host_file_list(path: &Path) -> bool {
    let parts = name_of(path).split_once('.');
    parts.is_some_and(|(tree, key)| is_digest(tree.as_ref()) && is_digest(key.as_ref()))
}

fn is_view(path: &Path) -> bool {
    is_short_digest(name_of(path))
}

fn is_known_stack(path: &Path) -> bool {
    let parts = name_of(path).split_once('-');
    parts.is_some_and(|(key, rest)| is_short_digest(key) && rest.ends_with(".json"))
}

fn is_package_dir(path: &Path) -> bool {
    name_of(path).parse::<Name>().is_ok() && path.symlink_metadata().is_ok_and(|it| it.is_dir())
}

fn is_build_dir(path: &Path) -> bool {
    is_package_dir(path) && build_dir::is_ours(path)
}

/// `gpudist-PACKAGE-RANDOM`.
fn is_job_dir(path: &Path) -> bool {
    let parts = name_of(path).strip_prefix("gpudist-").and_then(|rest| rest.rsplit_once('-'));
    parts.is_some_and(|(_, random)| is_random(random, 10)) && path.is_dir()
}

/// A temporary directory, something that 0.1.0 discarded, or the placeholders of builds without a sandbox.
fn is_staged(path: &Path) -> bool {
    let name = name_of(path);
    name.strip_prefix(".tmp").is_some_and(|random| is_random(random, 6))
        || is_short_digest(name)
        || name.starts_with(placeholder::FILLER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_docs_have_the_same_table() {
        let page = include_str!("../../docs/roots.md");
        let documented: Vec<_> = page.lines().filter(|line| line.starts_with("| `")).collect();
        let rows = RootPath::ALL.iter().map(|it| format!("| `{}` | {} |", it.name(), it.holds()));
        assert_eq!(documented, rows.collect::<Vec<_>>());
    }
}
