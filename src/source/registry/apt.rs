//! apt-get with lists of its own, so any suite can be read on any host, by any user. The host's
//! proxies and credentials apply, and its package state is neither read nor changed.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::{
    debian::{COMPONENTS, DebianFile, DebianIndex, codename_in, file_name},
    names::find_file,
};
use crate::{
    config::SourceSettings,
    model::{Address, ContentDigest, Diagnostic, secrets},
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
    let file = DebianFile::parse(address)?;
    with_lists(settings, cache, file.index, !is_pinned, |apt| {
        // The lists of an earlier run usually still serve.
        apt.download(file, dir).or_else(|_| apt.update().and_then(|()| apt.download(file, dir)))
    })
}

/// The paths of the files of these packages, as the suite has them now.
pub fn list(
    settings: &SourceSettings,
    cache: &SourceCache,
    index: DebianIndex<'_>,
    packages: &[&str],
) -> Result<Vec<String>> {
    with_lists(settings, cache, index, false, |apt| {
        apt.update()?;
        // Unlike `show`, it does not fail for a package that the suite lacks.
        let records = match index.cpu {
            Some(_) => child::output(apt.command("apt-cache")?.arg("dumpavail"))?,
            None => apt.records(packages)?,
        };
        index.paths_in(&records[..], packages)
    })
}

/// It reads the lists that [`list`] left.
pub fn codename(
    settings: &SourceSettings,
    cache: &SourceCache,
    index: DebianIndex<'_>,
) -> Result<String> {
    with_lists(settings, cache, index, false, |apt| {
        let targets = child::output(apt.command("apt-get")?.arg("indextargets"))?;
        codename_in(&String::from_utf8_lossy(&targets))
    })
}

