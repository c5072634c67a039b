//! `fetch`.

use std::sync::{Arc, mpsc};

use anyhow::Result;
use serde::Serialize;

use crate::{
    model::{Diagnostic, Name},
    plan::Planned,
    source::prefetch::Prefetch,
    workspace::Context,
};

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
            context.events.report(Diagnostic::of_package(&fetched[number].name, &error));
            fetched[number].failed += 1;
        }
    }
    fetched
}
