//! One command from the shim to its end: from the cache if it can be, and else under a grant.
//!
//! So a hit waits for nothing.

use std::process::ExitCode;

use anyhow::{Context, Result};

use super::{
    cache::{CommandCache, probe_names::ProbeNames},
    compiler_call::CompilerCall,
    facts::{Surroundings, digests::DigestMemo, variables::Variables},
    granted,
    invocation::InvocationKind,
    journal::JournalNotes,
    observer::analysis,
    reads,
    settings::DIGESTS,
};
use crate::sys::sandbox::exit_code;

pub fn run(call: &CompilerCall) -> Result<ExitCode> {
    let CompilerCall { settings, invocation, dir, .. } = call;
    let is_probe = invocation.is_probe(dir);
    let words = call.command.iter().map(|word| word.as_os_str()).chain([dir.as_os_str()]);
    let names = if is_probe { ProbeNames::find_in(words) } else { ProbeNames::default() };
    let now = Surroundings {
        settings,
        variables: Variables::of_process(|value| names.to_fixed(value)),
        digests: DigestMemo::open(&settings.dir.join(DIGESTS)),
    };
    let cache = CommandCache::of(call, &names, &now);
    let mut notes = JournalNotes::default();

    if let Some((id, entry)) = cache.as_ref().and_then(CommandCache::restore) {
        notes.entry(id);
        notes.host_files(entry.facts.of_host());
        reads::note_compile(call, &entry.facts)?;
        if !is_probe && invocation.kind != InvocationKind::Other {
            notes.cached_sources(invocation.sources.len());
        }
        notes.append(&settings.dir)?;
        entry.messages.show()?;
        return Ok(ExitCode::SUCCESS);
    }

    let Some(run) = granted::run(call)? else { return Ok(ExitCode::FAILURE) };
    run.messages.show()?;
    if settings.observes() {
        let log = run.log.context("the observer has no descriptor or memory for its log");
        let observed = log.and_then(|log| analysis::analyze(&log, call, &now));
        // A probe that failed for want of a header counts too.
        observed.iter().for_each(|observation| notes.host_files(observation.facts.of_host()));
        observed
            .iter()
            .try_for_each(|observation| reads::note_compile(call, &observation.facts))?;
        // A failure may be the machine's, as with a full disk, so it is never kept.
        if let Some(cache) = cache.filter(|_| run.status.success()) {
            match observed.and_then(|observation| cache.keep(observation, run.messages)) {
                Ok(id) => notes.entry(id),
                Err(why) => notes.not_cached(&format!("{}: {why}", call.file().display())),
            }
        }
        notes.append(&settings.dir)?;
    }
    Ok(exit_code(run.status).into())
}
