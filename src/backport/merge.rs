//! A three-way merge of a spec, field by field, which edits the branch's own text.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use toml_edit::{DocumentMut, Item, TableLike};

use crate::spec::{
    edit,
    edit::assign,
    meaning,
    meaning::{child_path, entries, is_keyed_list, show},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeSide {
    Ours,
    Theirs,
}

/// A field's other values: at the merge base, and on their side before and after the one taken.
#[derive(Clone)]
pub struct EarlierValues<'a> {
    pub base: &'a Json,
    pub earlier: Vec<&'a Json>,
    pub later: Vec<&'a Json>,
}

impl<'a> EarlierValues<'a> {
    fn at(&self, key: &str) -> Self {
        let inner = |values: &[&'a Json]| values.iter().map(|value| &value[key]).collect();
        Self { base: &self.base[key], earlier: inner(&self.earlier), later: inner(&self.later) }
    }
}

/// A field that no rule decides. The merged text has their value for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FieldConflict {
    BothChanged { field: String, ours: String, theirs: String },
    BranchPatch { field: String },
}

struct SpecMerge<'a> {
    /// The user's decision for a field, if there is one.
    decided: &'a dyn Fn(&str) -> Option<MergeSide>,
    version_moves: bool,
    clashes: Vec<FieldConflict>,
}

pub fn merge(
    ours: &mut DocumentMut,
    theirs: &DocumentMut,
    past: &EarlierValues<'_>,
    decided: &dyn Fn(&str) -> Option<MergeSide>,
) -> Vec<FieldConflict> {
    let mut merge = SpecMerge { decided, version_moves: false, clashes: Vec::new() };
    merge.version_and_sources(ours, theirs, past);
    merge.table(ours.as_table_mut(), Some(theirs.as_table()), past, "");
    merge.clashes
}

