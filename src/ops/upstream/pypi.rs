//! The versions that PyPI has. uv gives only the newest within some bounds, for all packages at once.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::{
    listing::Listing,
    origin::{Upstream, UpstreamKind},
    spelling::VersionPattern,
};
use crate::{
    model::{Diagnostic, Name, Range, Recipe, Version},
    ops::add::{draft::Draft, pypi::PypiIndex},
    spec::Stack,
    workspace::Context,
};

/// For each name: the newest version, and the newest that its dependents take. Or why there is none.
pub struct PypiListings(Result<BTreeMap<String, Result<Vec<Version>, String>>>);

impl PypiListings {
    pub fn read(context: &Context, recipes: &[&Recipe], routes: &[Vec<Upstream<'_>>]) -> Self {
        let mut packages = Vec::new();
        for (recipe, routes) in recipes.iter().zip(routes) {
            for upstream in routes {
                if let Upstream::Pypi { name, .. } = upstream {
                    packages.push((name, *recipe));
                }
            }
        }
        Self(if packages.is_empty() { Ok(BTreeMap::new()) } else { ask(context, &packages) })
    }

    pub fn of(&self, name: &str, pattern: &VersionPattern) -> Listing {
        let upstream = UpstreamKind::Pypi;
        match self.0.as_ref().map(|all| all.get(name)) {
            Err(error) => Listing::failed(upstream, error),
            Ok(Some(Err(why))) => {
                let problem = Diagnostic::error("the index has no file for this stack");
                Listing { upstream, versions: Err(problem.note("uv", why)) }
            }
            Ok(listed) => {
                let versions = listed.into_iter().flatten().flatten();
                Listing::of(
                    upstream,
                    Ok(versions.filter_map(|it| pattern.read(it.as_str())).collect()),
                )
            }
        }
    }
}

fn ask(
    context: &Context,
    packages: &[(&String, &Recipe)],
) -> Result<BTreeMap<String, Result<Vec<Version>, String>>> {
    // uv would answer from its cache.
    ensure!(!context.options.offline, "--offline forbids it");
    let draft = Draft::open(context)?;
    let index = PypiIndex::open(&draft)?;
    let bounds = |recipe: &Recipe, ranges: &[&Range]| {
        let version = &recipe.version;
        // Only a bound that is a pre-release lets uv take one.
        let lower =
            version.as_str().parse::<pep440_rs::Version>().ok().filter(|it| it.any_prerelease());
        let lower = lower.map(|it| format!(">={}", it.without_local()));
        let upper = ranges.iter().flat_map(|range| upper_bounds(range));
        lower.into_iter().chain(upper).collect::<Vec<_>>().join(",")
    };
    let unbounded = packages.iter().map(|(name, recipe)| (name.to_string(), bounds(recipe, &[])));
    let newest = index.newest(&unbounded.collect())?;

    let mut held_back = BTreeMap::new();
    for (name, recipe) in packages {
        let ranges = ranges_on(&draft.stack, &recipe.name);
        if let Some(Ok(version)) = newest.get(*name)
            && !ranges.iter().all(|range| range.contains(version))
        {
            held_back.insert(name.to_string(), bounds(recipe, &ranges));
        }
    }
    let mut within = index.newest(&held_back)?;
    let both = |(name, newest): (String, Result<Version, String>)| {
        let allowed = within.remove(&name).and_then(Result::ok);
        (name, newest.map(|newest| [newest].into_iter().chain(allowed).collect()))
    };
    Ok(newest.into_iter().map(both).collect())
}

/// The ranges that specs give for `name` under no condition.
fn ranges_on<'a>(stack: &'a Stack, name: &Name) -> Vec<&'a Range> {
    let written = stack.specs.values().map(|spec| &spec.written);
    let entries = written.flat_map(|it| it.dependencies.iter().chain(&it.build_dependencies));
    let own = entries.filter(|(key, entry)| key.get() == name && entry.0.when.is_none());
    own.filter_map(|(_, entry)| entry.0.version.as_ref()).collect()
}

/// As Python's specifiers. Ours match at their own precision, so `<=1.2` takes 1.2.5.
fn upper_bounds(range: &Range) -> impl Iterator<Item = String> {
    range.comparisons().filter_map(|(operator, bound)| {
        let bound = bound.as_str().parse::<pep440_rs::Version>().ok()?;
        let (last, start) = bound.release().split_last()?;
        match operator {
            "<" => Some(format!("<{bound}")),
            "<=" | "=" | "==" => {
                let next = start.iter().copied().chain([last.saturating_add(1)]);
                Some(format!("<{}", pep440_rs::Version::new(next)))
            }
            "!=" => Some(format!("!={bound}")),
            _ => None,
        }
    })
}
