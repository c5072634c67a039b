//! The newest versions on PyPI that the stack's Python and platform can take.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{
    pinned::spec_version,
    uv::{SolveOutcome, SolveRequest, StackPython, Uv},
};
use crate::{model::Version, ops::add::draft::Draft};

pub struct PypiIndex(Uv);

impl PypiIndex {
    pub fn open(draft: &Draft<'_>) -> Result<Self> {
        Uv::new(draft, &StackPython::of(draft)?.target, &[]).map(Self)
    }

    /// For each normalised name, its newest version within the given specifiers, or why there is
    /// none. What those versions depend on is left aside.
    pub fn newest(
        &self,
        specifiers: &BTreeMap<String, String>,
    ) -> Result<BTreeMap<String, Result<Version, String>>> {
        let all = Vec::from_iter(specifiers);
        let (mut found, mut batches) = (BTreeMap::new(), vec![&all[..]]);
        while let Some(batch) = batches.pop().filter(|batch| !batch.is_empty()) {
            let requirements =
                batch.iter().map(|(name, bounds)| format!("{name}{bounds}")).collect();
            match (self.0.solve(&SolveRequest { requirements, ..SolveRequest::default() })?, batch)
            {
                (SolveOutcome::Found(locked), _) => found.extend(
                    locked
                        .iter()
                        .map(|it| (it.name(), spec_version(it.version.as_deref().unwrap_or("")))),
                ),
                (SolveOutcome::Impossible(why), [(name, _)]) => {
                    found.insert(name.to_string(), Err(why));
                }
                // One name that the index lacks fails them all.
                _ => batches.extend(batch.chunks(batch.len().div_ceil(2))),
            }
        }
        Ok(found)
    }
}
