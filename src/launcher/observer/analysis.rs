//! From the log of a command that has ended to its facts and its outputs.
//!
//! The files are examined only now, so each is held against what the command found at the time.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    log::{self, AccessKind, LogRecord, ObserverLog, PathAccess},
    lookups::{Lookups, PathEnd, PathRole},
    programs,
};
use crate::launcher::{
    compiler_call::CompilerCall,
    facts::{Facts, Surroundings, state::FileState, variables::VariableUse},
    settings::FileOrigin,
    wire,
};

const DEVICES: [&[u8]; 5] = [b"null", b"zero", b"random", b"urandom", b"tty"];
/// The loader looks in these before each directory that it searches.
const PROCESSOR_DIRS: [&str; 5] =
    ["glibc-hwcaps", "tls", "haswell", "avx512_1", std::env::consts::ARCH];
/// What programs read to size their memory and their threads.
const RESOURCE_FILES: [&str; 8] = [
    "/proc/meminfo",
    "/proc/self/cgroup",
    "/proc/self/maps",
    "/proc/self/stat",
    "/proc/sys/vm/",
    "/sys/devices/system/cpu/",
    "/sys/fs/cgroup/",
    "/sys/kernel/mm/",
];

pub struct Observation {
    pub facts: Facts,
    /// The files that the command left, by paths with no link in them.
    pub outputs: Vec<PathBuf>,
    /// Why the facts and outputs are not the whole of it, so that the result must not be cached.
    pub obstacle: Option<String>,
}

pub fn analyze(log: &ObserverLog, call: &CompilerCall, now: &Surroundings) -> Result<Observation> {
    let bytes = log.read().context("it did more than the observer's log holds")?;
    let records = log::records(&bytes).context("one of its processes did not finish")?;
    let summary = programs::summarize(&records, call.program.as_bytes());
    let mut analysis = PathAnalysis {
        lookups: Lookups::new()?,
        now,
        has_only_compilers: summary.variables != VariableUse::All,
        replaced: Vec::new(),
        obstacle: summary.obstacle,
    };

    let by_launcher = [
        call.private_tmp.as_deref().map(|dir| access_to(dir, AccessKind::Create)),
        Some(access_to(call.program.as_ref(), AccessKind::Run)),
    ];
    let logged = records.iter().filter_map(|record| match record {
        LogRecord::Path(access) => Some(access),
        _ => None,
    });
    let accesses = by_launcher.iter().flatten().chain(logged);
    let libraries = records.iter().filter_map(|record| match record {
        LogRecord::Library(name) => Some(*name),
        _ => None,
    });
    let libraries: BTreeSet<_> = libraries.collect();

    use AccessKind::*;
    let of_kinds = |kinds: &'static [AccessKind]| {
        accesses.clone().enumerate().filter(move |(_, access)| kinds.contains(&access.kind))
    };
    for (index, access) in of_kinds(&[Create, Modify, Remove]) {
        let noted = analysis.note_write(index, access);
        analysis.judge(access, noted);
    }
    for (index, access) in of_kinds(&[Look, LookAtLink, Read, List]) {
        let noted = analysis.note_look(index, access);
        analysis.judge(access, noted);
    }
    analysis.lookups.is_for_programs = true;
    for (index, access) in of_kinds(&[Run]) {
        let noted = analysis.note_look(index, access);
        analysis.judge(access, noted);
    }
    let searched = of_kinds(&[LibraryDirectory]).map(|(_, access)| (access.dir, access.name));
    for (dir, name) in searched.collect::<BTreeSet<_>>() {
        for library in libraries.iter().copied().chain(PROCESSOR_DIRS.map(str::as_bytes)) {
            analysis.lookups.find(dir, &[name, b"/", library].concat(), true)?;
        }
    }

    let outputs = analysis.outputs();
    let groups = analysis.lookups.facts(now).context("a file that it read cannot be read again")?;
    let facts = Facts::new(summary.variables, wire::join(libraries), groups, now);
    Ok(Observation { facts, outputs, obstacle: analysis.obstacle })
}

/// `path` is absolute.
fn access_to(path: &Path, kind: AccessKind) -> PathAccess<'_> {
    let bytes = path.as_os_str().as_bytes();
    let (dir, name) = bytes.split_at(memchr::memrchr(b'/', bytes).map_or(0, |at| at + 1));
    PathAccess { kind, dir, name, existed: None, stamp: None }
}

/// What is wrong with an access, as the words before its path.
type AccessProblem = Option<&'static str>;

struct PathAnalysis<'a> {
    lookups: Lookups<'a>,
    now: &'a Surroundings<'a>,
    /// A compiler writes the same output whether or not an older one is there.
    has_only_compilers: bool,
    /// The nodes that were there before, and that the command removed.
    replaced: Vec<usize>,
    obstacle: Option<String>,
}

