//! Reading a root. Nothing here takes a lock or writes.

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rustix::io::Errno;
use serde::Deserialize;

use super::{
    layout::{self, RECORD, RootPath},
    tree::TreeListing,
};
use crate::{
    model::{
        Action, ActionKey, Diagnostic, Mark, Name, PackageHash, Platform, Recipe, Record, Refused,
        TreeDigest, placeholder,
    },
    sys::files,
};

#[derive(Clone, Debug)]
pub struct Root {
    dir: PathBuf,
    /// Where its users will see it, which differs from `dir` while it is staged for publishing.
    final_dir: PathBuf,
    /// At most one, but for a Slurm job's root, which has the real root before that.
    upstreams: Vec<PathBuf>,
}

/// A prefix, and the part of its record that planning needs.
#[derive(Clone, Debug, Deserialize)]
pub struct Installed {
    /// As its users see it.
    #[serde(skip)]
    pub prefix: PathBuf,
    /// Where its files are now.
    #[serde(skip)]
    pub dir: PathBuf,
    pub hash: PackageHash,
    pub tree: TreeDigest,
    pub action: ActionKey,
    pub marks: BTreeSet<Mark>,
    /// The other prefixes whose paths are written in its files. 0.1.0 did not record them.
    #[serde(default)]
    pub named_prefixes: BTreeMap<Name, PathBuf>,
}

impl Installed {
    pub(super) fn read(dir: PathBuf, prefix: PathBuf) -> Result<Option<Self>> {
        let found = files::read_json::<Self>(&dir.join(RECORD), Record::FORMAT)?;
        Ok(found.map(|found| Self { prefix, dir, ..found }))
    }

    /// The prefix that is missing, if `prefix` or one that it names in turn is. `checked` remembers
    /// those that were found whole.
    pub fn missing_from(prefix: &Path, checked: &mut BTreeSet<PathBuf>) -> Option<PathBuf> {
        let mut pending = vec![prefix.to_owned()];
        let mut visited = BTreeSet::new();
        while let Some(prefix) = pending.pop() {
            if !checked.contains(&prefix) && visited.insert(prefix.clone()) {
                let Ok(Some(found)) = Self::read(prefix.clone(), prefix.clone()) else {
                    return Some(prefix);
                };
                pending.extend(found.named_prefixes.into_values());
            }
        }
        checked.append(&mut visited);
        None
    }

    /// Leaves only the package's own files. The record has paths of this machine.
    pub fn remove_records(&self) -> Result<()> {
        [RECORD, layout::RELOCATED].iter().try_for_each(|it| files::remove(&self.dir.join(it)))?;
        // It fails, as it should, if something else is kept there.
        let _ = std::fs::remove_dir(self.dir.join(layout::METADATA));
        Ok(())
    }

    pub fn record(&self) -> Result<Record> {
        let record = files::read_json(&self.dir.join(RECORD), Record::FORMAT)?;
        record.with_context(|| format!("{} has just been removed", self.dir.display()))
    }
}

fn relative_prefix(platform: &Platform, recipe: &Recipe, hash: PackageHash) -> String {
    format!("{}/{}-{hash}", layout::versions_dir(platform, &recipe.name), recipe.version)
}

impl Root {
    pub const FORMAT: u32 = 1;

    pub fn open(dir: &Path, upstream: Option<&Path>) -> Result<Self> {
        let dir = checked_dir(dir)?;
        let upstream = upstream.map(checked_dir).transpose()?.filter(|upstream| *upstream != dir);
        if let Some(upstream) = upstream.as_ref().filter(|dir| layout::format_of(dir).is_none()) {
            let problem = Diagnostic::error(format!("{} is not a root", upstream.display()));
            Err(problem.help("give --upstream a directory that was once a --root").refuse())?;
        }
        let final_dir = destination_of(&dir).unwrap_or_else(|| dir.clone());
        Ok(Self { final_dir, dir, upstreams: upstream.into_iter().collect() })
    }

    /// A root that takes its trees from the [`Self::layers`] of another.
    pub fn on_top_of(dir: &Path, layers: Vec<PathBuf>) -> Result<Self> {
        Ok(Self { upstreams: layers, ..Self::open(dir, None)? })
    }

    /// This root, to be moved to `final_dir` before it is used.
    pub fn destined_for(self, final_dir: &Path) -> Result<Self> {
        let final_dir = checked_dir(final_dir)?;
        if final_dir != self.final_dir && !self.prefixes()?.is_empty() {
            let (dir, present) = (self.dir.display(), self.final_dir.display());
            let problem =
                Diagnostic::error(format!("the packages in {dir} are made for {present}"));
            Err(problem.help("stage each final path in a root of its own").refuse())?;
        }
        Ok(Self { final_dir, ..self })
    }

    /// This new root, for an image that has it at `final_dir`, whatever this machine has there.
    pub fn destined_for_image(self, final_dir: &str) -> Self {
        Self { final_dir: final_dir.into(), ..self }
    }

