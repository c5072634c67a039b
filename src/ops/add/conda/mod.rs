//! The conda side of `add`: one solve by the client, written as one spec for each package that was
//! asked for.

mod activation;
mod closure_spec;
mod closures;
mod contents;
mod held;
mod match_spec;
mod resolution;
mod solver;

use anyhow::{Context as _, Result};

pub use self::resolution::root_of;
use self::{match_spec::MatchSpec, resolution::CondaResolution};
use super::draft::Draft;
use crate::model::{Name, Version};

/// Puts the packages in the draft, and returns the specs that hold them.
pub fn resolve(draft: &mut Draft<'_>, match_specs: &[&str], upgrade: bool) -> Result<Vec<Name>> {
    let asked = match_specs.iter().map(|it| MatchSpec::parse(it)).collect::<Result<_, _>>()?;
    CondaResolution::new(asked, upgrade).apply(draft)
}

/// Moves `spec` to `version`, with the closure that this needs. The conda specs that depend on it
/// get the builds that fit, and only with `upgrade` other versions.
pub fn solve_again(
    draft: &mut Draft<'_>,
    spec: &Name,
    version: &Version,
    upgrade: bool,
) -> Result<()> {
    let name = resolution::root_package(draft, spec)
        .with_context(|| format!("{spec} is not the closure of one conda package"))?;
    let asked = MatchSpec { text: format!("{name}=={version}"), name };
    let mut resolution = CondaResolution::new(vec![asked], upgrade);
    resolution.release(draft, spec);
    resolution.apply(draft).map(drop)
}
