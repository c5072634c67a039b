//! A release's specs and options lose the secrets of their addresses, and must keep their hashes.

use std::path::Path;

use anyhow::{Result, bail};

use super::specs::ReleasedSpecs;
use crate::{
    model::Diagnostic,
    plan::{self, Plan, PlanRequest},
    spec::{self, Stack},
    workspace::{Context, files::DiskFiles},
};

/// Says what the specs in `copy` lack, and returns the values of `--set` that may be published.
/// Refuses if a checkout would then not come to the hashes of `plan`.
pub fn check_copy(
    context: &Context,
    stack: &Stack,
    plan: &Plan,
    specs: &ReleasedSpecs,
    copy: &Path,
) -> Result<Vec<String>> {
    let given = &context.options.sets;
    let sets: Vec<_> = given.iter().map(|set| stack.public_set(set)).collect();
    let changed = sets.iter().zip(given).filter(|(public, given)| public != given);
    let mut redacted = specs.redacted();
    redacted.extend(changed.map(|(set, _)| format!("--set {set}")));
    if redacted.is_empty() {
        return Ok(sets);
    }
    // Specs that are out of a checkout's reach have been warned of, and cannot be planned there.
    if specs.out_of_reach(copy).is_none() {
        let released = spec::load(&DiskFiles, &copy.join(specs.directory()?))?;
        let targets: Vec<_> = plan.targets.iter().map(ToString::to_string).collect();
        let request = PlanRequest { sets: &sets, ..context.request(&targets, false) };
        let again = plan::plan(&released, &request)?;
        for package in plan.packages() {
            let name = &package.recipe.name;
            if again.get(name.as_str()).is_none_or(|it| it.hash != package.hash) {
                let problem = Diagnostic::error(format!(
                    "the hash of {name} covers a password or token, which no release may hold"
                ));
                bail!(problem.help("use that value only in the address of a [[source]]").refuse());
            }
        }
    }
    let warning = Diagnostic::warning(
        "the release leaves out the passwords and tokens of addresses",
    )
    .note("in", redacted.join(", "))
    .help(
        "those who fetch these sources need their own, in ~/.netrc or a `rewrite` under [sources]",
    );
    context.events.report(warning);
    Ok(sets)
}
