//! Moves a spec to another version.

use toml_edit::{DocumentMut, Item, TableLike, TomlError, Value};

/// New text for one key of one `[[source]]`: a string, or one for each item of its list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceEdit {
    pub index: usize,
    pub key: &'static str,
    pub values: Vec<String>,
}

pub fn set_version(text: &str, version: &str, edits: &[SourceEdit]) -> Result<String, TomlError> {
    super::text::edit(text, |document| {
        let written = document.get_mut("package").and_then(|package| package.get_mut("version"));
        if let Some(written) = written.and_then(Item::as_value_mut) {
            replace(written, version);
        }
        for SourceEdit { index, key, values } in edits {
            let item = source(document, *index).and_then(|source| source.get_mut(key));
            let slots = match item.and_then(Item::as_value_mut) {
                Some(Value::Array(items)) => items.iter_mut().collect(),
                one => Vec::from_iter(one),
            };
            slots.into_iter().zip(values).for_each(|(slot, value)| replace(slot, value));
        }
    })
}

fn source(document: &mut DocumentMut, index: usize) -> Option<&mut dyn TableLike> {
    document.get_mut("source")?.get_mut(index)?.as_table_like_mut()
}

/// Keeps the comments and spaces around the value.
fn replace(slot: &mut Value, text: &str) {
    if slot.as_str() != Some(text) {
        let decor = slot.decor().clone();
        *slot = text.into();
        *slot.decor_mut() = decor;
    }
}
