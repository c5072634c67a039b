//! Packages of PyPI. uv solves; `pinned` fetches and reads each new package; `specs` makes one spec of it.

mod cuda;
mod cycles;
mod held;
mod license;
mod lock;
mod newest;
mod pinned;
mod solution;
mod specs;
mod uv;
mod wanted;

use anyhow::{Result, anyhow};

pub use self::{held::is_for_other_python, newest::PypiIndex, wanted::Wanted};
use self::{
    pinned::Pinner,
    solution::Solver,
    specs::SpecMaker,
    uv::{StackPython, Uv},
};
use super::{draft::Draft, new_spec::set_ranges};
use crate::model::{Name, System};

/// Puts what is wanted, and all that it needs, in `draft`. Returns the specs of what is wanted.
pub fn resolve(draft: &mut Draft<'_>, wanted: &Wanted, upgrade: bool) -> Result<Vec<Name>> {
    bring_python(draft)?;
    let python = &StackPython::of(draft)?;
    let (uv, fetcher) =
        (&Uv::new(draft, &python.target, &wanted.options)?, &draft.context.fetcher());
    let pinner = &Pinner { fetcher, uv, wanted, stack_dir: draft.stack.dir() };
    let solution = &Solver { draft, pinner, target: &python.target, upgrade }.solve()?;
    let solved = SpecMaker { draft, pinner, python, solution }.make()?;
    solved.new.iter().try_for_each(|spec| draft.put(spec))?;
    for (name, more) in &solved.extended {
        draft.edit(name, |document| set_ranges(document, "dependencies", more))?;
    }
    draft.refresh()?;
    Ok(solved.requested)
}

/// A stack on the shipped compiler gets the shipped Python with its first Python package, since
/// the host's would open every such build.
fn bring_python(draft: &mut Draft<'_>) -> Result<()> {
    let mut systems = draft.plan().packages().iter().filter_map(|package| package.recipe.system);
    let is_first = !systems.any(System::is_python);
    if is_first && draft.has_shipped_compiler() && draft.plan().python().is_none() {
        draft.put_shipped(&"python".parse().map_err(|why: String| anyhow!(why))?)?;
        draft.refresh()?;
    }
    Ok(())
}
