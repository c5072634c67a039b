//! Gets one pinned file, by each route in turn until one gives the right bytes.

use std::{
    fmt,
    fs::Permissions,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use fs_err::File;

use super::{
    Fetcher, cache, not_cached_while_offline,
    registry::{self, apt, debian::DebianFile, pypi},
    unobtainable,
};
use crate::{
    model::{Address, ByteSize, ContentDigest, Diagnostic, Download, Event},
    sys::{
        files,
        http::{self, HttpError},
        retry::Retry,
    },
};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

enum DownloadRoute<'a> {
    Url(Address),
    Conda(&'a str),
    Pypi(&'a str),
    /// A file of the archive at this address, without apt-get.
    DebianMirror(&'a Address, &'a str),
    Apt(&'a str),
}

impl fmt::Display for DownloadRoute<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url) => url.fmt(f),
            Self::Conda(file) => write!(f, "conda {file}"),
            Self::Pypi(file) => write!(f, "pypi {file}"),
            Self::DebianMirror(mirror, file) => write!(f, "{file} at {mirror}"),
            Self::Apt(file) => write!(f, "debian {file}"),
        }
    }
}

impl Fetcher {
    pub(super) fn fetch_file(&self, download: &Download) -> Result<File> {
        let (name, pin) = (download.file_name(), &download.sha256);
        if let Some(file) = self.cache.open(pin, name, &self.events)? {
            return Ok(file);
        }
        let waiting = || self.events.note(format!("waiting for another fetch of {name}"));
        let claim = self.cache.claim(&pin.to_string(), waiting)?;
        let file = match self.cache.open(pin, name, &self.events)? {
            Some(file) => file,
            None => self.transfer(name, || self.try_routes(download, Some(pin), &claim.dir))?.0,
        };
        claim.finish();
        Ok(file)
    }

    /// Fetches a file whose checksum is not known yet, and returns it. `download.sha256` is unused.
    pub fn pin(&self, download: &Download) -> Result<ContentDigest> {
        let name = download.file_name();
        let claim = self.cache.claim(&format!("new-{}", ContentDigest::of(name)), || ())?;
        // With no checksum, nothing would notice a bad resumption.
        cache::clear(&claim.dir)?;
        let fetched = self.transfer(name, || self.try_routes(download, None, &claim.dir));
        claim.finish();
        Ok(fetched?.1)
    }

    /// Runs `fetch` between the events that open and close a transfer.
    pub(super) fn transfer(
        &self,
        name: &str,
        fetch: impl FnOnce() -> Result<(File, ContentDigest)>,
    ) -> Result<(File, ContentDigest)> {
        self.progress(name, 0, None);
        let fetched = fetch();
        let meta = fetched.as_ref().ok().and_then(|(file, _)| file.metadata().ok());
        let size = meta.map(|meta| ByteSize(meta.len()));
        self.events.send(Event::Transferred { file: name.into(), size });
        fetched
    }

    fn progress(&self, name: &str, done: u64, total: Option<u64>) {
        self.events.send(Event::Transferring { file: name.into(), done, total });
    }

