//! The `[[conflict]]`s that a backport obeys: those of the branch, and all that the other has had.

use std::{collections::BTreeMap, io};

use super::history::{RefHistory, StackFileRole};
use crate::{
    model::Name,
    plan::ImportedConflict,
    spec::{Conflict, Placed, Settings, Spec, Stack, is_source_id},
};

/// Where a condition is written more than once, its last wording counts, so that a `fixed-by` that
/// came later is known.
pub fn all_conflicts(
    branch: &Stack,
    history: &RefHistory<'_>,
) -> io::Result<Vec<ImportedConflict>> {
    let mut files = vec![of_stack_file(&branch.settings)];
    files.extend(branch.specs.values().map(|spec| of_spec(spec)));

    let mut written = Vec::new();
    for commit in &history.log.commits {
        for change in &commit.changes {
            let owner = match history.role(&change.path) {
                StackFileRole::StackFile(_) => None,
                StackFileRole::Spec(name) => Some(name),
                StackFileRole::Patch(_) | StackFileRole::Other => continue,
            };
            written.extend(change.blob.as_deref().map(|blob| (commit, change, owner, blob)));
        }
    }
    let blobs = history.blobs(&written.iter().map(|(.., blob)| *blob).collect::<Vec<_>>())?;
    for ((commit, change, owner, _), bytes) in written.into_iter().zip(blobs) {
        if memchr::memmem::find(&bytes, b"conflict").is_none() {
            continue;
        }
        let shown = history.files(&commit.id).show(&change.path);
        files.push(match owner {
            None => of_stack_file(&Settings::parse(shown, bytes.to_vec())),
            Some(name) => of_spec(&Spec::parse(name, shown, bytes.to_vec())),
        });
    }

    let mut latest = BTreeMap::<_, Vec<ImportedConflict>>::new();
    for conflicts in files {
        let mut wordings = BTreeMap::<_, Vec<_>>::new();
        for mut imported in conflicts {
            let key = (imported.owner.clone(), imported.conflict.value.when.to_string());
            let before = latest.get(&key).and_then(|before| before[0].newest_owner.as_ref());
            let is_newer = |before: &&_| {
                let order = imported.newest_owner.as_ref().map(|now| now.release_order(before));
                order.is_none_or(|order| order.is_some_and(|order| order.is_lt()))
            };
            if let Some(before) = before.filter(is_newer) {
                imported.newest_owner = Some(before.clone());
            }
            wordings.entry(key).or_default().push(imported);
        }
        latest.extend(wordings);
    }
    let mut conflicts: Vec<_> = latest.into_values().flatten().collect();
    conflicts.iter_mut().for_each(|conflict| add_successors(conflict, history));
    Ok(conflicts)
}

/// Fills in what only the history can tell: which versions and which sources came later.
fn add_successors(imported: &mut ImportedConflict, history: &RefHistory<'_>) {
    let ImportedConflict { owner, conflict, newest_owner, later_owners, later_fixes } = imported;
    if let Some((owner, newest)) = owner.as_ref().zip(newest_owner.as_ref()) {
        let timeline = history.timeline(owner);
        let versions = timeline.states.iter().filter_map(|state| state.spec.version());
        later_owners.extend(versions.filter(|version| timeline.falls(version, newest)).cloned());
    }
    let Some(fix) = conflict.value.fixed_by.as_ref().filter(|fix| is_source_id(fix)) else {
        return;
    };
    let named = conflict.value.when.packages.iter().map(|(name, _)| name.get());
    let packages: Vec<&Name> = owner.as_ref().map_or(named.collect(), |owner| vec![owner]);
    for package in packages {
        let timeline = history.timeline(package);
        let sources = |at: usize| &timeline.states[at].spec.written.source;
        let holds_fix =
            |at: usize| Some((at, sources(at).iter().position(|source| source.is_pinned_to(fix))?));
        let Some((last, index)) = (0..timeline.states.len()).rev().find_map(holds_fix) else {
            continue;
        };
        let pin = |at: usize| sources(at).get(index)?.pin();
        // A return to a source from before the fix loses it.
        let is_new = |later: &&str| (0..last).all(|earlier| pin(earlier) != Some(later));
        let later = (last + 1..timeline.states.len()).filter_map(pin).filter(is_new);
        later_fixes.extend(later.map(String::from));
    }
}

fn imported(owner: Option<Name>, conflict: Placed<Conflict>) -> ImportedConflict {
    let (newest_owner, later_owners, later_fixes) = Default::default();
    ImportedConflict { owner, conflict, newest_owner, later_owners, later_fixes }
}

fn of_stack_file(settings: &Settings) -> Vec<ImportedConflict> {
    settings.conflicts.iter().map(|conflict| imported(None, conflict.clone())).collect()
}

fn of_spec(spec: &Spec) -> Vec<ImportedConflict> {
    let import = |conflict: &Conflict| {
        let names_owner = conflict.when.packages.iter().any(|(name, _)| **name == spec.name);
        let placed = Placed { place: spec.place(conflict.when.span()), value: conflict.clone() };
        ImportedConflict {
            newest_owner: spec.version().filter(|_| !names_owner).cloned(),
            ..imported(Some(spec.name.clone()), placed)
        }
    };
    spec.written.conflict.iter().filter(|_| !spec.incomplete).map(import).collect()
}
