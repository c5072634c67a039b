//! The newer versions of packages, for `outdated` and `bump`.

mod listing;
mod origin;
mod pypi;
mod registries;
pub(super) mod spelling;
mod web;

use std::{panic::resume_unwind, thread};

pub use listing::ListedVersion;
use listing::Listing;
pub(super) use origin::DebianVersions;
use origin::Upstream;
pub use origin::UpstreamKind;
use pypi::PypiListings;
use registries::{CondaListings, DebianListings};

use crate::{
    model::{Diagnostic, Recipe},
    sys::parallel,
    workspace::Context,
};

/// How many repositories and web servers are asked at once.
const CONNECTIONS: usize = 16;

/// What the upstreams of one package say.
#[derive(Default)]
pub struct Updates {
    /// The newest first. A version stands once for each build and each upstream.
    pub newer: Vec<ListedVersion>,
    /// Those that list versions of the package.
    pub answered: Vec<UpstreamKind>,
    /// Those that were reached, and list none.
    pub silent: Vec<UpstreamKind>,
    pub failures: Vec<(UpstreamKind, Diagnostic)>,
}

impl Updates {
    fn of(recipe: &Recipe, listings: impl Iterator<Item = Listing>) -> Self {
        let (mut updates, current) = (Self::default(), &recipe.version);
        for Listing { upstream, versions } in listings {
            match versions {
                Err(problem) => updates.failures.push((upstream, problem)),
                Ok(all) if all.iter().any(|it| it.is_comparable_to(current)) => {
                    updates.answered.push(upstream);
                    updates.newer.extend(all.into_iter().filter(|it| it.is_update_of(current)));
                }
                Ok(_) => updates.silent.push(upstream),
            }
        }
        updates.newer.sort_by(|a, b| b.version.cmp(&a.version));
        updates
    }

    /// Why nothing can be said of the package, where no look-up failed and none answered.
    pub fn why_unknown(&self) -> String {
        match self.silent.first() {
            Some(upstream) => format!("no versions like its own are in {upstream}"),
            None => "no source from elsewhere names its version".into(),
        }
    }
}

/// One answer for each of `recipes`. All upstreams are asked at once, and each fails alone.
pub fn look_up(context: &Context, recipes: &[&Recipe]) -> Vec<Updates> {
    let fetcher = &context.fetcher();
    let routes: Vec<_> = recipes.iter().map(|recipe| Upstream::all_of(recipe)).collect();
    let all: &Vec<_> = &routes.iter().flatten().collect();
    let on_the_web = |(recipe, routes): (&&Recipe, &Vec<Upstream<'_>>)| {
        routes.iter().find_map(|upstream| match upstream {
            Upstream::Repository { urls, commit, is_first } => {
                Some(web::of_repository(fetcher, recipe, urls, commit, *is_first))
            }
            Upstream::Urls(urls) => Some(web::of_urls(fetcher, urls, &recipe.version)),
            _ => None,
        })
    };
    let events = &context.events;
    let (conda, debian, web, pypi) = thread::scope(|scope| {
        let conda = scope.spawn(|| CondaListings::read(fetcher, all));
        let debian = scope.spawn(|| DebianListings::read(fetcher, all, events));
        let web =
            scope.spawn(|| parallel::map(recipes.iter().zip(&routes), CONNECTIONS, on_the_web));
        let pypi = PypiListings::read(context, recipes, &routes);
        (joined(conda), joined(debian), joined(web), pypi)
    });
    let mut updates = Vec::new();
    for ((recipe, routes), web) in recipes.iter().zip(&routes).zip(web) {
        let in_registries = routes.iter().filter_map(|upstream| match upstream {
            Upstream::Conda { subdir, name, pattern } => Some(conda.of(subdir, name, pattern)),
            Upstream::Debian(versions) => Some(debian.of(versions)),
            Upstream::Pypi { name, pattern } => Some(pypi.of(name, pattern)),
            Upstream::Repository { .. } | Upstream::Urls(_) => None,
        });
        updates.push(Updates::of(recipe, web.into_iter().chain(in_registries)));
    }
    updates
}

fn joined<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}
