//! Packs a commit's files, as committed, into one tar file of the cache.
//!
//! Blobs are read directly, so no attribute, filter or line-ending setting can change a byte.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use fs_err::File;
use tar::{Builder, EntryType, Header};

use super::{
    Fetcher,
    cache::{self, SourceCache},
    not_cached_while_offline, unobtainable,
};
use crate::{
    model::{Address, ContentDigest, Diagnostic},
    sys::{
        child,
        git::{EntryKind, Git, Objects, TreeEntry},
        retry::{Retry, retry},
    },
};

const MAX_SUBMODULE_DEPTH: usize = 16;

/// What git says of a network failure that may pass. Its exit status is the same for every failure.
const PASSING_FAILURES: [&str; 7] = [
    "RPC failed",
    "early EOF",
    "timed out",
    "Connection reset",
    "error: 429",
    "error: 5",
    "too slow",
];

struct GitCommit {
    urls: Vec<Address>,
    commit: String,
    /// Where its files go in the tar file.
    path: PathBuf,
    depth: usize,
}

impl Fetcher {
    pub(super) fn fetch_commit(
        &self,
        urls: &[Address],
        commit: &str,
        submodules: bool,
    ) -> Result<File> {
        ensure!(is_commit_id(commit), "{commit:?} is not a full commit id");
        let name = label(urls, commit);
        let cached = || match self.cache.commit(commit, submodules) {
            Some(digest) => self.cache.open(&digest, &name, &self.events),
            None => Ok(None),
        };
        if let Some(file) = cached()? {
            return Ok(file);
        }
        let waiting = || self.events.note(format!("waiting for another fetch of {name}"));
        let claim = self.cache.claim(&SourceCache::commit_key(commit, submodules), waiting)?;
        let fetch = || {
            let packed = self.pack(urls, commit, submodules, &claim.dir)?;
            let digest = ContentDigest::of_reader(File::open(&packed)?)?;
            self.cache.set_commit(commit, submodules, &digest)?;
            Ok((self.cache.insert(&packed, &digest)?, digest))
        };
        let file = cached()?.map_or_else(|| Ok(self.transfer(&name, fetch)?.0), Ok);
        claim.finish();
        file
    }

    fn pack(
        &self,
        urls: &[Address],
        commit: &str,
        submodules: bool,
        dir: &Path,
    ) -> Result<PathBuf> {
        let packed = dir.join("files.tar.zst");
        let mut tar = Builder::new(zstd::Encoder::new(File::create(&packed)?, 1)?);
        let git = Git::at(dir.join("repository"));
        let mut queue =
            vec![GitCommit { urls: urls.into(), commit: commit.into(), path: "".into(), depth: 0 }];
        while let Some(wanted) = queue.pop() {
            let url = self.clone_commit(&git, &wanted)?;
            let mut objects = git.objects()?;
            for entry in git.list(&wanted.commit)? {
                let path = wanted.path.join(&entry.path);
                append(&mut tar, &mut objects, &entry, &path).with_context(|| {
                    format!("cannot take {path:?} from {}", label(urls, commit))
                })?;
                if submodules && entry.kind == EntryKind::Submodule {
                    ensure!(
                        wanted.depth < MAX_SUBMODULE_DEPTH,
                        "submodules nest too deep at {path:?}"
                    );
                    if let Some(address) = submodule_address(&git, &wanted.commit, &entry.path) {
                        let urls = vec![resolve(url.expose(), &address).into()];
                        queue.push(GitCommit {
                            urls,
                            commit: entry.id,
                            path,
                            depth: wanted.depth + 1,
                        });
                    }
                }
            }
        }
        tar.into_inner()?.finish()?;
        Ok(packed)
    }

    /// Makes `git` a repository that holds the commit, and says which address had it.
    fn clone_commit<'a>(&self, git: &Git, wanted: &'a GitCommit) -> Result<&'a Address> {
        let name = label(&wanted.urls, &wanted.commit);
        let mut failures = Vec::new();
        for url in &wanted.urls {
            for address in self.settings.addresses(url) {
                if self.offline && !is_local(&address) {
                    continue;
                }
                Git::require()?;
                let attempt = || self.clone_from(git, &address, &wanted.commit).map_err(for_retry);
                match retry(self.settings.retries(), attempt) {
                    Ok(()) => return Ok(url),
                    Err(error) => failures.push((address.to_string(), error)),
                }
            }
        }
        if failures.is_empty() && self.offline {
            return Err(not_cached_while_offline(&name));
        }
        Err(unobtainable(&name, &failures, "check the address and the network").into())
    }

    /// git for `address`, which gives up on a silent server, and what to call that address.
    fn git_command(&self, git: &Git, address: &Address) -> (Command, String) {
        let (mut command, remote) = git.command_for(address);
        command.env("GIT_HTTP_LOW_SPEED_LIMIT", "1");
        command.env("GIT_HTTP_LOW_SPEED_TIME", self.settings.timeout().as_secs().to_string());
        (command, remote)
    }

    fn clone_from(&self, git: &Git, address: &Address, commit: &str) -> Result<()> {
        cache::clear(git.dir())?;
        // The default differs between versions of git, and old ones lack `--object-format`.
        let mut init = git.command();
        init.env("GIT_DEFAULT_HASH", if commit.len() == 64 { "sha256" } else { "sha1" });
        child::output(init.args(["init", "--quiet", "--bare", "--template="]))?;
        let fetch = |option: &str, refspec: &str| {
            let (mut command, remote) = self.git_command(git, address);
            command.args(["-c", "gc.auto=0", "-c", "maintenance.auto=false", "fetch", "--quiet"]);
            child::output(command.args(["--no-tags", option, "--", &remote, refspec]))
        };
        // Not every server hands out a commit by its id.
        if fetch("--depth=1", commit).is_err() {
            fetch("--update-shallow", "+refs/*:refs/fetched/*")?;
        }
        if git.bytes(["cat-file", "-e", &format!("{commit}^{{commit}}")]).is_err() {
            bail!(
                Diagnostic::error(format!("it has no commit {commit}"))
                    .help("check `commit`; a commit that was never pushed cannot be fetched")
            );
        }
        Ok(())
    }

    /// The tags of the first of `urls` that answers, each with its commit.
    pub fn tags(&self, urls: &[Address]) -> Result<BTreeMap<String, String>> {
        Git::require()?;
        let mut failures = Vec::new();
        for address in urls.iter().flat_map(|url| self.settings.addresses(url)) {
            if self.offline && !is_local(&address) {
                failures.push((address.to_string(), anyhow::anyhow!("--offline forbids it")));
                continue;
            }
            let (mut command, remote) = self.git_command(&Git::at("/"), &address);
            match child::output(command.args(["ls-remote", "--tags", "--", &remote])) {
                Ok(listing) => return Ok(parse_tags(&String::from_utf8_lossy(&listing))),
                Err(error) => failures.push((address.to_string(), error)),
            }
        }
        Err(unobtainable("the repository's tags", &failures, "check the address and the network")
            .into())
    }
}

