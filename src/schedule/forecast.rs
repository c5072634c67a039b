//! How long a build will take, from the history alone.

use super::{Capacity, Millis, history::History, simulate::simulate, workload::Workload};
use crate::model::{ByteSize, Name, Recipe};

/// What the simulator expects of a build with no help from the compile cache.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Forecast {
    pub time_ms: Millis,
    pub peak_memory: ByteSize,
    pub peak_cores: usize,
    /// The packages with no history, which count as nothing.
    pub unknown: Vec<Name>,
}

impl Forecast {
    /// `recipes` has dependencies first.
    pub fn new<'a>(
        recipes: impl IntoIterator<Item = &'a Recipe>,
        history: &History,
        capacity: Capacity,
    ) -> Self {
        let workload = Workload::predict(recipes, history);
        let simulated = simulate(&workload, capacity);
        let unknown = workload.packages.iter().filter(|package| !package.has_history);
        let unknown: Vec<_> = unknown.map(|package| package.name.clone()).collect();
        Self {
            time_ms: simulated.time,
            peak_memory: simulated.peak_memory,
            peak_cores: simulated.peak_cores,
            unknown,
        }
    }
}
