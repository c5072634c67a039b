//! Merges one package: its spec here, and the files that the spec names in `named_files`.

use serde_json::Value as Json;

use super::{
    field::FieldHistory,
    history::load_spec,
    inputs::{BackportInputs, MergeSide, with_choice},
    merge::{DocumentMerge, FieldConflict, FieldConflictKind},
    named_files::{PackageMerge, renamed_patches},
    outcome::{ConflictWording, StepOutcome},
    steps::{PickKind, PickedChange, short_id},
};
use crate::{
    model::{Diagnostic, Name},
    spec::{EditedFiles, FileContent, Spec, Stack, StackFiles, edit, meaning},
};

/// The package as in this state of its timeline, merged against the merge base.
pub fn take(inputs: &BackportInputs<'_>, package: &Name, state: usize) -> StepOutcome {
    let timeline = inputs.history.timeline(package);
    let state = &timeline.states[state];
    merge(&PackageMerge {
        inputs,
        files: inputs.files,
        ours: inputs.branch.spec(package.as_str()),
        base: (timeline.at_base(), &inputs.history.log.base),
        theirs: (&state.spec, &state.commit),
        timeline: &timeline,
        position: state.position,
        is_pick: false,
    })
}

/// What `change` did to the package, done to it in `files`.
pub fn pick(
    inputs: &BackportInputs<'_>,
    files: &EditedFiles<'_>,
    package: &Name,
    change: &PickedChange,
    kind: &PickKind,
) -> StepOutcome {
    let (history, layers) = (inputs.history, &inputs.branch.settings.layers);
    let old_name = if let PickKind::Rename(old) = kind { old } else { package };
    let ours = load_spec(files, layers, package).or_else(|| load_spec(files, layers, old_name));
    let base = history.spec(old_name, &change.parent);
    let Some(theirs) = history.spec(package, &change.commit) else {
        let removal = |ours| remove(inputs, files, ours, base.as_ref(), change, kind);
        return ours.as_ref().filter(|_| base.is_some()).map(removal).unwrap_or_default();
    };
    if ours.is_none() && base.is_some() {
        return StepOutcome { withheld: vec![package.to_string()], ..StepOutcome::default() };
    }
    let mut outcome = merge(&PackageMerge {
        inputs,
        files,
        ours: ours.as_ref(),
        base: (base.as_ref(), &change.parent),
        theirs: (&theirs, &change.commit),
        timeline: &history.timeline(old_name),
        position: change.position,
        is_pick: true,
    });
    if ours.is_some_and(|ours| ours.name != *package) {
        outcome.versions[0] = None;
    }
    outcome
}

fn merge(package: &PackageMerge<'_>) -> StepOutcome {
    let (ours, (theirs, _)) = (package.ours, package.theirs);
    let mut outcome = StepOutcome::default();
    let text = merge_spec(package, &mut outcome.obstacles);
    let merged = Spec::parse(theirs.name.clone(), String::new(), text.clone().into());
    package.merge_files(&merged, &mut outcome);
    outcome.versions = [ours, Some(&merged)].map(|spec| spec?.version().cloned());
    // Where an overlay on either side shadows the spec, the overlay's is the one that counts.
    let own = ours.filter(|ours| ours.name == theirs.name && ours.layer <= theirs.layer);
    outcome.edits.insert(own.unwrap_or(theirs).path.clone(), Some(FileContent::plain(text)));
    outcome
}

