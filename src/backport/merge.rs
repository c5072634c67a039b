//! A three-way merge of a spec or a stack file, field by field, which edits the branch's own text.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use toml_edit::{DocumentMut, InlineTable, Item, TableLike};

use super::{
    field::{FieldHistory, SequenceField, set_spliced},
    inputs::MergeSide,
    sequence::{SplicedItem, is_made_of},
    sources::{is_from_picks, picked_sources},
};
use crate::spec::{
    edit,
    edit::assign,
    meaning,
    meaning::{child_path, entries, is_keyed_list, show},
};

/// A field that no rule decides. The merged text has their value for it.
pub struct FieldConflict {
    pub field: String,
    pub kind: FieldConflictKind,
    pub ours: String,
    pub theirs: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FieldConflictKind {
    BothChanged,
    /// Only the branch has this patch, and the version moves.
    BranchPatch,
    /// A pick changes what an earlier commit added or changed, and the branch lacks that commit.
    NeedsEarlier,
}

pub struct DocumentMerge<'a> {
    pub theirs: &'a DocumentMut,
    /// For a pick: the file before the picked change.
    pub parent: Option<&'a DocumentMut>,
    pub past: FieldHistory<'a>,
    /// The user's decision for a field, if there is one.
    pub decided: &'a dyn Fn(&str) -> Option<MergeSide>,
    /// Whether a comment came from their side.
    pub is_inherited: &'a dyn Fn(&str) -> bool,
}

impl DocumentMerge<'_> {
    pub fn apply(&self, ours: &mut DocumentMut) -> Vec<FieldConflict> {
        let before = ours.as_table().clone();
        let mut merge = FieldMerge {
            parent: self.parent,
            decided: self.decided,
            version_moves: false,
            sources_move: false,
            conflicts: Vec::new(),
        };
        merge.version_and_sources(ours, self.theirs, &self.past);
        merge.table(ours.as_table_mut(), Some(self.theirs.as_table()), &self.past, "");
        edit::bring_comments(ours, &before, self.theirs, self.is_inherited);
        merge.conflicts
    }
}

struct FieldMerge<'a> {
    parent: Option<&'a DocumentMut>,
    decided: &'a dyn Fn(&str) -> Option<MergeSide>,
    version_moves: bool,
    sources_move: bool,
    conflicts: Vec<FieldConflict>,
}

enum MergedField {
    Ours,
    Theirs,
    Spliced(Vec<SplicedItem>),
    Conflict(FieldConflictKind),
}

