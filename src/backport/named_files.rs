//! Merges the patches and local sources of one package.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use super::{
    inputs::{BackportInputs, MergeSide, quoted, with_choice},
    outcome::StepOutcome,
    renames,
    sequence::{SequenceKind, Splice},
    steps::short_id,
    timeline::Timeline,
};
use crate::{
    model::{ContentDigest, Diagnostic, Patch},
    spec::{FileContent, FileKind, Spec, StackFiles, template},
};

/// The three sides of one package's merge.
pub struct PackageMerge<'a> {
    pub inputs: &'a BackportInputs<'a>,
    /// The work tree, after the steps before this one.
    pub files: &'a dyn StackFiles,
    pub ours: Option<&'a Spec>,
    /// With their commits. The base of a pick is its parent, and otherwise the merge base.
    pub base: (Option<&'a Spec>, &'a str),
    pub theirs: (&'a Spec, &'a str),
    pub timeline: &'a Timeline,
    /// Of their commit in the history.
    pub position: usize,
    pub is_pick: bool,
}

/// A file that a spec names.
struct NamedFile {
    /// Where it is in that spec's revision.
    path: PathBuf,
    /// Only for a patch: its name in the merged spec.
    patch: Option<String>,
    /// Inside a directory a link is a file of its own; anywhere else it is followed.
    is_in_directory: bool,
}

/// One file, with its content on each side.
struct FileVersions<'a> {
    named: &'a NamedFile,
    /// Where it is in the work tree, and where it will be.
    our_path: &'a Path,
    target: &'a Path,
    ours: Option<FileContent>,
    base: Option<FileContent>,
    theirs: Option<FileContent>,
}

/// When their side last had the content that the branch has.
#[derive(PartialEq)]
enum LastHeld {
    Earlier,
    Later,
    Never,
}

/// The patches that a pick renames and leaves as they are: the old and the new `file`.
pub fn renamed_patches(package: &PackageMerge<'_>) -> Vec<(String, String)> {
    let patches = |spec: Option<&Spec>| -> BTreeMap<String, ContentDigest> {
        let entries =
            spec.into_iter().flat_map(|spec| spec.written.patch.iter().zip(&spec.patch_files));
        entries
            .filter_map(|(entry, file)| {
                Some((entry.file.as_deref()?.clone(), file.as_ref()?.sha256))
            })
            .collect()
    };
    let (old, new) =
        (patches(package.base.0.filter(|_| package.is_pick)), patches(Some(package.theirs.0)));
    let successor = |(name, digest): (&String, &ContentDigest)| {
        let (renamed, _) =
            new.iter().find(|(it, same)| *same == digest && !old.contains_key(*it))?;
        Some((name.clone(), renamed.clone()))
    };
    old.iter().filter(|(name, _)| !new.contains_key(*name)).filter_map(successor).collect()
}

/// Where `patch` of `theirs` goes in the work tree, whose spec of that package is `ours`.
pub fn patch_target(
    inputs: &BackportInputs<'_>,
    ours: Option<&Spec>,
    theirs: &Spec,
    patch: &str,
) -> PathBuf {
    let own = ours.filter(|ours| ours.name == theirs.name);
    let mut known = own.iter().flat_map(|ours| ours.patch_files.iter().flatten());
    let layers = &inputs.branch.settings.layers;
    let layer =
        ours.map_or(theirs.layer, |ours| ours.layer.min(theirs.layer)).min(layers.len() - 1);
    known.find(|known| known.name == patch).map_or_else(
        || layers[layer].patches.join(theirs.name.as_str()).join(patch),
        |known| known.path.clone(),
    )
}

/// A patch's content, whatever its line ends.
pub fn read_patch(files: &dyn StackFiles, path: &Path) -> Option<FileContent> {
    let content = files.content(path, true).ok()??;
    Some(FileContent { bytes: Patch::normalize(&content.bytes), ..content })
}

impl NamedFile {
    fn read(&self, files: &dyn StackFiles, path: &Path) -> Option<FileContent> {
        match self.patch {
            Some(_) => read_patch(files, path),
            None => files.content(path, !self.is_in_directory).ok()?,
        }
    }
}

