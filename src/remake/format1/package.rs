//! A recipe, and the packages that its build saw.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;

use crate::{
    model::{Compiler, Name, Recipe, Toolchain, TreeDigest},
    store::Root,
};

pub struct Format1Package {
    pub recipe: Arc<Recipe>,
    /// Dependencies before dependents.
    pub(super) inputs: Vec<Format1Dependency>,
    /// What its steps see as /usr. Format 1 had none, and showed them the host's.
    pub(super) base: Option<Format1Dependency>,
}

pub(super) struct Format1Dependency {
    pub recipe: Arc<Recipe>,
    pub tree: TreeDigest,
    pub dir: PathBuf,
    pub at_run_time: bool,
}

impl Format1Package {
    /// `built` gives the recipe and the tree of any other package, and `root` holds those trees.
    pub fn new(
        recipe: Arc<Recipe>,
        root: &Root,
        built: impl Fn(&Name) -> Result<(Arc<Recipe>, TreeDigest)>,
    ) -> Result<Self> {
        let (mut inputs, mut visited) = (Vec::new(), BTreeSet::new());
        let mut to_build = recipe.build_dependencies.clone();
        to_build.retain(|name| Some(name) != recipe.base.as_ref());
        let dependency = |name: &Name, at_run_time| -> Result<_> {
            let (recipe, tree) = built(name)?;
            let site = recipe.site.as_ref().map(|site| PathBuf::from(&site.path));
            let dir = site.map_or_else(|| root.require_tree(tree), Ok)?;
            Ok(Format1Dependency { recipe, tree, dir, at_run_time })
        };
        for (names, at_run_time) in [(&recipe.dependencies, true), (&to_build, false)] {
            // Depth first, by name.
            let mut pending: Vec<_> =
                names.iter().rev().map(|name| (name.clone(), false)).collect();
            while let Some((name, needs_are_in)) = pending.pop() {
                if needs_are_in {
                    inputs.push(dependency(&name, at_run_time)?);
                } else if visited.insert(name.clone()) {
                    let needs = &built(&name)?.0.dependencies;
                    pending.push((name, true));
                    pending.extend(needs.iter().rev().map(|need| (need.clone(), false)));
                }
            }
        }
        let base = recipe.base.as_ref().map(|name| dependency(name, false)).transpose()?;
        Ok(Self { recipe, inputs, base })
    }

    /// For an assembly that runs no step, and so sees no other package.
    pub fn alone(recipe: Arc<Recipe>) -> Self {
        Self { recipe, inputs: Vec::new(), base: None }
    }

    pub(super) fn input(&self, name: &str) -> Option<&Format1Dependency> {
        self.inputs.iter().find(|input| input.name() == name)
    }

    pub(super) fn toolchain(&self) -> Option<(&Format1Dependency, &Toolchain)> {
        let Some(Compiler::Package(name)) = &self.recipe.compiler else { return None };
        let input = self.input(name.as_str())?;
        Some((input, input.recipe.toolchain.as_ref()?))
    }

    pub(super) fn has_nvcc(&self) -> bool {
        let is_there =
            |cuda: &Format1Dependency| cuda.dir.join("bin/nvcc").symlink_metadata().is_ok();
        self.recipe.compiler.is_some() && self.input("cuda").is_some_and(is_there)
    }
}

impl Format1Dependency {
    pub fn name(&self) -> &str {
        self.recipe.name.as_str()
    }

    pub fn has_dir(&self, path: &str) -> bool {
        self.dir.join(path).is_dir()
    }

    /// Those of `lib` and `lib64` that it has. Where one is a link to the other, the real one serves.
    pub fn libraries(&self) -> impl Iterator<Item = &'static str> {
        [("lib", "lib64"), ("lib64", "lib")].into_iter().filter_map(|(name, other)| {
            let is_alias = self.dir.join(name).read_link().is_ok_and(|to| to == Path::new(other));
            (self.has_dir(name) && !is_alias).then_some(name)
        })
    }
}
