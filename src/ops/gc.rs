//! `gc`: frees what no installed release, `dev` tree or known stack needs.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::Serialize;

pub use crate::store::gc::GarbageKind;
use crate::{
    model::{ByteSize, Diagnostic, ReleaseName},
    plan::{self, PlanRequest, Planned},
    remote::InstalledRelease,
    spec::{self, STACK_FILE},
    store::{
        Root,
        gc::{Garbage, GcRoots},
    },
    sys::files,
    workspace::{Context, Selection, files::DiskFiles},
};

#[derive(Default, Serialize)]
pub struct GcReport {
    pub dry_run: bool,
    pub removed: Vec<Garbage>,
    pub freed: ByteSize,
    /// The releases, stacks and `dev` trees whose packages stay.
    pub kept: Vec<String>,
    /// The releases that were named, and the stacks that are gone.
    pub forgotten: Vec<String>,
}

pub fn gc(context: &Context, forget: &[ReleaseName], dry_run: bool) -> Result<GcReport> {
    let root = context.root()?;
    let mut report = GcReport { dry_run, ..Default::default() };
    let is_root = root.is_claimed();
    // A build holds the lock until all that it made is noted, so nothing of it can be mistaken.
    let writer = (is_root && !dry_run).then(|| root.lock(&context.events)).transpose()?;
    let releases = if is_root { InstalledRelease::names(root.dir())? } else { Vec::new() };
    if let Some(unknown) = forget.iter().find(|name| !releases.contains(name)) {
        let message = format!("release {unknown} is not installed in {}", root.dir().display());
        let known = releases.iter().map(ReleaseName::as_str);
        let help = "`gpudist gc --dry-run` lists those that are";
        bail!(Diagnostic::error(message).suggest(unknown.as_str(), known, help).refuse());
    }
    if !is_root {
        return Ok(report);
    }

    let (mut wanted, mut stale) = (GcRoots::default(), Vec::<PathBuf>::new());
    for name in &releases {
        if forget.contains(name) {
            report.forgotten.push(format!("release {name}"));
            continue;
        }
        for InstalledRelease { manifest, .. } in InstalledRelease::read(root.dir(), name)? {
            report.kept.push(format!("release {name} for {}", manifest.platform));
            wanted.packages.extend(manifest.packages.iter().map(|package| package.record.hash));
            wanted.trees.insert(manifest.stack()?.tree);
        }
    }
    let known_stacks = root.known_stacks()?;
    for known in &known_stacks {
        let described = format!("stack {} for {}", known.dir.display(), known.platform);
        // One that another user keeps from our eyes may still be there.
        if matches!(known.dir.join(STACK_FILE).try_exists(), Ok(false)) {
            report.forgotten.push(described);
            stale.push(root.known_stack_file(&known.dir, &known.platform));
        } else {
            report.kept.push(described);
            wanted.packages.extend(known.packages.values().chain(known.started.values()));
            if !want_as_it_is_now(context, &root, &known.dir, &mut wanted) {
                let warning = Diagnostic::warning(has_errors(&known.dir));
                context.events.report(warning.note("note", "every build directory stays"));
                wanted.all_work = true;
            }
        }
    }
    // It may have been moved here, or have used what another stack built.
    if let Ok(here) = context.stack_dir() {
        let here = files::resolve(&here)?;
        if known_stacks.iter().all(|known| known.dir != here) {
            report.kept.push(format!("stack {}", here.display()));
            if !want_as_it_is_now(context, &root, &here, &mut wanted) {
                let problem = Diagnostic::error(has_errors(&here))
                    .note("note", "it was never built in this root, so what it needs is unknown")
                    .help("mend what `gpudist check` shows, or run `gc` outside the stack");
                bail!(problem.refuse());
            }
        }
    }
    for tree in root.dev_trees()? {
        report.kept.push(format!("dev tree {} of {}", tree.dir.display(), tree.name));
        wanted.packages.extend(tree.packages.values());
    }

    report.removed = root.garbage(wanted)?;
    report.freed = ByteSize(report.removed.iter().map(|item| item.size.0).sum());
    if let Some(writer) = writer {
        forget.iter().try_for_each(|name| InstalledRelease::forget(&writer, name))?;
        stale.iter().try_for_each(|path| files::remove(path))?;
        writer.collect(&report.removed)?;
    }
    Ok(report)
}

fn has_errors(stack: &Path) -> String {
    format!("the stack in {} has errors", stack.display())
}

/// The stack's files may have moved on, or back, since its last build. False if they have errors.
fn want_as_it_is_now(context: &Context, root: &Root, dir: &Path, wanted: &mut GcRoots) -> bool {
    let select = |request: PlanRequest<'_>| {
        let stack = spec::load(&DiskFiles, dir).ok()?;
        let planned = plan::plan(&stack, &request)
            .or_else(|_| plan::plan(&stack, &PlanRequest { all: false, ..request }));
        Selection::new(planned.ok()?, root.clone()).ok()
    };
    let plain = select(PlanRequest { sets: &[], archs: None, ..context.request(&[], true) });
    let has_flags = !context.options.sets.is_empty() || context.options.archs.is_some();
    let with_flags = has_flags.then(|| select(context.request(&[], true))).flatten();
    for selection in plain.iter().chain(&with_flags) {
        for Planned { recipe, hash } in selection.plan.packages() {
            wanted.packages.insert(*hash);
            // A failed build, which `shell` can still enter.
            if selection.installed(recipe.name.as_str()).is_none() {
                wanted.work.insert(recipe.name.to_string());
            }
        }
    }
    plain.is_some()
}
