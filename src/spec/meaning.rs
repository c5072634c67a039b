//! What a TOML file says, whatever its comments, order and layout.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;
use toml_edit::{Item, Table, Value};

use super::edit;
use crate::model::{FieldChange, secrets};

/// The lists of tables whose entries have an identity, and the keys that give it.
const KEYED_LISTS: [(&str, &[&str]); 6] = [
    ("patch", &["file", "source-file"]),
    ("conflict", &["when"]),
    ("test", &["name"]),
    ("advice", &["pattern"]),
    ("waive", &["finding", "path", "subject"]),
    ("build.extra", &["when"]),
];

pub fn is_keyed_list(path: &str) -> bool {
    KEYED_LISTS.iter().any(|(list, _)| *list == path)
}

pub fn child_path(path: &str, key: &str) -> String {
    if path.is_empty() { key.into() } else { format!("{path}.{key}") }
}

/// Null for text that is not TOML.
pub fn of_text(text: &str) -> Json {
    edit::parse(text).map_or(Json::Null, |document| of(document.as_item(), ""))
}

/// `item`, found at the dotted `path`. A keyed list becomes an object, and nothing becomes null.
pub fn of(item: &Item, path: &str) -> Json {
    if let Some(table) = item.as_table_like() {
        return table.iter().map(|(key, item)| (key, of(item, &child_path(path, key)))).collect();
    }
    if is_keyed_list(path) {
        return entries(item, path)
            .into_iter()
            .map(|(key, entry)| (key, of(&entry, "entry")))
            .collect();
    }
    match item {
        Item::ArrayOfTables(tables) => {
            tables.iter().map(|table| of(&table.clone().into(), "entry")).collect()
        }
        Item::Value(Value::Array(items)) => {
            items.iter().map(|item| of(&item.clone().into(), "entry")).collect()
        }
        Item::Value(Value::String(text)) => text.value().as_str().into(),
        Item::Value(Value::Integer(number)) => (*number.value()).into(),
        Item::Value(Value::Float(number)) => (*number.value()).into(),
        Item::Value(Value::Boolean(truth)) => (*truth.value()).into(),
        Item::Value(Value::Datetime(date)) => date.value().to_string().into(),
        _ => Json::Null,
    }
}

/// The tables of a list, written inline or not.
pub fn tables(item: &Item) -> Vec<Table> {
    let tables = item.clone().into_array_of_tables();
    tables.map_or(Vec::new(), |tables| tables.into_iter().collect())
}

/// The entries of the keyed list at `path`, each with its identity.
pub fn entries(item: &Item, path: &str) -> Vec<(String, Item)> {
    let keys = KEYED_LISTS.iter().find(|(list, _)| *list == path).map_or(&[][..], |(_, keys)| keys);
    let mut counts = BTreeMap::new();
    let identified = |table: Table| {
        let parts =
            keys.iter().filter_map(|key| table.get(key)).map(|item| show(&of(item, "entry")));
        let identity = parts.collect::<Vec<_>>().join(" ");
        let count = *counts.entry(identity.clone()).and_modify(|count| *count += 1).or_insert(1);
        (if count == 1 { identity } else { format!("{identity}#{count}") }, table.into())
    };
    tables(item).into_iter().map(identified).collect()
}

/// On one line, and much as TOML writes it.
pub fn show(value: &Json) -> String {
    let inner = |value: &Json| if value.is_string() { value.to_string() } else { show(value) };
    match value {
        Json::Null => "nothing".into(),
        Json::String(text) => text.clone(),
        Json::Array(items) => {
            format!("[{}]", items.iter().map(inner).collect::<Vec<_>>().join(", "))
        }
        Json::Object(table) => {
            let pairs: Vec<_> =
                table.iter().map(|(key, value)| format!("{key} = {}", inner(value))).collect();
            format!("{{ {} }}", pairs.join(", "))
        }
        other => other.to_string(),
    }
}

/// The fields that differ between two files.
pub fn changes(old: &Json, new: &Json) -> Vec<FieldChange> {
    let mut found = Vec::new();
    collect_changes(old, new, "", &mut found);
    found
}

fn collect_changes(old: &Json, new: &Json, path: &str, found: &mut Vec<FieldChange>) {
    if old == new {
        return;
    }
    // An entry that comes or goes is one change, but a section is one for each of its keys.
    let is_section =
        !path.contains('.') && [old, new].iter().all(|side| side.is_object() || side.is_null());
    if is_section || (old.is_object() && new.is_object()) {
        let tables = [old, new].into_iter().filter_map(Json::as_object);
        for key in tables.flat_map(|table| table.keys()).collect::<BTreeSet<_>>() {
            collect_changes(&old[key], &new[key], &child_path(path, key), found);
        }
    } else {
        let shown = |value: &Json| (!value.is_null()).then(|| secrets::hide(&show(value)));
        found.push(FieldChange { field: path.into(), old: shown(old), new: shown(new) });
    }
}
