//! A plan seen against a root: what is installed, and where.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::ManuallyDrop,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{Context, work_tree::drift};
use crate::{
    model::{Action, Diagnostic, Encoder, Input, Mark, Name, Recipe, TreeDigest},
    plan::{Plan, Planned},
    spec::Stack,
    store::{
        DevTree, Installed, Root,
        environment::{Environment, PrefixContents},
    },
    sys::files,
};

pub struct Selection {
    /// A `dev` package and its dependents have hashes of their own here, apart from clean builds.
    pub plan: Plan,
    pub root: Root,
    /// The directory of `stack.toml`, from the top. A release has none.
    pub stack_dir: Option<PathBuf>,
    /// Every spec of that stack, planned or not.
    pub(super) spec_names: BTreeSet<Name>,
    pub dev_trees: Vec<DevTree>,
    /// The `dev` packages and their dependents.
    pub on_dev: BTreeSet<Name>,
    /// For a release: the tree that was signed for each package.
    pub signed: BTreeMap<Name, TreeDigest>,
    /// In the plan's order.
    installed: Vec<Option<Installed>>,
    /// For each package that has a prefix which cannot work: the prefix that it names and is gone.
    lost: BTreeMap<Name, PathBuf>,
    takes_trimmed: bool,
}

impl Context {
    /// The named packages, or the default of the stack or release, and all that they need.
    pub fn select(&self, targets: &[String]) -> Result<Selection> {
        if let Some(release) = &self.options.release {
            return self.select_release(release, targets);
        }
        // Never freed: that would take a twentieth of a `plan`, and a command selects once or twice.
        let stack = ManuallyDrop::new(self.stack()?);
        Selection::of_stack(&stack, self.plan(&stack, targets)?, self.root()?)
    }
}

impl Selection {
    /// A trimmed prefix counts as absent, since nothing can be built with it.
    pub fn new(plan: Plan, root: Root) -> Result<Self> {
        Self::look_up(plan, root, false)
    }

    pub fn of_release(plan: Plan, root: Root) -> Result<Self> {
        Self::look_up(plan, root, true)
    }

    fn look_up(plan: Plan, root: Root, takes_trimmed: bool) -> Result<Self> {
        let (spec_names, dev_trees, on_dev, signed, installed, lost) = Default::default();
        let mut selection = Self {
            plan,
            root,
            stack_dir: None,
            spec_names,
            dev_trees,
            on_dev,
            signed,
            installed,
            lost,
            takes_trimmed,
        };
        selection.refresh()?;
        Ok(selection)
    }

    pub fn of_stack(stack: &Stack, mut plan: Plan, root: Root) -> Result<Self> {
        let mut dev_trees = root.dev_trees()?;
        dev_trees.retain(|tree| {
            let spec =
                stack.spec_path(tree.name.as_str()).and_then(|path| files::resolve(&path).ok());
            plan.get(tree.name.as_str()).is_some() && spec.as_ref() == Some(&tree.spec)
        });
        let drift_of = |tree: &DevTree| drift(&plan.get(tree.name.as_str())?.recipe, &tree.dir);
        let drifts: Vec<_> = dev_trees.iter().filter_map(drift_of).collect();
        plan.warnings.extend(drifts);
        let on_dev = rehash_for_dev(&mut plan, &dev_trees);
        let stack_dir = Some(files::resolve(stack.dir())?);
        let spec_names = stack.specs.keys().cloned().collect();
        Ok(Self { stack_dir, spec_names, dev_trees, on_dev, ..Self::new(plan, root)? })
    }

    /// Looks at the root again.
    pub fn refresh(&mut self) -> Result<()> {
        let platform = &self.plan.platform;
        let is_new = self.root.lacks(platform);
        let find = |package: &Planned| match is_new {
            true => Ok(None),
            false => self.root.find(platform, &package.recipe, package.hash),
        };
        let counts = |it: &Installed| self.takes_trimmed || !it.marks.contains(&Mark::Trimmed);
        let find = |package| {
            Ok(find(package)?.filter(counts).map(|installed| at_site(package, installed)))
        };
        self.installed = self.plan.packages().iter().map(find).collect::<Result<_>>()?;
        self.drop_stranded();
        Ok(())
    }

