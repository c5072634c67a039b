use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail};

use super::names::{find_file, is_word};
use crate::{
    config::SourceSettings,
    model::{ContentDigest, Diagnostic},
    sys::{child, host},
};

pub fn fetch(
    settings: &SourceSettings,
    file: &str,
    pin: Option<&ContentDigest>,
    dir: &Path,
) -> Result<PathBuf> {
    let request =
        PypiFile::parse(file).context("it is not the name of a wheel or source distribution")?;
    // pip runs a source distribution's build backend, so it must check the bytes first.
    let hash = pin.filter(|_| request.tags.is_none()).map(|pin| format!(" --hash=sha256:{pin}"));
    let (list, files, temporary) = (dir.join("pin.txt"), dir.join("files"), dir.join("tmp"));
    fs_err::write(
        &list,
        format!("{}=={}{}\n", request.name, request.version, hash.unwrap_or_default()),
    )?;
    fs_err::create_dir(&temporary)?;

    let mut command = pip()?;
    command.args(["download", "--quiet", "--no-deps", "--no-input", "--no-cache-dir"]);
    // As a variable, because pip 20 refuses the option.
    command.arg("--disable-pip-version-check").env("PIP_IGNORE_REQUIRES_PYTHON", "1");
    command.arg(format!("--retries={}", settings.retries()));
    command.arg(format!("--timeout={}", settings.timeout().as_secs()));
    command.args(request.selection()).arg("--dest").arg(&files).arg("--requirement").arg(list);
    child::output(command.env("TMPDIR", temporary))?;

    let got = find_file(&files, |_| true).context("pip downloaded nothing")?;
    if !got.file_name().is_some_and(|name| name.eq_ignore_ascii_case(file)) {
        bail!("the index has no such file; the nearest is {}", got.strip_prefix(&files)?.display());
    }
    Ok(got)
}

/// The command that runs pip, or why there is none.
pub fn pip() -> Result<Command, Diagnostic> {
    if let Some(pip) = ["pip3", "pip"].into_iter().find_map(host::find) {
        return Ok(child::command(pip));
    }
    // Debian, Ubuntu and EL install Python without pip.
    let has_pip =
        |python: &PathBuf| child::output(child::command(python).args(["-c", "import pip"])).is_ok();
    let missing = || Diagnostic::error("pip is not installed").help("install Python 3 with pip");
    let mut command = child::command(host::find("python3").filter(has_pip).ok_or_else(missing)?);
    command.args(["-m", "pip"]);
    Ok(command)
}

struct PypiFile<'a> {
    name: &'a str,
    version: &'a str,
    /// A wheel's Python, ABI and platform tags.
    tags: Option<[&'a str; 3]>,
}

impl<'a> PypiFile<'a> {
    fn parse(file: &'a str) -> Option<Self> {
        if !is_word(file) {
            return None;
        }
        if let Some(stem) = file.strip_suffix(".whl") {
            let [name, version, .., python, abi, platform] =
                stem.split('-').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            return Some(Self { name, version, tags: Some([python, abi, platform]) });
        }
        let stem = [".tar.gz", ".zip", ".tar.bz2"].iter().find_map(|end| file.strip_suffix(end))?;
        let (name, version) = stem.rsplit_once('-')?;
        Some(Self { name, version, tags: None })
    }

    /// Makes pip choose this file, whatever Python it runs on.
    fn selection(&self) -> Vec<String> {
        let Some([python, abi, platform]) = self.tags else {
            return vec![format!("--no-binary={}", self.name)];
        };
        let python = python.rsplit('.').next().unwrap_or(python);
        let implementation = python.trim_end_matches(|c: char| c.is_ascii_digit());
        let mut options = vec![
            "--only-binary=:all:".into(),
            format!("--implementation={implementation}"),
            format!("--python-version={}", &python[implementation.len()..]),
        ];
        options.extend(abi.split('.').map(|abi| format!("--abi={abi}")));
        options.extend(platform.split('.').map(|platform| format!("--platform={platform}")));
        options
    }
}
