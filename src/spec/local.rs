//! The files of a `path` source.

use std::{io, path::Path};

use super::{FileKind, StackFiles};
use crate::model::{LocalFile, LocalKind};

const MAX_DEPTH: usize = 64;
const MAX_FILES: usize = 200_000;

/// The files at or under `path`, sorted, and whether `path` is a directory.
pub fn list(files: &dyn StackFiles, path: &Path) -> io::Result<(Vec<LocalFile>, bool)> {
    if let FileKind::File { executable } = files.kind(path, true)? {
        let kind = LocalKind::File { sha256: files.digest(path)?, executable };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        return Ok((vec![LocalFile { path: name.into(), kind }], false));
    }
    let mut found = Vec::new();
    let mut pending = vec![(String::new(), 0)];
    while let Some((dir, depth)) = pending.pop() {
        for name in files.list(&path.join(&dir))?.into_iter().filter(|name| name != ".git") {
            if depth > MAX_DEPTH || found.len() >= MAX_FILES {
                let limits = format!("it has over {MAX_FILES} files or {MAX_DEPTH} levels");
                return Err(io::Error::other(limits));
            }
            let not_text = || io::Error::other(format!("the name {name:?} in it is not UTF-8"));
            let relative = format!("{dir}{}", name.to_str().ok_or_else(not_text)?);
            let full = path.join(&relative);
            let named = |error: io::Error| io::Error::other(format!("{relative}: {error}"));
            let kind = match files.kind(&full, false).map_err(named)? {
                FileKind::Directory => {
                    pending.push((relative + "/", depth + 1));
                    continue;
                }
                FileKind::File { executable } => {
                    LocalKind::File { sha256: files.digest(&full).map_err(named)?, executable }
                }
                FileKind::Link { target } => LocalKind::Link { target },
            };
            found.push(LocalFile { path: relative, kind });
        }
    }
    found.sort_by(|a, b| a.path.cmp(&b.path));
    Ok((found, true))
}
