//! Stacks in git revisions, read without a checkout.
//!
//! A revision answers for the same absolute paths as the work tree. What lies outside the
//! repository, or in a submodule, is read from the disk.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap, HashSet},
    ffi::{OsStr, OsString},
    io,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result};

use super::files::{self, DiskFiles};
use crate::{
    model::{Diagnostic, Refused, path::normalize},
    spec::{self, FileKind, STACK_FILE, Stack, StackFiles},
    sys::git::{Git, Objects},
};

const MAX_LINKS: usize = 40;
const MAX_CACHED_TREES: usize = 256;

/// The repository that holds a stack. Use it on the thread that opens it.
pub struct StackRepository {
    /// Runs at the top of the work tree.
    pub git: Git,
    /// Absolute, and free of links.
    pub stack_dir: PathBuf,
    objects: RefCell<Objects>,
    trees: RefCell<HashMap<String, Rc<GitTree>>>,
    blobs: RefCell<HashMap<String, Rc<[u8]>>>,
}

type GitTree = BTreeMap<OsString, GitEntry>;

#[derive(Clone)]
struct GitEntry {
    mode: u32,
    id: String,
}

const DIRECTORY: u32 = 0o040000;
const PROGRAM: u32 = 0o100755;
const LINK: u32 = 0o120000;
const SUBMODULE: u32 = 0o160000;

impl StackRepository {
    pub fn open(stack_dir: &Path) -> Result<Self> {
        Git::require()?;
        let outside = |cause: String| {
            Diagnostic::error(format!("{} is not in a git repository", stack_dir.display()))
                .note("cause", cause)
                .help("revisions come from git: run `git init`, and commit the stack")
                .refuse()
        };
        let stack_dir = stack_dir.canonicalize().map_err(|error| outside(error.to_string()))?;
        let top = Git::at(&stack_dir).bytes(["rev-parse", "--show-toplevel"]);
        let mut top = top.map_err(|error| outside(format!("{error:#}")))?;
        top.pop();
        let git = Git::at(OsString::from_vec(top));
        let objects = RefCell::new(git.objects()?);
        Ok(Self { git, stack_dir, objects, trees: RefCell::default(), blobs: RefCell::default() })
    }

    /// The revision that the user calls `name`.
    pub fn revision(&self, name: &str) -> Result<Revision<'_>> {
        let commit = format!("{name}^{{commit}}");
        match self.git.text(["rev-parse", "--verify", "--quiet", "--end-of-options", &commit]) {
            Ok(commit) if !commit.starts_with('^') => {
                Ok(Revision { name: name.into(), ..self.at(&commit) })
            }
            _ => Err(self.unknown_revision(name).refuse().into()),
        }
    }

    /// The revision with this full id.
    pub fn at(&self, commit: &str) -> Revision<'_> {
        Revision {
            repository: self,
            name: commit.chars().take(10).collect(),
            commit: commit.into(),
        }
    }

    fn unknown_revision(&self, name: &str) -> Diagnostic {
        let known =
            self.git.text(["for-each-ref", "--format=%(refname:short)"]).unwrap_or_default();
        let error = Diagnostic::error(format!("git knows no revision `{name}`"));
        if let Some((old, new)) = name.split_once("..") {
            return error.help(format!(
                "give two revisions, not a range: {old} {}",
                new.trim_start_matches('.')
            ));
        }
        match known
            .lines()
            .find(|known| known.strip_suffix(name).is_some_and(|rest| rest.ends_with('/')))
        {
            Some(remote) => error.help(format!("did you mean `{remote}`?")),
            None => error.suggest(
                name,
                known.lines(),
                "name a branch, tag or commit; `git fetch` brings new ones",
            ),
        }
    }

    /// `path` from the top of the work tree.
    pub fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(self.git.dir()).unwrap_or(path)
    }

    /// Reads many blobs in few round trips, for [`Self::blob`] to find.
    pub fn prefetch<'a>(&self, ids: impl Iterator<Item = &'a str>) -> io::Result<()> {
        let mut blobs = self.blobs.borrow_mut();
        let ids: Vec<_> = ids.filter(|id| !blobs.contains_key(*id)).collect();
        let read = self.objects.borrow_mut().read_all(&ids).map_err(io::Error::other)?;
        blobs.extend(
            ids.into_iter().zip(read).filter_map(|(id, bytes)| Some((id.into(), bytes?.into()))),
        );
        Ok(())
    }

    pub fn blob(&self, id: &str) -> io::Result<Rc<[u8]>> {
        let known = self.blobs.borrow().get(id).cloned();
        known.map_or_else(|| self.object(id).map(Rc::from), Ok)
    }

    fn object(&self, name: &str) -> io::Result<Vec<u8>> {
        let read = self.objects.borrow_mut().read(name).map_err(io::Error::other)?;
        read.ok_or_else(|| io::Error::other(format!("git lacks the object {name}")))
    }

    /// `id` is that of a tree, or of a commit.
    fn tree(&self, id: &str) -> io::Result<Rc<GitTree>> {
        if let Some(tree) = self.trees.borrow().get(id) {
            return Ok(tree.clone());
        }
        let parsed = parse_tree(&self.object(&format!("{id}^{{tree}}"))?, id.len() / 2);
        let tree =
            Rc::new(parsed.ok_or_else(|| io::Error::other(format!("git's tree {id} is damaged")))?);
        let mut trees = self.trees.borrow_mut();
        if trees.len() == MAX_CACHED_TREES {
            trees.clear();
        }
        trees.insert(id.into(), tree.clone());
        Ok(tree)
    }
}

