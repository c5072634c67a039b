//! What a package waits for, and then whether it is downloaded, reused or built.

use std::{cell::OnceCell, collections::BTreeSet, path::Path, sync::Arc};

use anyhow::Result;

use super::{
    ancestry::Ancestry,
    host_files,
    job::{Method, PackageJob, earlier_result},
    options::BuildOptions,
    packs::PackRequest,
    setup::compile_cache,
};
use crate::{
    exec::{CompileCache, Isolation, Task},
    finish::audit,
    model::{Action, Mark, Name, Recipe, TreeDigest},
    plan::{Plan, Planned},
    store::{Root, stored_file},
    workspace::{Context, Selection, previous::PreviousBuilds},
};

pub(super) struct JobPlanner<'a> {
    context: &'a Context,
    isolation: Isolation,
    options: BuildOptions<'a>,
    compile_cache: OnceCell<Option<CompileCache>>,
    ancestry: OnceCell<Arc<Ancestry<'a>>>,
}

impl<'a> JobPlanner<'a> {
    pub fn new(context: &'a Context, isolation: Isolation, options: BuildOptions<'a>) -> Self {
        Self {
            context,
            isolation,
            options,
            compile_cache: OnceCell::new(),
            ancestry: OnceCell::new(),
        }
    }

    fn compile_cache_for(&self, recipe: &Recipe) -> Option<CompileCache> {
        let is_used = recipe.compiler.is_some() && !self.options.no_compile_cache;
        is_used.then(|| self.compile_cache.get_or_init(|| compile_cache(self.context)).clone())?
    }

    /// The positions in `plan` of the packages that must be installed before this one.
    pub fn prerequisites(&self, plan: &Plan, recipe: &Recipe, is_built: bool) -> Vec<usize> {
        let to_build = recipe.build_dependencies.iter().filter(|_| is_built);
        let names = recipe.dependencies.iter().chain(to_build);
        names.filter_map(|name| plan.position(name.as_str())).collect()
    }

    /// For a package whose dependencies are installed.
    pub fn job(
        &self,
        selection: &Selection,
        package: &Planned,
        download: bool,
    ) -> Result<PackageJob<'a>> {
        let (plan, recipe) = (&selection.plan, &package.recipe);
        let direct = || recipe.all_dependencies().filter_map(|name| plan.get(name.as_str()));
        let inherited =
            direct().filter_map(|needed| selection.installed(needed.recipe.name.as_str()));
        let mut marks: BTreeSet<_> =
            inherited.flat_map(|installed| installed.marks.clone()).collect();
        let method = match self.options.binaries.filter(|_| download) {
            Some(binaries) => Method::Download(binaries),
            None => self.reuse_or_build(selection, package, &mut marks)?,
        };
        let in_reach = plan.run_closure(recipe.all_dependencies());
        Ok(PackageJob {
            package: package.clone(),
            platform: plan.platform.clone(),
            method,
            marks,
            dependencies: direct()
                .map(|needed| (needed.recipe.name.clone(), needed.hash))
                .collect(),
            prefixes: in_reach
                .into_iter()
                .map(|needed| (needed.recipe.name.clone(), selection.prefix(needed)))
                .collect(),
            follows_host: recipe.all_dependencies().any(|it| host_files::is_listed(selection, it)),
            present: selection.installed(recipe.name.as_str()).cloned(),
        })
    }

    fn reuse_or_build(
        &self,
        selection: &Selection,
        package: &Planned,
        marks: &mut BTreeSet<Mark>,
    ) -> Result<Method<'a>> {
        let (root, recipe) = (&selection.root, &package.recipe);
        let action = selection.action(package)?;
        let key = action.key();
        let work_tree = selection.work_tree(&recipe.name).map(Into::into);
        let mut if_built = marks.clone();
        if_built.extend((self.isolation == Isolation::None).then_some(Mark::Unsandboxed));
        if_built.extend(work_tree.as_ref().map(|_| Mark::Dev));
        if work_tree.is_none() {
            if let Some((tree, is_clean)) = earlier_result(root, key, &if_built)
                && host_files::first_change(root, key, tree)?.is_none()
                && passes_audit(root, tree, &action)?
            {
                if !is_clean {
                    *marks = if_built;
                }
                return Ok(Method::Reuse(tree, key));
            }
            if self.options.keep_dependents
                && let Some(before) = PreviousBuilds::new(selection)?.of(&recipe.name)?
                && recipe.changes_since(&before.recipe).is_empty()
                && root.is_pristine(before.tree)
                && host_files::first_change(root, before.action, before.tree)?.is_none()
            {
                marks.extend(before.marks.into_iter().chain([Mark::Kept]));
                return Ok(Method::Reuse(before.tree, before.action));
            }
        }
        *marks = if_built;
        let compile_cache = self.compile_cache_for(recipe);
        let log = root.log(&recipe.name, package.hash);
        let task = Task {
            compile_cache,
            work_tree,
            keep_build: self.options.keep_build,
            keep_compiled: marks.is_empty() && recipe.about.redistributable,
            ..Task::new(action, log)
        };
        Ok(Method::Make(task.into(), key, self.pack_request(selection, recipe)))
    }

    /// `None` where a pack would be of no use.
    fn pack_request(&self, selection: &Selection, recipe: &Recipe) -> Option<PackRequest<'a>> {
        let (context, name) = (self.context, &recipe.name);
        let was_built_on_dev =
            selection.on_dev.contains(name) && selection.installed(name.as_str()).is_some();
        // Without namespaces, each command names the root, and so is like no other root's.
        let is_useful = self.isolation != Isolation::None && !was_built_on_dev;
        let caches = self.options.binaries.filter(|_| is_useful)?.caches();
        let ancestry = self.ancestry.get_or_init(|| Ancestry::new(context, selection).into());
        Some(PackRequest { caches, ancestry: ancestry.clone(), events: &context.events })
    }
}

/// Whether a tree of the store passes as the result of `action`. It may have been let in for
/// another platform, or under other waivers: no key covers those.
fn passes_audit(root: &Root, tree: TreeDigest, action: &Action) -> Result<bool> {
    let input_dir = |name: &Name| root.input_dir(action, name);
    let dir = root.require_tree(tree)?;
    let read = |file: &Path| stored_file::map(&dir, file);
    Ok(audit::audit(&dir, &read, action, &input_dir, &[])?.is_empty())
}
