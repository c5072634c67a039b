//! The history and the last build's trace, on disk.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;

use crate::{
    config::LimitSettings,
    model::{Diagnostic, Events, Refused},
    schedule::{history::History, trace::Trace},
    sys::files,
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
    files::write_json(&dir.join(HISTORY), history)
}

pub fn load_trace(path: &Path) -> Result<Trace> {
    read(path, Trace::FORMAT, Trace::is_plausible)
}

pub fn save_trace(dir: &Path, trace: &Trace) -> Result<()> {
    files::write_json(&dir.join(TRACE), trace)
}

fn read<T: DeserializeOwned>(
    path: &Path,
    known_format: u32,
    is_plausible: fn(&T) -> bool,
) -> Result<T> {
    let value = files::parse_json(path.display(), &fs_err::read(path)?, known_format)?;
    ensure!(is_plausible(&value), "{} is damaged: its figures are impossible", path.display());
    Ok(value)
}
