//! Fetches several sources at once, beside other work.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::Result;

use super::Fetcher;
use crate::model::Source;

const PARALLEL_FETCHES: usize = 4;

/// Fetches in the background, in order. Dropping it abandons what has not begun.
pub struct Prefetch(Arc<Mutex<VecDeque<(usize, Source)>>>);

impl Prefetch {
    /// `done` gets each source's number back.
    pub fn start(
        fetcher: Arc<Fetcher>,
        sources: Vec<(usize, Source)>,
        done: impl Fn(usize, Result<()>) + Clone + Send + 'static,
    ) -> Self {
        let threads = sources.len().min(PARALLEL_FETCHES);
        let queue = Arc::new(Mutex::new(VecDeque::from(sources)));
        for _ in 0..threads {
            let (queue, fetcher, done) = (queue.clone(), fetcher.clone(), done.clone());
            let next = move || queue.lock().unwrap_or_else(PoisonError::into_inner).pop_front();
            std::thread::spawn(move || {
                while let Some((number, source)) = next() {
                    done(number, fetcher.fetch(&source));
                }
            });
        }
        Self(queue)
    }
}

impl Drop for Prefetch {
    fn drop(&mut self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}