fn merge_spec(package: &PackageMerge<'_>, obstacles: &mut Vec<Diagnostic>) -> String {
    let PackageMerge { inputs, base: (base, _), theirs: (theirs, _), timeline, .. } = *package;
    let (Some(ours), Ok(their_document)) = (package.ours, edit::parse(&theirs.file.text)) else {
        return theirs.file.text.clone();
    };
    // As it is on the disk, so that its line ends and its BOM can stay.
    let original = package.files.read(&ours.path, u64::MAX).unwrap_or_default();
    let original = String::from_utf8_lossy(&original).into_owned();
    let prefix = format!("{}.", theirs.name);
    let base_text = base.map_or("", |base| &base.file.text);
    let keeps_a_field = inputs.request.keep.iter().any(|field| field.starts_with(&prefix));
    if base.is_some() && base_text == ours.file.text && !keeps_a_field {
        return edit::render_like(&original, &their_document);
    }
    let Ok(mut document) = edit::parse(&original) else {
        obstacles.extend(ours.problems.iter().cloned());
        return original;
    };
    let parent = edit::parse(base_text).ok().filter(|_| package.is_pick);
    if package.is_pick && parent.is_none() {
        let (from, name) = (package.origin(), &theirs.name);
        let message = format!("the spec of {name} before {from} cannot be read");
        obstacles
            .push(Diagnostic::error(message).help("pick a range that starts before its fault"));
        return original;
    }
    let mut base_meaning = base.map_or(Json::Null, |_| meaning::of_text(base_text));
    // To rename a patch that the branch lacks is no change here.
    for (old, new) in renamed_patches(package) {
        if !meaning::of(document.as_item(), "")["patch"][&old].is_object() {
            base_meaning["patch"][&new] =
                meaning::of(their_document.as_item(), "")["patch"][&new].take();
        }
    }
    let states = |is_wanted: fn(&usize, &usize) -> bool| {
        let states = timeline.states.iter().filter(|it| is_wanted(&it.position, &package.position));
        states.map(|state| state.meaning()).collect()
    };
    let merge = DocumentMerge {
        theirs: &their_document,
        parent: parent.as_ref(),
        past: FieldHistory {
            base: &base_meaning,
            earlier: states(usize::lt),
            later: states(usize::gt),
        },
        decided: &|field| inputs.decision(&format!("{prefix}{field}")),
        is_inherited: &|comment| {
            let mut earlier = timeline.states.iter().filter(|it| it.position < package.position);
            earlier.any(|state| state.spec.file.text.contains(comment))
        },
    };
    let wording = ConflictWording {
        subject: theirs.name.as_str(),
        prefix: prefix.clone(),
        file: &ours.file.path,
        from: package.origin(),
    };
    let conflicts = merge.apply(&mut document);
    obstacles.extend(conflicts.iter().map(|conflict| refusal(&wording, conflict, ours, theirs)));
    edit::render_like(&original, &document)
}

fn refusal(
    wording: &ConflictWording<'_>,
    conflict: &FieldConflict,
    ours: &Spec,
    theirs: &Spec,
) -> Diagnostic {
    let mut refusal = wording.refusal(conflict);
    let (name, to) = (&theirs.name, theirs.version().map(ToString::to_string).unwrap_or_default());
    match conflict.kind {
        FieldConflictKind::BranchPatch => {
            let patch = conflict.field.trim_start_matches("patch.");
            let mut files = ours.written.patch.iter().filter_map(|entry| entry.file.as_ref());
            let place =
                files.find(|file| file.as_str() == patch).map(|file| ours.place(file.span()));
            refusal.message += &format!(", and {name} moves to {to}");
            refusal.at(place.unwrap_or_else(|| ours.version_place()))
        }
        FieldConflictKind::NeedsEarlier if ours.version() != theirs.version() => {
            refusal.help(format!("or bring the upgrade that it follows: name {name}@{to} as well"))
        }
        _ => refusal,
    }
}

/// Deletes the package's spec, its patches, and the local sources that no other spec uses.
fn remove(
    inputs: &BackportInputs<'_>,
    files: &EditedFiles<'_>,
    ours: &Spec,
    base: Option<&Spec>,
    change: &PickedChange,
    kind: &PickKind,
) -> StepOutcome {
    let mut outcome =
        StepOutcome { versions: [ours.version().cloned(), None], ..Default::default() };
    let content = |spec: &Spec| {
        let patches = spec.patch_files.iter().flatten().map(|patch| patch.sha256);
        let sources = spec.local_sources.iter().flatten().map(|source| source.files.clone());
        (meaning::of_text(&spec.file.text), Vec::from_iter(patches), Vec::from_iter(sources))
    };
    let timeline = inputs.history.timeline(&ours.name);
    let mut inherited = timeline.states.iter().map(|state| &state.spec).chain(base);
    let is_edited =
        *kind == PickKind::Remove && inherited.all(|spec| content(spec) != content(ours));
    if is_edited && inputs.decision(ours.name.as_str()) != Some(MergeSide::Theirs) {
        let (from, name) = (short_id(&change.commit), &ours.name);
        let refusal =
            Diagnostic::error(format!("{from} removes {name}, which this branch has changed"));
        outcome.obstacles.push(with_choice(refusal, name.as_str()));
    }
    let unedited = |name: &Name| {
        inputs.branch.specs.get(name).filter(|spec| !files.edits.contains_key(&spec.path)).cloned()
    };
    let stack = Stack::load_reusing(files as &dyn StackFiles, inputs.branch.dir(), unedited);
    let others = stack.iter().flat_map(|stack| stack.specs.values());
    let used: Vec<_> = others
        .filter(|spec| spec.name != ours.name)
        .flat_map(|spec| spec.local_sources.iter().flatten())
        .collect();
    let unused =
        ours.files().filter(|path| !used.iter().any(|source| path.starts_with(&source.path)));
    outcome.edits.extend(unused.map(|path| (path, None)));
    outcome
}
