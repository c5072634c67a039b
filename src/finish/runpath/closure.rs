//! Which libraries a finished tree can reach when it runs.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    rc::Rc,
};

use walkdir::WalkDir;

use super::elf::{DynamicSection, map_file};
use crate::model::{
    Action, Input, Name, Text, Toolchain, Variable,
    path::{escapes, is_in_python_site, normalize},
    placeholder,
};

/// Whether `path` is in a directory of link-time stand-ins for real libraries.
pub fn is_in_stubs(path: &Path) -> bool {
    !escapes(path) && normalize(path).iter().any(|part| part == "stubs")
}

/// The package whose placeholder starts `path`, and the rest of the path.
pub fn split_placeholder(path: &str) -> Option<(Name, &str)> {
    let found = placeholder::at_start(path.as_bytes())?;
    let rest = path[found.end()..].trim_start_matches('/');
    Some((found.name, rest))
}

/// A tree's links are in `.links/OWNER`: `to/NAME` leads to a dependency's prefix, and `lib` has
/// a link to each of many libraries. With the owner's name, trees can be merged.
pub const LINKS: &str = ".links";

/// The canonical path that `to/NAME/…` leads to.
fn behind_link(path: &Path) -> Option<String> {
    let mut parts = path.strip_prefix("to").ok()?.iter();
    let name = parts.next()?.to_str()?.parse().ok()?;
    Some(format!("{}/{}", placeholder::of(&name), parts.as_path().display()))
}

/// `text` as a build sees it.
pub fn canonical(text: &Text) -> String {
    text.fill(|variable| match variable {
        Variable::Prefix(name) => format!("{}{}", placeholder::parent(), placeholder::tail(name)),
        other => format!("{}/{other}", placeholder::BASE),
    })
}

pub struct LibraryClosure<'a> {
    pub tree: &'a Path,
    pub action: &'a Action,
    input_dir: &'a dyn Fn(&Name) -> PathBuf,
    inputs: OnceCell<HashMap<&'a Name, &'a Input>>,
    sites: OnceCell<Vec<(&'a Name, PathBuf)>>,
    site_library_dirs: OnceCell<Vec<String>>,
    /// The names in each directory, by its canonical path.
    listings: RefCell<HashMap<String, Rc<BTreeSet<String>>>>,
}

impl<'a> LibraryClosure<'a> {
    pub fn new(
        tree: &'a Path,
        action: &'a Action,
        input_dir: &'a dyn Fn(&Name) -> PathBuf,
    ) -> Self {
        Self {
            tree,
            action,
            input_dir,
            inputs: OnceCell::new(),
            sites: OnceCell::new(),
            site_library_dirs: OnceCell::new(),
            listings: RefCell::default(),
        }
    }

