//! The one prefix that conda packages expect to share with their dependencies.
//!
//! It is a directory of links in the package's own prefix, and conda's placeholder stands for it.
//! Steps need it, and finishing must see each file once. So it is made before the steps, taken
//! away after them, and made again when the run paths are complete.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use fs_err::os::unix::fs::symlink;
use walkdir::WalkDir;

use super::build::PackageBuild;
use crate::{
    finish::{
        conda, python,
        runpath::elf::{DynamicSection, map_file},
    },
    model::{
        CONDA_PREFIX, Diagnostic, Name, System,
        path::{escapes, normalize},
        placeholder,
    },
    source,
    store::merge::{Merge, ViewLayer},
    sys::files,
};

/// In the merged prefix: a link to each dependency, so that the many others are short.
const DEPENDENCIES: &str = ".to";
const VENV_SETTINGS: &str = "pyvenv.cfg";

/// For a package of the system `conda`, whose sources have been unpacked.
pub fn prepare(build: &PackageBuild<'_>) -> Result<()> {
    let Some(merged) = MergedPrefix::of(build) else { return Ok(()) };
    let prefix_of = |name: &Name| build.layout.prefix(name.as_str());
    merged.place_python_modules()?;
    merged.redirect_links(&prefix_of)?;
    merged.write(&prefix_of)?;
    conda::mend_files(&merged.tree, &prefix_of(&build.recipe.name))
}

/// Takes the links away. What the steps have put among them becomes the package's own.
pub fn remove(build: &PackageBuild<'_>) -> Result<()> {
    let Some(merged) = MergedPrefix::of(build) else { return Ok(()) };
    let top = merged.tree.join(CONDA_PREFIX);
    for written in [DEPENDENCIES, VENV_SETTINGS, "bin/nvcc"] {
        files::remove(&top.join(written))?;
    }
    let entries = WalkDir::new(&top).into_iter().flatten();
    for entry in entries.filter(|entry| !entry.file_type().is_dir()).collect::<Vec<_>>() {
        let inner = entry.path().strip_prefix(&top)?;
        if !entry.path().read_link().is_ok_and(|to| to.starts_with("..") && to.ends_with(inner)) {
            let own = merged.tree.join(inner);
            fs_err::create_dir_all(own.with_file_name(""))?;
            fs_err::rename(entry.path(), own)?;
        }
    }
    files::remove(&top)
}

/// The tree is canonical.
pub fn restore(build: &PackageBuild<'_>) -> Result<()> {
    MergedPrefix::of(build).map_or(Ok(()), |merged| merged.write(&placeholder::of))
}

struct MergedPrefix<'a> {
    name: &'a Name,
    tree: PathBuf,
    /// The tree, each directory of private sources, and the dependencies. Each `path` is from the
    /// top of the tree.
    layers: Vec<ViewLayer>,
}

impl<'a> MergedPrefix<'a> {
    fn of(build: &PackageBuild<'a>) -> Option<Self> {
        let (recipe, tree) = (build.recipe, build.output());
        if recipe.system != Some(System::Conda) {
            return None;
        }
        let private = recipe.sources.iter().filter(|it| it.from.is_empty()).map(|it| &*it.into);
        let own = BTreeSet::from_iter(private.chain([""])).into_iter().map(|into| ViewLayer {
            package: recipe.name.clone(),
            path: into.into(),
            dir: tree.join(into),
        });
        let inputs = build.task.action.inputs.iter().rev().filter(|input| input.at_run_time);
        let inputs = inputs.map(|input| ViewLayer {
            package: input.name.clone(),
            path: [CONDA_PREFIX, DEPENDENCIES, input.name.as_str()].iter().collect(),
            dir: build.input_dir(&input.name),
        });
        Some(Self { name: &recipe.name, layers: own.chain(inputs).collect(), tree })
    }

