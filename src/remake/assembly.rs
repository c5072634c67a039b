//! A tree, spelled out in terms of its sources' files. It holds names, and the bytes that gpudist
//! wrote when it finished the tree.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    os::unix::fs::PermissionsExt,
    path::{Component, Path},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::delta::{self, DeltaPiece};
use crate::{
    finish::runpath::elf::map_file,
    model::{CONDA_PREFIX, ContentDigest},
    store::{
        stored_file,
        tree::{ListedFile, TreeListing},
    },
    sys::{archive, files},
};

#[derive(Debug, Serialize, Deserialize)]
pub struct Assembly {
    format: u32,
    /// Whether files come from what the recipe's steps leave, and not from the unpacked sources.
    pub runs_steps: bool,
    /// By path from the top. A directory sorts before what it holds.
    entries: BTreeMap<String, AssembledFile>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum AssembledFile {
    Dir,
    Link {
        target: String,
    },
    File {
        executable: bool,
        /// The file that it is made from. An empty one needs none.
        from: Option<String>,
        /// `None` takes that file as it is.
        pieces: Option<Vec<DeltaPiece>>,
    },
    /// A file that is gpudist's own.
    Text {
        executable: bool,
        text: String,
    },
}

fn paths_by_content(listing: &TreeListing) -> HashMap<ContentDigest, &String> {
    let files = listing.entries.iter().rev().filter_map(|(path, entry)| match entry {
        ListedFile::File { sha256, .. } => Some((*sha256, path)),
        _ => None,
    });
    files.collect()
}

fn content_of(listing: &TreeListing, path: &str) -> Option<ContentDigest> {
    match listing.entries.get(path)? {
        ListedFile::File { sha256, .. } => Some(*sha256),
        _ => None,
    }
}

impl Assembly {
    const FORMAT: u32 = 1;
    /// Its name in the tree that it is published as.
    const FILE: &str = "assembly.json";

    /// Describes `tree` by what the steps left in `output`, or if it can, by what was `unpacked`.
    pub(super) fn of(
        (tree, listing): (&Path, TreeListing),
        (output, made): (&Path, &TreeListing),
        unpacked: &TreeListing,
    ) -> Result<Self> {
        let (in_output, in_sources) = (paths_by_content(made), paths_by_content(unpacked));
        let mut entries = BTreeMap::new();
        for (path, entry) in listing.entries {
            let entry = match entry {
                ListedFile::Dir => AssembledFile::Dir,
                ListedFile::Link { target } => AssembledFile::Link { target },
                ListedFile::File { size: 0, executable, .. } => {
                    AssembledFile::File { executable, from: None, pieces: None }
                }
                ListedFile::File { executable, .. }
                    if Path::new(&path).starts_with(CONDA_PREFIX) =>
                {
                    let text = String::from_utf8(stored_file::map(tree, &path)?.to_vec())?;
                    AssembledFile::Text { executable, text }
                }
                ListedFile::File { sha256, executable, .. } if in_output.contains_key(&sha256) => {
                    let from = Some(in_output[&sha256].clone());
                    AssembledFile::File { executable, from, pieces: None }
                }
                ListedFile::File { executable, has_placeholder, .. } => {
                    let differs = || format!("its steps did not give the same {path} again");
                    content_of(made, &path).with_context(differs)?;
                    let (old, new) =
                        (map_file(&output.join(&path))?, stored_file::map(tree, &path)?);
                    let is_ever_edited = has_placeholder
                        || path.ends_with(".pyc")
                        || [&b"\x7fELF"[..], b"#!", b"!<arch>"]
                            .iter()
                            .any(|it| new.starts_with(it));
                    let pieces = is_ever_edited.then(|| delta::between(&old, &new)).flatten();
                    let pieces = Some(pieces.with_context(differs)?);
                    AssembledFile::File { executable, from: Some(path.clone()), pieces }
                }
            };
            entries.insert(path, entry);
        }
        let used = entries.values_mut().filter_map(|entry| match entry {
            AssembledFile::File { from, .. } => from.as_mut(),
            _ => None,
        });
        let source_of = |path: &str| in_sources.get(&content_of(made, path)?);
        let moves: Option<Vec<_>> = used.map(|from| Some((source_of(from)?, from))).collect();
        let runs_steps = moves.is_none();
        moves.into_iter().flatten().for_each(|(source, from)| from.clone_from(source));
        Ok(Self { format: Self::FORMAT, runs_steps, entries })
    }

    /// Makes the new directory `tree` from the files under `parts`, whose path has no links.
    pub(super) fn write(&self, parts: &Path, tree: &Path) -> Result<()> {
        archive::create_dir(tree)?;
        let mut dirs = HashSet::from([Path::new("")]);
        for (path, entry) in &self.entries {
            let (path, to) = (Path::new(path), tree.join(path));
            let is_inside = matches!(path.components().next_back(), Some(Component::Normal(_)))
                && path.parent().is_some_and(|parent| dirs.contains(parent));
            ensure!(
                is_inside,
                "its assembly names {path:?}, which is not in one of its directories"
            );
            match entry {
                AssembledFile::Dir => {
                    archive::create_dir(&to)?;
                    dirs.insert(path);
                }
                AssembledFile::Link { target } => fs_err::os::unix::fs::symlink(target, to)?,
                AssembledFile::Text { executable, text } => {
                    std::io::Write::write_all(
                        &mut archive::create_file(&to, *executable)?,
                        text.as_bytes(),
                    )?;
                }
                AssembledFile::File { executable, from: None, .. } => {
                    archive::create_file(&to, *executable)?;
                }
                AssembledFile::File { executable, from: Some(from), pieces } => {
                    let real = parts.join(from).canonicalize().ok();
                    let real = real.filter(|real| real.starts_with(parts) && real.is_file());
                    let real = real.with_context(|| format!("its sources did not give {from}"))?;
                    write_file(&real, pieces.as_deref(), &to, *executable)?;
                }
            }
        }
        Ok(())
    }

    /// Writes itself into the directory `dir`.
    pub fn save(&self, dir: &Path) -> Result<()> {
        files::write_json(&dir.join(Self::FILE), self)
    }

    pub fn load(dir: &Path) -> Result<Self> {
        let path = dir.join(Self::FILE);
        files::parse_json(path.display(), &fs_err::read(&path)?, Self::FORMAT)
    }
}

fn write_file(
    from: &Path,
    pieces: Option<&[DeltaPiece]>,
    to: &Path,
    executable: bool,
) -> Result<()> {
    let mut old = fs_err::File::open(from)?;
    let has_mode = (old.metadata()?.permissions().mode() & 0o100 != 0) == executable;
    if pieces.is_none() && has_mode && std::fs::hard_link(from, to).is_ok() {
        return Ok(());
    }
    let mut new = archive::create_file(to, executable)?;
    let written = match pieces {
        Some(pieces) => delta::apply(pieces, old.file(), &new),
        None => std::io::copy(old.file_mut(), &mut new).map(drop),
    };
    written.with_context(|| format!("cannot write {}", to.display()))
}