/// Each entry is `MODE NAME\0ID`, with the mode in octal and the id in bytes.
fn parse_tree(mut bytes: &[u8], id_len: usize) -> Option<GitTree> {
    let mut entries = Vec::new();
    while !bytes.is_empty() {
        let (head, rest) = bytes.split_at(memchr::memchr(0, bytes)?);
        let (mode, name) = head.split_at(memchr::memchr(b' ', head)?);
        let mode = u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok()?;
        let (id, rest) = rest[1..].split_at_checked(id_len)?;
        entries
            .push((OsStr::from_bytes(&name[1..]).into(), GitEntry { mode, id: hex::encode(id) }));
        bytes = rest;
    }
    Some(entries.into_iter().collect())
}

pub struct Revision<'a> {
    repository: &'a StackRepository,
    /// As the user gave it.
    pub name: String,
    /// The full id.
    pub commit: String,
}

enum GitLookup {
    InGit(GitEntry),
    OnDisk(PathBuf),
}

impl Revision<'_> {
    /// The stack as it was then. `None` if there was none.
    pub fn stack(&self) -> Result<Option<Stack>, Refused> {
        self.stack_dir().map(|dir| spec::load(self, &dir)).transpose()
    }

    pub fn no_stack(&self) -> Diagnostic {
        Diagnostic::error(format!("{} does not have this stack", self.name))
            .help("name a revision that has its stack.toml, at the same path")
    }

    /// Git's id of the file or directory at `path`, if git holds one there.
    pub fn object_id(&self, path: &Path) -> Option<String> {
        match self.find(path, true).ok()? {
            GitLookup::InGit(entry) => Some(entry.id),
            GitLookup::OnDisk(_) => None,
        }
    }

    pub fn has_stack_in_place(&self) -> bool {
        self.kind(&self.repository.stack_dir.join(STACK_FILE), true).is_ok()
    }

    /// Where the stack is now, or else where the one stack that has since gone was.
    pub fn stack_dir(&self) -> Option<PathBuf> {
        let StackRepository { git, stack_dir, .. } = self.repository;
        if self.has_stack_in_place() {
            return Some(stack_dir.clone());
        }
        let paths =
            git.list(&self.commit).ok()?.into_iter().map(|entry| git.dir().join(entry.path));
        let mut gone = paths.filter(|path| path.ends_with(STACK_FILE) && !path.exists());
        gone.next().filter(|_| gone.next().is_none())?.parent().map(Path::to_path_buf)
    }

    /// The stack, written out under `into`, so that its patches and local sources can be built.
    pub fn extract(&self, into: &Path) -> Result<Stack> {
        let none = || {
            let message = format!("{} has no stack", self.name);
            Diagnostic::error(message).help("name a revision that has a stack.toml").refuse()
        };
        let stack = self.stack()?.ok_or_else(none)?;
        let mirrored = |path: &Path| into.join(path.strip_prefix("/").unwrap_or(path));
        let sources = stack.specs.values().flat_map(|spec| spec.local_sources.iter().flatten());
        let in_directories: HashSet<_> = sources
            .filter(|source| source.is_directory)
            .flat_map(|source| source.paths())
            .collect();
        for path in stack.files() {
            // Only a link inside a local source stays a link.
            let content = self.content(&path, !in_directories.contains(&path))?;
            let content = content.with_context(|| format!("{} is gone", self.show(&path)))?;
            files::write(&mirrored(&path), &content).with_context(|| self.show(&path))?;
        }
        Ok(spec::load(&DiskFiles, &mirrored(stack.dir()))?)
    }

    fn find(&self, path: &Path, follow_last_link: bool) -> io::Result<GitLookup> {
        let top = self.repository.git.dir();
        let mut path = path.to_path_buf();
        'restart: for _ in 0..MAX_LINKS {
            let Ok(relative) = path.strip_prefix(top) else { return Ok(GitLookup::OnDisk(path)) };
            let mut entry = GitEntry { mode: DIRECTORY, id: self.commit.clone() };
            let mut parts = relative.iter();
            while let Some(part) = parts.next() {
                if entry.mode != DIRECTORY {
                    return Err(io::ErrorKind::NotADirectory.into());
                }
                entry = self
                    .repository
                    .tree(&entry.id)?
                    .get(part)
                    .ok_or(io::ErrorKind::NotFound)?
                    .clone();
                let rest = parts.as_path();
                if entry.mode == SUBMODULE {
                    return Ok(GitLookup::OnDisk(path));
                }
                if entry.mode == LINK && (follow_last_link || !rest.as_os_str().is_empty()) {
                    let dir = path.ancestors().nth(rest.iter().count() + 1).unwrap_or(top);
                    let target = self.repository.blob(&entry.id)?;
                    path = normalize(&dir.join(OsStr::from_bytes(&target)).join(rest));
                    continue 'restart;
                }
            }
            return Ok(GitLookup::InGit(entry));
        }
        Err(io::Error::other("its links go round in a circle"))
    }
}