    fn own_layers(&self) -> impl Iterator<Item = &ViewLayer> {
        self.layers.iter().filter(|layer| layer.package == *self.name)
    }

    /// The layer that has Python, and the directory of its standard library.
    fn python(&self) -> Option<(&ViewLayer, String)> {
        self.layers.iter().find_map(|layer| {
            let mut dirs = python::versioned_dirs(&layer.dir, "lib").into_iter();
            Some((layer, dirs.find(|dir| python::is_stdlib(&layer.dir, dir))?))
        })
    }

    fn place_python_modules(&self) -> Result<()> {
        for layer in self.own_layers().filter(|layer| layer.dir.join("site-packages").is_dir()) {
            let (_, stdlib) = self.python().ok_or_else(|| {
                Diagnostic::error(format!("{} has Python modules, and no Python", self.name))
                    .help("put `python` in its [dependencies]")
            })?;
            source::place_noarch_python(&layer.dir, &stdlib)?;
        }
        Ok(())
    }

    /// Leads each link to a sibling, such as `libblas.so.3`, to the layer that has it.
    fn redirect_links(&self, prefix_of: &dyn Fn(&Name) -> String) -> Result<()> {
        for own in self.own_layers() {
            let entries = WalkDir::new(&own.dir).into_iter().flatten();
            let dangling = entries.filter(|it| it.path_is_symlink() && !it.path().exists());
            for link in dangling.map(walkdir::DirEntry::into_path).collect::<Vec<_>>() {
                let inner = link.strip_prefix(&own.dir)?;
                let target = inner.with_file_name(fs_err::read_link(&link)?);
                if target.is_relative() && !escapes(&target) {
                    self.link_to_sibling(&link, &normalize(&target), prefix_of)?;
                }
            }
        }
        Ok(())
    }

    /// A library that is loaded through `link` looks for those that it needs beside the link.
    fn link_to_sibling(
        &self,
        link: &Path,
        sibling: &Path,
        prefix_of: &dyn Fn(&Name) -> String,
    ) -> Result<()> {
        let Some(holder) = self.layers.iter().find(|it| it.dir.join(sibling).exists()) else {
            return Ok(());
        };
        let inner = if holder.package == *self.name { &holder.path } else { Path::new("") };
        files::remove(link)?;
        symlink(Path::new(&prefix_of(&holder.package)).join(inner).join(sibling), link)?;
        let Ok(bytes) = map_file(&holder.dir.join(sibling)) else { return Ok(()) };
        for library in DynamicSection::of_any_cpu(&bytes).iter().flat_map(|elf| elf.needed()) {
            let beside = link.with_file_name(library);
            if !library.contains('/') && beside.symlink_metadata().is_err() {
                self.link_to_sibling(&beside, &Path::new("lib").join(library), prefix_of)?;
            }
        }
        Ok(())
    }

    fn write(&self, prefix_of: &dyn Fn(&Name) -> String) -> Result<()> {
        let top = self.tree.join(CONDA_PREFIX);
        let mut merge = Merge::default();
        merge.add(Path::new(""), &self.layers)?;
        merge.place_in(prefix_of(self.name).as_ref(), CONDA_PREFIX);
        merge.write(&top)?;
        for layer in self.layers.iter().filter(|layer| layer.package != *self.name) {
            fs_err::create_dir_all(top.join(DEPENDENCIES))?;
            symlink(prefix_of(&layer.package), self.tree.join(&layer.path))?;
        }
        // With this, the prefix's Python sees the modules of all its packages, and needs no variable.
        if let Some((python, _)) = self.python().filter(|(layer, _)| layer.package != *self.name) {
            let home = format!("{}/bin", prefix_of(&python.package));
            let settings = format!("home = {home}\ninclude-system-site-packages = false\n");
            files::remove(&top.join(VENV_SETTINGS))?;
            fs_err::write(top.join(VENV_SETTINGS), settings)?;
        }
        Ok(())
    }
}
