use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail};

use super::names::{find_file, is_word};
use crate::{
    config::SourceSettings,
    model::{ContentDigest, Diagnostic, WheelName, python::DistributionFile},
    sys::{child, host},
};

pub fn fetch(
    settings: &SourceSettings,
    file: &str,
    pin: Option<&ContentDigest>,
    dir: &Path,
) -> Result<PathBuf> {
    let request = DistributionFile::parse(file).filter(|_| is_word(file));
    let request = request.context("it is not the name of a wheel or source distribution")?;
    let (list, files, temporary) = (dir.join("pin.txt"), dir.join("files"), dir.join("tmp"));
    let requirement = format!("{}=={}", request.name, request.version);
    fs_err::create_dir(&temporary)?;

    let mut command = pip()?;
    if request.wheel.is_some() {
        fs_err::write(&list, requirement)?;
    } else {
        // pip would go on to run a source distribution's build backend. With a hash to check,
        // right or wrong, it first reads the file back, and is stopped there.
        let hash = pin.copied().unwrap_or(ContentDigest([0; 32]));
        fs_err::write(dir.join("held-back.txt"), format!("{requirement} --hash=sha256:{hash}"))?;
        fs_err::write(dir.join("sitecustomize.py"), include_str!("keep_download.py"))?;
        fs_err::create_dir(&files)?;
        let inherited = std::env::var_os("PYTHONPATH").filter(|path| !path.is_empty());
        let inherited = inherited.iter().flat_map(std::env::split_paths);
        command.env("PYTHONPATH", std::env::join_paths([dir.into()].into_iter().chain(inherited))?);
    }
    command.args(["download", "--quiet", "--no-deps", "--no-input", "--no-cache-dir"]);
    // As a variable, because pip 20 refuses the option.
    command.arg("--disable-pip-version-check").env("PIP_IGNORE_REQUIRES_PYTHON", "1");
    command.arg(format!("--retries={}", settings.retries()));
    command.arg(format!("--timeout={}", settings.timeout().as_secs()));
    command.args(selection(&request)).arg("--dest").arg(&files).arg("--requirement").arg(list);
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

/// Makes pip choose this file, whatever Python it runs on.
fn selection(file: &DistributionFile<'_>) -> Vec<String> {
    let Some(WheelName { python, abi, platform, .. }) = file.wheel else {
        return vec![format!("--no-binary={}", file.name)];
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