impl FieldMerge<'_> {
    fn version_and_sources(
        &mut self,
        ours: &mut DocumentMut,
        theirs: &DocumentMut,
        past: &FieldHistory<'_>,
    ) {
        let pair = |spec: &Json| json!({ "version": spec["package"]["version"], "source": spec["source"] });
        let pairs = |specs: &[&Json]| specs.iter().map(|spec| pair(spec)).collect::<Vec<_>>();
        let (base, earlier, later) = (pair(past.base), pairs(&past.earlier), pairs(&past.later));
        let sources_past = past.at("source");
        let past = FieldHistory {
            base: &base,
            earlier: earlier.iter().collect(),
            later: later.iter().collect(),
        };
        let [our_pair, their_pair] =
            [&*ours, theirs].map(|spec| pair(&meaning::of(spec.as_item(), "")));

        let mut merged = self.judge("version", &our_pair, &their_pair, &past);
        let picks_sources_only = self.parent.is_some() && their_pair["version"] == base["version"];
        let is_open = !matches!(merged, MergedField::Ours) && (self.decided)("version").is_none();
        if picks_sources_only && is_open {
            if let Some(sources) = picked_sources(ours, theirs, &sources_past) {
                self.sources_move = true;
                assign(ours.as_table_mut(), "source", (!sources.is_none()).then_some(&sources));
                return;
            }
            // These sources are those of another version, which would come with them.
            if our_pair["version"] != their_pair["version"] {
                merged = MergedField::Conflict(FieldConflictKind::NeedsEarlier);
            }
        }
        let is_conflict = matches!(merged, MergedField::Conflict(_));
        if is_conflict && !picks_sources_only && is_from_picks(&our_pair, &their_pair, &past) {
            merged = MergedField::Theirs;
        }
        let shown = |pair: &Json| match pair["version"] == base["version"] {
            true => format!("{} with other sources", show(&pair["version"])),
            false => show(&pair["version"]),
        };
        if let MergedField::Ours =
            self.settle("version", merged, shown(&our_pair), shown(&their_pair))
        {
            return;
        }
        (self.version_moves, self.sources_move) =
            (our_pair["version"] != their_pair["version"], true);
        assign(ours.as_table_mut(), "source", theirs.get("source"));
        if let Some(package) = ours.get_mut("package").and_then(Item::as_table_like_mut) {
            let version = theirs.get("package").and_then(|package| package.get("version"));
            assign(package, "version", version);
        }
    }

    fn decide(
        &mut self,
        field: &str,
        ours: &Json,
        theirs: &Json,
        past: &FieldHistory<'_>,
    ) -> MergedField {
        match self.judge(field, ours, theirs, past) {
            conflict @ MergedField::Conflict(_) => {
                self.settle(field, conflict, show(ours), show(theirs))
            }
            merged => merged,
        }
    }

    /// Leaves a conflict to the user's decision, or else records it.
    fn settle(
        &mut self,
        field: &str,
        merged: MergedField,
        ours: String,
        theirs: String,
    ) -> MergedField {
        let MergedField::Conflict(kind) = merged else { return merged };
        match (self.decided)(field) {
            Some(MergeSide::Ours) => return MergedField::Ours,
            Some(MergeSide::Theirs) => {}
            None => self.conflicts.push(FieldConflict { field: field.into(), kind, ours, theirs }),
        }
        MergedField::Theirs
    }

    fn judge(
        &self,
        field: &str,
        ours: &Json,
        theirs: &Json,
        past: &FieldHistory<'_>,
    ) -> MergedField {
        let drops_patch = self.version_moves
            && theirs.is_null()
            && field.starts_with("patch.")
            && ours.get("file").or(ours.get("source-file")).is_some();
        match self.parent {
            _ if ours == theirs => MergedField::Ours,
            Some(_) if drops_patch && past.base.is_null() => {
                MergedField::Conflict(FieldConflictKind::BranchPatch)
            }
            Some(_) => self.judge_pick(field, ours, theirs, past),
            None => self.judge_take(field, ours, theirs, past, drops_patch),
        }
    }

    /// A value that their side has held at some time came by an earlier backport, and is no edit.
    fn judge_take(
        &self,
        field: &str,
        ours: &Json,
        theirs: &Json,
        past: &FieldHistory<'_>,
        drops_patch: bool,
    ) -> MergedField {
        let is_earlier = past.earlier.contains(&ours);
        if ours == past.base || (is_earlier && (theirs != past.base || self.sources_move)) {
            return MergedField::Theirs;
        }
        if drops_patch {
            return MergedField::Conflict(FieldConflictKind::BranchPatch);
        }
        if theirs == past.base || past.later.contains(&ours) {
            return MergedField::Ours;
        }
        // Earlier picks may have put a list or a script together from pieces of theirs.
        let after_picks = SequenceField::of(field, ours, theirs, past).and_then(|sequence| {
            let SequenceField { ours, base, theirs, earlier, later, .. } = &sequence;
            let mut others = [&earlier[..], std::slice::from_ref(theirs)].concat();
            if is_made_of(ours, base, &others) {
                return Some(MergedField::Theirs);
            }
            others.extend_from_slice(later);
            sequence
                .splice(theirs)
                .filter(|_| is_made_of(ours, base, &others))
                .map(MergedField::Spliced)
        });
        after_picks.unwrap_or(MergedField::Conflict(FieldConflictKind::BothChanged))
    }

    fn judge_pick(
        &self,
        field: &str,
        ours: &Json,
        theirs: &Json,
        past: &FieldHistory<'_>,
    ) -> MergedField {
        if theirs == past.base {
            return MergedField::Ours;
        }
        let is_earlier = past.earlier.contains(&ours);
        if (self.decided)(field) == Some(MergeSide::Ours) {
            return MergedField::Ours;
        }
        if ours == past.base || (is_earlier && theirs.is_null()) {
            return MergedField::Theirs;
        }
        if !is_earlier && past.later.contains(&ours) {
            return MergedField::Ours;
        }
        let conflict = MergedField::Conflict(match is_earlier {
            true => FieldConflictKind::NeedsEarlier,
            false => FieldConflictKind::BothChanged,
        });
        match SequenceField::of(field, ours, theirs, past) {
            Some(sequence) => match sequence.splice(&sequence.theirs) {
                Some(items) => MergedField::Spliced(items),
                None if sequence.has_later_change() => MergedField::Ours,
                None => conflict,
            },
            None if is_earlier && !ours.is_null() => MergedField::Theirs,
            None => conflict,
        }
    }

    fn table(
        &mut self,
        ours: &mut dyn TableLike,
        theirs: Option<&dyn TableLike>,
        past: &FieldHistory<'_>,
        path: &str,
    ) {
        let mut listed = BTreeSet::new();
        let keys = ours.iter().chain(theirs.into_iter().flat_map(TableLike::iter));
        let keys: Vec<_> =
            keys.map(|(key, _)| key.to_owned()).filter(|key| listed.insert(key.clone())).collect();
        for key in keys {
            let (field, past) = (child_path(path, &key), past.at(&key));
            let their_item = theirs.and_then(|theirs| theirs.get(&key));
            let meaning =
                |item: Option<&Item>| item.map_or(Json::Null, |item| meaning::of(item, &field));
            let (our_value, their_value) = (meaning(ours.get(&key)), meaning(their_item));
            let is_same = our_value == their_value
                && (!is_keyed_list(&field)
                    || ids(ours.get(&key), &field) == ids(their_item, &field));
            if is_same || ["source", "package.version"].contains(&field.as_str()) {
                continue;
            }
            if is_keyed_list(&field) {
                self.list(ours, &key, their_item, &past, &field);
                continue;
            }
            let their_table = their_item.and_then(Item::as_table_like);
            // A section that they dropped may still hold keys of ours. Half of a dependency, or a
            // condition made of two, would mean something that nobody wrote.
            let is_section = !path.ends_with("dependencies");
            let is_mergeable =
                key != "when" && (their_table.is_some() || (their_item.is_none() && is_section));
            // A pick brings only its own keys of a section that the branch lacks.
            let lacks_section =
                self.parent.is_some() && is_section && our_value.is_null() && past.base.is_object();
            if let Some(item) = their_item.filter(|_| lacks_section && is_mergeable) {
                let mut empty = edit::detached(item);
                empty.as_table_like_mut().into_iter().for_each(TableLike::clear);
                ours.insert(&key, empty);
            }
            let is_one_line = |table: &&mut InlineTable| !table.to_string().trim().contains('\n');
            if let Some(table) =
                ours.get_mut(&key).and_then(Item::as_table_like_mut).filter(|_| is_mergeable)
            {
                self.table(table, their_table, &past, &field);
                if table.is_empty() && (their_item.is_none() || lacks_section) {
                    ours.remove(&key);
                }
                // The space before the closing brace belongs to the value that was the last.
                let changed = ours.get_mut(&key).filter(|item| meaning(Some(item)) != our_value);
                changed
                    .and_then(Item::as_inline_table_mut)
                    .filter(is_one_line)
                    .into_iter()
                    .for_each(InlineTable::fmt);
                continue;
            }
            match self.decide(&field, &our_value, &their_value, &past) {
                MergedField::Theirs => assign(ours, &key, their_item),
                MergedField::Spliced(items) => set_spliced(ours, &key, their_item, &items),
                MergedField::Ours | MergedField::Conflict(_) => {}
            }
            if our_value.is_null() && ours.get(&key).is_some_and(Item::is_value) {
                let their_keys = theirs.into_iter().flat_map(TableLike::iter).map(|(key, _)| key);
                let mut followers = their_keys.skip_while(|other| *other != key).skip(1);
                if let Some(follower) = followers.find(|other| ours.contains_key(other)) {
                    edit::move_before(ours, &key, follower);
                }
            }
        }
    }

    fn takes(&mut self, field: &str, ours: &Json, theirs: &Json, past: &FieldHistory<'_>) -> bool {
        matches!(self.decide(field, ours, theirs, past), MergedField::Theirs)
    }

    fn list(
        &mut self,
        parent: &mut dyn TableLike,
        key: &str,
        their_item: Option<&Item>,
        past: &FieldHistory<'_>,
        path: &str,
    ) {
        let listed = |item: Option<&Item>| item.map_or(Vec::new(), |item| entries(item, path));
        let (ours, theirs) = (listed(parent.get(key)), listed(their_item));
        let position =
            |list: &[(String, Item)], id: &str| list.iter().position(|(known, _)| known == id);
        let mut merged = Vec::new();
        for (id, mut entry) in ours.iter().cloned() {
            let (field, past) = (child_path(path, &id), past.at(&id));
            let their_entry =
                position(&theirs, &id).and_then(|index| theirs[index].1.as_table_like());
            // A rule that was copied in must survive a second run, in which no source moves.
            let stays = their_entry.is_some()
                || (path == "conflict" && self.parent.is_none() && !self.sources_move)
                || !self.takes(&field, &meaning::of(&entry, "entry"), &Json::Null, &past);
            if let (Some(table), Some(_)) = (entry.as_table_like_mut(), their_entry) {
                self.table(table, their_entry, &past, &field);
            }
            merged.extend(stays.then_some((id, entry)));
        }
        if self.brings_order(&ids(their_item, path), path) {
            // The entries that both have take their order, in the slots that they fill here.
            let slots: Vec<_> = (0..merged.len())
                .filter(|&slot| position(&theirs, &merged[slot].0).is_some())
                .collect();
            let mut shared: Vec<_> = slots.iter().map(|&slot| merged[slot].clone()).collect();
            shared.sort_by_key(|(id, _)| position(&theirs, id));
            for (slot, entry) in slots.into_iter().zip(shared) {
                merged[slot] = entry;
            }
        }
        let mut next = 0;
        for (id, entry) in &theirs {
            let (field, value) = (child_path(path, id), meaning::of(entry, "entry"));
            if let Some(index) = position(&merged, id) {
                next = index + 1;
            } else if self.takes(&field, &Json::Null, &value, &past.at(id)) {
                merged.insert(next, (id.clone(), edit::detached(entry)));
                next += 1;
            }
        }
        let written = |list: &[(String, Item)]| {
            Vec::from_iter(list.iter().map(|(_, entry)| meaning::of(entry, "entry")))
        };
        if written(&merged) != written(&ours) {
            let tables = merged.into_iter().filter_map(|(_, entry)| entry.into_table().ok());
            edit::set_tables(parent, key, tables.collect());
        }
    }

    /// Whether their order of the list at `path` is part of what is merged.
    fn brings_order(&self, their_ids: &[String], path: &str) -> bool {
        self.parent.is_none_or(|parent| {
            let list = path.split('.').try_fold(parent.as_item(), |item, key| item.get(key));
            let before = ids(list, path);
            !before.iter().filter_map(|id| their_ids.iter().position(|it| it == id)).is_sorted()
        })
    }
}

fn ids(list: Option<&Item>, path: &str) -> Vec<String> {
    list.into_iter().flat_map(|list| entries(list, path)).map(|(id, _)| id).collect()
}
