//! apt-get with lists of its own, so any suite can be read on any host, by any user. The host's
//! proxies and credentials apply, and its package state is neither read nor changed.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};

use crate::{
    config::SourceSettings,
    model::{ContentDigest, Diagnostic},
    source::cache::SourceCache,
    sys::{child, host},
};

const DEBIAN_KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// The host's hooks and extra indexes are for the host's own lists.
const CONFIG: &str = "#clear APT::Update;
#clear APT::Architectures;
#clear APT::Default-Release;
#clear Acquire::IndexTargets::deb::DEP-11;
#clear Acquire::IndexTargets::deb::Contents-deb;
#clear Acquire::IndexTargets::deb-src::Contents-dsc;
Acquire::Languages \"none\";
Acquire::PDiffs \"false\";
Acquire::AllowReleaseInfoChange \"true\";
APT::Update::Error-Mode \"any\";
";

pub fn fetch(
    settings: &SourceSettings,
    cache: &SourceCache,
    address: &str,
    is_pinned: bool,
    dir: &Path,
) -> Result<PathBuf> {
    let (suite, file) = super::split(address).context("it is not of the form SUITE/FILE")?;
    let (package, _) = file.split_once('_').context("a Debian file's name starts with PACKAGE_")?;
    if host::find("apt-get").is_none() {
        bail!(Diagnostic::error("apt-get is not installed").help(
            "run `gpudist fetch` on a Debian machine, and name its source cache in `mirrors` \
             under [sources] in the site config"
        ));
    }
    let cpu = file.strip_suffix(".deb").and_then(|stem| stem.rsplit('_').next());
    let entry = sources_entry(settings, suite, cpu, is_pinned)?;
    let lists = cache.claim_apt(&format!("{suite}-{}", ContentDigest::of(&entry).short()))?;
    let apt = Apt { state: &lists.dir, settings, package, file, cpu };
    apt.set_up(&entry)?;
    // The lists of an earlier run usually still serve.
    apt.download(dir).or_else(|_| {
        child::output(apt.command("apt-get").arg("update"))?;
        apt.download(dir)
    })
}

/// The line of `sources.list`. `cpu` is that of a `.deb`, and `None` for a source file.
fn sources_entry(
    settings: &SourceSettings,
    suite: &str,
    cpu: Option<&str>,
    is_pinned: bool,
) -> Result<String> {
    let mirror = settings
        .debian_mirror
        .as_ref()
        .map(|it| it.expose().into())
        .or_else(host_mirror)
        .ok_or_else(|| {
            Diagnostic::error("this machine's apt names no Debian archive")
                .help("set `debian-mirror` under [sources] in the site config")
        })?;
    let installed = || Some(PathBuf::from(DEBIAN_KEYRING)).filter(|path| path.exists());
    let trust = match settings.debian_keyring.clone().or_else(installed) {
        Some(keyring) => format!("signed-by={}", escape(&keyring.to_string_lossy())),
        None => {
            ensure!(
                is_pinned,
                "a new checksum needs Debian's keys: install debian-archive-keyring"
            );
            // The spec's checksum decides, so the index needs no signature.
            "trusted=yes".into()
        }
    };
    let kind = if cpu.is_some() { "deb" } else { "deb-src" };
    let arch = cpu.map(|cpu| format!(" arch={}", index_cpu(cpu))).unwrap_or_default();
    Ok(format!("{kind} [{trust}{arch}] {} {suite} main contrib non-free\n", escape(&mirror)))
}

fn escape(word: &str) -> String {
    word.replace(' ', "%20").replace('\n', "%0A")
}

/// Every CPU's index lists the packages for all.
fn index_cpu(cpu: &str) -> &str {
    if cpu == "all" { "amd64" } else { cpu }
}

