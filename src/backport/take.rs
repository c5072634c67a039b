//! One package's move: its spec, patches and local sources, merged against the merge base.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    rc::Rc,
};

use super::{
    Backporter, Edits,
    history::{SpecRevision, Timeline},
    merge,
    merge::{EarlierValues, FieldConflict, MergeSide},
};
use crate::{
    model::{Diagnostic, Name, Patch},
    spec::{FileContent, FileKind, Spec, StackFiles, edit, meaning, template},
};

#[derive(Default)]
pub struct TakenChanges {
    pub edits: Edits,
    /// Why the move cannot be made unasked. The edits take their side meanwhile.
    pub obstacles: Vec<Diagnostic>,
}

/// A file that a spec names.
struct ReferencedFile {
    /// Where it is in that spec's revision.
    path: PathBuf,
    /// Only for a patch.
    patch_name: Option<String>,
    /// Inside a directory a link is a file of its own; anywhere else it is followed.
    is_in_directory: bool,
}

pub fn plain_file(text: String) -> FileContent {
    FileContent { kind: FileKind::File { executable: false }, bytes: text.into() }
}

impl Backporter<'_> {
    pub(super) fn take(&self, package: &Name, state: usize) -> Rc<TakenChanges> {
        let mut known = self.taken.borrow_mut();
        let taken = known.entry((package.clone(), state)).or_insert_with(|| {
            let timeline = self.timeline(package);
            let mut taken = TakenChanges::default();
            let text = self.merge_spec(&timeline, &timeline.states[state], &mut taken);
            self.merge_files(&timeline, &timeline.states[state], &text, &mut taken);
            taken
                .edits
                .insert(self.spec_target(&timeline.states[state].spec), Some(plain_file(text)));
            Rc::new(taken)
        });
        taken.clone()
    }

    /// Where an overlay on either side shadows the spec, the overlay's is the one that counts.
    pub(super) fn spec_target(&self, theirs: &Spec) -> PathBuf {
        let ours = self.branch.spec(theirs.name.as_str()).filter(|ours| ours.layer <= theirs.layer);
        ours.unwrap_or(theirs).path.clone()
    }

    pub(super) fn patch_target(&self, theirs: &Spec, file: &str) -> PathBuf {
        let ours = self.branch.spec(theirs.name.as_str());
        let known = ours
            .iter()
            .flat_map(|ours| ours.patch_files.iter().flatten())
            .find(|patch| patch.name == file);
        let layers = &self.branch.settings.layers;
        let layer =
            ours.map_or(theirs.layer, |ours| ours.layer.min(theirs.layer)).min(layers.len() - 1);
        known.map_or_else(
            || layers[layer].patches.join(theirs.name.as_str()).join(file),
            |known| known.path.clone(),
        )
    }

    fn merge_spec(
        &self,
        timeline: &Timeline,
        state: &SpecRevision,
        taken: &mut TakenChanges,
    ) -> String {
        let (theirs, base) = (&state.spec, timeline.at_base.as_ref());
        let Some(ours) = self.branch.spec(theirs.name.as_str()) else {
            return theirs.file.text.clone();
        };
        // As it is on the disk, so that its line ends and its BOM can stay.
        let original =
            String::from_utf8_lossy(&self.files.read(&ours.path, u64::MAX).unwrap_or_default())
                .into_owned();
        let Ok(their_document) = edit::parse(&theirs.file.text) else {
            return theirs.file.text.clone();
        };
        if base.is_some_and(|base| base.file.text == ours.file.text) {
            return edit::render_like(&original, &their_document);
        }
        let Ok(mut document) = edit::parse(&original) else {
            taken.obstacles.extend(ours.problems.iter().cloned());
            return original;
        };
        let meanings = |keep: fn(&usize, &usize) -> bool| -> Vec<_> {
            let others =
                timeline.states.iter().filter(|other| keep(&other.position, &state.position));
            others.map(|other| meaning::of_text(&other.spec.file.text)).collect()
        };
        let (earlier, later) = (meanings(usize::lt), meanings(usize::gt));
        let base = base.map(|base| meaning::of_text(&base.file.text)).unwrap_or_default();
        let past = EarlierValues {
            base: &base,
            earlier: earlier.iter().collect(),
            later: later.iter().collect(),
        };
        let decided = |field: &str| self.decision(&format!("{}.{field}", ours.name));
        let clashes = merge::merge(&mut document, &their_document, &past, &decided);
        taken.obstacles.extend(clashes.iter().map(|clash| self.clash_error(ours, theirs, clash)));
        edit::render_like(&original, &document)
    }

    fn clash_error(&self, ours: &Spec, theirs: &Spec, clash: &FieldConflict) -> Diagnostic {
        let (name, from) = (&ours.name, &self.history.name);
        let argument = |field: &str| {
            let field = format!("{name}.{field}");
            shlex::try_quote(&field).map_or(field.clone(), Into::into)
        };
        match clash {
            FieldConflict::BothChanged { field, ours: here, theirs: there } => {
                Diagnostic::error(format!("both sides changed `{field}` of {name}"))
                    .note("file", &ours.file.path)
                    .note("here", here)
                    .note(&format!("on {from}"), there)
                    .help(format!("choose with --take {0} or --keep {0}", argument(field)))
            }
            FieldConflict::BranchPatch { field } => {
                let patch = field.trim_start_matches("patch.");
                let to = theirs.version().map(ToString::to_string).unwrap_or_default();
                let mut files = ours.written.patch.iter().filter_map(|entry| entry.file.as_ref());
                let place =
                    files.find(|file| file.as_str() == patch).map(|file| ours.place(file.span()));
                Diagnostic::error(format!(
                    "only this branch has the patch {patch}, and {name} moves to {to}"
                ))
                .at(place.unwrap_or_else(|| ours.version_place()))
                .help(format!(
                    "carry it over with --keep {0}, or drop it with --take {0}",
                    argument(field)
                ))
            }
        }
    }

    /// The patches and local sources of `spec`, by the path that each has in the work tree.
    fn named_files(&self, spec: &Spec) -> BTreeMap<PathBuf, ReferencedFile> {
        let mut files = BTreeMap::new();
        for patch in spec.patch_files.iter().flatten() {
            let named = ReferencedFile {
                path: patch.path.clone(),
                patch_name: Some(patch.name.clone()),
                is_in_directory: false,
            };
            files.insert(self.patch_target(spec, &patch.name), named);
        }
        for source in spec.local_sources.iter().flatten() {
            let named = |path: PathBuf| {
                (
                    path.clone(),
                    ReferencedFile { path, patch_name: None, is_in_directory: source.is_directory },
                )
            };
            files.extend(source.paths().map(named));
        }
        files
    }

    fn merge_files(
        &self,
        timeline: &Timeline,
        state: &SpecRevision,
        merged_text: &str,
        taken: &mut TakenChanges,
    ) {
        let name = &state.spec.name;
        let of = |spec: Option<&Spec>| spec.map(|spec| self.named_files(spec)).unwrap_or_default();
        let (ours, theirs) = (of(self.branch.spec(name.as_str())), of(Some(&state.spec)));
        let at_base = of(timeline.at_base.as_ref());
        let merged = Spec::parse(name.clone(), String::new(), merged_text.into());
        let listed = merged.written.patch.iter().filter_map(|entry| entry.file.as_ref());
        let listed: BTreeSet<_> = listed
            .filter_map(|file| template::fill_version(file, merged.version()?).ok())
            .collect();
        let (their_files, base_files) =
            (self.history.files(&state.commit), self.history.files(&self.history.base));

        for (target, named) in
            theirs.iter().chain(ours.iter().filter(|(path, _)| !theirs.contains_key(*path)))
        {
            let is_theirs = theirs.contains_key(target);
            match &named.patch_name {
                Some(patch) if !listed.contains(patch) => {
                    taken.edits.extend(ours.contains_key(target).then(|| (target.clone(), None)));
                    continue;
                }
                Some(_) if !is_theirs => continue,
                None if !is_theirs && self.is_needed_elsewhere(target, &state.spec) => continue,
                _ => {}
            }
            let here = named.read(self.files, target);
            let there = named.read(&*their_files, &named.path);
            let base =
                named.read(&*base_files, at_base.get(target).map_or(target, |named| &named.path));
            // A package that the branch deleted comes back whole.
            let is_unedited =
                here == base || (here.is_none() && self.branch.spec(name.as_str()).is_none());
            let side = match () {
                () if here == there || (!is_theirs && there.is_some()) => MergeSide::Ours,
                () if is_unedited || (here.is_none() && named.patch_name.is_some()) => {
                    MergeSide::Theirs
                }
                () => self.decide_file(named, target, [&here, &there, &base], state, taken),
            };
            if side == MergeSide::Theirs {
                taken.edits.insert(target.clone(), there);
            }
        }
    }

    /// For a file that differs here from both the merge base and their side.
    fn decide_file(
        &self,
        named: &ReferencedFile,
        target: &Path,
        [here, there, base]: [&Option<FileContent>; 3],
        state: &SpecRevision,
        taken: &mut TakenChanges,
    ) -> MergeSide {
        let commits = self.history.changing([&named.path]);
        let holds_ours = |id: &str| named.read(&*self.history.files(id), &named.path) == *here;
        match commits.iter().rev().find(|commit| holds_ours(&commit.id)) {
            Some(commit) if self.history.position(&commit.id) <= state.position => {
                return MergeSide::Theirs;
            }
            Some(_) => return MergeSide::Ours,
            None if there == base => return MergeSide::Ours,
            None => {}
        }
        let shown = self.files.show(target);
        self.decision(&shown).unwrap_or_else(|| {
            let clash = Diagnostic::error(format!("both sides changed {shown}"));
            taken
                .obstacles
                .push(clash.help(format!("choose with --take {shown} or --keep {shown}")));
            MergeSide::Theirs
        })
    }

    /// Whether another spec still uses a file that `theirs` has no more use for.
    fn is_needed_elsewhere(&self, path: &Path, theirs: &Spec) -> bool {
        let covers = |spec: &Spec| {
            spec.local_sources.iter().flatten().any(|source| path.starts_with(&source.path))
        };
        !covers(theirs)
            && self.branch.specs.values().any(|spec| spec.name != theirs.name && covers(spec))
    }
}

impl ReferencedFile {
    fn read(&self, files: &dyn StackFiles, path: &Path) -> Option<FileContent> {
        let mut content = files.content(path, !self.is_in_directory).ok()??;
        if self.patch_name.is_some() {
            content.bytes = Patch::normalize(&content.bytes);
        }
        Some(content)
    }
}
