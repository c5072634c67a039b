//! `fetch`, and the fetching that goes on beside a build.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, PoisonError, mpsc},
};

use anyhow::Result;
use serde::Serialize;

use super::failure_of;
use crate::{
    model::{Name, Source},
    plan::Planned,
    source::Fetcher,
    workspace::Context,
};

const PARALLEL_FETCHES: usize = 4;

/// Fetches in the background, in order. Dropping it abandons what has not begun.
pub(super) struct Prefetch(Arc<Mutex<VecDeque<(usize, Source)>>>);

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

#[derive(Debug, Serialize)]
pub struct Fetched {
    pub name: Name,
    pub sources: usize,
    /// Those that the cache lacked.
    pub new: usize,
    pub failed: usize,
}

pub fn fetch(context: &Context, targets: &[String]) -> Result<Vec<Fetched>> {
    Ok(fetch_all(context, context.plan(&context.stack()?, targets)?.packages()))
}

/// Each failure is reported as an event.
pub fn fetch_all(context: &Context, packages: &[Planned]) -> Vec<Fetched> {
    let fetcher = Arc::new(context.fetcher());
    let (mut fetched, mut sources) = (Vec::new(), Vec::new());
    for (number, Planned { recipe, .. }) in packages.iter().enumerate() {
        let new = recipe.sources.iter().filter(|source| !fetcher.is_cached(source)).count();
        fetched.push(Fetched {
            name: recipe.name.clone(),
            sources: recipe.sources.len(),
            new,
            failed: 0,
        });
        sources.extend(recipe.sources.iter().map(|source| (number, source.clone())));
    }
    let (sender, results) = mpsc::channel();
    let _running =
        Prefetch::start(fetcher, sources, move |number, result| _ = sender.send((number, result)));
    for (number, result) in results {
        if let Err(error) = result {
            context.events.report(failure_of(&fetched[number].name, &error));
            fetched[number].failed += 1;
        }
    }
    fetched
}
