//! What the registries and web directories hold now. None of it is trusted: a pin rests on the
//! download that follows.

use std::io::{Read, Seek};

use anyhow::{Context, Result, anyhow, ensure};
use percent_encoding::percent_decode_str;
use regex_lite::Regex;

use super::{
    Fetcher,
    registry::{
        apt,
        conda_index::{self, ListedBuild},
        conda_solver::{self, CondaRequest, CondaSolution},
        debian::{DebianIndex, file_name},
        debian_name::DebianName,
        names::split,
    },
};
use crate::{
    model::{Address, Diagnostic, split_conda_name},
    sys::http,
};

/// Of a web server's page for a directory.
const MAX_PAGE_SIZE: u64 = 32 << 20;

impl Fetcher {
    /// `address` is `None` where only a client knows it.
    fn require_online(&self, address: Option<&Address>) -> Result<()> {
        let is_local = address.is_some_and(|it| http::file_path(it.public()).is_some());
        ensure!(is_local || !self.offline, "--offline forbids it");
        Ok(())
    }

    /// The files that conda-forge has of these packages, for `subdir` and for every platform.
    pub fn conda_listing(&self, subdir: &str, names: &[&str]) -> Result<Vec<ListedBuild>> {
        let channel = self.settings.conda_channel.as_ref();
        self.require_online(channel)?;
        match channel {
            Some(channel) => conda_index::read(self.http(), channel, subdir, names),
            None => conda_index::search(self.conda.client(&self.settings)?, subdir, names),
        }
    }

    /// The packages of conda-forge that meet `request`. It takes the client, whatever the settings.
    pub fn solve_conda(&self, request: &CondaRequest<'_>) -> Result<CondaSolution> {
        let client = self.conda.client(&self.settings).map_err(|mut problem| {
            problem.notes.truncate(1);
            problem
        })?;
        let mut channels = self.settings.conda_channel.iter().chain(&client.channels);
        let channel = channels.next().context("the client knows no address of conda-forge")?;
        self.require_online(Some(channel))
            .and_then(|()| conda_solver::solve(client, channel, request))
            .context("cannot ask conda-forge")
    }

    /// The builds of the package and version in `SUBDIR/FILE`, each as `BUILD.conda`. Those most
    /// like its own come first, and of those the newest.
    pub fn conda_builds(&self, address: &str) -> Result<Vec<String>> {
        let parts = split(address).and_then(|(dir, file)| Some((dir, split_conda_name(file)?)));
        let (subdir, [name, version, own]) =
            parts.with_context(|| format!("{address} is not SUBDIR/NAME-VERSION-BUILD"))?;
        let listed = (self.conda_listing(subdir, &[name]))
            .with_context(|| format!("cannot ask conda-forge for the builds of {name}"))?;
        let start = format!("{name}-{version}-");
        let mut builds: Vec<_> = (listed.iter().filter(|listed| listed.subdir == subdir))
            .filter_map(|listed| {
                let build = listed.file.strip_prefix(&start)?;
                // `cuda120_py311h1234567_2`: a variant, a hash of its pins, and a number.
                let shares = |end| {
                    build.rsplit_once(end).map(|it| it.0) == own.rsplit_once(end).map(|it| it.0)
                };
                let age = (listed.build_number, listed.timestamp);
                Some(((build == own, shares('_'), shares('h'), age), build.to_owned()))
            })
            .collect();
        ensure!(!builds.is_empty(), "conda-forge has no {name} {version} for {subdir}");
        builds.sort();
        Ok(builds.into_iter().rev().map(|(_, build)| build).collect())
    }

    /// The names of the files that `index` has of these packages.
    pub fn debian_listing(&self, index: DebianIndex<'_>, packages: &[&str]) -> Result<Vec<String>> {
        let paths = self.ask_debian(
            |mirror| index.list(self.http(), mirror, packages, |_| false),
            || apt::list(&self.settings, &self.cache, index, packages),
        )?;
        Ok(paths.iter().map(|path| file_name(path).into()).collect())
    }

    /// The lasting name of a suite such as `stable`.
    pub fn debian_codename(&self, index: DebianIndex<'_>) -> Result<String> {
        self.ask_debian(
            |mirror| index.codename(self.http(), mirror),
            || apt::codename(&self.settings, &self.cache, index),
        )
    }

    fn ask_debian<T>(
        &self,
        directly: impl FnOnce(&Address) -> Result<T>,
        through_apt: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let mirror = self.settings.debian_mirror.as_ref();
        self.require_online(mirror)?;
        match mirror.map(directly) {
            // A site may have given the mirror's proxy or login to apt alone.
            Some(Err(error)) if apt::is_installed() => through_apt().map_err(|_| error),
            Some(answer) => answer,
            None => through_apt(),
        }
    }

    /// `SUITE/FILE` of the newest upstream archive of `SUITE/PACKAGE`.
    pub fn debian_source(&self, address: &str) -> Result<String> {
        let find = || {
            let (suite, package) = split(address).context("it is not of the form SUITE/PACKAGE")?;
            let names = self.debian_listing(DebianIndex { suite, cpu: None }, &[package])?;
            let parsed = names.iter().filter_map(|name| Some((DebianName::parse(name)?, name)));
            let archives = parsed.filter(|(parsed, _)| parsed.role == "orig");
            let (_, name) = archives.max_by_key(|(parsed, _)| parsed.age()).ok_or_else(|| {
                Diagnostic::error(format!("{suite} has no source package {package}")).help(
                    "give the name of the source package, which `apt-cache showsrc` prints for a \
                     binary one",
                )
            })?;
            anyhow::Ok(format!("{suite}/{name}"))
        };
        find().with_context(|| format!("cannot find debian:{address}"))
    }

    /// The names in a directory, or that its web page links to. None if the server shows no page.
    pub fn directory_listing(&self, dir: &Address) -> Result<Vec<String>> {
        let mut failure = None;
        for address in self.settings.addresses(dir) {
            match self.require_online(Some(&address)).and_then(|()| self.names_at(&address)) {
                Ok(names) if names.is_empty() => {}
                Ok(names) => return Ok(names),
                Err(error) => failure = Some(anyhow!("cannot read {address}: {error:#}")),
            }
        }
        failure.map_or(Ok(Vec::new()), Err)
    }

    fn names_at(&self, address: &Address) -> Result<Vec<String>> {
        if let Some(dir) = http::file_path(address.public()) {
            let names = std::fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name()));
            return names.map(|name| name.map(|it| it.to_string_lossy().into())).collect();
        }
        let (mut file, mut page) = (tempfile::tempfile()?, Vec::new());
        match self.http().download(address, &mut file, MAX_PAGE_SIZE, |_, _| ()) {
            Err(error) if matches!(error.status, Some(403 | 404)) => return Ok(Vec::new()),
            other => other?,
        }
        file.rewind()?;
        file.read_to_end(&mut page)?;
        let link =
            Regex::new(r#"(?i)href\s*=\s*["']?([^"'\s>?#]+)"#).expect("the pattern is valid");
        let name = |target: &str| {
            percent_decode_str(file_name(target.trim_end_matches('/'))).decode_utf8_lossy().into()
        };
        Ok(link.captures_iter(&String::from_utf8_lossy(&page)).map(|it| name(&it[1])).collect())
    }
}
