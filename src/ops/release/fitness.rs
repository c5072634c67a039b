//! What keeps a build from being released. All of it is said at once, before anything is sent.

use std::fmt::Display;

use anyhow::Result;

use super::specs::SpecsCommit;
use crate::{
    model::{Diagnostic, Mark, Refused},
    plan::Planned,
    spec::{Spec, Stack},
    workspace::Selection,
};

/// What `release` refuses unless it is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allow {
    Uncommitted,
    Marked(Mark),
    LocalSources,
}

/// Each mark, and how to be rid of it.
const MARKS: [(Mark, &str); 3] = [
    (Mark::Dev, "run `gpudist dev stop` and build again"),
    (Mark::Unsandboxed, "build where user namespaces are allowed"),
    (Mark::Kept, "run `gpudist build`"),
];

/// The packages of the release: the targets, and all that they were built with.
pub fn releasable<'a>(
    stack: &Stack,
    selection: &'a Selection,
    revision: &SpecsCommit,
    allow: &[Allow],
) -> Result<Vec<&'a Planned>> {
    let plan = &selection.plan;
    let packages = plan.build_closure(&plan.targets);
    let names = || packages.iter().map(|package| &package.recipe.name);
    let mut problems = Vec::new();

    if !revision.uncommitted.is_empty() && !allow.contains(&Allow::Uncommitted) {
        let message = match revision.commit {
            Some(_) => "the specs have uncommitted changes",
            None => "the specs are uncommitted: git finds no commit for them",
        };
        let paths = listed(revision.uncommitted.iter().map(|path| path.display()));
        let help = "commit them, or give `--allow uncommitted`";
        problems.push(Diagnostic::error(message).note("in", paths).help(help));
    }
    let absent: Vec<_> =
        names().filter(|name| selection.installed(name.as_str()).is_none()).collect();
    if !absent.is_empty() {
        let words: Vec<_> = absent.iter().map(|name| name.as_str()).collect();
        let problem = Diagnostic::error(format!("not built yet: {}", listed(absent)));
        problems.push(problem.help(format!("run `gpudist build {}`", words.join(" "))));
    }
    for (mark, fix) in MARKS.iter().filter(|(mark, _)| !allow.contains(&Allow::Marked(*mark))) {
        let has_mark = |name: &&_| {
            let installed = selection.installed(crate::model::Name::as_str(name));
            installed.is_some_and(|installed| installed.marks.contains(mark))
        };
        let marked: Vec<_> = names().filter(has_mark).collect();
        if !marked.is_empty() {
            let problem = Diagnostic::error(format!("marked `{mark}`: {}", listed(marked)));
            problems.push(problem.help(format!("{fix}, or give `--allow {mark}`")));
        }
    }
    if !allow.contains(&Allow::LocalSources) {
        problems.extend(stack.specs.values().filter_map(|spec| leaked_source(spec)));
    }
    if !problems.is_empty() {
        Err(Refused(problems))?;
    }
    Ok(packages)
}

/// Local sources travel with the specs, those of packages outside the release too.
fn leaked_source(spec: &Spec) -> Option<Diagnostic> {
    spec.written.package.as_ref().filter(|package| package.redistributable == Some(false))?;
    let source = spec.local_sources.iter().flatten().next()?.path.display();
    let message = format!("{} is not redistributable, and {source} would be published", spec.name);
    let help = "pin it by `url` and `sha256`, or give `--allow local-sources` if it is yours";
    Some(Diagnostic::error(message).help(help))
}

fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 8;
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_at_checked(SHOWN) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => items.join(", "),
    }
}
