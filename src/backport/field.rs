//! One field's values through history, and as a sequence of items or lines.

use serde_json::{Value as Json, json};
use toml_edit::{Item, TableLike, Value};

use super::sequence::{SequenceKind, Splice, SplicedItem};
use crate::spec::{edit, edit::assign, meaning};

/// A field's other values: at the base of the merge, and on their side before and after theirs.
#[derive(Clone)]
pub struct FieldHistory<'a> {
    pub base: &'a Json,
    pub earlier: Vec<&'a Json>,
    pub later: Vec<&'a Json>,
}

impl<'a> FieldHistory<'a> {
    pub fn at(&self, key: &str) -> Self {
        let inner = |values: &[&'a Json]| values.iter().map(|value| &value[key]).collect();
        Self { base: &self.base[key], earlier: inner(&self.earlier), later: inner(&self.later) }
    }
}

/// The values of a field that is a list or a script, as items or lines.
pub struct SequenceField {
    pub kind: SequenceKind,
    pub ours: Vec<String>,
    pub base: Vec<String>,
    pub theirs: Vec<String>,
    pub earlier: Vec<Vec<String>>,
    pub later: Vec<Vec<String>>,
}

impl SequenceField {
    pub fn of(field: &str, ours: &Json, theirs: &Json, past: &FieldHistory<'_>) -> Option<Self> {
        let is_script = [".script", ".post-install", ".run"].iter().any(|key| field.ends_with(key));
        let kind = match theirs {
            Json::Array(_) => SequenceKind::List,
            Json::String(text) if is_script || text.contains('\n') => SequenceKind::Lines,
            _ => return None,
        };
        let items = |value: &Json| match (value, kind) {
            (Json::Null, _) => Some(Vec::new()),
            (Json::Array(items), SequenceKind::List) => {
                Some(items.iter().map(Json::to_string).collect())
            }
            (Json::String(text), SequenceKind::Lines) => {
                Some(text.lines().map(String::from).collect())
            }
            _ => None,
        };
        let all = |values: &[&Json]| values.iter().filter_map(|value| items(value)).collect();
        Some(Self {
            kind,
            ours: items(ours)?,
            base: items(past.base)?,
            theirs: items(theirs)?,
            earlier: all(&past.earlier),
            later: all(&past.later),
        })
    }

    /// Ours, with the change from the base to `theirs`.
    pub fn splice(&self, theirs: &[String]) -> Option<Vec<SplicedItem>> {
        let [earlier, later] =
            [&self.earlier, &self.later].map(|all| all.iter().flatten().collect());
        Splice { kind: self.kind, ours: &self.ours, base: &self.base, theirs, earlier, later }
            .apply()
    }

    /// Whether ours has all that changed from the base up to some value after theirs.
    pub fn has_later_change(&self) -> bool {
        let adds_something = |later: &&Vec<String>| later.iter().any(|it| !self.base.contains(it));
        let mut results = self.later.iter().filter(adds_something).filter_map(|it| self.splice(it));
        results.any(|items| items.into_iter().eq((0..self.ours.len()).map(SplicedItem::Ours)))
    }
}

/// Gives `key` the value that `items` make of its own and of `theirs`.
pub fn set_spliced(
    parent: &mut dyn TableLike,
    key: &str,
    theirs: Option<&Item>,
    items: &[SplicedItem],
) {
    let Some(theirs) = theirs.and_then(Item::as_value) else { return };
    let ours = parent.get(key).and_then(Item::as_value);
    let model = ours.unwrap_or(theirs);
    let from = |item: &SplicedItem| match *item {
        SplicedItem::Ours(at) => (model, at),
        SplicedItem::Theirs(at) => (theirs, at),
    };
    let items = items.iter().map(from);
    let mut value = match model {
        Value::Array(model) => {
            let items = items.filter_map(|(list, at)| Some((list.as_array()?, at)));
            edit::compose_list(model, &items.collect::<Vec<_>>()).into()
        }
        _ => {
            let lines = items.filter_map(|(text, at)| text.as_str()?.lines().nth(at));
            let text = lines.collect::<Vec<_>>().join("\n");
            let has_last_newline = model.as_str().is_some_and(|text| text.ends_with('\n'));
            let end = if has_last_newline && !text.is_empty() { "\n" } else { "" };
            edit::string_like(model, &(text + end))
        }
    };
    let of = |value: &Value| meaning::of(&value.clone().into(), "entry");
    if ours.map_or([json!([]), json!("")].contains(&of(&value)), |ours| of(ours) == of(&value)) {
        return;
    }
    match parent.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => assign(parent, key, Some(&value.into())),
    }
}
