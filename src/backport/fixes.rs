//! The small edits that answer a conflict: one patch, other sources, or the rule itself.

use toml_edit::{DocumentMut, Item, Table};

use super::{
    history::load_spec,
    inputs::{BackportInputs, MergeSide, with_choice},
    named_files::{patch_target, read_patch},
    outcome::StepOutcome,
};
use crate::{
    model::{Diagnostic, Name},
    plan::{ImportedConflict, Rule},
    spec::{Edits, STACK_FILE, Settings, Spec, Stack, StackFiles, edit, is_source_id, meaning},
};

/// The index of the `[[patch]]` that has this name.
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

/// Changes the list of tables `key`.
fn edit_list(document: &mut DocumentMut, key: &str, change: impl FnOnce(&mut Vec<Table>)) {
    let mut tables = document.get(key).map(meaning::tables).unwrap_or_default();
    change(&mut tables);
    edit::set_tables(document.as_table_mut(), key, tables);
}

fn unchanged_version(ours: &Spec) -> StepOutcome {
    StepOutcome { versions: [(); 2].map(|()| ours.version().cloned()), ..Default::default() }
}

pub fn add_patch(
    inputs: &BackportInputs<'_>,
    files: &dyn StackFiles,
    package: &Name,
    state: usize,
    patch: &str,
) -> Option<StepOutcome> {
    let timeline = inputs.history.timeline(package);
    let (theirs, commit) = (&timeline.states[state].spec, &timeline.states[state].commit);
    let ours = load_spec(files, &inputs.branch.settings.layers, package)?;
    let index = patch_index(theirs, patch)?;
    let mut entry = entry_of(&theirs.file.text, "patch", index)?;
    let mut outcome = unchanged_version(&ours);
    let mut name = patch;
    if let Some(file) = &theirs.patch_files[index] {
        name = &file.name;
        let target = patch_target(inputs, Some(&ours), theirs, name);
        let own = patch_index(&ours, name).and_then(|at| ours.patch_files[at].as_ref());
        let mut inherited =
            timeline.states.iter().flat_map(|it| it.spec.patch_files.iter().flatten());
        if own.is_some_and(|own| inherited.all(|known| known.sha256 != own.sha256)) {
            let shown = files.show(&target);
            match inputs.decision(&shown) {
                Some(MergeSide::Ours) => return Some(outcome),
                Some(MergeSide::Theirs) => {}
                None => {
                    let refusal = Diagnostic::error(format!("both sides changed {shown}"));
                    outcome.obstacles.push(with_choice(refusal, &shown));
                }
            }
        }
        if own.is_none_or(|own| own.sha256 != file.sha256) {
            outcome
                .edits
                .insert(target, Some(read_patch(&*inputs.history.files(commit), &file.path)?));
        }
        // The version here may differ, and so would a name that holds it.
        if ours.version() != theirs.version() {
            edit::assign(&mut entry, "file", Some(&toml_edit::value(name)));
        }
    }
    let mut followers = theirs.written.patch[index + 1..].iter();
    let follower =
        followers.find_map(|it| patch_index(&ours, it.file.as_ref().or(it.source_file.as_ref())?));
    outcome.edit(files, &ours.path, |document| {
        edit_list(document, "patch", |tables| {
            match patch_index(&ours, name).and_then(|at| tables.get_mut(at)) {
                Some(known) => edit::assign_all(known, &entry),
                None => tables.insert(follower.unwrap_or(tables.len()).min(tables.len()), entry),
            }
        })
    });
    Some(outcome)
}

/// Gives the package the sources of `state`, which has the same version.
pub fn take_sources(
    inputs: &BackportInputs<'_>,
    files: &dyn StackFiles,
    package: &Name,
    state: usize,
) -> Option<StepOutcome> {
    let timeline = inputs.history.timeline(package);
    let ours = load_spec(files, &inputs.branch.settings.layers, package)?;
    let theirs = &timeline.states[state].spec;
    let their_document =
        edit::parse(&theirs.file.text).ok().filter(|_| ours.version() == theirs.version())?;
    let mut outcome = unchanged_version(&ours);
    let own = meaning::of_text(&ours.file.text);
    if timeline.states.iter().all(|state| state.meaning()["source"] != own["source"]) {
        let field = format!("{package}.version");
        match inputs.decision(&field) {
            Some(MergeSide::Ours) => return Some(outcome),
            Some(MergeSide::Theirs) => {}
            None => {
                let refusal =
                    Diagnostic::error(format!("both sides changed the sources of {package}"));
                outcome.obstacles.push(with_choice(refusal.note("file", &ours.file.path), &field));
            }
        }
    }
    let is_inherited =
        |comment: &str| timeline.states.iter().any(|it| it.spec.file.text.contains(comment));
    outcome.edit(files, &ours.path, |document| {
        let before = document.as_table().clone();
        edit::assign(document.as_table_mut(), "source", their_document.get("source"));
        edit::bring_comments(document, &before, &their_document, &is_inherited);
    });
    Some(outcome)
}

/// The source in `stack` that came after the one which the conflict's `fixed-by` names.
pub fn later_fix_in<'a>(stack: &Stack, imported: &'a ImportedConflict) -> Option<&'a String> {
    let sources = || stack.specs.values().flat_map(|spec| &spec.written.source);
    imported.later_fixes.iter().find(|fix| sources().any(|source| source.is_pinned_to(fix)))
}

/// The edit that writes `imported` into `stack`, whose files are `files`, unless it is there.
pub fn copy_rule(
    files: &dyn StackFiles,
    stack: &Stack,
    imported: &ImportedConflict,
) -> Option<Edits> {
    let ImportedConflict { owner, conflict, .. } = imported;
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
    let (rule, later_fix) = (imported.rule(), later_fix_in(stack, imported));
    if later_fix.is_none()
        && present.iter().any(|known| Rule::of_conflict(owner.as_ref(), known) == rule)
    {
        return None;
    }
    let text = &conflict.place.file.text;
    let in_its_file = match owner {
        Some(owner) => {
            Spec::parse(owner.clone(), String::new(), text.clone().into()).written.conflict
        }
        None => {
            let settings = Settings::parse(String::new(), text.clone().into());
            settings.conflicts.into_iter().map(|placed| placed.value).collect()
        }
    };
    let index = in_its_file.iter().position(|known| known.when.span() == conflict.place.span)?;
    let mut entry = entry_of(text, "conflict", index)?;
    // `check` reads no history, and would not know that a later source holds the fix.
    if let Some(pin) = later_fix {
        edit::assign(&mut entry, "fixed-by", Some(&toml_edit::value(pin)));
    }
    let when = |table: &Table| table.get("when").map(|when| meaning::of(when, "when"));
    let is_older_wording = |table: &Table| {
        let fix = table.get("fixed-by").and_then(Item::as_str);
        when(table) == when(&entry) && fix.is_none_or(is_source_id)
    };
    let mut outcome = StepOutcome::default();
    outcome.edit(files, &path, |document| {
        edit_list(document, "conflict", |tables| match tables.iter().position(is_older_wording) {
            Some(index) => edit::assign_all(&mut tables[index], &entry),
            None => tables.push(entry.clone()),
        })
    });
    Some(outcome.edits)
}