    /// A warning for each layer that is staged, moved or copied.
    pub fn out_of_place(&self) -> impl Iterator<Item = Diagnostic> {
        let identity = |dir: &Path| dir.metadata().map(|found| (found.dev(), found.ino())).ok();
        self.layers().filter_map(move |dir| {
            let made_for = destination_of(dir).filter(|it| identity(it) != identity(dir))?;
            let (dir, made_for) = (dir.display(), made_for.display());
            let message =
                format!("the packages in {dir} are made for {made_for}, and work only there");
            let help = "publish this root at that path, or build or install again in a new root";
            Some(Diagnostic::warning(message).help(help))
        })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub(super) fn final_dir(&self) -> &Path {
        &self.final_dir
    }

    pub fn path(&self, path: RootPath) -> PathBuf {
        path.under(&self.dir)
    }

    /// The path of this root that `path`, which is resolved, is or lies in.
    pub fn area_of(&self, path: &Path) -> Option<RootPath> {
        RootPath::ALL.iter().copied().find(|&area| path.starts_with(self.path(area)))
    }

    /// Whether a writer has made the directory a root.
    pub fn is_claimed(&self) -> bool {
        layout::format_of(&self.dir).is_some()
    }

    /// Whether it cannot be written, or made, because of an owner, a mode or a mount.
    pub fn is_read_only(&self) -> bool {
        let existing = self.dir.ancestors().find(|dir| dir.exists()).unwrap_or(&self.dir);
        let access = rustix::fs::access(existing, rustix::fs::Access::WRITE_OK);
        matches!(access, Err(Errno::ACCESS | Errno::PERM | Errno::ROFS))
    }

    pub fn upstream(&self) -> Option<&Path> {
        self.upstreams.first().map(PathBuf::as_path)
    }

    /// This root's directory, then its upstream's.
    pub fn layers(&self) -> impl Iterator<Item = &Path> {
        [self.dir()].into_iter().chain(self.upstreams.iter().map(PathBuf::as_path))
    }

    /// Where a package installed in this root is used from.
    pub fn prefix(&self, platform: &Platform, recipe: &Recipe, hash: PackageHash) -> PathBuf {
        self.final_dir.join(relative_prefix(platform, recipe, hash))
    }

    /// Where its files are written.
    pub fn prefix_dir(&self, platform: &Platform, recipe: &Recipe, hash: PackageHash) -> PathBuf {
        self.dir.join(relative_prefix(platform, recipe, hash))
    }

    /// The record's package as it will be once it is installed in this root.
    pub fn as_installed(&self, platform: &Platform, record: &Record) -> Installed {
        let Record { hash, tree, action, ref recipe, ref marks, .. } = *record;
        Installed {
            prefix: self.prefix(platform, recipe, hash),
            dir: self.prefix_dir(platform, recipe, hash),
            hash,
            tree,
            action,
            marks: marks.clone(),
            named_prefixes: BTreeMap::new(),
        }
    }

    /// Whether the prefix is in this root itself. An upstream root may lie inside this one.
    pub fn owns(&self, installed: &Installed) -> bool {
        installed.dir.ancestors().nth(4) == Some(self.dir())
    }

    /// Refuses a root in which the longest of `prefixes` cannot take the place of a placeholder.
    pub fn check_room<'a>(
        &self,
        prefixes: impl IntoIterator<Item = &'a Path>,
    ) -> Result<(), Refused> {
        let longest = prefixes.into_iter().map(|prefix| prefix.as_os_str().len()).max();
        let excess = longest.unwrap_or(0).saturating_sub(placeholder::LEN);
        if excess == 0 {
            return Ok(());
        }
        let (root, limit) = (self.final_dir.display(), placeholder::LEN);
        Err(Diagnostic::error(format!("the root {root} is too long to relocate into"))
            .note("note", format!("prefixes are written into binaries, in at most {limit} bytes"))
            .help(format!("use a root whose path is at least {excess} bytes shorter"))
            .refuse())
    }

    /// Whether nothing is installed for `platform`, here or upstream.
    pub fn lacks(&self, platform: &Platform) -> bool {
        self.layers().all(|layer| matches!(layer.join(platform.as_str()).try_exists(), Ok(false)))
    }

    /// The package's prefix here, or else upstream.
    pub fn find(
        &self,
        platform: &Platform,
        recipe: &Recipe,
        hash: PackageHash,
    ) -> Result<Option<Installed>> {
        let relative = relative_prefix(platform, recipe, hash);
        let here = Installed::read(self.dir.join(&relative), self.final_dir.join(&relative))?;
        match (here, self.upstream()) {
            (None, Some(upstream)) => {
                Installed::read(upstream.join(&relative), upstream.join(&relative))
            }
            (here, _) => Ok(here),
        }
    }

