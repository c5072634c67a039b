//! What conda does for a `noarch: python` package, whose files fit no one version of Python.

use std::path::Path;

use anyhow::{Result, ensure};

use super::{conda_prefix::read_info, merge};
use crate::sys::{archive, files};

/// Gives the unpacked `noarch: python` package in `dir` the commands that conda would write.
pub(super) fn write_entry_points(dir: &Path, prefix: &str) -> Result<()> {
    let link = read_info(dir, "link.json")?;
    let entries = link["noarch"]["entry_points"].as_array().into_iter().flatten();
    for entry in entries.filter_map(serde_json::Value::as_str) {
        let (command, target) = entry.split_once('=').unwrap_or_default();
        let target = target.split('[').next().unwrap_or_default();
        let (module, function) = target.split_once(':').unwrap_or_default();
        let [command, module, function] = [command, module, function].map(str::trim);
        let is_identifier =
            |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_');
        ensure!(
            module.split('.').chain(function.split('.')).all(is_identifier)
                && !command.contains('/')
                && !command.trim_matches('.').is_empty(),
            "its entry point {entry:?} is not COMMAND = MODULE:FUNCTION"
        );
        let name = function.split('.').next().unwrap_or(function);
        let script = format!(
            "#!{prefix}/bin/python3\nimport sys\n\nfrom {module} import {name}\n\n\
             if __name__ == \"__main__\":\n    sys.exit({function}())\n"
        );
        let path = merge::make_parents(dir, &Path::new("bin").join(command))?;
        files::remove(&path)?;
        std::io::Write::write_all(&mut archive::create_file(&path, true)?, script.as_bytes())?;
    }
    Ok(())
}

/// Moves what `noarch: python` packages have left at the top of `dir` to its place for the Python
/// whose standard library is `stdlib`, such as `lib/python3.11`.
pub fn place_noarch_python(dir: &Path, stdlib: &str) -> Result<()> {
    for (from, into) in
        [("site-packages", &*format!("{stdlib}/site-packages")), ("python-scripts", "bin")]
    {
        if dir.join(from).is_dir() {
            merge::merge(dir, from, dir, into)?;
            files::remove(&dir.join(from))?;
        }
    }
    Ok(())
}
