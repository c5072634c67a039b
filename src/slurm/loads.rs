//! The load of all jobs, as one figure.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use super::job::NodeLoad;
use crate::model::{ByteSize, Event, Events, Name};

#[derive(Clone, Default)]
pub struct NodeLoads(Arc<Mutex<HashMap<Name, NodeLoad>>>);

impl NodeLoads {
    pub(super) fn set(&self, package: &Name, load: NodeLoad) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(package.clone(), load);
    }

    /// Adds the jobs to each load that goes to `events`. No one can say when a queue will move, so
    /// the time left is dropped.
    pub fn adding_to(&self, events: Events) -> Events {
        let loads = self.clone();
        Events::new(move |mut event| {
            if let Event::Load { cores, memory, time_left } = &mut event {
                let sum = |a: ByteSize, b: ByteSize| ByteSize(a.0 + b.0);
                for job in loads.0.lock().unwrap_or_else(PoisonError::into_inner).values() {
                    *cores = (cores.0 + job.cores.0, cores.1 + job.cores.1);
                    *memory = (sum(memory.0, job.memory.0), sum(memory.1, job.memory.1));
                }
                *time_left = None;
            }
            events.send(event);
        })
    }
}