    fn input(&self, name: &Name) -> Option<&'a Input> {
        let index = || self.action.inputs.iter().map(|input| (&input.name, input)).collect();
        self.inputs.get_or_init(index).get(name).copied()
    }

    pub fn is_there_at_run_time(&self, name: &Name) -> bool {
        *name == self.action.recipe.name || self.input(name).is_some_and(|input| input.at_run_time)
    }

    /// Whether `file`, relative to the tree, is ever loaded or run. A sysroot and stubs only
    /// serve the linker, and a base runs only as a sandbox's /usr.
    pub fn runs(&self, file: &Path) -> bool {
        let toolchain = self.action.recipe.toolchain.as_ref();
        let sysroot = toolchain.and_then(|toolchain| toolchain.sysroot.as_ref());
        !sysroot.is_some_and(|sysroot| file.starts_with(sysroot))
            && !is_in_stubs(file)
            && self.action.recipe.as_base.is_none()
    }

    /// The canonical path of `relative` in the tree.
    pub fn own(&self, relative: &Path) -> String {
        let prefix = placeholder::of(&self.action.recipe.name);
        format!("{prefix}/{}", relative.display()).trim_end_matches('/').into()
    }

    /// Relative to the tree.
    pub fn links_dir(&self) -> PathBuf {
        Path::new(LINKS).join(self.action.recipe.name.as_str())
    }

    /// A run path entry of `file`, with `$ORIGIN` expanded.
    pub fn expand(&self, entry: &str, file: &Path) -> String {
        match entry.strip_prefix("$ORIGIN").or_else(|| entry.strip_prefix("${ORIGIN}")) {
            Some(rest) => {
                let inside = normalize(&file.with_file_name(rest.trim_start_matches('/')));
                let linked = inside.strip_prefix(self.links_dir()).ok().and_then(behind_link);
                linked.unwrap_or_else(|| self.own(&file.with_file_name("")) + rest)
            }
            None => self.under_site(entry).unwrap_or_else(|| entry.into()),
        }
    }

    /// The canonical form of a path in a site package's directory.
    pub fn under_site(&self, path: &str) -> Option<String> {
        self.sites().iter().find_map(|(name, dir)| {
            let rest = Path::new(path).strip_prefix(dir).ok()?;
            Some(format!("{}/{}", placeholder::of(name), rest.display()))
        })
    }

    /// `word`, the first of `text`; or a site package's directory with a space, if `text` starts so.
    pub fn site_dir_at_start<'t>(&self, text: &'t str, word: &'t str) -> &'t str {
        let dirs = self.sites().iter().filter_map(|(_, dir)| dir.to_str());
        let longer = dirs.filter(|dir| dir.len() > word.len()).find(|dir| text.starts_with(dir));
        longer.map_or(word, |dir| &text[..dir.len()])
    }

    /// Each site package's directory, by its given path and by its real one.
    fn sites(&self) -> &[(&'a Name, PathBuf)] {
        self.sites.get_or_init(|| {
            let inputs = self.action.inputs.iter();
            let given =
                inputs.filter_map(|it| Some((&it.name, PathBuf::from(&it.site.as_ref()?.path))));
            let real =
                given.clone().filter_map(|(name, dir)| Some((name, dir.canonicalize().ok()?)));
            given.chain(real).collect()
        })
    }

    /// Whether a library of a site package needs `library`, which the site then provides too.
    pub fn is_needed_by_site(&self, library: &str) -> bool {
        let needs_it = |file: PathBuf| {
            let Ok(bytes) = map_file(&file) else { return false };
            let elf = DynamicSection::parse(&bytes, &self.action.recipe.cpu);
            elf.is_some_and(|elf| elf.needed().contains(&library))
        };
        let sites = self.sites().iter().filter(|(name, _)| self.is_there_at_run_time(name));
        let dirs = sites.flat_map(|(_, dir)| [dir.join("lib"), dir.join("lib64")]);
        let entries = dirs.filter_map(|dir| std::fs::read_dir(dir).ok()).flatten().flatten();
        entries.map(|entry| entry.path()).filter(|path| path.is_file()).any(needs_it)
    }

    /// Where the canonical `path` is on disk, if it is in the tree or in an input.
    pub fn on_disk(&self, path: &str) -> Option<PathBuf> {
        let (name, rest) = split_placeholder(path)?;
        let top = if name == self.action.recipe.name {
            self.tree.into()
        } else {
            (self.input_dir)(&self.input(&name)?.name)
        };
        let link = Some(top.join(rest)).filter(|_| Path::new(rest).starts_with(LINKS));
        match link.and_then(|link| behind_link(link.read_link().ok()?.strip_prefix("..").ok()?)) {
            Some(library) if !library.contains(LINKS) => self.on_disk(&library),
            _ => (!escapes(Path::new(rest))).then(|| top.join(rest)),
        }
    }

    pub fn listing(&self, dir: &str) -> Rc<BTreeSet<String>> {
        if let Some(known) = self.listings.borrow().get(dir) {
            return known.clone();
        }
        let read = || {
            let dir = self.on_disk(dir)?;
            let linked = std::fs::read_link(&dir).ok().and_then(|to| self.on_disk(to.to_str()?));
            std::fs::read_dir(linked.unwrap_or(dir)).ok()
        };
        let entries = read().into_iter().flatten().flatten();
        let names: Rc<BTreeSet<_>> =
            Rc::new(entries.filter_map(|entry| entry.file_name().into_string().ok()).collect());
        self.listings.borrow_mut().insert(dir.into(), names.clone());
        names
    }

    /// The first of the canonical `dirs` that holds `library` when the tree runs.
    pub fn find<'d>(&self, library: &str, dirs: &'d [String]) -> Option<&'d String> {
        dirs.iter().find(|dir| {
            self.listing(dir).contains(library)
                && split_placeholder(dir).is_some_and(|(name, _)| self.is_there_at_run_time(&name))
        })
    }

    fn run_inputs(&self) -> impl Iterator<Item = &'a Name> {
        self.action.inputs.iter().filter(|input| input.at_run_time).map(|input| &input.name)
    }

    /// For a directory in the tree's site-packages: those of the inputs that have its path, and
    /// libraries. A wheel takes them for one directory, as they are where pip installs.
    pub fn namesakes_in_site(&self, dir: &str) -> Vec<String> {
        let own = split_placeholder(dir).filter(|(name, _)| *name == self.action.recipe.name);
        let inner = own.map(|(_, rest)| normalize(Path::new(rest)));
        let Some(inner) = inner.filter(|inner| is_in_python_site(inner)) else { return Vec::new() };
        let dirs =
            self.run_inputs().map(|it| format!("{}/{}", placeholder::of(it), inner.display()));
        dirs.filter(|dir| self.listing(dir).iter().any(|name| name.contains(".so"))).collect()
    }

    /// Where the inputs have libraries among their Python modules. A module that needs one counts on
    /// its owner having been imported, as torchvision does on torch.
    pub fn site_library_dirs(&self) -> &[String] {
        let of_input = |name: &Name| {
            let top = (self.input_dir)(name);
            let is_pythons = |entry: &walkdir::DirEntry| {
                entry.depth() != 1 || entry.file_name().as_encoded_bytes().starts_with(b"python")
            };
            let entries = WalkDir::new(top.join("lib")).into_iter().filter_entry(is_pythons);
            let libraries = entries.flatten().filter(|entry| {
                let name = entry.file_name().to_string_lossy();
                name.starts_with("lib") && name.contains(".so") && is_in_python_site(entry.path())
            });
            let dir_of = |library: walkdir::DirEntry| {
                let inner = library.path().parent()?.strip_prefix(&top).ok()?;
                Some(format!("{}/{}", placeholder::of(name), inner.display()))
            };
            libraries.filter_map(dir_of).collect::<BTreeSet<_>>()
        };
        self.site_library_dirs.get_or_init(|| self.run_inputs().flat_map(of_input).collect())
    }

    /// The directories where the tree, and then each input, keeps its libraries.
    pub fn library_dirs(&self) -> Vec<String> {
        let recipe = &self.action.recipe;
        let inputs = self.action.inputs.iter();
        let packages = std::iter::once((&recipe.name, &recipe.toolchain, &recipe.env))
            .chain(inputs.map(|input| (&input.name, &input.toolchain, &input.env)));
        let mut dirs = Vec::new();
        for (name, toolchain, env) in packages {
            let prefix = placeholder::of(name);
            let runtime = toolchain.iter().flat_map(|Toolchain { runtime, .. }| runtime);
            let usual = ["lib", "lib64"].into_iter().chain(runtime.map(String::as_str));
            dirs.extend(usual.map(|dir| format!("{prefix}/{dir}")));
            let searched = env.prepend.get("LD_LIBRARY_PATH").into_iter().flatten().map(canonical);
            dirs.extend(searched.filter(|dir| !is_in_stubs(Path::new(dir))));
        }
        dirs
    }
}
