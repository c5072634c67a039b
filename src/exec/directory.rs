//! A package's build directory: unpacked anew, or kept from an earlier build.

use anyhow::Result;

use super::{
    build::{BASE_DIR, PackageBuild},
    conda_prefix,
    dev_readers::ReaderIndex,
    dev_sources::Reusable,
    isolation::Isolation,
};
use crate::{
    launcher::reads, model::BuildStepKind, source, store::build_dir::UNPACKED, sys::files, systems,
};

/// A `dev` build directory that has this file is not configured again.
const CONFIGURED: &str = "configured";

fn stamp(build: &PackageBuild<'_>) -> String {
    format!("{} {} {:?}", build.task.action.key(), build.layout.support, build.task.work_tree)
}

/// Whether the directory is left from a build of this very action.
pub fn is_kept(build: &PackageBuild<'_>) -> bool {
    let found = std::fs::read_to_string(build.layout.dir.join(UNPACKED));
    found.is_ok_and(|found| found == stamp(build))
}

/// Whether a later build may go on in this one's directory. Only a build tool expects to find what
/// it left: a script might append to it.
pub fn is_resumable(build: &PackageBuild<'_>) -> bool {
    build.task.work_tree.is_some()
        && systems::of_recipe(build.recipe).build_tool() != systems::StepTool::Other
}

/// The directory as the build's programs find it, with no link in its path.
pub fn real_path(build: &PackageBuild<'_>) -> Result<String> {
    Ok(match build.layout.isolation {
        Isolation::Namespaces => build.layout.support.clone(),
        Isolation::None => fs_err::canonicalize(&build.layout.dir)?.to_string_lossy().into(),
    })
}

/// What the commands of a resumable build have read so far.
pub fn readers(build: &PackageBuild<'_>) -> Result<Option<ReaderIndex>> {
    ReaderIndex::update(&build.layout.dir, &real_path(build)?)
}

/// Prepares the directory of an earlier `dev` build for the next. False if that must start afresh.
pub fn resume(build: &PackageBuild<'_>) -> Result<bool> {
    let sources = build.dev_sources().filter(|_| is_resumable(build) && is_kept(build));
    let Some(sources) = sources else { return Ok(false) };
    let Some(readers) = readers(build)? else { return Ok(false) };
    // It stays away until the copy is up to date, so that a kill leads to configuring again.
    let was_configured = is_configured(build);
    forget_configured(build)?;
    let reusable = sources.update(&|path| readers.is_included(path))?;
    if was_configured && reusable == Reusable::All {
        fs_err::write(build.layout.dir.join(CONFIGURED), "")?;
    } else if build.recipe.steps.iter().any(|step| step.kind == BuildStepKind::PreConfigure) {
        // Such a script expects the sources as they unpack.
        return Ok(false);
    } else if let Some(cache) = systems::of_recipe(build.recipe).configuration_cache() {
        files::remove(&build.layout.dir.join("build").join(cache))?;
    }
    Ok(reusable != Reusable::Nothing)
}

/// Makes the next build start afresh.
pub fn discard(build: &PackageBuild<'_>) -> Result<()> {
    files::remove(&build.layout.dir.join(UNPACKED))
}

pub fn forget_configured(build: &PackageBuild<'_>) -> Result<()> {
    files::remove(&build.layout.dir.join(CONFIGURED))
}

pub fn is_configured(build: &PackageBuild<'_>) -> bool {
    build.layout.dir.join(CONFIGURED).exists()
}

pub fn note_configured(build: &PackageBuild<'_>) -> Result<()> {
    build.dev_sources().map_or(Ok(()), |sources| sources.note_configured())?;
    Ok(fs_err::write(build.layout.dir.join(CONFIGURED), "")?)
}

/// Fills a new directory. A kept one would miss changes, since all mtimes are the same.
pub fn unpack(build: &PackageBuild<'_>) -> Result<()> {
    let PackageBuild { recipe, layout, .. } = build;
    for dir in ["src", "build", "tmp", "bin"] {
        fs_err::create_dir_all(layout.dir.join(dir))?;
    }
    empty_output(build)?;
    if let Some(sources) = build.dev_sources() {
        sources.copy()?;
        ReaderIndex::create(&layout.dir)?;
        fs_err::write(layout.dir.join(reads::FILE), reads::LIBRARY)?;
    } else if !recipe.sources.is_empty() {
        let prefix = layout.prefix(recipe.name.as_str());
        let (dir, prefix) = match recipe.system {
            _ if recipe.as_base.is_some() => (build.output().join(BASE_DIR), "/usr".into()),
            Some(system) if system.is_prebuilt() => (build.output(), prefix),
            _ => (build.source_dir(), prefix),
        };
        fs_err::create_dir_all(&dir)?;
        build.shared.fetcher.stage(recipe, &dir, &prefix)?;
        source::apply_patches(&recipe.patches, &dir)?;
        conda_prefix::prepare(build)?;
    }
    if let Some(site) = &recipe.site {
        // The tree changes with the directory, so the keys of its dependents do.
        fs_err::write(build.output().join("site"), format!("{site}\n"))?;
    }
    Ok(fs_err::write(layout.dir.join(UNPACKED), stamp(build))?)
}

pub fn empty_output(build: &PackageBuild<'_>) -> Result<()> {
    build.shared.displace(&build.recipe.name);
    files::remove(&build.output())?;
    Ok(fs_err::create_dir_all(build.output())?)
}