fn for_retry(error: anyhow::Error) -> (anyhow::Error, Retry) {
    let said = error.to_string();
    let may_pass = PASSING_FAILURES.iter().any(|words| said.contains(words));
    (error, if may_pass { Retry::Soon } else { Retry::Never })
}

fn parse_tags(listing: &str) -> BTreeMap<String, String> {
    // An annotated tag is followed by `NAME^{}`, with its commit, which replaces it here.
    let tags = listing.lines().filter_map(|line| line.split_once("\trefs/tags/"));
    tags.map(|(id, tag)| (tag.trim_end_matches("^{}").to_owned(), id.to_owned())).collect()
}

fn append(
    tar: &mut Builder<impl Write>,
    objects: &mut Objects,
    entry: &TreeEntry,
    path: &Path,
) -> Result<()> {
    let mut header = Header::new_gnu();
    header.set_size(0);
    header.set_mode(0o755);
    match entry.kind {
        EntryKind::Submodule => {
            header.set_entry_type(EntryType::Directory);
            Ok(tar.append_data(&mut header, path, io::empty())?)
        }
        EntryKind::Link => {
            let target = objects.read(&entry.id)?.context("its object is missing")?;
            header.set_entry_type(EntryType::Symlink);
            Ok(tar.append_link(&mut header, path, OsStr::from_bytes(&target))?)
        }
        EntryKind::File { executable } => {
            header.set_mode(if executable { 0o755 } else { 0o644 });
            let appended = objects.stream(&entry.id, |size, content| {
                header.set_size(size);
                tar.append_data(&mut header, path, content)
            });
            appended?.context("its object is missing")
        }
    }
}

/// `None` for one that `git clone --recurse-submodules` would leave empty.
fn submodule_address(git: &Git, commit: &str, path: &Path) -> Option<String> {
    let blob = format!("{commit}:.gitmodules");
    let listing = git.text(["config", "--null", "--list", "--blob", &blob]).ok()?;
    // From the end, since the last of a repeated key counts.
    let settings = || listing.rsplit('\0').filter_map(|setting| setting.split_once('\n'));
    let section = settings()
        .find_map(|(key, value)| key.strip_suffix(".path").filter(|_| Path::new(value) == path))?;
    let value_of = |ending| settings().find(|(key, _)| key.strip_suffix(ending) == Some(section));
    let is_skipped = value_of(".update").is_some_and(|(_, mode)| mode == "none");
    value_of(".url").filter(|_| !is_skipped).map(|(_, url)| url.into())
}

/// A submodule's address may be relative to its parent's.
fn resolve(parent: &str, address: &str) -> String {
    if !address.starts_with("./") && !address.starts_with("../") {
        return address.into();
    }
    let mut base = format!("{}/", parent.trim_end_matches('/'));
    let mut rest = address.trim_start_matches("./");
    while let Some(below) = rest.strip_prefix("../") {
        base.pop();
        base.truncate(base.rfind(['/', ':']).map_or(0, |separator| separator + 1));
        rest = below;
    }
    base + rest
}

fn is_local(address: &Address) -> bool {
    address.public().starts_with('/') || address.public().starts_with("file://")
}

pub fn is_commit_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// `onnx@0123456789ab`
fn label(urls: &[Address], commit: &str) -> String {
    let url = urls.first().map_or("", |url| url.public().trim_end_matches('/'));
    let name = url.rsplit(['/', ':']).next().unwrap_or(url).trim_end_matches(".git");
    format!("{name}@{commit:.12}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_submodule_address_starts_from_its_parents() {
        for (parent, address, whole) in [
            ("https://example.org/a/b.git", "../c.git", "https://example.org/a/c.git"),
            ("https://example.org/a/b/", "../../d/c", "https://example.org/d/c"),
            ("git@example.org:b.git", "../c.git", "git@example.org:c.git"),
            ("/srv/b", "./c", "/srv/b/c"),
            ("/srv/b", "https://example.org/c", "https://example.org/c"),
        ] {
            assert_eq!(resolve(parent, address), whole);
        }
    }
}
