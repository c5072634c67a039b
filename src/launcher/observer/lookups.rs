//! Follows paths one name at a time, as the kernel does, and keeps each name that it passes.
//!
//! So a link, or a directory that is absent, is one fact however many paths go through it.

use std::{collections::BTreeMap, ffi::OsStr, io, os::unix::ffi::OsStrExt};

use foldhash::{HashMap, HashSet};
use rustix::fs::CWD;

use super::log::PathAccess;
use crate::launcher::{
    facts::{
        FactGroup, Surroundings,
        files::{FileFacts, describe},
        state::FileState,
    },
    settings::FileOrigin,
    wire,
};

/// As in Linux.
const MAX_LINKS: u32 = 40;
const ROOT: usize = 0;
/// Past so many paths, as when a linker tries 1,000 libraries in 1,000 directories, no more absent
/// ones are kept where their directory's listing says as much.
const MANY_PATHS: usize = 30_000;

pub struct PathNode {
    parent: usize,
    pub path: Vec<u8>,
    pub state: FileState,
    children: HashMap<Vec<u8>, usize>,
    pub role: PathRole,
    /// Whether it was looked at only to start a program.
    is_for_programs: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PathRole {
    LookedAt,
    Read,
    /// The command wrote it, first in this record of the log.
    Written {
        first: usize,
        had_to_be_absent: bool,
    },
}

#[derive(Clone, Copy)]
pub enum PathEnd {
    /// The path names this node, which may be absent.
    At(usize),
    /// A directory on the way is absent.
    Nowhere,
    /// In a directory that the command made.
    InOwnDirectory,
    /// In /proc or /sys.
    InKernel,
}

pub struct Lookups<'a> {
    pub nodes: Vec<PathNode>,
    /// Whether the paths that follow are those of programs and their libraries.
    pub is_for_programs: bool,
    dirs: HashMap<&'a [u8], PathEnd>,
    /// The names in those directories, in lower case, as some file systems ignore case.
    listings: HashMap<usize, Option<HashSet<Vec<u8>>>>,
}

impl<'a> Lookups<'a> {
    pub fn new() -> io::Result<Self> {
        let mut lookups = Self {
            nodes: Vec::new(),
            is_for_programs: false,
            dirs: HashMap::default(),
            listings: HashMap::default(),
        };
        lookups.add(ROOT, b"/".into())?;
        Ok(lookups)
    }

    fn add(&mut self, parent: usize, path: Vec<u8>) -> io::Result<usize> {
        self.nodes.push(PathNode {
            parent,
            state: FileState::at(CWD, &path)?,
            path,
            children: HashMap::default(),
            role: PathRole::LookedAt,
            is_for_programs: self.is_for_programs,
        });
        Ok(self.nodes.len() - 1)
    }

    /// `dir` is absolute. `follows` says what is done with a link at the end.
    pub fn find(&mut self, dir: &'a [u8], name: &[u8], follows: bool) -> io::Result<PathEnd> {
        let start = match self.dirs.get(dir) {
            Some(known) => *known,
            None => {
                let end = self.walk(PathEnd::At(ROOT), dir, true, 0)?;
                *self.dirs.entry(dir).or_insert(end)
            }
        };
        self.walk(start, name, follows, 0)
    }

    /// Whether the listing of its directory now stands for the fact that a path is absent. Only a
    /// tree's can, since it does not change.
    pub fn note_absent_by_listing(
        &mut self,
        access: &PathAccess<'a>,
        now: &Surroundings,
    ) -> io::Result<bool> {
        if self.nodes.len() < MANY_PATHS || !access.name.is_ascii() {
            return Ok(false);
        }
        let PathEnd::At(dir) = self.find(access.dir, b"", true)? else { return Ok(false) };
        let node = &mut self.nodes[dir];
        let list = || {
            let FileOrigin::Tree(_) = now.settings.area_of(&node.path).1 else { return None };
            let entries = std::fs::read_dir(OsStr::from_bytes(&node.path)).ok()?;
            entries.map(|it| Some(it.ok()?.file_name().as_bytes().to_ascii_lowercase())).collect()
        };
        let names = self.listings.entry(dir).or_insert_with(list).as_ref();
        let is_absent =
            names.is_some_and(|names| !names.contains(&access.name.to_ascii_lowercase()));
        if is_absent && node.role == PathRole::LookedAt {
            node.role = PathRole::Read;
        }
        Ok(is_absent && node.role == PathRole::Read)
    }