    /// Every whole prefix of `name`, the most recently installed first, and upstream's last.
    pub fn installs_of(&self, platform: &Platform, name: &Name) -> Vec<Installed> {
        let mut installs = Vec::new();
        for layer in self.layers() {
            let entries = std::fs::read_dir(layer.join(layout::versions_dir(platform, name)));
            let mut dirs: Vec<_> =
                entries.into_iter().flatten().flatten().map(|e| e.path()).collect();
            let installed_at = |dir: &PathBuf| dir.join(RECORD).metadata().ok()?.modified().ok();
            dirs.sort_by_cached_key(|dir| std::cmp::Reverse(installed_at(dir)));
            installs
                .extend(dirs.into_iter().filter_map(|dir| Installed::read(dir.clone(), dir).ok()?));
        }
        installs.retain(|install| !install.marks.contains(&Mark::Trimmed));
        installs
    }

    /// A tree's directory, here or upstream.
    pub fn tree(&self, digest: TreeDigest) -> Option<PathBuf> {
        self.layers().map(|layer| tree_in(layer, digest)).find(|dir| dir.is_dir())
    }

    /// Where a tree is, or would be, in this root itself.
    pub fn own_tree(&self, digest: TreeDigest) -> PathBuf {
        tree_in(&self.dir, digest)
    }

    /// The files of one of the action's inputs. Empty for a package that is none.
    pub fn input_dir(&self, action: &Action, name: &Name) -> PathBuf {
        let dir = action.input(name.as_str()).and_then(|input| match &input.site {
            Some(site) => Some(site.path.as_str().into()),
            None => self.tree(input.tree),
        });
        dir.unwrap_or_default()
    }

    pub fn require_tree(&self, digest: TreeDigest) -> Result<PathBuf> {
        self.tree(digest).with_context(|| {
            let root = self.dir.display();
            format!("{root} lacks the tree {}: run `gpudist verify --repair`", digest.short())
        })
    }

    /// The files of a tree.
    pub fn manifest(&self, digest: TreeDigest) -> Result<TreeListing> {
        let dir = self.require_tree(digest)?;
        // The list is not synced to the disk, since the tree can always give it again.
        match files::read_json::<TreeListing>(&dir.with_extension("json"), TreeListing::FORMAT) {
            Ok(Some(manifest)) if manifest.digest() == digest => Ok(manifest),
            _ => TreeListing::scan(&dir),
        }
    }

    /// Whether a tree is there, and looks untouched. Prefixes share its files, so people can edit it.
    pub fn is_pristine(&self, digest: TreeDigest) -> bool {
        let (Some(dir), Ok(manifest)) = (self.tree(digest), self.manifest(digest)) else {
            return false;
        };
        manifest.digest() == digest && manifest.looks_like(&dir)
    }

    /// The tree that this action made before, if it is still there.
    pub fn result_of(&self, key: ActionKey) -> Option<TreeDigest> {
        self.layers().find_map(|layer| {
            let target = RootPath::Actions.under(layer).join(key.to_string()).read_link().ok()?;
            let digest = target.file_name()?.to_str()?.parse().ok()?;
            self.is_pristine(digest).then_some(digest)
        })
    }

    /// Where the scheduler keeps its history and the last build's trace.
    pub fn state_dir(&self) -> PathBuf {
        self.path(RootPath::State)
    }

    /// Where Slurm jobs have their directories.
    pub fn jobs_dir(&self) -> PathBuf {
        self.path(RootPath::Slurm)
    }

    pub fn log(&self, name: &Name, hash: PackageHash) -> PathBuf {
        self.path(RootPath::Logs).join(format!("{name}/{}.log", hash.short()))
    }
}

fn tree_in(layer: &Path, digest: TreeDigest) -> PathBuf {
    RootPath::Trees.under(layer).join(digest.to_string())
}

pub(super) fn destination_of(dir: &Path) -> Option<PathBuf> {
    layout::format_of(dir)?;
    std::fs::read_to_string(RootPath::Destination.under(dir)).ok().map(PathBuf::from)
}

fn checked_dir(written: &Path) -> Result<PathBuf> {
    let dir = files::resolve(written)?;
    let refuse = |why: &str, help: &str| {
        let problem = Diagnostic::error(format!("{} cannot be a root: {why}", dir.display()));
        Err(problem.help(help).refuse().into())
    };
    let Some(text) = dir.to_str() else {
        return refuse("its path is not UTF-8", "choose another directory");
    };
    if let Some(bad) = text.chars().find(|c| ":;,$`\"\\".contains(*c) || c.is_control()) {
        let why = format!("{bad:?} has a meaning in run paths, PATH or CMake files");
        return refuse(&why, "choose a path without : ; , $ ` \" and \\");
    }
    if dir.exists() && !dir.is_dir() {
        return refuse("it is a file", "choose a directory");
    }
    if let Some(format) = layout::format_of(&dir).filter(|&format| format > Root::FORMAT) {
        let why = format!("it has format {format}, from a newer gpudist");
        return refuse(&why, "upgrade gpudist, or use another root");
    }
    Ok(dir)
}
