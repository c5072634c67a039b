//! Steps as edits to files.

use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, Item, Table};

use super::{BackportStep, BackportSteps, Backporter, EditedFiles, Edits, take::plain_file};
use crate::{
    model::Name,
    plan::{ImportedConflict, Rule},
    spec::{FileContent, Layer, STACK_FILE, Settings, Spec, Stack, StackFiles, edit, meaning},
};

/// The stack file that gives `TABLE.KEY`, and its value there.
pub fn setting<'a>(settings: &'a Settings, table: &str, key: &str) -> Option<(&'a Layer, Item)> {
    settings.layers.iter().find_map(|layer| {
        Some((layer, edit::parse(&layer.file.text).ok()?.get(table)?.get(key)?.clone()))
    })
}

/// The index of the `[[patch]]` that a `fixed-by` names.
pub fn patch_index(spec: &Spec, patch: &str) -> Option<usize> {
    spec.written.patch.iter().zip(&spec.patch_files).position(|(entry, file)| {
        entry.file.iter().chain(&entry.source_file).any(|written| written.as_str() == patch)
            || file.as_ref().is_some_and(|file| file.name == patch)
    })
}

/// The table at `index` in the list `key` of a file.
fn entry_of(text: &str, key: &str, index: usize) -> Option<Table> {
    let entry = meaning::tables(edit::parse(text).ok()?.get(key)?).into_iter().nth(index)?;
    edit::detached(&entry.into()).into_table().ok()
}

/// Adds `entry` to the list `key`, in place of the entry that `is_replaced` picks, if there is one.
fn put(document: &mut DocumentMut, key: &str, entry: Table, is_replaced: impl Fn(&Table) -> bool) {
    let mut tables = document.get(key).map(meaning::tables).unwrap_or_default();
    match tables.iter().position(is_replaced) {
        Some(index) => edit::assign_all(&mut tables[index], &entry),
        None => tables.push(entry),
    }
    edit::set_tables(document.as_table_mut(), key, tables);
}

impl Backporter<'_> {
    pub(super) fn apply(&self, steps: &BackportSteps) -> Edits {
        let mut edits = Edits::new();
        for step in steps {
            match step {
                BackportStep::Take { package, state } => {
                    edits.extend(self.take(package, *state).edits.clone())
                }
                BackportStep::Patch { package, state, patch } => {
                    _ = self.add_patch(&mut edits, package, *state, patch)
                }
                BackportStep::Setting { table, key, commit } => {
                    _ = self.copy_setting(&mut edits, table, key, commit)
                }
            }
        }
        edits
    }

    fn change(
        &self,
        edits: &mut Edits,
        path: &Path,
        change: impl FnOnce(&mut DocumentMut),
    ) -> Option<()> {
        let bytes = EditedFiles { files: self.files, edits }.read(path, u64::MAX).ok()?;
        let text = edit::edit(str::from_utf8(&bytes).ok()?, change).ok()?;
        edits.insert(path.into(), Some(plain_file(text)));
        Some(())
    }

    /// The spec of `package` that counts once `edits` are made.
    fn edited_spec_path(&self, edits: &Edits, package: &Name) -> Option<PathBuf> {
        let files = EditedFiles { files: self.files, edits };
        let mut paths =
            self.branch.settings.layers.iter().map(|layer| layer.spec_path(package.as_str()));
        paths.find(|path| files.kind(path, true).is_ok())
    }

    fn add_patch(
        &self,
        edits: &mut Edits,
        package: &Name,
        state: usize,
        patch: &str,
    ) -> Option<()> {
        let timeline = self.timeline(package);
        let (theirs, commit) = (&timeline.states[state].spec, &timeline.states[state].commit);
        let index = patch_index(theirs, patch)?;
        let mut entry = entry_of(&theirs.file.text, "patch", index)?;
        if let Some(file) = &theirs.patch_files[index] {
            let bytes = self.history.files(commit).read(&file.path, u64::MAX).ok()?;
            let content = FileContent { bytes, ..plain_file(String::new()) };
            edits.insert(self.patch_target(theirs, &file.name), Some(content));
            // The version here may differ, and so would a name that holds it.
            edit::assign(&mut entry, "file", Some(&toml_edit::value(&file.name)));
        }
        let is_same = |table: &Table| {
            ["file", "source-file"]
                .iter()
                .any(|key| table.get(key).and_then(Item::as_str) == Some(patch))
        };
        let path = self.edited_spec_path(edits, package)?;
        self.change(edits, &path, |document| put(document, "patch", entry, is_same))
    }

    fn copy_setting(&self, edits: &mut Edits, table: &str, key: &str, commit: &str) -> Option<()> {
        let (ours, theirs) = (&self.branch.settings, self.history.settings(self.branch, commit));
        let (their_layer, value) = setting(&theirs, table, key)?;
        let same_layer = || ours.layers.iter().find(|layer| layer.dir == their_layer.dir);
        let layer = setting(ours, table, key)
            .map(|(layer, _)| layer)
            .or_else(same_layer)
            .unwrap_or(&ours.layers[0]);
        self.change(edits, &layer.dir.join(STACK_FILE), |document| {
            if let Some(table) =
                document.entry(table).or_insert_with(toml_edit::table).as_table_like_mut()
            {
                edit::assign(table, key, Some(&value));
            }
        })
    }

    /// Writes `lent` into `stack`, which is the result of `edits`, unless it is there already.
    pub(super) fn copy_rule(
        &self,
        edits: &mut Edits,
        stack: &Stack,
        lent: &ImportedConflict,
    ) -> Option<()> {
        let ImportedConflict { owner, conflict, .. } = lent;
        let (path, present): (_, Vec<_>) = match owner {
            Some(owner) => {
                let spec = stack.spec(owner.as_str())?;
                (spec.path.clone(), spec.written.conflict.iter().collect())
            }
            None => (
                stack.dir().join(STACK_FILE),
                stack.settings.conflicts.iter().map(|placed| &placed.value).collect(),
            ),
        };
        let rule = lent.rule();
        if present.iter().any(|known| Rule::of_conflict(owner.as_ref(), known) == rule) {
            return None;
        }
        let text = &conflict.place.file.text;
        let in_its_file = match owner {
            Some(owner) => {
                Spec::parse(owner.clone(), String::new(), text.clone().into()).written.conflict
            }
            None => Settings::parse(String::new(), text.clone().into())
                .conflicts
                .into_iter()
                .map(|placed| placed.value)
                .collect(),
        };
        let index =
            in_its_file.iter().position(|known| known.when.span() == conflict.place.span)?;
        let entry = entry_of(text, "conflict", index)?;
        let when = |table: &Table| table.get("when").map(|when| meaning::of(when, "when"));
        let condition = when(&entry);
        let is_older_wording =
            |table: &Table| when(table) == condition && !table.contains_key("fixed-by");
        self.change(edits, &path, |document| put(document, "conflict", entry, is_older_wording))
    }
}
