//! The comments above and beside a key, when its value comes from another document.

use toml_edit::{Item, RawString, Table};

use crate::spec::meaning;

/// Gives each key whose value in `result` is not that in `before` the comments that it has in
/// `theirs`. Its old comments stay too, but for those that `is_inherited` knows as theirs.
pub fn bring_comments(
    result: &mut Table,
    before: &Table,
    theirs: &Table,
    is_inherited: &dyn Fn(&str) -> bool,
) {
    walk(result, Some(before), theirs, "", is_inherited);
}

fn walk(
    result: &mut Table,
    before: Option<&Table>,
    theirs: &Table,
    path: &str,
    is_inherited: &dyn Fn(&str) -> bool,
) {
    for (mut key, item) in result.iter_mut() {
        let Some((their_key, their_item)) = theirs.get_key_value(key.get()) else { continue };
        let old = before.and_then(|before| before.get(key.get()));
        let path = meaning::child_path(path, key.get());
        if old.is_some_and(|old| meaning::of(old, &path) == meaning::of(item, &path)) {
            continue;
        }
        let entries = |item: &Item| meaning::entries(item, &path);
        let ids = entries(item);
        match (item, their_item) {
            (Item::Table(table), Item::Table(theirs)) => {
                walk(table, old.and_then(Item::as_table), theirs, &path, is_inherited)
            }
            (Item::ArrayOfTables(tables), Item::ArrayOfTables(_)) => {
                let (old, theirs) = (old.map(entries).unwrap_or_default(), entries(their_item));
                for (table, (id, _)) in tables.iter_mut().zip(ids) {
                    if let Some(theirs) = entry(&theirs, &id) {
                        walk(table, entry(&old, &id), theirs, "entry", is_inherited);
                    }
                }
            }
            (Item::Value(value), Item::Value(their_value)) => {
                let [above, their_above] =
                    [key.leaf_decor(), their_key.leaf_decor()].map(|decor| text(decor.prefix()));
                let above = merged_above(above, their_above, is_inherited);
                key.leaf_decor_mut().set_prefix(above);
                let [beside, their_beside] =
                    [value.decor(), their_value.decor()].map(|decor| text(decor.suffix()));
                let beside = match beside.trim() {
                    own if own.is_empty() || is_inherited(own) => their_beside.into(),
                    own if own.contains(their_beside.trim()) => beside.into(),
                    _ => format!("{beside}{their_beside}"),
                };
                value.decor_mut().set_suffix(beside);
            }
            _ => {}
        }
    }
}

fn entry<'a>(entries: &'a [(String, Item)], id: &str) -> Option<&'a Table> {
    entries.iter().find(|(known, _)| known == id)?.1.as_table()
}

fn text(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or("")
}

/// Both are whole lines, and then the key's indent.
fn merged_above(ours: &str, theirs: &str, is_inherited: &dyn Fn(&str) -> bool) -> String {
    let has = |text: &str, line: &str| text.lines().any(|known| known.trim() == line.trim());
    let (lines, indent) = ours.split_at(ours.rfind('\n').map_or(0, |at| at + 1));
    let kept = lines
        .lines()
        .filter(|line| !line.contains('#') || has(theirs, line) || !is_inherited(line.trim()));
    let added = theirs.lines().filter(|line| line.contains('#') && !has(ours, line));
    kept.chain(added).map(|line| format!("{line}\n")).collect::<String>() + indent
}
