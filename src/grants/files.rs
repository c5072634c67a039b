//! The history and the last build's trace, on disk.

use std::{io::Write, os::unix::fs::PermissionsExt, path::Path};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    config::LimitSettings,
    model::{Diagnostic, Events, Refused},
    schedule::{history::History, trace::Trace},
};

pub const HISTORY: &str = "history.json";
pub const TRACE: &str = "last-build.json";

/// The root's own history, filled from the site's. Estimates only speed a build, so a file that
/// cannot be read is a warning.
pub fn load_history(dir: &Path, settings: &LimitSettings, events: &Events) -> Result<History> {
    let mut history = History::default();
    let own = dir.join(HISTORY);
    let own = Some(own.as_path()).filter(|own| own.exists());
    for path in own.into_iter().chain(settings.history.as_deref()) {
        match read(path, History::FORMAT, History::is_plausible) {
            Ok(found) => history.fill_from(found),
            Err(error) if error.is::<Refused>() => return Err(error),
            Err(error) => events.report(
                Diagnostic::warning(format!("{error:#}"))
                    .note("note", "without this history, estimates start from defaults"),
            ),
        }
    }
    Ok(history)
}

pub fn save_history(dir: &Path, history: &History) -> Result<()> {
    write(dir, HISTORY, history)
}

pub fn load_trace(path: &Path) -> Result<Trace> {
    read(path, Trace::FORMAT, Trace::is_plausible)
}

pub fn save_trace(dir: &Path, trace: &Trace) -> Result<()> {
    write(dir, TRACE, trace)
}

fn read<T: DeserializeOwned>(
    path: &Path,
    known_format: u32,
    is_plausible: fn(&T) -> bool,
) -> Result<T> {
    #[derive(Deserialize)]
    struct TraceHeader {
        format: u32,
    }
    let bytes = fs_err::read(path)?;
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let damaged = || format!("{} is damaged, or another kind of file", path.display());
    let TraceHeader { format } = serde_json::from_slice(json).with_context(damaged)?;
    if format > known_format {
        let message = format!(
            "{} has format {format}, and this gpudist reads up to {known_format}",
            path.display()
        );
        return Err(Diagnostic::error(message).help("use a newer gpudist").refuse().into());
    }
    let value = serde_json::from_slice(json).with_context(damaged)?;
    Some(value).filter(is_plausible).with_context(damaged)
}

fn write(dir: &Path, name: &str, value: &impl Serialize) -> Result<()> {
    let path = dir.join(name);
    let replace = || -> std::io::Result<()> {
        std::fs::create_dir_all(dir)?;
        let for_all_but_umask = std::fs::Permissions::from_mode(0o666);
        let mut staged =
            tempfile::Builder::new().permissions(for_all_but_umask).tempfile_in(dir)?;
        staged.write_all(&serde_json::to_vec(value)?)?;
        staged.persist(&path)?;
        Ok(())
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
