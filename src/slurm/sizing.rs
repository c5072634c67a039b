//! Which packages get a job and of what size, from history and from jobs that proved too small.

use std::{collections::BTreeMap, path::PathBuf, sync::Mutex};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    config::SlurmSettings,
    model::{Name, Recipe},
    schedule::{
        cluster,
        cluster::Allocation,
        history::History,
        workload::{Workload, WorkloadPackage},
    },
    sys::files,
};

/// `None` where no whole build has shown what the package takes.
fn prediction(recipe: &Recipe, history: &History) -> Option<WorkloadPackage> {
    history.packages.get(&recipe.name).filter(|known| known.is_complete)?;
    Workload::predict([recipe], history).packages.pop()
}

pub(super) fn is_worth_a_job(recipe: &Recipe, history: &History, settings: &SlurmSettings) -> bool {
    // What only unpacks would be written twice.
    !recipe.steps.is_empty()
        && prediction(recipe, history)
            .map_or(recipe.compiler.is_some(), |package| !cluster::is_trivial(&package, settings))
}

/// History sees only compiles and links. These are the sizes that packages needed all the same.
pub(super) struct MinimumSizes {
    file: PathBuf,
    stored: Mutex<StoredSizes>,
}

#[derive(Default, Serialize, Deserialize)]
struct StoredSizes {
    format: u32,
    packages: BTreeMap<Name, Allocation>,
}

impl MinimumSizes {
    const FORMAT: u32 = 1;

    pub fn load(file: PathBuf) -> Result<Self> {
        let stored = files::read_json(&file, Self::FORMAT)?.unwrap_or_default();
        Ok(Self { file, stored: Mutex::new(StoredSizes { format: Self::FORMAT, ..stored }) })
    }

    fn lock(&self) -> std::sync::MutexGuard<'_, StoredSizes> {
        self.stored.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn size(
        &self,
        recipe: &Recipe,
        history: &History,
        settings: &SlurmSettings,
        ceiling: Allocation,
    ) -> Allocation {
        let size = match prediction(recipe, history) {
            Some(package) => Allocation::predicted(&package, ceiling),
            None => Allocation::first(settings, &recipe.resources, ceiling),
        };
        let floor = self.lock().packages.get(&recipe.name).copied().unwrap_or_default();
        size.at_least(floor).within(ceiling)
    }

    /// Notes what had to grow between the first job of a package and the one that built it.
    pub fn raise(&self, package: &Name, first: Allocation, last: Allocation) -> Result<()> {
        let grown = Allocation {
            cores: 0,
            memory: Some(last.memory).filter(|&it| it > first.memory).unwrap_or_default(),
            minutes: Some(last.minutes).filter(|&it| it > first.minutes).unwrap_or_default(),
        };
        if grown == Allocation::default() {
            return Ok(());
        }
        let mut stored = self.lock();
        let floor = stored.packages.entry(package.clone()).or_default();
        *floor = floor.at_least(grown);
        files::write_json(&self.file, &*stored)
    }
}
