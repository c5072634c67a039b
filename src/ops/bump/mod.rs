//! `bump`: moves a spec to another version, and tries its patches and its rules there.

mod debian;
mod repin;
mod solve;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::{
    add::{draft::Draft, pypi},
    upstream,
};
use crate::{
    model::{Diagnostic, Name, Recipe, Refused, Severity, SourceOrigin, Version},
    plan::{self, Resolution},
    source::{self, Fetcher, PatchError, PatchErrorKind},
    spec::{Spec, Stack, edit},
    sys::files,
    workspace::{Context, draft},
};
pub use repin::Pinned;
use repin::Repin;
use solve::Resolver;

pub struct BumpOptions<'a> {
    pub package: &'a str,
    /// `None` for the latest.
    pub version: Option<&'a Version>,
    pub commit: Option<&'a str>,
    pub refresh: bool,
    /// Whether other packages may move, where a resolver finds that the new version needs it.
    pub upgrade: bool,
    pub dry_run: bool,
}

#[derive(Serialize)]
pub struct Bumped {
    pub name: Name,
    pub from: Version,
    pub to: Version,
    pub path: PathBuf,
    pub written: bool,
    pub sources: Vec<Pinned>,
    pub patches: Vec<TriedPatch>,
    /// The specs that a resolver adds or changes beside it.
    pub others: Vec<OtherSpec>,
    /// What `check` finds now, and did not before.
    #[serde(serialize_with = "messages")]
    pub conflicts: Vec<Diagnostic>,
    #[serde(serialize_with = "messages")]
    pub warnings: Vec<Diagnostic>,
}

#[derive(Serialize)]
pub struct OtherSpec {
    pub name: Name,
    /// `None` for a new one.
    pub from: Option<Version>,
    pub to: Version,
}

#[derive(Serialize)]
pub struct TriedPatch {
    pub name: String,
    pub state: PatchFit,
    pub cause: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PatchFit {
    Applies,
    AlreadyUpstream,
    NoLongerApplies,
    /// Its `when` held for the old version only.
    Inactive,
}

pub(super) fn messages<S: serde::Serializer>(
    found: &[Diagnostic],
    to: S,
) -> Result<S::Ok, S::Error> {
    to.collect_seq(found.iter().map(|it| &it.message))
}

pub fn bump(context: &Context, options: &BumpOptions<'_>) -> Result<Bumped> {
    let stack = &context.stack()?;
    let spec = own_spec(stack, options.package)?;
    let before = &plan::resolve_stack(stack, &context.request(&[], true), &[]);
    let old = before.recipe_of(spec)?;
    check_commit(spec, options.commit)?;
    let version = &options.version.cloned().map_or_else(|| latest(context, spec, old), Ok)?;

    let bump = SpecBump { context, options, stack, spec, before, old, version };
    let moves = *version != old.version;
    let needs_files = moves || pypi::is_for_other_python(&before.plan, old);
    let mut bumped = match Resolver::of(spec, old).filter(|_| needs_files && !options.refresh) {
        Some(resolver) => bump.by_solving(&resolver)?,
        None => bump.by_repinning()?,
    };
    if let Some(named) = stack.settings.frozen.iter().find(|it| moves && it.value == spec.name) {
        let warning = Diagnostic::warning(format!("the stack has frozen {}", spec.name));
        bumped.warnings.push(warning.at(named.place.clone()));
    }
    Ok(bumped)
}

struct SpecBump<'a> {
    context: &'a Context,
    options: &'a BumpOptions<'a>,
    stack: &'a Stack,
    spec: &'a Spec,
    before: &'a Resolution,
    old: &'a Recipe,
    version: &'a Version,
}

impl SpecBump<'_> {
    fn outcome(&self, new: &Recipe, written: bool, patches: Vec<TriedPatch>) -> Bumped {
        let (sources, others, conflicts, warnings) = Default::default();
        let (name, path) = (self.spec.name.clone(), self.spec.path.clone());
        let (from, to) = (self.old.version.clone(), new.version.clone());
        Bumped { name, from, to, path, written, sources, patches, others, conflicts, warnings }
    }

    fn by_solving(&self, resolver: &Resolver) -> Result<Bumped> {
        let Self { context, options, spec, old, version, .. } = *self;
        let mut draft = Draft::open(context)?;
        resolver.solve(&mut draft, version, options.upgrade)?;
        let new = draft.recipe(spec.name.as_str()).ok_or_else(|| Refused(draft.new_findings()))?;
        let has_patches = !old.patches.is_empty() || !new.patches.is_empty();
        let patches =
            if has_patches { try_patches(old, new, &context.fetcher())? } else { Vec::new() };
        let new_sources = new.sources.iter().filter(|source| !old.sources.contains(source));
        let sources = new_sources.filter_map(|source| match &source.origin {
            SourceOrigin::Download(it) => {
                Some(Pinned { source: it.file_name().into(), pin: it.sha256.to_string() })
            }
            _ => None,
        });
        let others =
            draft.changed().into_iter().filter(|name| **name != spec.name).filter_map(|name| {
                let from = self.stack.spec(name.as_str()).and_then(Spec::version).cloned();
                Some(OtherSpec {
                    name: name.clone(),
                    from,
                    to: draft.version(name.as_str())?.clone(),
                })
            });
        let written = !options.dry_run && !draft.changed().is_empty();
        if written {
            draft.write()?;
        }
        Ok(Bumped {
            conflicts: draft.new_findings(),
            sources: sources.collect(),
            others: others.collect(),
            ..self.outcome(new, written, patches)
        })
    }

    fn by_repinning(&self) -> Result<Bumped> {
        let Self { context, options, stack, spec, before, old, version } = *self;
        let (everything, fetcher) = (context.request(&[], true), &context.fetcher());
        let mut repin = Repin {
            stack,
            spec,
            recipe: old,
            options: plan::option_values(stack, spec, everything.sets),
            new: version,
            fetcher,
            refresh: options.refresh,
            commit: options.commit,
            edits: Vec::new(),
            pinned: Vec::new(),
            warnings: Vec::new(),
        };
        repin.all()?;
        let original = fs_err::read_to_string(&spec.path)?;
        let text = edit::set_version(&original, version.as_str(), &repin.edits)?;
        let bumped = draft::load(stack, &spec.path, &text)?;
        let after = plan::resolve_stack(&bumped, &everything, &[]);
        let new = after.recipe_of(bumped.spec(options.package).unwrap_or(spec))?;

        let is_remote =
            new.sources.iter().any(|it| !matches!(it.origin, SourceOrigin::Local { .. }));
        if text != original && is_remote && repin.pinned.is_empty() && new.sources == old.sources {
            let problem =
                Diagnostic::error(format!("no source of {} names its version", spec.name));
            let help = "write the new addresses in the spec, then bump with --refresh";
            bail!(problem.at(spec.version_place()).help(help).refuse());
        }
        let patches = try_patches(old, new, fetcher)?;
        let written = !options.dry_run && text != original;
        if written {
            let is_untouched = fs_err::read_to_string(&spec.path)? == original;
            ensure!(is_untouched, "{} was edited meanwhile; run this again", spec.file.path);
            files::write_whole(&fs_err::canonicalize(&spec.path)?, text.as_bytes())?;
        }
        Ok(Bumped {
            conflicts: after.findings.clone().since(&before.findings).into_diagnostics(),
            sources: repin.pinned,
            warnings: repin.warnings,
            ..self.outcome(new, written, patches)
        })
    }
}