/// The Debian archive among the host's own sources.
fn host_mirror() -> Option<String> {
    let find = |filter: &[&str], wanted: fn(&&str) -> bool| {
        let mut command = child::command("apt-get");
        command.args(["indextargets", "--format", "$(REPO_URI)"]).args(filter);
        let listing = child::output(&mut command).ok()?;
        String::from_utf8_lossy(&listing).lines().find(wanted).map(String::from)
    };
    // A host that never ran `apt-get update` knows its addresses, but not their labels.
    find(&["Label: Debian"], |_| true).or_else(|| {
        find(&["--no-release-info"], |url| {
            url.ends_with("/debian/") || url.ends_with("debian.list/")
        })
    })
}

struct Apt<'a> {
    state: &'a Path,
    settings: &'a SourceSettings,
    package: &'a str,
    file: &'a str,
    cpu: Option<&'a str>,
}

impl Apt<'_> {
    fn set_up(&self, entry: &str) -> Result<()> {
        for dir in ["lists/partial", "cache/archives/partial", "empty"] {
            fs_err::create_dir_all(self.state.join(dir))?;
        }
        for (file, text) in [("sources.list", entry), ("apt.conf", CONFIG), ("status", "")] {
            fs_err::write(self.state.join(file), text)?;
        }
        Ok(())
    }

    fn command(&self, program: &str) -> Command {
        let mut command = child::command(program);
        command.env("LC_ALL", "C").arg("--quiet").arg("-c").arg(self.state.join("apt.conf"));
        for (key, path) in [
            ("Dir::State", ""),
            ("Dir::State::Lists", "lists"),
            ("Dir::State::status", "status"),
            ("Dir::Cache", "cache"),
            ("Dir::Etc::SourceList", "sources.list"),
            ("Dir::Etc::SourceParts", "empty"),
            ("Dir::Etc::Preferences", "status"),
            ("Dir::Etc::PreferencesParts", "empty"),
        ] {
            command.arg("-o").arg(format!("{key}={}", self.state.join(path).display()));
        }
        command.arg("-o").arg(format!("Acquire::Retries={}", self.settings.retries()));
        command
            .arg("-o")
            .arg(format!("Acquire::http::Timeout={}", self.settings.timeout().as_secs()));
        if let Some(cpu) = self.cpu {
            command.arg("-o").arg(format!("APT::Architecture={}", index_cpu(cpu)));
        }
        command
    }

    fn download(&self, dir: &Path) -> Result<PathBuf> {
        let mut command = self.command("apt-get");
        if self.cpu.is_some() {
            command.arg("download");
        } else {
            let part = match self.file {
                file if file.ends_with(".dsc") => "--dsc-only",
                file if file.ends_with(".diff.gz") || file.contains(".debian.tar") => "--diff-only",
                _ => "--tar-only",
            };
            command.args(["source", "--download-only", "--only-source", part]);
        }
        child::output(
            command.arg(format!("{}={}", self.package, self.version()?)).current_dir(dir),
        )?;
        // apt-get puts a version's epoch into the name of a .deb, and the archive does not.
        let wanted = |name: &str| name == self.file || self.cpu.is_some() && name.ends_with(".deb");
        let path = super::find_file(dir, wanted);
        path.context("apt-get did not download the file")
    }

    /// The version of the package that the file belongs to.
    fn version(&self) -> Result<String> {
        let query: &[&str] =
            if self.cpu.is_some() { &["show"] } else { &["showsrc", "--only-source"] };
        let records = child::output(self.command("apt-cache").args(query).arg(self.package))?;
        let records = String::from_utf8_lossy(&records);
        let mut others = Vec::new();
        for record in records.split("\n\n") {
            let version = record.lines().find_map(|line| line.strip_prefix("Version: "));
            let names = record.lines().filter_map(|line| line.rsplit([' ', '/']).next());
            for name in names.filter(|name| name.starts_with(&format!("{}_", self.package))) {
                match version {
                    Some(version) if name == self.file => return Ok(version.into()),
                    _ if !others.contains(&name) => others.push(name),
                    _ => {}
                }
            }
        }
        ensure!(!others.is_empty(), "the suite has no package {}", self.package);
        bail!(Diagnostic::error("the suite does not hold this file").help(format!(
            "Debian drops a file when its package moves on; the suite now has\n{}",
            others.join("\n")
        )))
    }
}
