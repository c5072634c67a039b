//! A view: one directory of links to many packages, which keeps their search paths short, and
//! makes one installation of their Python modules.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    Root, RootPath, RootWriter,
    environment::Environment,
    layout::VIEW_RECORD as RECORD,
    merge::{FileConflict, Merge, ViewLayer},
    python_view::PythonView,
};
use crate::{
    finish::python::SITES_VARIABLE,
    model::{ContentDigest, Encoder, TreeDigest},
    sys::files,
};

/// A search path of so many entries names the packages' own directories.
const SHORT_LIST: usize = 32;
/// Past so many packages, the `NAME_ROOT` variables would fill much of the 2 MiB that Linux allows a
/// command and its environment together.
const FEW_ROOTS: usize = 1000;
/// A merge of its own for each variable whose directories have different names in each package.
const LISTS: &str = ".gpudist/lists";
const ROOTS: &str = ".gpudist/to";

#[derive(Serialize, Deserialize)]
pub struct ViewRecord {
    format: u32,
    /// Of the packages' trees. A `dev` build changes a prefix and keeps its path.
    content: ContentDigest,
    prefixes: Vec<PathBuf>,
    pub conflicts: Vec<FileConflict>,
    /// Whether it has only the packages of Python.
    #[serde(default)]
    pub is_partial: bool,
}

impl ViewRecord {
    const FORMAT: u32 = 1;

    pub fn read(view: &Path) -> Option<Self> {
        files::read_json(&view.join(RECORD), Self::FORMAT).ok()?
    }

    /// Whether `is_gone` holds for one of the prefixes that the view has links to.
    pub fn lacks_a_prefix(&self, is_gone: impl Fn(&Path) -> bool) -> bool {
        self.prefixes.iter().any(|prefix| is_gone(prefix))
    }
}

enum ListEntry {
    Unchanged(String),
    InView(PathBuf),
}

pub struct View {
    /// The first wins a conflict.
    packages: Vec<ViewLayer>,
    name: String,
    content: ContentDigest,
    python: Option<PythonView>,
    /// Whether it holds all the packages. Where they are few, it holds only those of Python.
    pub is_whole: bool,
    /// The search paths that it shortens.
    lists: BTreeMap<String, Vec<ListEntry>>,
    own_merges: BTreeMap<PathBuf, Vec<ViewLayer>>,
}

impl View {
    /// `packages` are in the order of `environment`'s search paths. `None` if those are short, and
    /// there is no `python`.
    pub fn of(
        environment: &Environment,
        mut packages: Vec<(ViewLayer, TreeDigest)>,
        python: Option<PythonView>,
    ) -> Option<Self> {
        let is_whole = environment.prepend.values().any(|entries| entries.len() > SHORT_LIST);
        if !is_whole {
            let of_python = &python.as_ref()?.packages;
            packages.retain(|(layer, _)| of_python.contains(&layer.package));
        }
        let (mut name, mut content) = (Encoder::new("view"), Encoder::new("view content"));
        for (layer, tree) in &packages {
            name.add(layer.path.as_os_str().as_encoded_bytes());
            content.add(tree.0);
        }
        python.iter().for_each(|python| python.identify(&mut name, &mut content));
        let packages: Vec<_> = packages.into_iter().map(|(layer, _)| layer).collect();
        let by_prefix: HashMap<_, _> = packages.iter().map(|it| (it.path.as_path(), it)).collect();
        let locate = |entry: &str| {
            let package = Path::new(entry).ancestors().find_map(|dir| by_prefix.get(dir))?;
            let inner = Path::new(entry).strip_prefix(&package.path).ok()?.to_owned();
            // A list of files, such as a class path, cannot be merged.
            Some((package.join(&inner), inner)).filter(|(layer, _)| !layer.dir.is_file())
        };
        let (mut lists, mut own_merges) = (BTreeMap::new(), BTreeMap::new());
        let is_merged = |(variable, entries): &(&String, &Vec<String>)| {
            entries.len() > SHORT_LIST
                || python.is_some() && ["PATH", SITES_VARIABLE].contains(&variable.as_str())
        };
        for (variable, entries) in environment.prepend.iter().filter(is_merged) {
            let located: Vec<_> = entries.iter().map(|entry| locate(entry)).collect();
            let names: HashSet<_> = located.iter().flatten().map(|(_, inner)| inner).collect();
            let own = (names.len() > SHORT_LIST).then(|| Path::new(LISTS).join(variable));
            let (mut list, mut listed) = (Vec::new(), HashSet::new());
            for (entry, found) in entries.iter().zip(&located) {
                match found.as_ref().map(|(_, inner)| own.as_ref().unwrap_or(inner)) {
                    None => list.push(ListEntry::Unchanged(entry.clone())),
                    Some(dir) if listed.insert(dir) => list.push(ListEntry::InView(dir.clone())),
                    Some(_) => {}
                }
            }
            lists.insert(variable.clone(), list);
            let layers = located.into_iter().flatten().map(|(layer, _)| layer);
            own_merges.extend(own.map(|own| (own, layers.collect())));
        }
        if python.is_some() {
            // The host's Python brings no `bin` of its own.
            let path: &mut Vec<_> = lists.entry("PATH".into()).or_default();
            if !path
                .iter()
                .any(|it| matches!(it, ListEntry::InView(dir) if dir == Path::new("bin")))
            {
                path.insert(0, ListEntry::InView("bin".into()));
            }
        }
        let (name, content) = (ContentDigest::from(name).short(), content.into());
        Some(Self { packages, name, content, python, is_whole, lists, own_merges })
    }