    fn walk(
        &mut self,
        mut at: PathEnd,
        path: &[u8],
        follows: bool,
        links: u32,
    ) -> io::Result<PathEnd> {
        let mut names = path.split(|&byte| byte == b'/').peekable();
        while let (PathEnd::At(dir), Some(name)) = (at, names.next()) {
            let node = &self.nodes[dir];
            at = match name {
                _ if matches!(node.role, PathRole::Written { .. }) => PathEnd::InOwnDirectory,
                _ if !matches!(node.state, FileState::Directory(_)) => PathEnd::Nowhere,
                b"" | b"." => at,
                b".." => PathEnd::At(node.parent),
                b"proc" | b"sys" if dir == ROOT => PathEnd::InKernel,
                _ => self.enter(dir, name, follows || names.peek().is_some(), links)?,
            };
        }
        Ok(at)
    }

    fn enter(&mut self, dir: usize, name: &[u8], follows: bool, links: u32) -> io::Result<PathEnd> {
        let child = match self.nodes[dir].children.get(name) {
            Some(known) => *known,
            None => {
                let parent: &[u8] = if dir == ROOT { b"" } else { &self.nodes[dir].path };
                let child = self.add(dir, [parent, b"/", name].concat())?;
                *self.nodes[dir].children.entry(name.into()).or_insert(child)
            }
        };
        match &self.nodes[child].state {
            FileState::Link(_) if follows && links >= MAX_LINKS => {
                Err(rustix::io::Errno::LOOP.into())
            }
            FileState::Link(target) if follows => {
                let start = if target.starts_with(b"/") { ROOT } else { dir };
                self.walk(PathEnd::At(start), &target.clone(), true, links + 1)
            }
            _ => Ok(PathEnd::At(child)),
        }
    }

    /// The facts about all that was passed, with the build's own files first: they change most.
    pub fn facts(&self, now: &Surroundings) -> io::Result<Vec<FactGroup>> {
        let mut dirs: Vec<_> = self.nodes.iter().filter(|dir| !dir.children.is_empty()).collect();
        dirs.sort_by_key(|dir| &dir.path);
        let mut groups = BTreeMap::<_, FileFacts>::new();
        let mut described = Vec::new();
        for dir in dirs {
            let (top, origin) = now.settings.area_of(&dir.path);
            let mut children: Vec<_> = dir.children.iter().collect();
            children.sort_unstable();
            let mut facts = BTreeMap::<_, Vec<u8>>::new();
            for (name, node) in children.into_iter().map(|(name, &id)| (name, &self.nodes[id])) {
                let (state, content) = match node.role {
                    PathRole::LookedAt => (&node.state, None),
                    PathRole::Read => {
                        (&node.state, now.digests.digest(CWD, &node.path, &node.state)?)
                    }
                    PathRole::Written { had_to_be_absent: true, .. } => (&FileState::Absent, None),
                    PathRole::Written { .. } => continue,
                };
                described.clear();
                describe(state, content, &mut described);
                // A package is not made from the host's shell, or from the libraries that ran it.
                let is_only_run = origin == FileOrigin::Host && node.is_for_programs;
                let list =
                    facts.entry(if is_only_run { FileOrigin::Build } else { origin }).or_default();
                wire::put(list, name);
                wire::put(list, &described);
            }
            for (origin, list) in facts {
                groups.entry((origin, top)).or_default().add(&dir.path, &list);
            }
        }
        let group =
            |((origin, top), files): ((_, &str), _)| FactGroup { top: top.into(), origin, files };
        Ok(groups.into_iter().map(group).collect())
    }
}