impl StackFiles for Revision<'_> {
    fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        match self.find(path, true)? {
            GitLookup::OnDisk(path) => DiskFiles.read(&path, limit),
            GitLookup::InGit(entry) if entry.mode == DIRECTORY => {
                Err(io::ErrorKind::IsADirectory.into())
            }
            GitLookup::InGit(entry) => {
                let bytes = self.repository.blob(&entry.id)?;
                Ok(bytes[..limit.min(bytes.len() as u64) as usize].into())
            }
        }
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        match self.find(dir, true)? {
            GitLookup::OnDisk(dir) => DiskFiles.list(&dir),
            GitLookup::InGit(entry) if entry.mode != DIRECTORY => {
                Err(io::ErrorKind::NotADirectory.into())
            }
            GitLookup::InGit(entry) => {
                let tree = self.repository.tree(&entry.id)?;
                let specs = tree.iter().filter(|(name, _)| name.as_bytes().ends_with(b".toml"));
                self.repository.prefetch(specs.map(|(_, entry)| entry.id.as_str()))?;
                Ok(tree.keys().cloned().collect())
            }
        }
    }

    fn kind(&self, path: &Path, follow_links: bool) -> io::Result<FileKind> {
        match self.find(path, follow_links)? {
            GitLookup::OnDisk(path) => DiskFiles.kind(&path, follow_links),
            GitLookup::InGit(GitEntry { mode: DIRECTORY, .. }) => Ok(FileKind::Directory),
            GitLookup::InGit(GitEntry { mode: LINK, id }) => Ok(FileKind::Link {
                target: String::from_utf8_lossy(&self.repository.blob(&id)?).into(),
            }),
            GitLookup::InGit(GitEntry { mode, .. }) => {
                Ok(FileKind::File { executable: mode == PROGRAM })
            }
        }
    }

    fn show(&self, path: &Path) -> String {
        format!("{}:{}", self.name, self.repository.relative(path).display())
    }
}