fn with_lists<T>(
    settings: &SourceSettings,
    cache: &SourceCache,
    index: DebianIndex<'_>,
    needs_signature: bool,
    work: impl FnOnce(&Apt<'_>) -> Result<T>,
) -> Result<T> {
    let entry = sources_entry(settings, index, needs_signature)?;
    let key = ContentDigest::of(secrets::remove(&entry)).short();
    let lists = cache.claim_apt(&format!("{}-{key}", index.suite))?;
    let mut sources_list = tempfile::tempfile()?;
    sources_list.write_all(entry.as_bytes())?;
    let apt = Apt { state: &lists.dir, settings, index, sources_list };
    apt.set_up()?;
    work(&apt)
}

pub fn is_installed() -> bool {
    host::find("apt-get").is_some()
}

/// The archive that apt-get would read, or why it can read none.
pub fn archive(settings: &SourceSettings) -> Result<Address, Diagnostic> {
    let lacking = |cause| {
        Diagnostic::error(cause).help(SourceSettings::how_to_add(
            "add the address of any Debian mirror",
            "debian-mirror = \"https://MIRROR/debian\"",
        ))
    };
    if !is_installed() {
        return Err(lacking("apt-get is not installed"));
    }
    let archive = settings.debian_mirror.clone().or_else(|| host_mirror().map(Address::from));
    archive.ok_or_else(|| lacking("this machine's apt names no Debian archive"))
}

/// The line of `sources.list`.
fn sources_entry(
    settings: &SourceSettings,
    DebianIndex { suite, cpu }: DebianIndex<'_>,
    needs_signature: bool,
) -> Result<String> {
    let mirror = archive(settings)?;
    let installed = || Some(PathBuf::from(DEBIAN_KEYRING)).filter(|path| path.exists());
    let trust = match settings.debian_keyring.clone().or_else(installed) {
        Some(keyring) => format!("signed-by={}", escape(&keyring.to_string_lossy())),
        None => {
            ensure!(
                !needs_signature,
                "a new checksum needs Debian's keys: install debian-archive-keyring"
            );
            // The spec's checksum decides, so the index needs no signature.
            "trusted=yes".into()
        }
    };
    let kind = if cpu.is_some() { "deb" } else { "deb-src" };
    let arch = cpu.map(|cpu| format!(" arch={cpu}")).unwrap_or_default();
    let (mirror, components) = (escape(mirror.expose()), COMPONENTS.join(" "));
    Ok(format!("{kind} [{trust}{arch}] {mirror} {suite} {components}\n"))
}

fn escape(word: &str) -> String {
    word.replace(' ', "%20").replace('\n', "%0A")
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
    index: DebianIndex<'a>,
    /// It has no name, since the archive's address may have a password.
    sources_list: File,
}

impl Apt<'_> {
    fn set_up(&self) -> Result<()> {
        for dir in ["lists/partial", "cache/archives/partial", "empty"] {
            fs_err::create_dir_all(self.state.join(dir))?;
        }
        for (file, text) in [("apt.conf", CONFIG), ("status", "")] {
            fs_err::write(self.state.join(file), text)?;
        }
        Ok(())
    }

    fn command(&self, program: &str) -> Result<Command> {
        let mut command = child::command(program);
        command.env("LC_ALL", "C").arg("--quiet").arg("-c").arg(self.state.join("apt.conf"));
        for (key, path) in [
            ("Dir::State", ""),
            ("Dir::State::Lists", "lists"),
            ("Dir::State::status", "status"),
            ("Dir::Cache", "cache"),
            ("Dir::Etc::SourceParts", "empty"),
            ("Dir::Etc::Preferences", "status"),
            ("Dir::Etc::PreferencesParts", "empty"),
        ] {
            command.arg("-o").arg(format!("{key}={}", self.state.join(path).display()));
        }
        command
            .args(["-o", "Dir::Etc::SourceList=/dev/stdin"])
            .stdin(self.sources_list.try_clone()?);
        command.arg("-o").arg(format!("Acquire::Retries={}", self.settings.retries()));
        command
            .arg("-o")
            .arg(format!("Acquire::http::Timeout={}", self.settings.timeout().as_secs()));
        if let Some(cpu) = self.index.cpu {
            command.arg("-o").arg(format!("APT::Architecture={cpu}"));
        }
        Ok(command)
    }

    fn update(&self) -> Result<()> {
        child::output(self.command("apt-get")?.arg("update")).map(drop)
    }

    fn records(&self, packages: &[&str]) -> Result<Vec<u8>> {
        let query: &[&str] =
            if self.index.cpu.is_some() { &["show"] } else { &["showsrc", "--only-source"] };
        child::output(self.command("apt-cache")?.args(query).args(packages))
    }

    fn download(&self, file: DebianFile<'_>, dir: &Path) -> Result<PathBuf> {
        let mut command = self.command("apt-get")?;
        if self.index.cpu.is_some() {
            command.arg("download");
        } else {
            let part = match file.name {
                file if file.ends_with(".dsc") => "--dsc-only",
                file if file.ends_with(".diff.gz") || file.contains(".debian.tar") => "--diff-only",
                _ => "--tar-only",
            };
            command.args(["source", "--download-only", "--only-source", part]);
        }
        child::output(
            command.arg(format!("{}={}", file.package, self.version(file)?)).current_dir(dir),
        )?;
        // apt-get puts a version's epoch into the name of a .deb, and the archive does not.
        let wanted =
            |name: &str| name == file.name || self.index.cpu.is_some() && name.ends_with(".deb");
        let path = find_file(dir, wanted);
        path.context("apt-get did not download the file")
    }

    /// The version of the package that the file belongs to.
    fn version(&self, file: DebianFile<'_>) -> Result<String> {
        let DebianFile { name, package, .. } = file;
        let records = self.records(&[package])?;
        let mut others = Vec::new();
        for record in String::from_utf8_lossy(&records).split("\n\n") {
            let version = record.lines().find_map(|line| line.strip_prefix("Version: "));
            let paths = self.index.paths_in(record.as_bytes(), &[package])?;
            match version {
                Some(version) if paths.iter().any(|path| file_name(path) == name) => {
                    return Ok(version.into());
                }
                _ => others.extend(paths),
            }
        }
        Err(file.not_in_suite(others.iter().map(|path| file_name(path)).collect()))
    }
}
