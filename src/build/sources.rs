//! Whether this machine can fetch the sources of what is to be built.

use super::needs::PackageState;
use crate::{
    model::Refused,
    workspace::{Context, Selection},
};

/// Refuses if it lacks a client that they need. A package on a `dev` tree fetches nothing.
pub fn check(
    context: &Context,
    selection: &Selection,
    states: &[Option<PackageState>],
) -> Result<(), Refused> {
    let packages = selection.plan.packages().iter().zip(states);
    let to_build = packages.filter(|(_, state)| **state == Some(PackageState::Build));
    let recipes = to_build.map(|(package, _)| &*package.recipe);
    let fetched = recipes.filter(|recipe| selection.work_tree(&recipe.name).is_none());
    let problems = context.fetcher().missing_clients(fetched);
    if problems.is_empty() { Ok(()) } else { Err(Refused(problems)) }
}
