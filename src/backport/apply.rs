//! Steps as edits to files.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap, HashSet},
    rc::Rc,
};

use super::{
    fixes,
    inputs::BackportInputs,
    outcome::StepOutcome,
    package, settings,
    steps::{BackportStep, BackportSteps, PickKind},
};
use crate::{
    model::{Name, Refused, Version},
    spec::{EditedFiles, Edits, Stack, StackFiles, edit, meaning},
};

pub struct StepApplier<'a> {
    inputs: &'a BackportInputs<'a>,
    /// By the step, after all the earlier ones that edit the same package or `stack.toml`.
    outcomes: RefCell<HashMap<Vec<BackportStep>, Rc<StepOutcome>>>,
}

/// The result of a set of steps.
#[derive(Default)]
pub struct AppliedSteps {
    pub edits: Edits,
    /// An outcome has only the edits that change something at that point.
    pub outcomes: BTreeMap<BackportStep, Rc<StepOutcome>>,
}

impl AppliedSteps {
    /// The steps that change a file.
    pub fn effective(&self) -> impl DoubleEndedIterator<Item = (&BackportStep, &StepOutcome)> {
        let outcomes = self.outcomes.iter().map(|(step, outcome)| (step, &**outcome));
        outcomes.filter(|(_, outcome)| !outcome.edits.is_empty())
    }
}

impl<'a> StepApplier<'a> {
    pub fn new(inputs: &'a BackportInputs<'a>) -> Self {
        Self { inputs, outcomes: RefCell::default() }
    }

    pub fn apply(&self, steps: &BackportSteps) -> AppliedSteps {
        let mut applied = AppliedSteps::default();
        let mut earlier = HashMap::<Option<&Name>, Vec<BackportStep>>::new();
        for step in steps {
            let mut key = earlier.remove(&step.package()).unwrap_or_default();
            if let BackportStep::Pick { kind: PickKind::Rename(old), .. } = step {
                key.extend(earlier.get(&Some(old)).into_iter().flatten().cloned());
            }
            key.push(step.clone());
            let compute = || Rc::new(self.outcome(step, &applied.edits));
            let outcome =
                self.outcomes.borrow_mut().entry(key.clone()).or_insert_with(compute).clone();
            applied.edits.extend(outcome.edits.clone());
            applied.outcomes.insert(step.clone(), outcome);
            earlier.insert(step.package(), key);
        }
        // Steps that undo each other, such as a commit and its revert, leave the text as it was.
        let undone = earlier.iter().filter(|(_, steps)| steps.len() > 1).filter_map(|(name, _)| {
            let spec = self.inputs.branch.spec((*name)?.as_str())?;
            let text = str::from_utf8(&applied.edits.get(&spec.path)?.as_ref()?.bytes).ok()?;
            let is_same = meaning::of_text(text) == meaning::of_text(&spec.file.text)
                && patch_order(text) == patch_order(&spec.file.text);
            is_same.then_some(&spec.path)
        });
        for path in undone.collect::<Vec<_>>() {
            applied.edits.remove(path);
        }
        applied
    }

    fn outcome(&self, step: &BackportStep, edits: &Edits) -> StepOutcome {
        let (inputs, files) = (self.inputs, &EditedFiles { files: self.inputs.files, edits });
        let outcome = match step {
            BackportStep::Take { package, state } => Some(package::take(inputs, package, *state)),
            BackportStep::Pick { change, kind, package } => {
                Some(package::pick(inputs, files, package, change, kind))
            }
            BackportStep::Patch { package, state, patch } => {
                fixes::add_patch(inputs, files, package, *state, patch)
            }
            BackportStep::Source { package, state, .. } => {
                fixes::take_sources(inputs, files, package, *state)
            }
            BackportStep::PickSettings { change, layer } => {
                settings::pick_settings(inputs, files, change, *layer)
            }
            BackportStep::Setting { table, key, commit } => {
                settings::copy_setting(inputs, files, table, key, commit)
            }
        };
        let mut outcome = outcome.unwrap_or_default();
        // A `Take` is merged into the branch's own files, whatever other packages' steps do to them.
        let before: &dyn StackFiles =
            if matches!(step, BackportStep::Take { .. }) { inputs.files } else { files };
        outcome.edits.retain(|path, edit| inputs.changes(before, path, edit));
        outcome
    }

    pub fn version_after(&self, steps: &BackportSteps, package: &Name) -> Option<Version> {
        let applied = self.apply(steps);
        match applied.effective().rfind(|(step, _)| step.package() == Some(package)) {
            Some((_, outcome)) => outcome.versions[1].clone(),
            None => self.inputs.branch_version(package).cloned(),
        }
    }

    /// The stack after `edits`. It reads again only the specs that they touch.
    pub fn edited_stack(&self, edits: &Edits) -> Result<Stack, Refused> {
        let BackportInputs { files, branch, .. } = *self.inputs;
        let layers = &branch.settings.layers;
        let edited_names: HashSet<_> = edits
            .keys()
            .filter(|path| layers.iter().any(|layer| path.parent() == Some(&layer.dir)))
            .filter_map(|path| path.file_stem()?.to_str())
            .collect();
        let untouched = |name: &Name| {
            let spec = branch.specs.get(name).filter(|_| !edited_names.contains(name.as_str()))?;
            let mut sources = spec.local_sources.iter().flatten();
            let shares_a_file =
                sources.any(|source| edits.keys().any(|path| path.starts_with(&source.path)));
            let has_new_patch =
                spec.patch_files.iter().flatten().any(|patch| edits.contains_key(&patch.path));
            (!shares_a_file && !has_new_patch && spec.problems.is_empty()).then(|| spec.clone())
        };
        Stack::load_reusing(&EditedFiles { files, edits }, branch.dir(), untouched)
    }
}

fn patch_order(text: &str) -> Option<Vec<String>> {
    let entries = meaning::entries(edit::parse(text).ok()?.get("patch")?, "patch");
    Some(entries.into_iter().map(|(id, _)| id).collect())
}
