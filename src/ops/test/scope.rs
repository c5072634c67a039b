//! Which packages are tested: those that a change touches, less those that are skipped.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;
use serde::Serialize;

use crate::{
    model::{Diagnostic, Name, Refused},
    plan::{
        Plan, PlanFindings, PlanRequest, Planned, Resolution,
        diff::{Diff, DiffSide, diff},
        resolve_stack,
    },
    spec::Stack,
    workspace::{Context, Selection, revision::Revision},
};

/// The work tree against a baseline.
pub struct StackChange {
    pub diff: Diff,
    /// The packages whose tests differ.
    pub changed_tests: BTreeSet<Name>,
    /// Of every spec of the work tree.
    pub plan: Plan,
    stack: Stack,
    /// The packages whose specs have faults in the baseline only, so that nothing of them is known.
    repaired: Vec<Name>,
    /// The errors of the work tree that the baseline does not have.
    new_faults: PlanFindings,
}

impl StackChange {
    pub fn since(context: &Context, baseline: &Revision<'_>) -> Result<Self> {
        let stack = context.stack()?;
        let Resolution { plan, mut findings, .. } =
            resolve_stack(&stack, &context.request(&[], true), &[]);
        // A package that is built from a `dev` tree differs from the baseline's, whatever its spec.
        let plan = Selection::of_stack(&stack, plan, context.root()?)?.plan;
        let old_stack = baseline.stack()?;
        let old = old_stack.as_ref().map(|stack| {
            let sets = sets_for(context, stack);
            (
                stack,
                resolve_stack(
                    stack,
                    &PlanRequest { sets: &sets, ..context.request(&[], true) },
                    &[],
                ),
            )
        });
        if let Some((old_stack, Resolution { findings: known, .. })) = &old {
            let rules: HashSet<_> = known
                .violations
                .iter()
                .filter(|it| it.diagnostic.is_error())
                .map(|it| &it.rule)
                .collect();
            findings.violations.retain(|found| !rules.contains(&found.rule));
            // Some messages name a file, and so its revision. Those of an unchanged spec are old too.
            let unchanged = stack.specs.values().filter(|spec| {
                old_stack.spec(spec.name.as_str()).is_some_and(|old| {
                    old.file.text == spec.file.text && old.problems.len() == spec.problems.len()
                })
            });
            let old_problems: Vec<_> = unchanged.flat_map(|spec| &spec.problems).collect();
            let is_same = |a: &Diagnostic, b: &Diagnostic| {
                let file =
                    |it: &Diagnostic| it.labels.first().map(|label| label.place.file.text.clone());
                a.message == b.message && file(a) == file(b)
            };
            findings.problems.retain(|found| {
                !old_problems.contains(&found)
                    && !known.problems.iter().any(|old| is_same(old, found))
            });
        }
        let old =
            old.as_ref().map(|(stack, resolution)| DiffSide { stack, plan: &resolution.plan });
        let has_other_tests = |Planned { recipe, .. }: &&Planned| {
            let before = old.and_then(|old| old.plan.get(recipe.name.as_str()));
            before.is_some_and(|before| before.recipe.tests != recipe.tests)
        };
        let changed_tests = plan
            .packages()
            .iter()
            .filter(has_other_tests)
            .map(|it| it.recipe.name.clone())
            .collect();
        let diff = diff(old, Some(DiffSide { stack: &stack, plan: &plan }));
        let is_sound =
            |name: &&Name| stack.spec(name.as_str()).is_some_and(|it| it.problems.is_empty());
        let faulty =
            old_stack.iter().flat_map(|it| &it.specs).filter(|(_, it)| !it.problems.is_empty());
        let repaired = faulty.map(|(name, _)| name).filter(is_sound).cloned().collect();
        Ok(Self { diff, changed_tests, plan, stack, repaired, new_faults: findings })
    }

    /// All that the change rebuilds, or whose tests it changes.
    pub fn affected(&self) -> Vec<Name> {
        let names: BTreeSet<_> =
            self.diff.rebuild.union(&self.changed_tests).chain(&self.repaired).collect();
        // The base that gpudist carries is planned, and has no spec in the stack.
        names.into_iter().filter(|name| self.stack.spec(name.as_str()).is_some()).cloned().collect()
    }

    /// A change can break a package that it does not rebuild, as by a narrower range.
    pub fn refuse_new_faults(&self, skipping: &Skipping) -> Result<(), Refused> {
        let is_in_skipped_spec = |found: &Diagnostic| {
            let mut specs =
                skipping.causes.keys().filter_map(|name| self.stack.spec(name.as_str()));
            found
                .labels
                .first()
                .is_some_and(|label| specs.any(|spec| spec.file == label.place.file))
        };
        let mut faults = self.new_faults.clone();
        faults
            .violations
            .retain(|found| !found.packages.iter().any(|it| skipping.causes.contains_key(it)));
        let mut errors = faults.into_diagnostics();
        errors.retain(|found| found.is_error() && !is_in_skipped_spec(found));
        if errors.is_empty() { Ok(()) } else { Err(Refused(errors)) }
    }
}

/// Those of the `--set` arguments whose options `stack` has.
pub fn sets_for(context: &Context, stack: &Stack) -> Vec<String> {
    let has_option = |set: &&String| {
        let named = set.split_once('=').and_then(|(key, _)| key.rsplit_once('.'));
        named.is_some_and(|(package, option)| {
            stack.spec(package).is_some_and(|spec| spec.written.options.contains_key(option))
        })
    };
    context.options.sets.iter().filter(has_option).cloned().collect()
}

#[derive(Serialize)]
pub struct LeftOut {
    pub package: Name,
    /// The argument of `--skip` that it is, or needs.
    pub skipped: Name,
}

/// What `--skip` does to a plan.
pub struct Skipping {
    /// For each package that is left out, the argument that causes it.
    causes: BTreeMap<Name, Name>,
}

impl Skipping {
    pub fn new(context: &Context, plan: &Plan, skip: &[String]) -> Result<Self> {
        // A package that this run would not test anyway may be named, but not a misspelt one.
        let unplanned: Vec<_> = skip.iter().filter(|name| plan.get(name).is_none()).collect();
        if !unplanned.is_empty() {
            if context.options.release.is_some() {
                context.select(skip)?;
            } else {
                let stack = context.stack()?;
                let unknown = unplanned.into_iter().filter(|name| stack.spec(name).is_none());
                let errors: Vec<_> = unknown.map(|name| stack.unknown_package(name)).collect();
                anyhow::ensure!(errors.is_empty(), Refused(errors));
            }
        }
        let named = skip.iter().filter_map(|name| name.parse::<Name>().ok());
        let mut causes: BTreeMap<_, _> = named.map(|name| (name.clone(), name)).collect();
        for Planned { recipe, .. } in plan.packages() {
            if let Some(cause) =
                recipe.all_dependencies().find_map(|name| causes.get(name)).cloned()
            {
                causes.entry(recipe.name.clone()).or_insert(cause);
            }
        }
        Ok(Self { causes })
    }

    pub fn remove_from(&self, packages: &mut Vec<Name>) -> Vec<LeftOut> {
        let removed = packages.extract_if(.., |name| self.causes.contains_key(name));
        removed.map(|package| LeftOut { skipped: self.causes[&package].clone(), package }).collect()
    }
}
