//! What the grant server's tasks and threads share.

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, OnceLock, PoisonError},
    thread::Thread,
    time::Instant,
};

use anyhow::Result;

use super::{files, state::ServerState};
use crate::{
    model::Events,
    schedule::{Millis, history::History},
    sys::limits::Budget,
};

pub(super) struct ServerShared {
    pub budget: Budget,
    pub state_dir: PathBuf,
    pub events: Events,
    /// It is woken when a job asks.
    pub sampler: OnceLock<Thread>,
    started: Instant,
    state: Mutex<ServerState>,
    /// Held while history is written, so that an older copy never replaces a newer.
    saving: Mutex<()>,
}

impl ServerShared {
    pub fn new(budget: Budget, history: History, state_dir: &Path, events: Events) -> Self {
        Self {
            state: Mutex::new(ServerState::new(&budget, history)),
            budget,
            state_dir: state_dir.into(),
            events,
            sampler: OnceLock::new(),
            started: Instant::now(),
            saving: Mutex::new(()),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, ServerState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn now(&self) -> Millis {
        self.started.elapsed().as_millis() as Millis
    }

    pub fn save_history(&self) -> Result<()> {
        let _saving = self.saving.lock().unwrap_or_else(PoisonError::into_inner);
        let history = self.lock().take_unsaved_history();
        history.map_or(Ok(()), |history| files::save_history(&self.state_dir, &history))
    }

    pub fn show_warnings(&self) {
        let warnings = std::mem::take(&mut self.lock().warnings);
        warnings.into_iter().for_each(|warning| self.events.report(warning));
    }
}
