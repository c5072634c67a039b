//! The machine's own programs and directories. What is learnt of one is remembered until its files change.

use std::{
    collections::BTreeMap,
    ffi::CStr,
    fs::File,
    io::{BufRead, BufReader, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Mutex, PoisonError},
};

use serde::{Deserialize, Serialize};

use super::{
    content::{self, ContentStamp},
    files, loader,
};
use crate::model::{
    ContentDigest, CpuLevel, DirectoryContent, Encoder, Host, HostProgram, Version,
    libraries::is_of_glibc,
};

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
    let mut dirs: Vec<_> = std::env::split_paths(&path).filter(|dir| dir.is_absolute()).collect();
    if name.starts_with("python3") {
        // Entering a venv or a view must not change which Python is the host's.
        dirs.sort_by_cached_key(|dir| dir.with_file_name("pyvenv.cfg").exists());
    }
    dirs.iter()
        .flat_map(|dir| names.iter().map(move |name| dir.join(name)))
        .find(|program| is_program(program) && !is_ccache_link(program))
}

pub fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0)
}

pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The interpreter that a script's first line names.
pub fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let line = BufReader::new(File::open(script).ok()?.take(256)).lines().next()?.ok()?;
    Some(line.strip_prefix("#!")?.split_whitespace().next()?.into())
}

pub struct HostPrograms {
    cache_dir: PathBuf,
    cpu: String,
    programs: Mutex<BTreeMap<String, Option<HostProgram>>>,
    tools: Mutex<BTreeMap<String, Option<ContentDigest>>>,
    directories: Mutex<BTreeMap<String, Result<DirectoryContent, String>>>,
}

/// What a program is made of, and what it says of itself.
struct ProgramParts {
    files: Vec<PathBuf>,
    family: String,
    version: Option<Version>,
}

#[derive(Serialize, Deserialize)]
struct Remembered {
    format: u32,
    stamps: Vec<(PathBuf, ContentStamp)>,
    program: HostProgram,
}

fn stamp_of(path: &Path) -> Option<ContentStamp> {
    path.metadata().ok().as_ref().map(ContentStamp::from)
}

fn once<T: Clone>(known: &Mutex<BTreeMap<String, T>>, key: &str, find: impl FnOnce() -> T) -> T {
    let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
    known.entry(key.into()).or_insert_with(find).clone()
}

impl HostPrograms {
    /// `cache_dir` is the user's.
    pub fn new(cache_dir: &Path) -> Self {
        let cpu = rustix::system::uname().machine().to_string_lossy().into_owned();
        let (programs, tools, directories) = Default::default();
        Self { cache_dir: cache_dir.join("host"), cpu, programs, tools, directories }
    }

    fn memory_file(&self, label: &str, path: &Path) -> PathBuf {
        let key = ContentDigest::of(path.as_os_str().as_encoded_bytes());
        self.cache_dir.join(format!("{label}-{}.json", key.short()))
    }

    fn recall_or_probe(
        &self,
        label: &str,
        path: &Path,
        probe: impl FnOnce() -> ProgramParts,
    ) -> Option<HostProgram> {
        let memory = self.memory_file(label, path);
        if let Ok(Some(old)) = files::read_json::<Remembered>(&memory, 1)
            && old.stamps.iter().all(|(path, stamp)| stamp_of(path) == Some(*stamp))
        {
            return Some(old.program);
        }
        let ProgramParts { files, family, version } = probe();
        let (mut encoder, mut stamps) = (Encoder::new("host program"), Vec::new());
        // A wrapper script's bytes stay the same when what it runs is upgraded.
        encoder.add(version.as_ref().map_or("", Version::as_str));
        for file in files {
            let stamp = stamp_of(&file)?;
            encoder.add(File::open(&file).and_then(ContentDigest::of_reader).ok()?.0);
            stamps.push((file, stamp));
        }
        let program = HostProgram { digest: encoder.into(), family, version };
        if !stamps.iter().any(|(_, stamp)| stamp.is_recent()) {
            // A read-only cache only costs the next run a probe.
            let remembered = Remembered { format: 1, stamps, program: program.clone() };
            let _ = files::write_json(&memory, &remembered);
        }
        Some(program)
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
        once(&self.programs, name, || {
            let path = find(name)?;
            self.recall_or_probe(name, &path, || parts_of_program(name, &path))
        })
    }

    fn cpu_level(&self) -> Option<CpuLevel> {
        let mut lines = BufReader::new(File::open("/proc/cpuinfo").ok()?).lines();
        let flags = lines.find(|line| line.as_ref().map_or(true, |it| it.starts_with("flags")))?;
        CpuLevel::of_flags(&flags.ok()?)
    }

    fn tool(&self, name: &str) -> Option<ContentDigest> {
        once(&self.tools, name, || {
            let path = find(name)?;
            Some(self.recall_or_probe("tool", &path, || parts_of_tool(name, &path))?.digest)
        })
    }

    fn directory(&self, path: &str) -> Result<DirectoryContent, String> {
        once(&self.directories, path, || {
            let memory = self.memory_file("directory", path.as_ref());
            content::of_directory(path.as_ref(), &memory).map_err(|error| format!("{error:#}"))
        })
    }
}

/// The file, its interpreter, and the libraries that they load. The shell and glibc, which every
/// open build uses unhashed, are left out.
fn parts_of_tool(name: &str, path: &Path) -> ProgramParts {
    let is_basic = |it: &PathBuf| ["sh", "bash", "env"].iter().any(|name| it.ends_with(name));
    let interpreter = interpreter_of(path).filter(|it| !is_basic(it) && is_program(it));
    let mut files: Vec<_> = [path.into()].into_iter().chain(interpreter).collect();
    // `$ORIGIN` is that of the real file.
    let binary = files.last().and_then(|file| file.canonicalize().ok());
    let libraries = binary.iter().flat_map(|it| loader::loaded_with(it, &BTreeMap::new()));
    let is_own = |library: &PathBuf| {
        let name = library.file_name().unwrap_or_default().to_string_lossy();
        library.is_absolute() && !is_of_glibc(&name)
    };
    files.extend(libraries.filter(is_own));
    ProgramParts { files, family: name.into(), version: None }
}

fn parts_of_program(name: &str, path: &Path) -> ProgramParts {
    let ask = |argument: &str| {
        let output =
            Command::new(path).arg(argument).env("LC_ALL", "C").stdin(Stdio::null()).output();
        let answer = output.ok().filter(|output| output.status.success())?.stdout;
        Some(String::from_utf8_lossy(&answer).trim().to_owned())
    };
    let banner = ask("--version").unwrap_or_default();
    let mut parts = vec![path.to_owned()];
    let (mut family, mut version) = (name, None);
    if let Some((_, front_end)) = [("cc", "cc1"), ("c++", "cc1plus"), ("gfortran", "f951")]
        .into_iter()
        .find(|it| it.0 == name)
    {
        if name != "gfortran" {
            family = if banner.contains("clang") { "clang" } else { "gcc" };
        }
        version = ask("-dumpfullversion").or_else(|| ask("-dumpversion"));
        for stage in [front_end, "as", "ld"] {
            let Some(answer) = ask(&format!("-print-prog-name={stage}")) else { continue };
            let found = if answer.contains('/') { Some(answer.into()) } else { find(&answer) };
            parts.extend(found.filter(|part| is_program(part)));
        }
    }
    let number = banner.split_whitespace().find(|word| word.starts_with(char::is_numeric));
    let version = version.as_deref().or(number).and_then(|text| text.parse::<Version>().ok());
    ProgramParts { files: parts, family: family.into(), version }
}
