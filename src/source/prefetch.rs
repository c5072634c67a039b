//! Fetches several sources at once, beside other work.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use anyhow::Result;

use super::{Fetcher, PARALLEL_FETCHES};
use crate::{
    model::Source,
    sys::{panics, parallel},
};

/// Fetches in the background, in order. Dropping it abandons what has not begun.
pub struct Prefetch {
    is_abandoned: Arc<AtomicBool>,
}

impl Prefetch {
    /// `done` gets each source's number back.
    pub fn start(
        fetcher: Arc<Fetcher>,
        sources: Vec<(usize, Source)>,
        done: impl Fn(usize, Result<()>) + Send + Sync + 'static,
    ) -> Self {
        let is_abandoned = Arc::new(AtomicBool::new(false));
        let prefetch = Self { is_abandoned: is_abandoned.clone() };
        // Never joined, so that a failed build does not wait for a large download.
        std::thread::spawn(move || {
            parallel::map(sources, PARALLEL_FETCHES, |(number, source)| {
                panics::test_point("fetch");
                if !is_abandoned.load(Ordering::Relaxed) {
                    done(number, fetcher.fetch(&source));
                }
            })
        });
        prefetch
    }
}

impl Drop for Prefetch {
    fn drop(&mut self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }
}
