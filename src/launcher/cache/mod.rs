//! The compile cache.
//!
//! A command's key finds its earlier results, and one is used only if all of its facts still hold.

pub mod entry;
pub mod loose;
pub mod pack;
pub mod probe_names;
pub mod store;

use std::{
    fs::File,
    io::Read,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
};

use anyhow::{Result, ensure};
use rustix::fs::{CWD, Mode};

use self::{
    entry::{EntryHeader, EntryReader, OutputFile},
    probe_names::ProbeNames,
    store::{EntryId, EntryStore},
};
use super::{
    compiler_call::{CompilerCall, CompilerMessages},
    facts::{Surroundings, state::FileState},
    invocation::InvocationKind,
    observer::analysis::Observation,
    settings, stderr,
};
use crate::model::{ByteSize, ContentDigest, Encoder};

/// Variables that start like these are read by the loader, the C library or a shell, unobserved.
const ALWAYS_READ: &str = "LD_ GLIBC_ MALLOC_ LC_ LANG LOCPATH NLSPATH GCONV_PATH OUTPUT_CHARSET \
    TZ TMPDIR POSIXLY_CORRECT BASH SHELLOPTS IFS";

/// One command's place in the cache.
pub struct CommandCache<'a> {
    store: EntryStore,
    limit: ByteSize,
    key: ContentDigest,
    is_probe: bool,
    compiles_sources: bool,
    names: &'a ProbeNames,
    now: &'a Surroundings<'a>,
}

impl<'a> CommandCache<'a> {
    /// `None` with the cache off.
    pub fn of(call: &CompilerCall, names: &'a ProbeNames, now: &'a Surroundings) -> Option<Self> {
        let limit = now.settings.cache_size?;
        let store = EntryStore::new(now.settings.dir.join(settings::CACHE));
        let (key, invocation) = (key_of(call, names, now), &call.invocation);
        let is_probe = invocation.is_probe(&call.dir);
        let compiles =
            matches!(invocation.kind, InvocationKind::Compile | InvocationKind::CompileAndLink);
        let compiles_sources = compiles && !is_probe;
        Some(Self { store, limit, key, is_probe, compiles_sources, names, now })
    }

    /// Puts the outputs of an earlier run in place, if there is one that this would repeat.
    pub fn restore(&self) -> Option<(EntryId, EntryHeader)> {
        self.store.entries(self.key).into_iter().find_map(|id| {
            let file = File::open(self.store.path(id)).ok()?;
            let entry = EntryReader::new(&file, self.names).ok()?;
            let applies = entry.header.key == self.key
                && entry.header.facts.hold(self.now)
                && (!entry.header.lacks_warnings || !self.is_probe && stderr::is_only_shown());
            let header = applies.then(|| entry.restore().ok())??;
            EntryStore::mark_used(&file);
            self.identify_precompiled_headers(&header);
            Some((id, header))
        })
    }

    /// Keeps the result of a run that succeeded, or says why not.
    pub fn keep(&self, observation: Observation, messages: CompilerMessages) -> Result<EntryId> {
        let Observation { facts, outputs, obstacle } = observation;
        obstacle.map_or(Ok(()), |obstacle| Err(anyhow::Error::msg(obstacle)))?;
        ensure!(
            !outputs.iter().any(|path| starts_with(path, *b"CPCH")),
            "Clang's precompiled headers hold the times of their sources"
        );
        let outputs: Vec<_> = outputs.into_iter().map(OutputFile::at).collect::<Result<_, _>>()?;
        let size: u64 = outputs.iter().map(|output| output.size).sum();
        ensure!(size <= self.limit.0, "its result is larger than the cache");
        let id = EntryId {
            key: self.key,
            facts: ContentDigest::of(self.names.to_fixed(facts.encode())),
        };
        let header = EntryHeader {
            key: self.key,
            facts,
            messages,
            outputs,
            compiles_sources: self.compiles_sources,
            lacks_warnings: false,
        };
        self.identify_precompiled_headers(&header);
        let stored = self.store.add(id, |file| header.write(self.names, file));
        stored.map_err(|error| anyhow::anyhow!("the cache cannot be written: {}", error.kind()))?;
        Ok(id)
    }

    /// GCC writes other bytes into a `.gch` each time, and no pack holds one. So its users know it
    /// by the command and the facts that made it, and are found again after it is compiled anew.
    fn identify_precompiled_headers(&self, header: &EntryHeader) {
        let is_gch = |path: &Path| path.extension().is_some_and(|extension| extension == "gch");
        for OutputFile { path, .. } in &header.outputs {
            if path.ancestors().take(2).any(is_gch) && starts_with(path, *b"gpch") {
                let (path, mut identity) = (path.as_os_str().as_bytes(), Encoder::new("gch"));
                header.facts.feed(identity.add(header.key.0).add(path));
                self.now.digests.assign(path, identity.into());
            }
        }
    }
}

fn starts_with(path: &Path, expected: [u8; 4]) -> bool {
    let mut magic = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == expected
}

/// All that a command is given without looking for it.
fn key_of(call: &CompilerCall, names: &ProbeNames, now: &Surroundings) -> ContentDigest {
    let mut key = Encoder::under_scheme("compile");
    let umask = rustix::process::umask(Mode::empty());
    rustix::process::umask(umask);
    key.add(umask.bits().to_le_bytes()).add(call.command.len().to_le_bytes());
    for word in call.command.iter().chain([&call.program, &call.dir.clone().into()]) {
        key.add(names.to_fixed(word.clone().into_vec()));
    }
    key.add(call.input.as_deref().unwrap_or_default());
    let is_always_read =
        |name: &[u8]| ALWAYS_READ.split(' ').any(|start| name.starts_with(start.as_bytes()));
    now.variables.feed(&mut key, is_always_read);
    // The facts cover these too. Here they part the many commands that are spelled alike, such as
    // a configure script's.
    for path in call.invocation.sources.iter().chain(&call.invocation.objects) {
        let path = path.as_os_str().as_bytes();
        let state = FileState::at(CWD, path).ok().filter(|it| matches!(it, FileState::File { .. }));
        let digest = state.and_then(|state| now.digests.digest(CWD, path, &state).ok()?);
        key.add(digest.map_or([0; 32], |digest| digest.0));
    }
    key.into()
}
