//! What another version of one package would rebuild, and which rules would refuse it.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use serde::Serialize;

use crate::{
    model::{Diagnostic, Name, Range, Version},
    ops::upstream::ListedVersion,
    plan::{self, PlanRequest, Resolution, Rule},
    spec::{Spec, Stack, edit},
    workspace::draft,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Refusal {
    /// `range`, `conflict`, `frozen`, `requires`, `spec`, or the name of a built-in rule.
    pub rule: String,
    pub message: String,
    /// `FILE:LINE`
    pub place: Option<String>,
}

impl Refusal {
    fn new(rule: &str, problem: &Diagnostic) -> Self {
        let place = problem.labels.first().map(|label| label.place.to_string());
        Self { rule: rule.into(), message: problem.message.clone(), place }
    }
}

#[derive(Default)]
pub struct TriedVersion {
    pub rebuild: BTreeSet<Name>,
    pub refusals: Vec<Refusal>,
    /// The dependents' ranges that it is outside of.
    ranges: Vec<Range>,
}

/// The stack as it is, against which each version is tried alone.
pub struct VersionTrials<'a> {
    pub stack: &'a Stack,
    pub request: PlanRequest<'a>,
    pub before: &'a Resolution,
}

impl VersionTrials<'_> {
    /// `builds` are all of one version.
    pub fn attempt(&self, spec: &Spec, builds: &[ListedVersion]) -> Result<TriedVersion> {
        let text = edit::set_version(&spec.file.text, builds[0].version.as_str(), &[])?;
        let mut stack = self.stack.clone();
        stack.specs.extend(
            draft::spec(self.stack, spec, &text).map(|it| (spec.name.clone(), Arc::new(it))),
        );
        let Resolution { plan, findings, .. } = plan::resolve_stack(&stack, &self.request, &[]);

        let mut tried = TriedVersion::default();
        let old = &self.before.plan;
        for package in plan.packages() {
            let hash = old.get(package.recipe.name.as_str()).map(|it| it.hash);
            if hash != Some(package.hash) || plan.platform != old.platform {
                tried.rebuild.insert(package.recipe.name.clone());
            }
        }
        if let Some(named) = self.stack.settings.frozen.iter().find(|it| it.value == spec.name) {
            let problem = Diagnostic::error(format!("the stack has frozen {}", spec.name));
            tried.refusals.push(Refusal::new("frozen", &problem.at(named.place.clone())));
        }
        let findings = findings.since(&self.before.findings);
        for violation in findings.violations.iter().filter(|it| it.diagnostic.is_error()) {
            let rule = match &violation.rule {
                Rule::Range { dependency, range, .. } => {
                    tried.ranges.extend(range.parse().ok().filter(|_| *dependency == spec.name));
                    "range"
                }
                Rule::Conflict { .. } => "conflict",
                Rule::BuiltIn { id } => id.split(' ').next().unwrap_or(id),
                _ => "spec",
            };
            tried.refusals.push(Refusal::new(rule, &violation.diagnostic));
        }
        let problems = findings.problems.iter().filter(|problem| problem.is_error());
        tried.refusals.extend(problems.map(|problem| Refusal::new("spec", problem)));
        tried.refusals.extend(self.unmet_by_every_build(spec, builds));
        Ok(tried)
    }

    /// The newest of `older` that no rule refuses, where a newer one was `refused`.
    pub fn newest_allowed<'v>(
        &self,
        spec: &Spec,
        refused: &TriedVersion,
        older: impl Iterator<Item = &'v [ListedVersion]>,
    ) -> Result<Option<Version>> {
        if self.stack.settings.frozen.iter().any(|it| it.value == spec.name) {
            return Ok(None);
        }
        let mut ranges = refused.ranges.clone();
        for builds in older {
            // These two tests save planning the stack again.
            let version = &builds[0].version;
            if ranges.iter().all(|range| range.contains(version))
                && self.unmet_by_every_build(spec, builds).is_none()
            {
                let tried = self.attempt(spec, builds)?;
                if tried.refusals.is_empty() {
                    return Ok(Some(version.clone()));
                }
                ranges.extend(tried.ranges);
            }
        }
        Ok(None)
    }

    /// A prebuilt version may exist only for another CUDA, glibc or Python than the stack's.
    fn unmet_by_every_build(&self, spec: &Spec, builds: &[ListedVersion]) -> Option<Refusal> {
        let plan = &self.before.plan;
        let needed = plan.run_closure([&spec.name]);
        let version_of = |name: &str| {
            let mut others = needed.iter().filter(|it| it.recipe.name != spec.name);
            others.find(|it| it.recipe.name == *name).map(|it| it.recipe.version.clone())
        };
        let unmet = |requirement: &String| {
            let mut words = requirement.split(' ');
            let (name, present) = match words.next()? {
                "cuda-version" => ("cuda", version_of("cuda")?.major_minor().parse().ok()?),
                "__glibc" => ("glibc", plan.glibc.clone()?),
                "python" | "python_abi" => ("python", version_of("python")?),
                _ => return None,
            };
            let versions = words.next()?;
            let may_hold = |alternative: &str| {
                let range = alternative.replace(".*", "").parse::<Range>();
                range.map_or(true, |range| range.contains(&present))
            };
            (!versions.split('|').any(may_hold))
                .then(|| format!("needs {name} {versions}, and the stack has {present}"))
        };
        let causes = builds.iter().map(|build| build.depends.iter().find_map(unmet));
        let cause = causes.collect::<Option<BTreeSet<_>>>()?.pop_first()?;
        let message = format!("{} {} {cause}", spec.name, builds[0].version);
        Some(Refusal::new("requires", &Diagnostic::error(message)))
    }
}
