//! Entries outside a store, where no trim reaches them: a directory of files named by their ids.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use super::store::{EntryId, EntryStore};

/// Puts in `dir` those of `ids` that the store still has, by hard links where it can.
pub fn take_from(
    store: &EntryStore,
    ids: impl IntoIterator<Item = EntryId>,
    dir: &Path,
) -> io::Result<()> {
    fs_err::create_dir_all(dir)?;
    for id in ids {
        let (from, to) = (store.path(id), dir.join(id.to_string()));
        // Copying onto an earlier link would empty the store's own file.
        if !to.exists()
            && fs::hard_link(&from, &to).is_err()
            && let Ok(mut entry) = File::open(from)
        {
            io::copy(&mut entry, &mut fs_err::File::create(to)?)?;
        }
    }
    Ok(())
}

/// Adds to the store those of the entries in `dir` that it lacks.
pub fn add_to(store: &EntryStore, dir: &Path) -> io::Result<()> {
    for (id, path) in list(dir)?.into_iter().filter(|(id, _)| !store.holds(*id)) {
        store.add(id, |mut file| io::copy(&mut File::open(path)?, &mut file).map(drop))?;
    }
    Ok(())
}

pub fn list(dir: &Path) -> io::Result<Vec<(EntryId, PathBuf)>> {
    let mut entries = Vec::new();
    for file in fs_err::read_dir(dir)? {
        let file = file?;
        let id = file.file_name().to_str().and_then(EntryId::parse);
        entries.extend(id.map(|id| (id, file.path())));
    }
    Ok(entries)
}
