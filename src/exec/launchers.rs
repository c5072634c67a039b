//! What a build's launchers are given, and what is done with their journal afterwards.

use std::io::Write;

use anyhow::{Context, Result};

use super::{build::PackageBuild, diagnose::STEP_MARK, isolation::Isolation};
use crate::{
    launcher::{
        cache::{loose, store::EntryStore},
        facts::digests::DigestMemo,
        gate,
        journal::{Journal, JournalNotes},
        observer,
        settings::{FileOrigin, LauncherSettings, OBSERVER, SETTINGS},
    },
    model::Input,
    sys::sandbox::{self, Mount},
};

/// A second mount of CUDA, since the shim takes the place of nvcc in the first.
pub const REAL_CUDA: &str = "real-cuda";

/// `grants` is the grant server's socket.
pub fn prepare(build: &PackageBuild<'_>, grants: Option<&str>) -> Result<()> {
    let settings = LauncherSettings {
        dir: build.layout.support.clone().into(),
        tmp: build.tmp().into(),
        grants: grants.map(Into::into),
        cache_size: build.task.compile_cache.as_ref().map(|cache| cache.max_size),
        areas: areas(build)?,
        reads_dir: None,
    };
    fs_err::write(build.layout.dir.join(OBSERVER), observer::LIBRARY)?;
    fs_err::write(build.layout.dir.join(gate::FILE), gate::LIBRARY)?;
    Ok(fs_err::write(build.layout.dir.join(SETTINGS), serde_json::to_vec(&settings)?)?)
}

fn areas(build: &PackageBuild<'_>) -> Result<Vec<(String, FileOrigin)>> {
    let layout = &build.layout;
    if layout.isolation == Isolation::None {
        // The inputs are copies here, which a build could change.
        let root = build.shared.writer.root().dir().to_string_lossy();
        let own = ["/tmp", "/var/tmp", "/dev", &root].map(|dir| (dir.into(), FileOrigin::Build));
        return Ok(own.into_iter().chain([("/".into(), FileOrigin::Host)]).collect());
    }
    let tools = build.tools.mounts.iter().filter_map(|mount| match mount {
        Mount::ReadOnly { at, .. } => at.to_str(),
        _ => None,
    });
    let mut areas = Vec::new();
    if build.base_dir()?.is_none() {
        areas.extend(
            sandbox::HOST_DIRS.into_iter().chain(tools).map(|dir| (dir.into(), FileOrigin::Host)),
        );
    } else if let Some(base) = build.task.action.base.filter(|_| layout.sites.is_empty()) {
        // A site package may be mounted inside it, which the tree's digest does not tell.
        areas.push(("/usr".into(), FileOrigin::Tree(base)));
    }
    let origin = |input: &Input| match input.site {
        Some(_) => FileOrigin::Build,
        None => FileOrigin::Tree(input.tree),
    };
    let inputs = build.task.action.inputs.iter();
    areas.extend(inputs.map(|input| (layout.prefix(input.name.as_str()), origin(input))));
    areas.extend(build.cuda().map(|cuda| (layout.inside(REAL_CUDA), origin(cuda))));
    Ok(areas)
}

/// Empties the journal of a kept `dev` directory, but for the host's files that its objects were made
/// from. False if one of those has changed, which a build tool may not see: packages install old mtimes.
pub fn resume(build: &PackageBuild<'_>) -> Result<bool> {
    let dir = &build.layout.dir;
    let host_files = Journal::read(dir)?.host_files;
    if host_files.first_change(&DigestMemo::open(&build.shared.digest_memo()?)).is_some() {
        return Ok(false);
    }
    let mut notes = JournalNotes::default();
    notes.host_files([&host_files]);
    notes.replace(dir).map(|()| true)
}

/// Once the steps have ended: says in the log what was not cached, and keeps the cache to its size.
pub fn conclude(
    build: &PackageBuild<'_>,
    succeeded: bool,
    log: &mut impl Write,
) -> Result<Journal> {
    let journal = Journal::read(&build.layout.dir)?;
    if !journal.not_cached.is_empty() {
        let reasons = build.shorten_paths(journal.not_cached.join("\n").as_bytes());
        writeln!(log, "{STEP_MARK}not cached\n{reasons}")?;
    }
    if succeeded && let Err(error) = keep_compiled(build, &journal) {
        build.shared.events.warn(&error);
    }
    if let Some(cache) = build.task.compile_cache.as_ref().filter(|_| !journal.entries.is_empty()) {
        EntryStore::new(cache.dir.clone()).trim(cache.max_size);
    }
    Ok(journal)
}

/// Gives the root its own hold on the build's results, since the cache may lose them before a release.
fn keep_compiled(build: &PackageBuild<'_>, journal: &Journal) -> Result<()> {
    let (task, writer) = (build.task, build.shared.writer);
    let Some(cache) = task.compile_cache.as_ref().filter(|_| task.keep_compiled) else {
        return Ok(());
    };
    let keep = || {
        let (store, dir) = (EntryStore::new(cache.dir.clone()), writer.staging()?);
        loose::take_from(&store, journal.entries.iter().copied(), dir.path())?;
        writer.keep_compiled(task.action.key(), dir.path())
    };
    keep().with_context(|| format!("{} will have no pack", build.recipe.name))
}
