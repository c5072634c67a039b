//! Conda packages name their prefix by a placeholder, and list the files that hold it.
//! In a binary it has 255 bytes, so a shorter form of our own takes its place there.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::merge;
use crate::model::placeholder::{self, FORMS, Padding};

/// What `info/has_prefix` means by a line that is a bare path.
const DEFAULT_PLACEHOLDER: &str = "/opt/anaconda1anaconda2anaconda3";

#[derive(Deserialize)]
struct CondaPaths {
    paths: Vec<CondaPath>,
}

#[derive(Deserialize)]
struct CondaPath {
    #[serde(rename = "_path")]
    path: String,
    prefix_placeholder: Option<String>,
    file_mode: Option<String>,
}

/// Puts `prefix` into the unpacked package in `dir`, and drops its `info` directory. Binaries get
/// it only if `in_binaries`.
pub fn replace(dir: &Path, prefix: &str, in_binaries: bool) -> Result<()> {
    let forms = FORMS.iter().filter(|form| form.padding == Padding::Nuls);
    let shorter = forms.filter_map(|form| placeholder::shortened(prefix, form.len));
    let spellings: Vec<_> = [prefix.to_owned()].into_iter().chain(shorter).collect();
    for file in listing(dir)? {
        let Some(placeholder) = file.prefix_placeholder.filter(|it| !it.is_empty()) else {
            continue;
        };
        let path = merge::locate_entry(dir, Path::new(&file.path))?;
        let fitting = spellings.iter().find(|it| in_binaries && it.len() <= placeholder.len());
        let new = match (file.file_mode.as_deref() == Some("binary"), fitting) {
            _ if path.is_symlink() => continue,
            (true, None) => continue,
            (true, Some(prefix)) => in_c_strings(&fs_err::read(&path)?, &placeholder, prefix),
            (false, _) => in_text(&fs_err::read(&path)?, &placeholder, prefix),
        };
        fs_err::write(path, new)?;
    }
    let info = dir.join("info");
    if info.exists() {
        fs_err::remove_dir_all(info)?;
    }
    Ok(())
}

fn in_text(old: &[u8], placeholder: &str, prefix: &str) -> Vec<u8> {
    let mut new = Vec::with_capacity(old.len());
    let mut done = 0;
    for start in memchr::memmem::find_iter(old, placeholder) {
        new.extend_from_slice(&old[done..start]);
        new.extend_from_slice(prefix.as_bytes());
        done = start + placeholder.len();
    }
    new.extend_from_slice(&old[done..]);
    new
}

/// Each string is padded with NULs to its old length, so that no offset moves.
fn in_c_strings(old: &[u8], placeholder: &str, prefix: &str) -> Vec<u8> {
    let mut new = Vec::with_capacity(old.len());
    while let Some(found) = memchr::memmem::find(&old[new.len()..], placeholder.as_bytes()) {
        let start = new.len() + found;
        let end = memchr::memchr(0, &old[start..]).map_or(old.len(), |length| start + length);
        new.extend_from_slice(&old[new.len()..start]);
        new.extend(in_text(&old[start..end], placeholder, prefix));
        new.resize(end, 0);
    }
    new.extend_from_slice(&old[new.len()..]);
    new
}

/// A JSON file of the package's `info`, or null if it has none of that name.
pub fn read_info(dir: &Path, name: &str) -> Result<serde_json::Value> {
    let path = merge::locate(dir, &Path::new("info").join(name))?;
    if !path.exists() {
        return Ok(serde_json::Value::Null);
    }
    let parsed = serde_json::from_slice(&fs_err::read(path)?);
    parsed.with_context(|| format!("its info/{name} is damaged"))
}

/// The files that `info/paths.json` lists.
pub fn listed_paths(dir: &Path) -> Result<Vec<String>> {
    Ok(listing(dir)?.into_iter().map(|file| file.path).collect())
}

fn listing(dir: &Path) -> Result<Vec<CondaPath>> {
    let paths = merge::locate(dir, Path::new("info/paths.json"))?;
    if paths.exists() {
        let listing = serde_json::from_slice::<CondaPaths>(&fs_err::read(paths)?);
        return Ok(listing.context("its info/paths.json is damaged")?.paths);
    }
    let older = merge::locate(dir, Path::new("info/has_prefix"))?;
    let lines = if older.exists() { fs_err::read_to_string(older)? } else { String::new() };
    let parse = |line: &str| {
        let (placeholder, mode, path) = match &shlex::split(line)?[..] {
            [placeholder, mode, path] => (placeholder.clone(), Some(mode.clone()), path.clone()),
            [path] => (DEFAULT_PLACEHOLDER.into(), None, path.clone()),
            _ => return None,
        };
        Some(CondaPath { path, prefix_placeholder: Some(placeholder), file_mode: mode })
    };
    Ok(lines.lines().filter_map(parse).collect())
}