    /// A package counts as absent if it names a prefix that is gone and will not be made again at
    /// that path, as when an upstream root has dropped it. Installing it again mends it.
    fn drop_stranded(&mut self) {
        self.lost.clear();
        let mut checked = BTreeSet::new();
        for (position, package) in self.plan.packages().iter().enumerate() {
            let named = self.installed[position].iter().flat_map(|it| &it.named_prefixes);
            let lost = named
                .filter(|(name, prefix)| self.prefix_of(name.as_str()).as_ref() != Some(prefix))
                .find_map(|(_, prefix)| Installed::missing_from(prefix, &mut checked));
            if let Some(lost) = lost {
                self.lost.insert(package.recipe.name.clone(), lost);
                self.installed[position] = None;
            }
        }
    }

    /// Why a package whose prefix is there does not count as installed.
    pub fn lost_prefix(&self, name: &Name) -> Option<&Path> {
        self.lost.get(name).map(PathBuf::as_path)
    }

    /// The package that a command of one package was given.
    pub fn target(&self) -> Result<&Planned> {
        let target = self.plan.targets.first().and_then(|name| self.plan.get(name.as_str()));
        target.ok_or_else(|| Diagnostic::error("no package was named").refuse().into())
    }

    pub fn installed(&self, name: &str) -> Option<&Installed> {
        self.installed[self.plan.position(name)?].as_ref()
    }

    pub fn set_installed(&mut self, position: usize, installed: Installed) {
        self.installed[position] = Some(at_site(&self.plan.packages()[position], installed));
    }

    /// Fails, with the command that builds it, if the package is not installed.
    pub fn require(&self, name: &Name) -> Result<&Installed> {
        let missing = || {
            let root = self.root.dir().display();
            let problem = Diagnostic::error(match self.lost_prefix(name) {
                Some(lost) => format!("{name} needs {}, which is gone", lost.display()),
                None => format!("{name} is not installed in {root}"),
            });
            let problem = match self.signed.contains_key(name) {
                true => problem.help("run `gpudist install` again for this release"),
                false if self.lost.contains_key(name) => {
                    problem.help(format!("`gpudist build {name}` mends it"))
                }
                false => problem
                    .help("if you built it with --set, --archs or --upstream, give the same here")
                    .help(format!(
                        "or run `gpudist build {name}`; `gpudist why {name}` says what has changed"
                    )),
            };
            problem.into()
        };
        self.installed(name.as_str()).ok_or_else(missing)
    }

