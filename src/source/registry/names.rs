//! The names of a registry's files, and where a client left one.

use std::path::{Path, PathBuf};

/// The least nested file under `dir` whose name is `wanted`.
pub fn find_file(dir: &Path, wanted: impl Fn(&str) -> bool) -> Option<PathBuf> {
    let entries = walkdir::WalkDir::new(dir).into_iter().flatten();
    let files = entries.filter(|it| it.file_type().is_file());
    let found = files.filter(|it| it.file_name().to_str().is_some_and(&wanted));
    found.min_by_key(|it| it.depth()).map(walkdir::DirEntry::into_path)
}

/// Whether `text` is safe as one argument, one path component and one word of a client's file.
pub fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+~!".contains(c))
}

/// The two words of `DIRECTORY/FILE`.
pub fn split(address: &str) -> Option<(&str, &str)> {
    address.split_once('/').filter(|(directory, file)| is_word(directory) && is_word(file))
}
