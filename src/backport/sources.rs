//! Picks that change some of a package's sources, and leave its version.

use serde_json::Value as Json;
use toml_edit::{Item, Table};

use super::{
    field::{FieldHistory, SequenceField},
    sequence::{SequenceKind, SplicedItem},
};
use crate::spec::{edit::assign, meaning};

/// Whether our version and sources hold only values that their side has had up to `theirs`, and
/// lack no source of that version. Picks of single sources leave such a mixture.
pub fn is_from_picks(ours: &Json, theirs: &Json, past: &FieldHistory<'_>) -> bool {
    fn sources(pair: &Json) -> &[Json] {
        pair["source"].as_array().map_or(&[], Vec::as_slice)
    }
    let known = || past.earlier.iter().copied().chain([past.base, theirs]);
    let is_known =
        |(key, value): (&String, &Json)| known().flat_map(sources).any(|it| it[key] == *value);
    past.earlier.iter().any(|earlier| {
        earlier["version"] == ours["version"] && sources(ours).len() >= sources(earlier).len()
    }) && sources(ours).iter().filter_map(Json::as_object).flatten().all(is_known)
}

/// Our `[[source]]`s with the change from the base to theirs, unless it meets a difference.
pub fn picked_sources(ours: &Table, theirs: &Table, past: &FieldHistory<'_>) -> Option<Item> {
    let items = [ours, theirs].map(|spec| spec.get("source"));
    let [our_value, their_value] =
        items.map(|item| item.map_or(Json::Null, |item| meaning::of(item, "source")));
    if our_value == *past.base {
        return Some(items[1].cloned().unwrap_or_default());
    }
    let [mut tables, their_tables] =
        items.map(|item| item.map(meaning::tables).unwrap_or_default());
    if [tables.len(), their_tables.len()] == [past.base.as_array().map_or(0, Vec::len); 2] {
        for (at, (table, their_table)) in tables.iter_mut().zip(&their_tables).enumerate() {
            let [ours, base, theirs] = [&our_value, past.base, &their_value].map(|list| &list[at]);
            for key in base.as_object()?.keys().chain(theirs.as_object()?.keys()) {
                if ours[key] == base[key] {
                    assign(table, key, their_table.get(key));
                } else if ![&ours[key], &base[key]].contains(&&theirs[key]) {
                    return None;
                }
            }
        }
    } else {
        let sequence = SequenceField::of("source", &our_value, &their_value, past)?;
        // As lines, so that no source is taken for the older form of another.
        let sequence = SequenceField { kind: SequenceKind::Lines, ..sequence };
        let table = |item| match item {
            SplicedItem::Ours(at) => tables.get(at).cloned(),
            SplicedItem::Theirs(at) => their_tables.get(at).cloned(),
        };
        tables = sequence.splice(&sequence.theirs)?.into_iter().filter_map(table).collect();
    }
    Some(if tables.is_empty() {
        Item::None
    } else {
        Item::ArrayOfTables(tables.into_iter().collect())
    })
}