    /// Refuses if one of `names` lacks the files that are needed only to build with it.
    pub fn require_whole<'a>(&self, names: impl IntoIterator<Item = &'a Name>) -> Result<()> {
        let is_trimmed = |name: &&Name| {
            let name = name.as_str();
            self.plan.get(name).is_some_and(|it| it.recipe.about.runtime.is_some())
                && self.installed(name).is_some_and(|it| it.marks.contains(&Mark::Trimmed))
        };
        let Some(name) = names.into_iter().find(is_trimmed) else { return Ok(()) };
        let problem = Diagnostic::error(format!("only the runtime of {name} is installed"));
        let help = "install the release again without naming packages, to get all its files";
        Err(problem.help(help).refuse().into())
    }

    /// Where the package is, or else where it will be.
    pub fn prefix(&self, package: &Planned) -> PathBuf {
        match self.installed(package.recipe.name.as_str()) {
            Some(installed) => installed.prefix.clone(),
            None if let Some(site) = &package.recipe.site => site.path.as_str().into(),
            None => self.root.prefix(&self.plan.platform, &package.recipe, package.hash),
        }
    }

    pub fn prefix_of(&self, name: &str) -> Option<PathBuf> {
        self.plan.get(name).map(|package| self.prefix(package))
    }

    /// What an installed package offers.
    pub fn contents(&self, name: &Name) -> Result<PrefixContents> {
        let installed = self.require(name)?;
        let is_site = self.plan.get(name.as_str()).is_some_and(|it| it.recipe.site.is_some());
        Ok(PrefixContents::of(if is_site { &installed.prefix } else { &installed.dir }))
    }

    pub fn work_tree(&self, name: &Name) -> Option<&Path> {
        self.dev_trees.iter().find(|tree| tree.name == *name).map(|tree| tree.dir.as_path())
    }

    /// The variables of `names` and of all that they need to run.
    pub fn environment(&self, names: &[Name]) -> Result<Environment> {
        names.iter().try_for_each(|name| self.require(name).map(drop))?;
        let prefix_of = |name: &str| self.prefix_of(name).unwrap_or_default().display().to_string();
        let mut environment = Environment::default();
        for Planned { recipe, .. } in self.plan.run_closure(names) {
            let contents = self.contents(&recipe.name)?;
            environment.add(&recipe.name, &contents, &recipe.env, &prefix_of);
            environment.add_run_path(&prefix_of(recipe.name.as_str()), &contents);
        }
        Ok(environment)
    }

    /// What building `package` takes. All of its dependencies are installed.
    pub fn action(&self, package: &Planned) -> Result<Action> {
        let recipe = &package.recipe;
        let mut to_build = recipe.build_dependencies.clone();
        to_build.retain(|name| Some(name) != recipe.base.as_ref());
        Ok(Action {
            recipe: recipe.clone(),
            inputs: self.inputs(&recipe.dependencies, &to_build)?,
            base: recipe
                .base
                .as_ref()
                .map(|name| self.require(name))
                .transpose()?
                .map(|it| it.tree),
            glibc: self.plan.glibc.clone(),
            host_toolchain: self.plan.host_toolchain,
        })
    }

    /// These packages and all that they need to run. The order is in action keys, so it must not
    /// depend on what else is planned: depth first, by name.
    pub fn inputs(&self, to_run: &BTreeSet<Name>, to_build: &BTreeSet<Name>) -> Result<Vec<Input>> {
        let (mut inputs, mut visited) = (Vec::new(), BTreeSet::new());
        for (names, at_run_time) in [(to_run, true), (to_build, false)] {
            let mut pending: Vec<_> = names.iter().rev().map(|name| (name, false)).collect();
            while let Some((name, is_expanded)) = pending.pop() {
                let Some(Planned { recipe, .. }) = self.plan.get(name.as_str()) else { continue };
                if is_expanded {
                    let Recipe { env, toolchain, site, .. } = &**recipe;
                    self.require_whole([name])?;
                    let (name, tree) = (name.clone(), self.require(name)?.tree);
                    inputs.push(Input {
                        name,
                        tree,
                        at_run_time,
                        env: env.clone(),
                        toolchain: toolchain.clone(),
                        site: site.clone(),
                    });
                } else if visited.insert(name) {
                    pending.push((name, true));
                    pending.extend(recipe.dependencies.iter().rev().map(|name| (name, false)));
                }
            }
        }
        Ok(inputs)
    }
}

/// A site package is used from its own directory. The root holds only its record.
fn at_site(package: &Planned, installed: Installed) -> Installed {
    match &package.recipe.site {
        Some(site) => Installed { prefix: site.path.as_str().into(), ..installed },
        None => installed,
    }
}

/// Returns the packages whose hashes moved.
fn rehash_for_dev(plan: &mut Plan, trees: &[DevTree]) -> BTreeSet<Name> {
    let mut moved = BTreeSet::new();
    for position in 0..if trees.is_empty() { 0 } else { plan.packages().len() } {
        let mut recipe = plan.packages()[position].recipe.clone();
        let tree = trees.iter().find(|tree| tree.name == recipe.name);
        if tree.is_none() && !recipe.all_dependencies().any(|name| moved.contains(name)) {
            continue;
        }
        if tree.is_some() {
            recipe =
                Recipe { sources: Vec::new(), patches: Vec::new(), ..(*recipe).clone() }.into();
        }
        let own = plan.packages()[position].hash;
        let mut hash = recipe.hash(|name| plan.get(name.as_str()).map_or(own, |found| found.hash));
        if let Some(tree) = tree {
            let mut encoder = Encoder::new("dev");
            encoder.add(hash.0).add(tree.dir.as_os_str().as_encoded_bytes());
            hash = encoder.into();
        }
        moved.insert(recipe.name.clone());
        plan.replace(position, Planned { recipe, hash });
    }
    moved
}