impl PackageMerge<'_> {
    /// How messages name their side.
    pub fn origin(&self) -> &str {
        if self.is_pick { short_id(self.theirs.1) } else { self.inputs.from() }
    }

    pub fn merge_files(&self, merged: &Spec, outcome: &mut StepOutcome) {
        let history = self.inputs.history;
        let (their_spec, their_commit) = self.theirs;
        let of = |spec: Option<&Spec>| spec.map(|it| self.files_of(it, merged)).unwrap_or_default();
        let (mut ours, theirs, mut at_base) =
            (of(self.ours), of(Some(their_spec)), of(self.base.0));
        let listed = merged.written.patch.iter().filter_map(|entry| entry.file.as_ref());
        let listed: BTreeSet<_> = listed
            .filter_map(|file| template::fill_version(file, merged.version()?).ok())
            .collect();
        let dir = their_spec.path.parent().unwrap_or(Path::new(""));
        let roots = merged.written.source.iter().filter_map(|source| source.path.as_ref());
        let roots: Vec<_> = roots
            .filter_map(|path| template::fill_version(path, merged.version()?).ok())
            .map(|path| history.files(their_commit).join(dir, &path))
            .collect();
        // Version and sources are one field, so a pick that moves the one brings all of the other.
        let version_moves = self.ours.is_none_or(|ours| ours.version() != merged.version());

        if self.is_pick && !version_moves {
            for (old, new) in self.renamed_sources(&at_base, &theirs) {
                for side in [&mut ours, &mut at_base] {
                    if !side.contains_key(&new) {
                        side.remove(&old).map(|file| side.insert(new.clone(), file));
                    }
                }
            }
        }

        let only_ours = ours.iter().filter(|(target, _)| !theirs.contains_key(*target));
        for (target, named) in theirs.iter().chain(only_ours) {
            let is_picked = self.is_pick && (named.patch.is_some() || !version_moves);
            let read = |commit: &str, side: Option<&NamedFile>| {
                named.read(&*history.files(commit), side.map_or(target, |it| &it.path))
            };
            let our_path = ours.get(target).map_or(target, |ours| &ours.path);
            let file = FileVersions {
                named,
                our_path,
                target,
                ours: named.read(self.files, our_path),
                base: match self.is_pick && !is_picked {
                    true => read(&history.log.base, ours.get(target)),
                    false => read(self.base.1, at_base.get(target)),
                },
                theirs: read(their_commit, theirs.get(target)),
            };
            let is_theirs = theirs.contains_key(target);
            let is_used = match &named.patch {
                Some(patch) => listed.contains(patch),
                None => {
                    !is_picked || !is_theirs || roots.iter().any(|root| target.starts_with(root))
                }
            };
            let result = if !is_used {
                if is_picked
                    && is_theirs
                    && at_base.contains_key(target)
                    && file.theirs != file.base
                {
                    outcome.obstacles.extend(self.lacks_file(target, named));
                }
                if named.patch.is_none() || !ours.contains_key(target) {
                    continue;
                }
                None
            } else if !is_theirs
                && (named.patch.is_some() || file.theirs.is_some() || self.is_shared(target))
            {
                file.ours.clone()
            } else if is_picked {
                self.pick_file(&file, &mut outcome.obstacles)
            } else {
                self.take_file(&file, &mut outcome.obstacles)
            };
            let is_renamed = our_path != target;
            if result != file.ours || is_renamed {
                outcome.edits.insert(target.clone(), result);
            }
            // A renamed package's old files go with its old spec.
            let keeps_name = self.ours.is_some_and(|ours| ours.name == their_spec.name);
            if is_renamed
                && keeps_name
                && !theirs.contains_key(our_path)
                && !self.is_shared(our_path)
            {
                outcome.edits.insert(our_path.clone(), None);
            }
        }
    }

    /// The patches and local sources of `spec`, by the path that each has beside `merged`.
    fn files_of(&self, spec: &Spec, merged: &Spec) -> BTreeMap<PathBuf, NamedFile> {
        let (theirs, renames) = (self.theirs.0, renamed_patches(self));
        let mut files = BTreeMap::new();
        for (entry, file) in spec.written.patch.iter().zip(&spec.patch_files) {
            let (Some(written), Some(file)) = (entry.file.as_deref(), file) else { continue };
            let is_listed = |name: &String| {
                merged.written.patch.iter().any(|it| it.file.as_deref() == Some(name))
            };
            let renamed = renames.iter().find(|(old, _)| old == written && !is_listed(old));
            let written = renamed.map_or(written, |(_, new)| new);
            let name = merged.version().and_then(|it| template::fill_version(written, it).ok());
            let name = name.filter(|_| is_listed(written)).unwrap_or_else(|| file.name.clone());
            let target = patch_target(self.inputs, self.ours, theirs, &name);
            files.insert(
                target,
                NamedFile { path: file.path.clone(), patch: Some(name), is_in_directory: false },
            );
        }
        for source in spec.local_sources.iter().flatten() {
            let root = self.moved_source(&source.path, merged).unwrap_or(&source.path);
            for (file, path) in source.files.iter().zip(source.paths()) {
                let target = if source.is_directory { root.join(&file.path) } else { root.into() };
                files.insert(
                    target,
                    NamedFile { path, patch: None, is_in_directory: source.is_directory },
                );
            }
        }
        files
    }

    /// The old and the new path of each file that a pick renames within a local source.
    fn renamed_sources(
        &self,
        at_base: &BTreeMap<PathBuf, NamedFile>,
        theirs: &BTreeMap<PathBuf, NamedFile>,
    ) -> Vec<(PathBuf, PathBuf)> {
        let only_in = |side: &BTreeMap<PathBuf, NamedFile>, other: &BTreeMap<_, _>, commit| {
            let files = self.inputs.history.files(commit);
            let own =
                side.iter().filter(|(path, it)| it.is_in_directory && !other.contains_key(*path));
            own.filter_map(|(path, it)| Some((path.clone(), it.read(&*files, &it.path)?.bytes)))
                .collect()
        };
        renames::pair(
            only_in(at_base, theirs, self.base.1),
            only_in(theirs, at_base, self.theirs.1),
        )
    }

    /// Where a pick moves the local source at `root`, if it does that and keeps the version.
    fn moved_source(&self, root: &Path, merged: &Spec) -> Option<&Path> {
        let theirs = self.theirs.0;
        let base = self.base.0.filter(|base| self.is_pick && base.version() == theirs.version())?;
        let index_in = |spec: &Spec| {
            spec.local_sources.iter().position(|it| it.as_ref().is_some_and(|it| it.path == root))
        };
        let index = index_in(base).filter(|_| index_in(theirs).is_none())?;
        let written = theirs.written.source.get(index)?.path.as_deref();
        merged.written.source.iter().find(|source| source.path.as_deref() == written)?;
        Some(&theirs.local_sources.get(index)?.as_ref()?.path)
    }

    fn take_file(
        &self,
        file: &FileVersions,
        obstacles: &mut Vec<Diagnostic>,
    ) -> Option<FileContent> {
        // A package that the branch deleted comes back whole.
        let is_missing = file.ours.is_none() && (self.ours.is_none() || file.named.patch.is_some());
        if file.ours == file.theirs || file.ours == file.base || is_missing {
            return file.theirs.clone();
        }
        match self.last_held(file) {
            LastHeld::Earlier => file.theirs.clone(),
            LastHeld::Later => file.ours.clone(),
            LastHeld::Never if file.theirs == file.base => file.ours.clone(),
            LastHeld::Never => self.decide(file, LastHeld::Never, obstacles),
        }
    }

    fn pick_file(
        &self,
        file: &FileVersions,
        obstacles: &mut Vec<Diagnostic>,
    ) -> Option<FileContent> {
        if file.ours == file.theirs || (file.ours.is_none() && file.named.patch.is_some()) {
            return file.theirs.clone();
        }
        let is_kept =
            || self.inputs.decision(&self.files.show(file.target)) == Some(MergeSide::Ours);
        if file.theirs == file.base || is_kept() {
            return file.ours.clone();
        }
        if file.ours == file.base {
            return file.theirs.clone();
        }
        let held = self.last_held(file);
        // A patch is one field, and fits the version that it was made for.
        let is_at_their_version =
            |spec: Option<&Spec>| spec.and_then(Spec::version) == self.theirs.0.version();
        let fits = is_at_their_version(self.ours) || !is_at_their_version(self.base.0);
        match held {
            LastHeld::Later => file.ours.clone(),
            LastHeld::Earlier if file.theirs.is_none() || (file.named.patch.is_some() && fits) => {
                file.theirs.clone()
            }
            _ => spliced_text(file)
                .filter(|_| file.named.patch.is_none())
                .or_else(|| self.decide(file, held, obstacles)),
        }
    }

    fn last_held(&self, file: &FileVersions) -> LastHeld {
        let FileVersions { named, our_path, .. } = *file;
        let history = self.inputs.history;
        let position = match (&named.patch, &file.ours) {
            (Some(_), Some(ours)) => {
                let digest = ContentDigest::of(&ours.bytes);
                let holds =
                    |spec: &Spec| spec.patch_files.iter().flatten().any(|it| it.sha256 == digest);
                self.timeline.states.iter().rfind(|state| holds(&state.spec)).map(|it| it.position)
            }
            _ => {
                let commits = history.changing([our_path]).into_iter().map(|commit| &commit.id);
                let holds = |id: &&String| named.read(&*history.files(id), our_path) == file.ours;
                commits.rev().chain([&history.log.base]).find(holds).map(|id| history.position(id))
            }
        };
        match position {
            Some(position) if position <= self.position => LastHeld::Earlier,
            Some(_) => LastHeld::Later,
            None => LastHeld::Never,
        }
    }

    fn decide(
        &self,
        file: &FileVersions,
        held: LastHeld,
        obstacles: &mut Vec<Diagnostic>,
    ) -> Option<FileContent> {
        let shown = self.files.show(file.target);
        match self.inputs.decision(&shown) {
            Some(MergeSide::Ours) => return file.ours.clone(),
            Some(MergeSide::Theirs) => {}
            None if held == LastHeld::Never => {
                obstacles.push(with_choice(
                    Diagnostic::error(format!("both sides changed {shown}")),
                    &shown,
                ));
            }
            None => {
                let message = format!(
                    "{} changes {shown}, after a change that this branch lacks",
                    self.origin()
                );
                obstacles.push(with_choice(
                    Diagnostic::error(message).help("pick that change as well"),
                    &shown,
                ));
            }
        }
        file.theirs.clone()
    }

    /// The refusal of a pick that changes a file which the branch's spec does not name.
    fn lacks_file(&self, target: &Path, named: &NamedFile) -> Option<Diagnostic> {
        let (name, shown) = (&self.theirs.0.name, self.files.show(target));
        let needed =
            named.patch.as_ref().map_or(name.to_string(), |patch| format!("{name}/{patch}"));
        let is_settled = self.inputs.request.names.contains(&needed)
            || self.inputs.decision(&shown) == Some(MergeSide::Ours);
        let message = format!("{} changes {shown}, which {name} does not use here", self.origin());
        let help = format!(
            "name {} as well, or leave it out with --keep {}",
            quoted(&needed),
            quoted(&shown)
        );
        (!is_settled).then(|| Diagnostic::error(message).help(help))
    }

    /// Whether another spec still uses a file that theirs has no more use for.
    fn is_shared(&self, path: &Path) -> bool {
        let covers = |spec: &Spec| {
            spec.local_sources.iter().flatten().any(|source| path.starts_with(&source.path))
        };
        let (theirs, specs) = (self.theirs.0, &self.inputs.branch.specs);
        !covers(theirs) && specs.values().any(|spec| spec.name != theirs.name && covers(spec))
    }
}

/// Our text file with the lines that changed from the base to theirs.
fn spliced_text(file: &FileVersions) -> Option<FileContent> {
    fn lines(content: &FileContent) -> Option<Vec<&[u8]>> {
        let is_text = matches!(content.kind, FileKind::File { .. }) && !content.bytes.contains(&0);
        is_text.then(|| content.bytes.split_inclusive(|&byte| byte == b'\n').collect())
    }
    let (ours, base, theirs) = (file.ours.as_ref()?, file.base.as_ref()?, file.theirs.as_ref()?);
    let splice = Splice {
        kind: SequenceKind::Lines,
        ours: &lines(ours)?,
        base: &lines(base)?,
        theirs: &lines(theirs)?,
        earlier: HashSet::new(),
        later: HashSet::new(),
    };
    let lines: Vec<&[u8]> = splice.apply()?.into_iter().map(|line| *splice.item(line)).collect();
    // A last line without its newline would run into one that is added after it.
    let is_whole = lines.iter().rev().skip(1).all(|line| line.ends_with(b"\n"));
    let kind = if theirs.kind == base.kind { &ours.kind } else { &theirs.kind };
    is_whole.then(|| FileContent { kind: kind.clone(), bytes: lines.concat() })
}