fn own_spec<'a>(stack: &'a Stack, name: &str) -> Result<&'a Spec, Refused> {
    let spec = stack.spec(name).ok_or_else(|| stack.unknown_package(name).refuse())?;
    if spec.layer > 0 {
        let (overlay, base) =
            (stack.dir().display(), stack.settings.layers[spec.layer].dir.display());
        let problem =
            Diagnostic::error(format!("{name} belongs to the stack that {overlay} extends"));
        let help =
            format!("copy {} into the overlay, or bump it with --stack {base}", spec.file.path);
        return Err(problem.help(help).refuse());
    }
    Ok(spec)
}

/// The version that `outdated` gives, or the present one if there is no newer.
fn latest(context: &Context, spec: &Spec, recipe: &Recipe) -> Result<Version> {
    let updates = upstream::look_up(context, &[recipe]).remove(0);
    let newest = updates.newer.first().map(|listed| listed.version.clone());
    for (upstream, cause) in &updates.failures {
        let message = format!("cannot ask {upstream} for the latest {}: {cause}", spec.name);
        let problem = Diagnostic { message, ..cause.clone() };
        match newest {
            Some(_) => context.events.report(Diagnostic { severity: Severity::Warning, ..problem }),
            None if context.options.offline => bail!(problem.refuse()),
            None => bail!(problem),
        }
    }
    if updates.answered.is_empty() {
        let message = format!("the latest {} is unknown: {}", spec.name, updates.why_unknown());
        bail!(Diagnostic::error(message).at(spec.version_place()).help("give a version").refuse());
    }
    Ok(newest.unwrap_or_else(|| recipe.version.clone()))
}

fn check_commit(spec: &Spec, commit: Option<&str>) -> Result<(), Refused> {
    let (message, help) = match commit {
        Some(_) if spec.written.source.iter().all(|source| source.git.is_none()) => {
            (format!("{} has no git source", spec.name), "leave out --commit")
        }
        Some(commit) if !source::is_commit_id(commit) => {
            (format!("{commit:?} is not a full commit id"), "give all 40 digits")
        }
        _ => return Ok(()),
    };
    Err(Diagnostic::error(message).help(help).refuse())
}

/// A patch that fails changes nothing, so those after it are still tried.
fn try_patches(old: &Recipe, new: &Recipe, fetcher: &Fetcher) -> Result<Vec<TriedPatch>> {
    let src = tempfile::tempdir()?;
    // Even with no patch, since a server may have sent a login page.
    fetcher.stage(new, src.path(), &crate::model::placeholder::of(&new.name))?;
    let mut tried = Vec::new();
    for patch in &new.patches {
        let (state, cause) = match source::apply_patch(patch, src.path()) {
            Ok(()) => (PatchFit::Applies, None),
            Err(error) => match error.downcast_ref::<PatchError>() {
                // In a series, that is one of several patches, which the message names.
                Some(PatchError { kind: PatchErrorKind::AlreadyApplied, .. })
                    if !source::is_series(patch) =>
                {
                    (PatchFit::AlreadyUpstream, None)
                }
                Some(cause) if !source::is_series(patch) => {
                    (PatchFit::NoLongerApplies, Some(cause.to_string()))
                }
                _ => (PatchFit::NoLongerApplies, Some(format!("{error:#}"))),
            },
        };
        tried.push(TriedPatch { name: patch.name.clone(), state, cause });
    }
    let dropped =
        old.patches.iter().filter(|old| new.patches.iter().all(|new| new.name != old.name));
    let state = PatchFit::Inactive;
    tried.extend(dropped.map(|patch| TriedPatch { name: patch.name.clone(), state, cause: None }));
    Ok(tried)
}
