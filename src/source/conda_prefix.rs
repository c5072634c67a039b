//! Conda packages name their prefix by a placeholder, and list the files that hold it.
//! A binary is rewritten only where the prefix fits in that place: it finds its libraries through
//! `$ORIGIN` anyway.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::merge;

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

/// Puts `prefix` into the unpacked package in `dir`, and drops its `info` directory.
pub fn replace(dir: &Path, prefix: &str) -> Result<()> {
    for file in listing(dir)? {
        let Some(placeholder) = file.prefix_placeholder.filter(|it| !it.is_empty()) else {
            continue;
        };
        let path = merge::locate_entry(dir, Path::new(&file.path))?;
        let is_binary = file.file_mode.as_deref() == Some("binary");
        if is_binary && prefix.len() > placeholder.len() || path.is_symlink() {
            continue;
        }
        let old = fs_err::read(&path)?;
        let new = match is_binary {
            true => in_c_strings(&old, &placeholder, prefix),
            false => in_text(&old, &placeholder, prefix),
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
