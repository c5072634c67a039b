//! The machine's own programs. What is learnt of one is remembered until its files change.

use std::{
    collections::BTreeMap,
    ffi::CStr,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Mutex,
};

use serde::{Deserialize, Serialize};

use super::files;
use crate::model::{ContentDigest, Encoder, Host, HostProgram, Version};

/// Where `name` is on the user's `PATH`.
pub fn find(name: &str) -> Option<PathBuf> {
    // A loaded module often brings `gcc` and no `cc`.
    let names: &[&str] = match name {
        "cc" => &["cc", "gcc"],
        "c++" => &["c++", "g++"],
        "ninja" => &["ninja", "ninja-build"],
        _ => &[name],
    };
    let path = std::env::var_os("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin".into());
    let is_ccache_link = |program: &Path| {
        name != "ccache" && program.canonicalize().is_ok_and(|real| real.ends_with("ccache"))
    };
    std::env::split_paths(&path)
        .filter(|dir| dir.is_absolute())
        .flat_map(|dir| names.iter().map(move |name| dir.join(name)))
        .find(|program| is_program(program) && !is_ccache_link(program))
}

pub fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0)
}

pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub struct HostPrograms {
    cache_dir: PathBuf,
    cpu: String,
    known: Mutex<BTreeMap<String, Option<HostProgram>>>,
}

#[derive(Serialize, Deserialize)]
struct Remembered {
    format: u32,
    files: Vec<Stamp>,
    program: HostProgram,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    path: PathBuf,
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let found = path.metadata().ok()?;
        let modified = (found.mtime(), found.mtime_nsec());
        Some(Self { path: path.into(), inode: found.ino(), size: found.size(), modified })
    }
}

impl HostPrograms {
    /// `cache_dir` is the user's.
    pub fn new(cache_dir: &Path) -> Self {
        let cpu = rustix::system::uname().machine().to_string_lossy().into_owned();
        Self { cache_dir: cache_dir.join("host"), cpu, known: Mutex::default() }
    }

    fn recall_or_probe(&self, name: &str) -> Option<HostProgram> {
        let path = find(name)?;
        let key = ContentDigest::of(path.as_os_str().as_encoded_bytes());
        let memory = self.cache_dir.join(format!("{name}-{}.json", key.short()));
        if let Ok(Some(old)) = files::read_json::<Remembered>(&memory, 1)
            && old.files.iter().all(|stamp| Stamp::of(&stamp.path).as_ref() == Some(stamp))
        {
            return Some(old.program);
        }
        let probed = probe(name, &path)?;
        // A read-only cache only costs the next run a probe.
        let _ = files::write_json(&memory, &probed);
        Some(probed.program)
    }
}

impl Host for HostPrograms {
    fn cpu(&self) -> &str {
        &self.cpu
    }

    fn glibc(&self) -> Option<Version> {
        // SAFETY: glibc returns a static string.
        unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_str().ok()?.parse().ok()
    }

    fn program(&self, name: &str) -> Option<HostProgram> {
        let mut known = self.known.lock().ok()?;
        known.entry(name.into()).or_insert_with(|| self.recall_or_probe(name)).clone()
    }
}

fn probe(name: &str, path: &Path) -> Option<Remembered> {
    let ask = |argument: &str| {
        let output =
            Command::new(path).arg(argument).env("LC_ALL", "C").stdin(Stdio::null()).output();
        let said = output.ok().filter(|output| output.status.success())?.stdout;
        Some(String::from_utf8_lossy(&said).trim().to_owned())
    };
    let banner = ask("--version").unwrap_or_default();
    let mut parts = vec![path.to_owned()];
    let (mut family, mut version) = (name, None);
    if matches!(name, "cc" | "c++") {
        family = if banner.contains("clang") { "clang" } else { "gcc" };
        version = ask("-dumpfullversion").or_else(|| ask("-dumpversion"));
        for stage in [if name == "cc" { "cc1" } else { "cc1plus" }, "as", "ld"] {
            let Some(said) = ask(&format!("-print-prog-name={stage}")) else { continue };
            let found = if said.contains('/') { Some(said.into()) } else { find(&said) };
            parts.extend(found.filter(|part| is_program(part)));
        }
    }
    let number = banner.split_whitespace().find(|word| word.starts_with(char::is_numeric));
    let version = version.as_deref().or(number).and_then(|text| text.parse::<Version>().ok());
    let files = parts.iter().map(|part| Stamp::of(part)).collect::<Option<_>>()?;
    let mut encoder = Encoder::new("host program");
    // A wrapper script's bytes stay the same when what it runs is upgraded.
    encoder.add(version.as_ref().map_or("", Version::as_str));
    for part in &parts {
        encoder.add(ContentDigest::of_reader(std::fs::File::open(part).ok()?).ok()?.0);
    }
    let program = HostProgram { digest: encoder.into(), family: family.into(), version };
    Some(Remembered { format: 1, files, program })
}