    /// The name of its directory. The packages' paths hold their hashes, and so decide the rest.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its record, if it is in `dir` and up to date.
    pub fn find(&self, dir: &Path) -> Option<ViewRecord> {
        ViewRecord::read(dir).filter(|record| record.content == self.content)
    }

    /// Makes it the directory `dir`, through a temporary one in `staging`. Others may do so at once.
    /// Its users see it at `seen_at`.
    pub fn write(&self, dir: &Path, seen_at: &Path, staging: &Path) -> Result<ViewRecord> {
        fs_err::create_dir_all(dir.parent().unwrap_or(dir))?;
        let temporary = tempfile::tempdir_in(staging)?;
        let staged = temporary.path().join("view");
        let mut merge = Merge::with_real_dirs(self.python.iter().flat_map(PythonView::real_dirs));
        merge.add(Path::new(""), &self.packages)?;
        self.own_merges.iter().try_for_each(|(at, layers)| merge.add(at, layers))?;
        merge.write(&staged)?;
        self.python.iter().try_for_each(|python| python.write(&staged, seen_at, &self.packages))?;
        fs_err::create_dir_all(staged.join(ROOTS))?;
        for ViewLayer { package, path, .. } in self.packages_with_linked_roots() {
            fs_err::os::unix::fs::symlink(path, staged.join(ROOTS).join(package.as_str()))?;
        }
        let record = ViewRecord {
            format: ViewRecord::FORMAT,
            content: self.content,
            prefixes: self.packages.iter().map(|package| package.path.clone()).collect(),
            conflicts: merge.conflicts,
            is_partial: !self.is_whole,
        };
        files::write_json(&staged.join(RECORD), &record)?;
        fs_err::set_permissions(&staged, std::fs::Permissions::from_mode(0o755))?;
        if self.find(dir).is_none() {
            // It fails, as it may, where there is no earlier one.
            let _ = std::fs::rename(dir, temporary.path().join("replaced"));
        }
        match fs_err::rename(&staged, dir) {
            Err(error) if self.find(dir).is_none() => Err(error.into()),
            _ => Ok(record),
        }
    }

    fn packages_with_linked_roots(&self) -> &[ViewLayer] {
        if self.packages.len() > FEW_ROOTS { &self.packages } else { &[] }
    }

    /// Spells `environment` through the view, which its users see at `dir`.
    pub fn shorten(&self, environment: &mut Environment, dir: &Path) {
        let inside =
            |path: &Path| dir.join(path).to_string_lossy().trim_end_matches('/').to_owned();
        for (variable, list) in &self.lists {
            let entries = list.iter().map(|entry| match entry {
                ListEntry::Unchanged(entry) => entry.clone(),
                ListEntry::InView(path) => inside(path),
            });
            environment.prepend.insert(variable.clone(), entries.collect());
        }
        for ViewLayer { package, path, .. } in self.packages_with_linked_roots() {
            let value = environment.set.get_mut(&package.root_variable());
            if let Some(value) = value.filter(|value| Path::new(value.as_str()) == path) {
                *value = inside(&Path::new(ROOTS).join(package.as_str()));
            }
        }
    }
}

impl Root {
    /// The view's path as users see it, and its record, if it is here or upstream.
    pub fn find_view(&self, view: &View) -> Option<(PathBuf, ViewRecord)> {
        let name = view.name();
        self.layers().find_map(|layer| {
            let record = view.find(&RootPath::Views.under(layer).join(name))?;
            let layer = if layer == self.dir() { self.final_dir() } else { layer };
            Some((RootPath::Views.under(layer).join(name), record))
        })
    }
}

impl RootWriter {
    pub fn add_view(&self, view: &View) -> Result<ViewRecord> {
        let root = self.root();
        let under = |top| RootPath::Views.under(top).join(view.name());
        view.write(&under(root.dir()), &under(root.final_dir()), &root.path(RootPath::Staging))
    }
}