impl<'a> PathAnalysis<'a> {
    fn judge(&mut self, access: &PathAccess, noted: io::Result<AccessProblem>) {
        if let Some(problem) = noted.unwrap_or(Some("it used the unreadable")) {
            self.object(problem, &[access.dir, access.name].concat());
        }
    }

    fn object(&mut self, problem: &str, path: &[u8]) {
        let path = OsStr::from_bytes(path).display();
        self.obstacle.get_or_insert_with(|| format!("{problem} {path}"));
    }

    fn note_write(&mut self, index: usize, access: &PathAccess<'a>) -> io::Result<AccessProblem> {
        if is_device(access) {
            return Ok(None);
        }
        let id = match self.lookups.find(access.dir, access.name, false)? {
            PathEnd::At(id) => id,
            PathEnd::InOwnDirectory => return Ok(None),
            PathEnd::Nowhere | PathEnd::InKernel => return Ok(Some("it wrote to")),
        };
        let node = &mut self.lookups.nodes[id];
        if !matches!(node.role, PathRole::Written { .. }) {
            node.role = PathRole::Written { first: index, had_to_be_absent: false };
            match access.kind {
                AccessKind::Modify => return Ok(Some("it changed")),
                AccessKind::Remove => self.replaced.push(id),
                _ => {}
            }
        }
        Ok(None)
    }

    fn note_look(&mut self, index: usize, access: &PathAccess<'a>) -> io::Result<AccessProblem> {
        const CHANGED: AccessProblem = Some("something else changed");
        if is_device(access) {
            return Ok(None);
        }
        let reads = !matches!(access.kind, AccessKind::Look | AccessKind::LookAtLink);
        let follows = access.kind != AccessKind::LookAtLink;
        if access.existed == Some(false) && self.lookups.note_absent_by_listing(access, self.now)? {
            return Ok(None);
        }
        let node = match self.lookups.find(access.dir, access.name, follows)? {
            PathEnd::At(id) => &mut self.lookups.nodes[id],
            PathEnd::Nowhere if access.existed == Some(true) => return Ok(CHANGED),
            PathEnd::InKernel if reads && !is_resource_file(access) => return Ok(Some("it read")),
            _ => return Ok(None),
        };
        if let PathRole::Written { first, had_to_be_absent } = &mut node.role {
            if index > *first || !reads && self.has_only_compilers {
                return Ok(None);
            }
            *had_to_be_absent = true;
            return Ok((access.existed != Some(false)).then_some("it read and then replaced"));
        }
        if access.existed.is_some_and(|existed| existed == (node.state == FileState::Absent)) {
            return Ok(CHANGED);
        }
        if !reads {
            return Ok(None);
        }
        if node.state == FileState::Special {
            return Ok(Some("it read"));
        }
        // Opening a directory is not listing it.
        if access.kind == AccessKind::List || matches!(node.state, FileState::File { .. }) {
            node.role = PathRole::Read;
        }
        Ok(match (access.kind, access.existed, access.stamp) {
            (AccessKind::Read, None, _) => Some("it could not read"),
            (_, _, Some(stamp))
                if node.role == PathRole::Read && node.state.stamp() != Some(stamp) =>
            {
                // Installing a tree elsewhere links to its files, which moves their ctimes.
                let (_, origin) = self.now.settings.area_of(&node.path);
                CHANGED.filter(|_| !matches!(origin, FileOrigin::Tree(_)))
            }
            _ => None,
        })
    }

    fn outputs(&mut self) -> Vec<PathBuf> {
        let (mut outputs, mut odd) = (Vec::new(), None);
        for (id, node) in self.lookups.nodes.iter().enumerate() {
            match (node.role, &node.state) {
                (PathRole::LookedAt | PathRole::Read, _) => {}
                (_, FileState::File { .. }) => outputs.push(OsStr::from_bytes(&node.path).into()),
                (_, FileState::Absent) if !self.replaced.contains(&id) => {}
                (_, FileState::Absent) => odd = Some(("it removed", node.path.clone())),
                _ => odd = Some(("it left no plain file at", node.path.clone())),
            }
        }
        odd.inspect(|(problem, path)| self.object(problem, path));
        outputs
    }
}

fn is_device(access: &PathAccess) -> bool {
    access.dir == b"/dev/" && DEVICES.contains(&access.name)
}

fn is_resource_file(access: &PathAccess) -> bool {
    let path = [access.dir, access.name].concat();
    RESOURCE_FILES.iter().any(|start| path.starts_with(start.as_bytes()))
}
