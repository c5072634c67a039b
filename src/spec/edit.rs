//! Changes to a spec's text that keep its comments, its layout, its line ends and its BOM.

mod key_comments;
mod list_comments;
mod text;
mod version;

use toml_edit::{Item, Table, TableLike, Value};

use super::meaning;

pub use key_comments::bring_comments;
pub use list_comments::compose_list;
pub use text::{edit, parse, render_like};
pub use version::{SourceEdit, set_version};

/// A copy of `item` that another document places after the table before it.
pub fn detached(item: &Item) -> Item {
    let mut copy = item.clone();
    set_positions(&mut copy, None);
    copy
}

fn set_positions(item: &mut Item, position: Option<isize>) {
    let tables = match item {
        Item::Table(table) => vec![table],
        Item::ArrayOfTables(tables) => tables.iter_mut().collect(),
        _ => Vec::new(),
    };
    for table in tables {
        table.set_position(position);
        table.iter_mut().for_each(|(_, inner)| set_positions(inner, position));
    }
}

/// Makes `key` the list `tables`, in the form and at the place that `parent` has it in.
pub fn set_tables(parent: &mut dyn TableLike, key: &str, tables: Vec<Table>) {
    if tables.is_empty() {
        parent.remove(key);
        return;
    }
    // Tables are written in the order of their positions, whatever the order of the list.
    let positions: Vec<_> = tables.iter().filter_map(Table::position).collect();
    let is_in_order = tables[0].position().is_some() && positions.is_sorted();
    let mut list = Item::ArrayOfTables(tables.into_iter().collect());
    if !is_in_order {
        set_positions(&mut list, positions.into_iter().min());
    }
    match parent.get_mut(key) {
        Some(Item::Value(inline)) => replace_value(inline, &list),
        Some(old) => *old = list,
        None => _ = parent.insert(key, list),
    }
}

/// Gives `key` the meaning of `new`, and keeps the comments on whatever stays.
pub fn assign(parent: &mut dyn TableLike, key: &str, new: Option<&Item>) {
    let Some(new) = new else {
        parent.remove(key);
        return;
    };
    let Some(old) = parent.get_mut(key) else {
        let mut new = detached(new);
        new.as_value_mut().into_iter().for_each(|value| value.decor_mut().clear());
        parent.insert(key, new);
        return;
    };
    if meaning::of(old, "entry") == meaning::of(new, "entry") {
        return;
    }
    match (old, new.as_table_like()) {
        (Item::Value(old), _) => replace_value(old, new),
        (Item::Table(old), Some(new)) => assign_all(old, new),
        (Item::ArrayOfTables(old), None) => {
            let mut kept = old.iter().cloned();
            let updated = |new: Table| match kept.next() {
                Some(mut old) => {
                    assign_all(&mut old, &new);
                    Some(old)
                }
                None => detached(&new.into()).into_table().ok(),
            };
            let tables = meaning::tables(new).into_iter().filter_map(updated).collect();
            drop(kept);
            set_tables(parent, key, tables);
        }
        (old, _) => *old = detached(new),
    }
}

/// Moves `key`, which is the last of `table`, to just before `follower`.
pub fn move_before(table: &mut dyn TableLike, key: &str, follower: &str) {
    let from_follower = table.iter().map(|(name, _)| name).skip_while(|name| *name != follower);
    let names = from_follower.filter(|name| *name != key).filter_map(|name| table.key(name));
    for name in names.cloned().collect::<Vec<_>>() {
        if let Some(item) = table.remove(name.get()) {
            table.entry_format(&name).or_insert(item);
        }
    }
}

pub fn assign_all(old: &mut Table, new: &dyn TableLike) {
    old.retain(|key, _| new.contains_key(key));
    new.iter().for_each(|(key, item)| assign(old, key, Some(item)));
}

fn replace_value(old: &mut Value, new: &Item) {
    let is_reformatted = !new.is_value();
    if let Ok(mut new) = new.clone().into_value() {
        if let (Value::Array(old), Value::Array(items), true) = (&*old, &new, is_reformatted) {
            let items = Vec::from_iter((0..items.len()).map(|at| (items, at)));
            new = compose_list(old, &items).into();
        }
        *new.decor_mut() = old.decor().clone();
        if let (Value::Array(old), Value::Array(new)) = (&*old, &mut new) {
            list_comments::carry(old, new);
        }
        *old = new;
    }
}

/// `text` as a string in the quotes of `model`, if those can hold it.
pub fn string_like(model: &Value, text: &str) -> Value {
    let written = model.clone().decorated("", "").to_string();
    let quotes = ["'''\n", "'''", "\"\"\"\n"].into_iter().find(|it| written.starts_with(it));
    let alike = quotes.and_then(|open| format!("{open}{text}{}", &open[..3]).parse::<Value>().ok());
    alike.filter(|value| value.as_str() == Some(text)).unwrap_or_else(|| text.into())
}
