//! Edits to `stack.toml`.

use std::cell::RefCell;

use serde_json::Value as Json;
use toml_edit::{DocumentMut, Item};

use super::{
    field::FieldHistory,
    history::RefHistory,
    inputs::{BackportInputs, MergeSide},
    merge::DocumentMerge,
    outcome::{ConflictWording, StepOutcome},
    steps::{PickedChange, short_id},
};
use crate::{
    model::{Diagnostic, FieldChange},
    spec::{Layer, STACK_FILE, Settings, StackFiles, edit, meaning},
};

/// The keys of `[stack]` that say which branch this is, and where its files are. No pick brings them.
const OWN_KEYS: [&str; 4] = ["name", "frozen", "extends", "patches"];
/// These change every package, so a pick brings them only with `--take`.
const GUARDED: [(&str, &str, &str); 6] = [
    ("stack", "base", "the base"),
    ("stack", "cpu-level", "the CPU level"),
    ("stack", "debug", "the debug setting"),
    ("gpu", "archs", "the archs"),
    ("stack", "toolchain", "the toolchain"),
    ("stack", "platform", "the platform"),
];

/// The stack file that gives `TABLE.KEY`, and its content.
fn setting<'a>(settings: &'a Settings, table: &str, key: &str) -> Option<(&'a Layer, DocumentMut)> {
    settings.layers.iter().find_map(|layer| {
        let document = edit::parse(&layer.file.text).ok()?;
        document.get(table)?.get(key).is_some().then_some((layer, document))
    })
}

pub fn value_in(settings: &Settings, table: &str, key: &str) -> Json {
    setting(settings, table, key)
        .map_or(Json::Null, |(_, file)| meaning::of(&file[table][key], "entry"))
}

pub fn value_at(history: &RefHistory<'_>, commit: &str, table: &str, key: &str) -> Json {
    value_in(&history.settings(commit), table, key)
}

pub fn copy_setting(
    inputs: &BackportInputs<'_>,
    files: &dyn StackFiles,
    table: &str,
    key: &str,
    commit: &str,
) -> Option<StepOutcome> {
    let (ours, theirs) = (&inputs.branch.settings, inputs.history.settings(commit));
    let (their_layer, their_document) = setting(&theirs, table, key)?;
    let same_layer = || ours.layers.iter().find(|layer| layer.dir == their_layer.dir);
    let layer = setting(ours, table, key)
        .map(|(layer, _)| layer)
        .or_else(same_layer)
        .unwrap_or(&ours.layers[0]);
    let path = layer.dir.join(STACK_FILE);
    let at_base = inputs.history.text(&inputs.history.log.base, &path);
    let mut outcome = StepOutcome::default();
    outcome.edit(files, &path, |document| {
        let before = document.as_table().clone();
        let section = document.entry(table).or_insert_with(toml_edit::table);
        if let Some(section) = Item::as_table_like_mut(section) {
            edit::assign(section, key, Some(&their_document[table][key]));
        }
        edit::bring_comments(document, &before, &their_document, &|it| at_base.contains(it));
    });
    let shown = |value: Json| (!value.is_null()).then(|| meaning::show(&value));
    let [old, new] = [ours, &theirs].map(|settings| shown(value_in(settings, table, key)));
    outcome.settings.push(FieldChange { field: format!("{table}.{key}"), old, new });
    Some(outcome)
}

/// What `change` did to the stack file of `layer`, done to it in `files`.
pub fn pick_settings(
    inputs: &BackportInputs<'_>,
    files: &dyn StackFiles,
    change: &PickedChange,
    layer: usize,
) -> Option<StepOutcome> {
    let (history, layer) = (inputs.history, &inputs.branch.settings.layers[layer]);
    let (path, from) = (layer.dir.join(STACK_FILE), short_id(&change.commit));
    let mut outcome = StepOutcome::default();
    let texts = [&change.parent, &change.commit].map(|commit| history.text(commit, &path));
    let [Ok(parent), Ok(theirs)] = texts.each_ref().map(|text| edit::parse(text)) else {
        let refusal = Diagnostic::error(format!(
            "{} cannot be read at {from}, or before it",
            layer.file.path
        ));
        outcome.obstacles.push(refusal.help("pick a range that holds its repair"));
        return Some(outcome);
    };
    let our_text = String::from_utf8(files.read(&path, u64::MAX).ok()?).ok()?;
    let [ours, mut base, their_meaning] =
        [&our_text, &texts[0], &texts[1]].map(|it| meaning::of_text(it));

    let is_open = |base: &Json, table: &str, key: &str| {
        ![&base[table][key], &ours[table][key]].contains(&&their_meaning[table][key])
    };
    for (table, key, what) in
        GUARDED.into_iter().filter(|(table, key, _)| is_open(&base, table, key))
    {
        if inputs.decision(&format!("{table}.{key}")).is_none() {
            let help = format!(
                "allow it with --take {table}.{key}, or leave it out with --keep {table}.{key}"
            );
            let refusal = Diagnostic::error(format!("{what} would move unasked"));
            outcome.obstacles.push(
                refusal.note("because", format!("{from} changes `{table}.{key}`")).help(help),
            );
        }
    }
    // Part of a flag group that the branch lacks would be a group that nobody wrote.
    let groups = base["flags"].as_object().into_iter().flat_map(|groups| groups.keys().cloned());
    let absent_groups =
        groups.filter(|group| ours["flags"][group].is_null()).map(|group| ("flags", group));
    let own_keys = OWN_KEYS.map(|key| ("stack", key.to_owned()));
    for (table, key) in absent_groups.chain(own_keys).collect::<Vec<_>>() {
        if is_open(&base, table, &key) && (base[table].is_object() || base[table].is_null()) {
            base[table][&key] = their_meaning[table][&key].clone();
            outcome.withheld.push(format!("{table}.{key}"));
        }
    }

    let commits = history.changing([&path]).into_iter().map(|commit| &commit.id);
    let revision = |commit: &String| {
        let text = history.text(commit, &path);
        (history.position(commit), meaning::of_text(&text), text)
    };
    let revisions: Vec<_> = [&history.log.base].into_iter().chain(commits).map(revision).collect();
    let values = |is_wanted: fn(&usize, &usize) -> bool| {
        let wanted =
            revisions.iter().filter(|(position, ..)| is_wanted(position, &change.position));
        wanted.map(|(_, value, _)| value).collect()
    };
    let kept = RefCell::new(Vec::new());
    let merge = DocumentMerge {
        theirs: &theirs,
        parent: Some(&parent),
        past: FieldHistory { base: &base, earlier: values(usize::lt), later: values(usize::gt) },
        decided: &|field| {
            let side = inputs.decision(field);
            kept.borrow_mut().extend((side == Some(MergeSide::Ours)).then(|| field.to_owned()));
            side
        },
        is_inherited: &|comment| revisions.iter().any(|(.., text)| text.contains(comment)),
    };
    let (mut conflicts, mut changes) = (Vec::new(), Vec::new());
    outcome.edit(files, &path, |document| {
        conflicts = merge.apply(document);
        changes = meaning::changes(&ours, &meaning::of(document.as_item(), ""));
    });
    let wording = ConflictWording {
        subject: STACK_FILE,
        prefix: String::new(),
        file: &layer.file.path,
        from,
    };
    outcome.obstacles.extend(conflicts.iter().map(|conflict| wording.refusal(conflict)));
    outcome.withheld.extend(kept.take());
    outcome.settings = changes;
    Some(outcome)
}