    fn routes<'a>(
        &'a self,
        download: &'a Download,
        pin: Option<&ContentDigest>,
    ) -> Vec<DownloadRoute<'a>> {
        let under = |base: &Address, path: &str| DownloadRoute::Url(base.join(path));
        let mut routes = Vec::new();
        if let Some(pin) = pin {
            routes
                .extend(self.settings.mirrors.iter().map(|it| under(it, &format!("sha256/{pin}"))));
        }
        routes.extend(
            download
                .urls
                .iter()
                .flat_map(|url| self.settings.addresses(url))
                .map(DownloadRoute::Url),
        );
        routes.extend(download.conda.as_deref().map(|file| match &self.settings.conda_channel {
            Some(channel) => under(channel, file),
            None => DownloadRoute::Conda(file),
        }));
        routes.extend(download.pypi.as_deref().map(DownloadRoute::Pypi));
        if let Some(file) = download.debian.as_deref() {
            let mirror = self.settings.debian_mirror.as_ref();
            let has_apt = apt::is_installed();
            // Only apt checks the archive's signature, which is all that a new checksum rests on.
            let direct = mirror.filter(|_| pin.is_some() || !has_apt);
            routes.extend(direct.map(|mirror| DownloadRoute::DebianMirror(mirror, file)));
            // A site may have given the mirror's proxy or login to apt alone.
            routes.extend((has_apt || mirror.is_none()).then_some(DownloadRoute::Apt(file)));
        }
        if self.offline {
            routes.retain(|route| match route {
                DownloadRoute::Url(url) => http::file_path(url.public()).is_some(),
                DownloadRoute::DebianMirror(url, _) => http::file_path(url.public()).is_some(),
                _ => false,
            });
        }
        routes
    }

    fn try_routes(
        &self,
        download: &Download,
        pin: Option<&ContentDigest>,
        dir: &Path,
    ) -> Result<(File, ContentDigest)> {
        let name = download.file_name();
        let routes = self.routes(download, pin);
        if routes.is_empty() && self.offline {
            return Err(not_cached_while_offline(name));
        }
        let mut failures = Vec::new();
        let mut wrong = Vec::new();
        for route in routes {
            match (self.try_route(&route, name, pin, dir), pin) {
                (Ok((path, found)), Some(pin)) if found != *pin => {
                    let size = ByteSize(fs_err::metadata(&path)?.len());
                    fs_err::remove_file(path)?;
                    wrong.push(format!("{found} ({size} from {route})"));
                }
                (Ok((path, found)), _) => {
                    for other in wrong {
                        let message = format!("a copy of {name} has the wrong checksum");
                        self.events.report(Diagnostic::warning(message).note("found", other));
                    }
                    return Ok((self.cache.insert(&path, &found)?, found));
                }
                (Err(error), _) => failures.push((route.to_string(), error)),
            }
        }
        Err(match pin {
            Some(pin) if !wrong.is_empty() => wrong_checksum(name, pin, wrong, &failures),
            _ => {
                unobtainable(name, &failures, "check the address and the network, or add a mirror")
            }
        }
        .into())
    }

    fn try_route(
        &self,
        route: &DownloadRoute<'_>,
        name: &str,
        pin: Option<&ContentDigest>,
        dir: &Path,
    ) -> Result<(PathBuf, ContentDigest)> {
        match route {
            DownloadRoute::Url(url) => self.try_url(url, name, pin, dir),
            DownloadRoute::DebianMirror(mirror, file) => self.try_debian(mirror, file, pin, dir),
            DownloadRoute::Conda(file) => self
                .try_client(name, dir, |scratch| self.conda.fetch(&self.settings, file, scratch)),
            DownloadRoute::Pypi(file) => self
                .try_client(name, dir, |scratch| pypi::fetch(&self.settings, file, pin, scratch)),
            DownloadRoute::Apt(file) => self.try_client(name, dir, |scratch| {
                apt::fetch(&self.settings, &self.cache, file, pin.is_some(), scratch)
            }),
        }
    }

    fn try_client(
        &self,
        name: &str,
        dir: &Path,
        client: impl FnOnce(&Path) -> Result<PathBuf>,
    ) -> Result<(PathBuf, ContentDigest)> {
        // Clients write down the addresses that they use, passwords included. So no other user of
        // the cache may read their directory, and it goes as soon as they end.
        let (scratch, path) = (dir.join("client"), dir.join("from-client"));
        cache::clear(&scratch)?;
        fs_err::set_permissions(&scratch, Permissions::from_mode(0o700))?;
        let fetched = self.watch(name, &scratch, || client(&scratch));
        let moved = fetched.and_then(|file| Ok(fs_err::rename(file, &path)?));
        files::remove(&scratch)?;
        moved?;
        Ok((path.clone(), ContentDigest::of_reader(File::open(path)?)?))
    }

    fn try_debian(
        &self,
        mirror: &Address,
        file: &str,
        pin: Option<&ContentDigest>,
        dir: &Path,
    ) -> Result<(PathBuf, ContentDigest)> {
        let file = DebianFile::parse(file)?;
        if pin.is_none() {
            let message = format!("the checksum of {} rests on {mirror} alone", file.name);
            let cause = "apt-get is not installed, so Debian's signature is not checked";
            self.events.report(Diagnostic::warning(message).note("cause", cause));
        }
        let is_absent = |error: &anyhow::Error| {
            error.downcast_ref::<HttpError>().is_some_and(|it| it.retry == Retry::Never)
        };
        for url in file.usual_addresses(mirror) {
            match self.try_url(&url, file.name, pin, dir) {
                Err(error) if is_absent(&error) => {}
                tried => return tried,
            }
        }
        self.try_url(&file.look_up(self.http(), mirror)?, file.name, pin, dir)
    }

    fn try_url(
        &self,
        url: &Address,
        name: &str,
        pin: Option<&ContentDigest>,
        dir: &Path,
    ) -> Result<(PathBuf, ContentDigest)> {
        let path = dir.join("download");
        let mut file = File::options().create(true).append(true).open(&path)?.into_parts().0;
        if pin.is_none() {
            file.set_len(0)?;
        }
        loop {
            let is_resumed = file.metadata()?.len() > 0;
            let mut shown = Instant::now();
            self.http().download(url, &mut file, u64::MAX, |done, total| {
                if shown.elapsed() >= PROGRESS_INTERVAL {
                    shown = Instant::now();
                    self.progress(name, done, total);
                }
            })?;
            let found = ContentDigest::of_reader(File::open(&path)?)?;
            if !is_resumed || pin == Some(&found) {
                return Ok((path, found));
            }
            // The earlier part may be what is wrong.
            file.set_len(0)?;
        }
    }

    /// Runs a registry's client, and reports the growth of the file that it writes under `dir`.
    fn watch<T>(&self, name: &str, dir: &Path, client: impl FnOnce() -> T) -> T {
        let (running, ended) = mpsc::channel::<()>();
        thread::scope(|scope| {
            scope.spawn(move || {
                while ended.recv_timeout(5 * PROGRESS_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    let file = registry::find_file(dir, |found| found.starts_with(name));
                    if let Some(meta) = file.and_then(|path| path.metadata().ok()) {
                        self.progress(name, meta.len(), None);
                    }
                }
            });
            let _running = running;
            client()
        })
    }
}

fn wrong_checksum(
    name: &str,
    pin: &ContentDigest,
    wrong: Vec<String>,
    failures: &[(String, anyhow::Error)],
) -> Diagnostic {
    let mut diagnostic = Diagnostic::error(format!("{name} has the wrong checksum"))
        .note("expected", pin.to_string());
    for found in wrong {
        diagnostic = diagnostic.note("found", found);
    }
    for (route, error) in failures {
        diagnostic = diagnostic.note("tried", format!("{route}: {error:#}"));
    }
    diagnostic
        .help("find out why the file differs; if it is the right one, put its sha256 in the spec")
}
