//! The host's files that open builds were compiled and linked from.
//!
//! No hash can cover them, since they are known only afterwards. So a root keeps a list beside each
//! such result, and the package is out of date once the host no longer matches it.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    launcher::{
        facts::{digests::DigestMemo, files::FileFacts},
        settings::DIGESTS,
    },
    model::{ActionKey, Diagnostic, Mark, Name, TreeDigest},
    plan::Planned,
    remote::InstalledRelease,
    store::{Root, RootPath},
    sys::files,
    workspace::Selection,
};

/// A package that was built on top of one with a list has a list too, even if that is empty.
#[derive(Serialize, Deserialize)]
struct HostFileList {
    format: u32,
    files: FileFacts,
}

impl HostFileList {
    /// It covers the encoding of the facts too.
    const FORMAT: u32 = 1;
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum OutdatedBy {
    HostFile(PathBuf),
    /// One that is out of date itself.
    Dependency(Name),
    /// A dependency was replaced, and the build ended or was not asked to go on to this package.
    ReplacedDependency,
}

impl fmt::Display for OutdatedBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HostFile(path) => write!(f, "the host's {} has changed", path.display()),
            Self::Dependency(name) => write!(f, "it was built with {name}, which is out of date"),
            Self::ReplacedDependency => f.write_str("a dependency has been built again"),
        }
    }
}

fn file_in(root: &Path, key: ActionKey, tree: TreeDigest) -> PathBuf {
    RootPath::HostFiles.under(root).join(format!("{tree}.{key}"))
}

fn find(root: &Root, key: ActionKey, tree: TreeDigest) -> Option<PathBuf> {
    root.layers().map(|layer| file_in(layer, key, tree)).find(|file| file.exists())
}

pub fn save(root: &Root, key: ActionKey, tree: TreeDigest, files: FileFacts) -> Result<()> {
    let list = HostFileList { format: HostFileList::FORMAT, files };
    files::write_json(&file_in(root.dir(), key, tree), &list)
}

/// Whether the installed package has a list.
pub fn is_listed(selection: &Selection, name: &Name) -> bool {
    let installed = selection.installed(name.as_str());
    installed.is_some_and(|it| find(&selection.root, it.action, it.tree).is_some())
}

/// A host file that is not as it was when this action made this tree.
pub fn first_change(root: &Root, key: ActionKey, tree: TreeDigest) -> Result<Option<PathBuf>> {
    find(root, key, tree).map_or(Ok(None), |file| first_change_in(&file, root))
}

fn first_change_in(file: &Path, root: &Root) -> Result<Option<PathBuf>> {
    let list = files::read_json::<HostFileList>(file, HostFileList::FORMAT)?;
    let digests = DigestMemo::read_only(&root.state_dir().join(DIGESTS));
    Ok(list.and_then(|list| list.files.first_change(&digests)))
}

/// The installed packages that must be built again although their hashes are the same.
pub fn outdated(selection: &Selection) -> Result<BTreeMap<Name, OutdatedBy>> {
    let (root, mut outdated) = (&selection.root, BTreeMap::new());
    if !root.layers().any(|layer| RootPath::HostFiles.under(layer).exists()) {
        return Ok(outdated);
    }
    for package @ Planned { recipe, .. } in selection.plan.packages() {
        let installed = selection.installed(recipe.name.as_str());
        let is_signed = selection.signed.contains_key(&recipe.name);
        let is_dev = selection.on_dev.contains(&recipe.name);
        let Some(installed) = installed.filter(|_| !is_signed && !is_dev) else { continue };
        let list = find(root, installed.action, installed.tree);
        let changed = list.as_ref().map_or(Ok(None), |file| first_change_in(file, root))?;
        let dependency = || recipe.all_dependencies().find(|name| outdated.contains_key(*name));
        let has_other_inputs = list.is_some()
            && !installed.marks.contains(&Mark::Kept)
            && selection.action(package).is_ok_and(|action| action.key() != installed.action);
        let cause = (changed.map(OutdatedBy::HostFile))
            .or_else(|| dependency().cloned().map(OutdatedBy::Dependency))
            .or(has_other_inputs.then_some(OutdatedBy::ReplacedDependency));
        outdated.extend(cause.map(|cause| (recipe.name.clone(), cause)));
    }
    Ok(outdated)
}

/// Refuses to replace a prefix that an installed release has signed for.
pub fn check_replaceable(
    selection: &Selection,
    outdated: &[(&Planned, &OutdatedBy)],
) -> Result<()> {
    let root = selection.root.dir();
    let releases = if outdated.is_empty() { Vec::new() } else { InstalledRelease::names(root)? };
    for release in releases {
        for InstalledRelease { manifest, .. } in InstalledRelease::read(root, &release)? {
            let is_held = |hash| manifest.packages.iter().any(|held| held.record.hash == hash);
            if let Some((package, cause)) = outdated.iter().find(|(it, _)| is_held(it.hash)) {
                let name = &package.recipe.name;
                let message =
                    format!("{name} is out of date, but release {release} holds its prefix");
                let help = format!(
                    "build in another --root, or uninstall the release with `gpudist gc --forget {release}`"
                );
                Err(Diagnostic::error(message)
                    .note("cause", cause.to_string())
                    .help(help)
                    .refuse())?;
            }
        }
    }
    Ok(())
}
