//! The mtimes of a prefix whose files change under one path, as a `dev` prefix's do.
//!
//! People's own make and ninja projects build on prefixes, and see a change only by its mtime. So
//! a file that differs from the one that it replaces has the present time, and one that does not
//! keeps the time that it had.

use std::{
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::Result;
use rustix::fs::UTIME_NOW;

use super::tree::{ListedFile, TreeListing};
use crate::{model::EPOCH, sys::files};

/// The prefix that a new one replaces.
pub(super) struct ReplacedPrefix {
    pub dir: PathBuf,
    pub listing: TreeListing,
    pub installed_at: SystemTime,
}

impl ReplacedPrefix {
    /// The old file, if it is what `entry` describes and nobody has edited it.
    fn same_file(&self, path: &str, entry: &ListedFile) -> Option<(PathBuf, Metadata)> {
        let ListedFile::File { size, .. } = *entry else { return None };
        let file = self.dir.join(path);
        let found = file.symlink_metadata().ok()?;
        let is_untouched = found.size() == size
            && found.permissions().readonly()
            && found.modified().ok()? <= self.installed_at;
        (self.listing.entries.get(path) == Some(entry) && is_untouched).then_some((file, found))
    }

    /// Build tools look through a link, at a file that may not have changed itself.
    fn has_other_links_than(&self, new: &TreeListing) -> bool {
        new.entries.iter().any(|(path, entry)| {
            matches!(entry, ListedFile::Link { .. })
                && self.listing.entries.get(path).is_some_and(|old| old != entry)
        })
    }
}

/// Dates the files of the new prefix in `staged`. Returns those that it had to copy for that,
/// since a file that is a hard link into a tree must keep the tree's time.
pub(super) fn date_files(
    staged: &Path,
    listing: &TreeListing,
    replaced: Option<&ReplacedPrefix>,
) -> Result<Vec<PathBuf>> {
    let replaced = replaced.filter(|replaced| !replaced.has_other_links_than(listing));
    let (mut copied, copy) = (Vec::new(), staged.join(super::layout::METADATA).join("copy"));
    for (path, entry) in &listing.entries {
        if !matches!(entry, ListedFile::File { .. }) {
            continue;
        }
        let (file, same) = (staged.join(path), replaced.and_then(|it| it.same_file(path, entry)));
        let (seconds, nanoseconds) = match &same {
            Some((_, old)) if old.mtime() == EPOCH as i64 => continue,
            Some((old, _)) if std::fs::hard_link(old, &copy).is_ok() => {
                fs_err::rename(&copy, &file)?;
                continue;
            }
            Some((_, old)) => (old.mtime(), old.mtime_nsec()),
            None => (0, UTIME_NOW),
        };
        if fs_err::metadata(&file)?.nlink() > 1 {
            fs_err::copy(&file, &copy)?;
            fs_err::rename(&copy, &file)?;
            copied.push(file.clone());
        }
        files::set_time(&file, seconds, nanoseconds)?;
    }
    Ok(copied)
}
