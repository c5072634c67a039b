//! What differs between two revisions of a stack, and what that rebuilds.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Plan, Planned};
use crate::{
    model::{FieldChange, Name, Version},
    spec::{Stack, meaning},
};

#[derive(Clone, Copy)]
pub struct DiffSide<'a> {
    pub stack: &'a Stack,
    /// Of every spec.
    pub plan: &'a Plan,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Diff {
    /// Those whose own recipe differs.
    pub changed: BTreeSet<Name>,
    /// All that must be built: the changed, the added, and all that depend on them.
    pub rebuild: BTreeSet<Name>,
    pub added: BTreeSet<Name>,
    pub removed: BTreeSet<Name>,
    /// For each package above, and each whose spec differs only where no hash looks.
    pub packages: BTreeMap<Name, PackageDiff>,
    /// The differences in `stack.toml`, and in those that it extends.
    pub stack: Vec<FieldChange>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct PackageDiff {
    pub from: Option<Version>,
    pub to: Option<Version>,
    /// The hashed fields that differ.
    pub fields: Vec<FieldChange>,
    /// For a spec with no hashed change: the fields that differ as written.
    pub unhashed: Vec<FieldChange>,
    /// For one that rebuilds unchanged: its next dependency on a shortest path to a change.
    pub through: Option<Name>,
    /// The package at the end of that path.
    pub cause: Option<Name>,
}

/// `None` stands for a revision without a stack.
pub fn diff(old: Option<DiffSide<'_>>, new: Option<DiffSide<'_>>) -> Diff {
    let mut diff = Diff::default();
    // For each package that rebuilds: how far the nearest change is, and which it is.
    let mut nearest = BTreeMap::<&Name, (usize, &Name)>::new();
    let platform_moves =
        old.zip(new).is_some_and(|(old, new)| old.plan.platform != new.plan.platform);
    for Planned { recipe, hash } in new.iter().flat_map(|new| new.plan.packages()) {
        let name = &recipe.name;
        let before = old.and_then(|old| old.plan.get(name.as_str()));
        let from = before.map(|before| before.recipe.version.clone());
        let mut entry =
            PackageDiff { from, to: Some(recipe.version.clone()), ..Default::default() };
        let old_spec = old.and_then(|old| old.stack.spec(name.as_str()));
        if before.is_none_or(|before| before.hash != *hash) {
            entry.fields = before.map_or(Vec::new(), |before| recipe.changes_since(&before.recipe));
            let paths =
                recipe.all_dependencies().filter_map(|next| Some((*nearest.get(next)?, next)));
            let shortest = paths.min().filter(|_| before.is_some() && entry.fields.is_empty());
            match shortest {
                Some(((_, cause), next)) => {
                    (entry.through, entry.cause) = (Some(next.clone()), Some(cause.clone()))
                }
                None if old_spec.is_some() => _ = diff.changed.insert(name.clone()),
                None => _ = diff.added.insert(name.clone()),
            }
            nearest.insert(
                name,
                shortest.map_or((0, name), |((distance, cause), _)| (distance + 1, cause)),
            );
        }
        if let Some((old, new)) = old_spec.zip(new.and_then(|new| new.stack.spec(name.as_str())))
            && entry.fields.is_empty()
        {
            entry.unhashed = written_changes(&old.file.text, &new.file.text);
        }
        // A prefix holds the platform's name, so under a new one nothing is installed.
        if nearest.contains_key(name) || platform_moves {
            diff.rebuild.insert(name.clone());
        }
        if diff.rebuild.contains(name) || !entry.unhashed.is_empty() {
            diff.packages.insert(name.clone(), entry);
        }
    }
    for (name, spec) in old.iter().flat_map(|old| &old.stack.specs) {
        if new.is_none_or(|new| new.stack.spec(name.as_str()).is_none()) {
            diff.removed.insert(name.clone());
            diff.packages.insert(
                name.clone(),
                PackageDiff { from: spec.version().cloned(), ..Default::default() },
            );
        }
    }
    if let Some((old, new)) = old.zip(new) {
        diff.stack = stack_changes(old, new);
    }
    diff
}

fn written_changes(old: &str, new: &str) -> Vec<FieldChange> {
    if old == new {
        Vec::new()
    } else {
        meaning::changes(&meaning::of_text(old), &meaning::of_text(new))
    }
}

fn stack_changes(old: DiffSide<'_>, new: DiffSide<'_>) -> Vec<FieldChange> {
    let layers = old.stack.settings.layers.iter().zip(&new.stack.settings.layers);
    let mut changes: Vec<_> =
        layers.flat_map(|(old, new)| written_changes(&old.file.text, &new.file.text)).collect();
    if old.plan.platform != new.plan.platform {
        changes.retain(|change| change.field != "stack.platform");
        let (old, new) = (Some(old.plan.platform.to_string()), Some(new.plan.platform.to_string()));
        changes.push(FieldChange { field: "stack.platform".into(), old, new });
    }
    changes
}
