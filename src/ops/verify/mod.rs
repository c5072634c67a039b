//! `verify`: are the installed files what was built, and would a new build give the same?

mod cause;

use anyhow::{Result, bail};
use serde::Serialize;

use crate::{
    build,
    build::BuildOptions,
    exec::{Isolation, Task},
    model::{Diagnostic, Mark, Name, TreeDigest},
    plan::Planned,
    store::{
        Installed,
        tree::TreeListing,
        verify::{Difference, compare},
    },
    workspace::{Context, Selection},
};

#[derive(Debug, Serialize)]
pub struct PackageVerification {
    pub name: Name,
    pub result: VerifyStatus,
    pub files: Vec<DifferingFile>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum VerifyStatus {
    /// The installed files are the ones that were built.
    Intact,
    /// And a new build gave the same bytes.
    Reproduced,
    Damaged,
    /// A new build gave other bytes.
    Differs,
    NotInstalled,
    /// It could not be read, or built again.
    Failed,
}

#[derive(Debug, Serialize)]
pub struct DifferingFile {
    pub path: String,
    pub difference: Difference,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

impl DifferingFile {
    pub fn is_bytecode(&self) -> bool {
        self.difference == Difference::Bytecode
    }
}

impl PackageVerification {
    pub fn passed(&self) -> bool {
        matches!(self.result, VerifyStatus::Intact | VerifyStatus::Reproduced)
    }
}

/// Checks what the targets need to run, and whatever else of the plan is installed.
pub fn verify(context: &Context, selection: &Selection) -> Vec<PackageVerification> {
    let plan = &selection.plan;
    let needed: std::collections::BTreeSet<_> =
        plan.run_closure(&plan.targets).iter().map(|package| package.hash).collect();
    let check = |package: &Planned| {
        let name = package.recipe.name.clone();
        let check_prefix = |installed: &Installed| match selection.signed.get(&name) {
            Some(&signed) if signed != installed.tree => bail!("its files are not the release's"),
            _ => selection.root.check_prefix(installed),
        };
        let (result, files) = match selection.installed(name.as_str()).map(check_prefix) {
            None if let Some(lost) = selection.lost_prefix(&name) => {
                (VerifyStatus::Damaged, vec![(lost.display().to_string(), Difference::Missing)])
            }
            None if needed.contains(&package.hash) => (VerifyStatus::NotInstalled, Vec::new()),
            None => return None,
            Some(Ok(found)) if found.iter().all(|(_, it)| *it == Difference::Bytecode) => {
                (VerifyStatus::Intact, found)
            }
            Some(Ok(found)) => (VerifyStatus::Damaged, found),
            Some(Err(error)) => {
                context.events.report(Diagnostic::of_package(&name, &error));
                (VerifyStatus::Failed, Vec::new())
            }
        };
        let files = files.into_iter().map(|(path, difference)| DifferingFile {
            path,
            difference,
            cause: None,
        });
        Some(PackageVerification { name, result, files: files.collect() })
    };
    plan.packages().iter().filter_map(check).collect()
}

/// Removes what is damaged, and builds it again. Returns the verdicts after that.
pub fn repair(context: &Context, selection: &mut Selection) -> Result<Vec<PackageVerification>> {
    let writer = selection.root.lock(&context.events)?;
    selection.refresh()?;
    let root = writer.root();
    for verdict in verify(context, selection).iter().filter(|verdict| !verdict.passed()) {
        let Some(installed) = selection.installed(verdict.name.as_str()) else { continue };
        let tree = root.own_tree(installed.tree);
        let is_intact = || TreeListing::scan(&tree).is_ok_and(|it| it.digest() == installed.tree);
        if tree.exists() && !is_intact() {
            writer.remove_tree(installed.tree)?;
        }
        if root.owns(installed) {
            writer.discard(&installed.dir)?;
        }
    }
    drop(writer);
    selection.refresh()?;
    if let Some(release) = &context.options.release {
        let verdicts = verify(context, selection);
        if !verdicts.iter().all(PackageVerification::passed) {
            context.events.note(format!("install {release} again, to download what was removed"));
        }
        return Ok(verdicts);
    }
    build::build_selection(context, selection, BuildOptions::default())?;
    Ok(verify(context, selection))
}

/// Builds the intact packages among `verdicts` again, with no cache: the targets alone, or `all`.
pub fn rebuild(
    context: &Context,
    selection: &Selection,
    all: bool,
    verdicts: &mut [PackageVerification],
) -> Result<()> {
    let (root, events) = (&selection.root, &context.events);
    let writer = root.lock(events)?;
    let isolation = Isolation::detect(context.site.sandbox, events)?;
    let builder = build::package_builder(context, &writer, isolation)?;
    let scheduler = builder.start_grants(&root.state_dir(), events.clone())?;
    let is_wanted = |verdict: &&mut PackageVerification| {
        verdict.passed() && (all || selection.plan.targets.contains(&verdict.name))
    };
    for verdict in verdicts.iter_mut().filter(is_wanted) {
        let Some(package) = selection.plan.get(verdict.name.as_str()) else { continue };
        let installed = selection.require(&verdict.name)?;
        let build = || {
            if installed.marks.contains(&Mark::Dev) {
                let problem =
                    Diagnostic::error("it is built on a `dev` work tree, which no spec describes");
                return Err(problem.help("run `gpudist dev stop` first").into());
            }
            let log = root.log(&verdict.name, package.hash).with_extension("rebuild.log");
            scheduler.expect(std::slice::from_ref(&package.recipe));
            let again =
                builder.make(&Task::new(selection.action(package)?, log), Some(&scheduler)).tree?;
            differing_files(selection, installed.tree, again)
        };
        match build() {
            Ok(files) if files.is_empty() => verdict.result = VerifyStatus::Reproduced,
            Ok(files) => (verdict.result, verdict.files) = (VerifyStatus::Differs, files),
            Err(error) => {
                events.report(Diagnostic::of_package(&verdict.name, &error));
                verdict.result = VerifyStatus::Failed;
            }
        }
    }
    scheduler.finish()
}

fn differing_files(
    selection: &Selection,
    first: TreeDigest,
    second: TreeDigest,
) -> Result<Vec<DifferingFile>> {
    let root = &selection.root;
    let dirs = (root.require_tree(first)?, root.require_tree(second)?);
    let explain = |(path, difference): (String, Difference)| {
        let cause = match difference {
            Difference::Changed => cause::likely([&dirs.0, &dirs.1], path.as_ref()),
            Difference::Mode => "its executable bit varies".into(),
            _ => "its name or its presence varies".into(),
        };
        DifferingFile { path, difference, cause: Some(cause) }
    };
    Ok(compare(&root.manifest(first)?, &root.manifest(second)?).into_iter().map(explain).collect())
}