impl SpecMerge<'_> {
    fn version_and_sources(
        &mut self,
        ours: &mut DocumentMut,
        theirs: &DocumentMut,
        past: &EarlierValues<'_>,
    ) {
        let pair = |spec: &Json| json!({ "version": spec["package"]["version"], "source": spec["source"] });
        let pairs = |specs: &[&Json]| specs.iter().map(|spec| pair(spec)).collect::<Vec<_>>();
        let (base, earlier, later) = (pair(past.base), pairs(&past.earlier), pairs(&past.later));
        let past = EarlierValues {
            base: &base,
            earlier: earlier.iter().collect(),
            later: later.iter().collect(),
        };
        let [our_pair, their_pair] =
            [&*ours, theirs].map(|spec| pair(&meaning::of(spec.as_item(), "")));
        if self.decide("version", &our_pair, &their_pair, &past) == MergeSide::Ours {
            return;
        }
        if let Some(FieldConflict::BothChanged { ours, theirs, .. }) = self.clashes.last_mut() {
            let shown = |pair: &Json| match pair["version"] == base["version"] {
                true => format!("{} with other sources", show(&pair["version"])),
                false => show(&pair["version"]),
            };
            (*ours, *theirs) = (shown(&our_pair), shown(&their_pair));
        }
        self.version_moves = our_pair["version"] != their_pair["version"];
        assign(ours.as_table_mut(), "source", theirs.get("source"));
        if let Some(package) = ours.get_mut("package").and_then(Item::as_table_like_mut) {
            assign(
                package,
                "version",
                theirs.get("package").and_then(|package| package.get("version")),
            );
        }
    }

    /// A value that their side has held at some time came by an earlier backport, and is no edit.
    fn decide(
        &mut self,
        field: &str,
        ours: &Json,
        theirs: &Json,
        past: &EarlierValues<'_>,
    ) -> MergeSide {
        let is_from_earlier = past.earlier.contains(&ours);
        if ours == theirs {
            return MergeSide::Ours;
        }
        if ours == past.base || (is_from_earlier && (theirs != past.base || self.version_moves)) {
            return MergeSide::Theirs;
        }
        let is_branch_patch = self.version_moves
            && theirs.is_null()
            && field.starts_with("patch.")
            && ours.get("file").or(ours.get("source-file")).is_some();
        if !is_branch_patch && (theirs == past.base || past.later.contains(&ours)) {
            return MergeSide::Ours;
        }
        (self.decided)(field).unwrap_or_else(|| {
            let field = field.into();
            self.clashes.push(match is_branch_patch {
                true => FieldConflict::BranchPatch { field },
                false => {
                    FieldConflict::BothChanged { field, ours: show(ours), theirs: show(theirs) }
                }
            });
            MergeSide::Theirs
        })
    }

    fn table(
        &mut self,
        ours: &mut dyn TableLike,
        theirs: Option<&dyn TableLike>,
        past: &EarlierValues<'_>,
        path: &str,
    ) {
        let mut seen = BTreeSet::new();
        let keys = ours.iter().chain(theirs.into_iter().flat_map(TableLike::iter));
        let keys: Vec<_> =
            keys.map(|(key, _)| key.to_owned()).filter(|key| seen.insert(key.clone())).collect();
        for key in keys {
            let (field, past) = (child_path(path, &key), past.at(&key));
            let their_item = theirs.and_then(|theirs| theirs.get(&key));
            let meaning =
                |item: Option<&Item>| item.map_or(Json::Null, |item| meaning::of(item, &field));
            let (our_value, their_value) = (meaning(ours.get(&key)), meaning(their_item));
            if our_value == their_value || ["source", "package.version"].contains(&field.as_str()) {
                continue;
            }
            let their_table = their_item.and_then(Item::as_table_like);
            // A section that they dropped may still hold keys of ours. Half of a dependency, or a
            // condition made of two, would mean something that nobody wrote.
            let is_dropped_section = their_item.is_none() && !path.ends_with("dependencies");
            let is_mergeable = key != "when" && (their_table.is_some() || is_dropped_section);
            if is_keyed_list(&field) {
                self.list(ours, &key, their_item, &past, &field);
            } else if let Some(table) =
                ours.get_mut(&key).and_then(Item::as_table_like_mut).filter(|_| is_mergeable)
            {
                self.table(table, their_table, &past, &field);
                if table.is_empty() && their_item.is_none() {
                    ours.remove(&key);
                }
            } else if self.decide(&field, &our_value, &their_value, &past) == MergeSide::Theirs {
                assign(ours, &key, their_item);
            }
        }
    }

    fn list(
        &mut self,
        parent: &mut dyn TableLike,
        key: &str,
        theirs: Option<&Item>,
        past: &EarlierValues<'_>,
        path: &str,
    ) {
        let listed = |item: Option<&Item>| item.map_or(Vec::new(), |item| entries(item, path));
        let (ours, theirs) = (listed(parent.get(key)), listed(theirs));
        let position =
            |list: &[(String, Item)], id: &str| list.iter().position(|(known, _)| known == id);
        let mut merged = Vec::new();
        for (id, mut entry) in ours.iter().cloned() {
            let (field, past) = (child_path(path, &id), past.at(&id));
            let their_entry =
                position(&theirs, &id).and_then(|index| theirs[index].1.as_table_like());
            // A rule that was copied in must survive a second run, in which no version moves.
            let stays = their_entry.is_some()
                || (path == "conflict" && !self.version_moves)
                || self.decide(&field, &meaning::of(&entry, "entry"), &Json::Null, &past)
                    == MergeSide::Ours;
            if let (Some(table), Some(_)) = (entry.as_table_like_mut(), their_entry) {
                self.table(table, their_entry, &past, &field);
            }
            merged.extend(stays.then_some((id, entry)));
        }
        // The entries that both have take their order, in the slots that they fill here.
        let slots: Vec<_> = (0..merged.len())
            .filter(|&slot| position(&theirs, &merged[slot].0).is_some())
            .collect();
        let mut shared: Vec<_> = slots.iter().map(|&slot| merged[slot].clone()).collect();
        shared.sort_by_key(|(id, _)| position(&theirs, id));
        for (slot, entry) in slots.into_iter().zip(shared) {
            merged[slot] = entry;
        }
        let mut next = 0;
        for (id, entry) in &theirs {
            if let Some(index) = position(&merged, id) {
                next = index + 1;
            } else if self.decide(
                &child_path(path, id),
                &Json::Null,
                &meaning::of(entry, "entry"),
                &past.at(id),
            ) == MergeSide::Theirs
            {
                merged.insert(next, (id.clone(), edit::detached(entry)));
                next += 1;
            }
        }
        let tables = merged.into_iter().filter_map(|(_, entry)| entry.into_table().ok());
        edit::set_tables(parent, key, tables.collect());
    }
}
