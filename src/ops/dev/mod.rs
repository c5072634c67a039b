//! `dev`: one package built from a git work tree.
//!
//! The tree's first commit is the sources as they unpack, and each patch is a commit after it. A
//! file in its `.git` pairs those commits with the spec's patches.

mod export;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::export::{Exported, export};
use crate::{
    model::{Diagnostic, Recipe, System, placeholder},
    source,
    store::{DevTree, Root},
    sys::{files, git::Git},
    workspace::{
        Context,
        work_tree::{PatchSeries, WorkTree},
    },
};

fn refusal(message: String, help: impl Into<String>) -> anyhow::Error {
    Diagnostic::error(message).help(help).refuse().into()
}

/// Returns the work tree's path. A tree from an earlier `dev start` is taken up as it is.
pub fn start(context: &Context, name: &str, dir: &Path) -> Result<PathBuf> {
    let (stack, root, dir) = (context.stack()?, context.root()?, files::resolve(dir)?);
    let plan = context.plan(&stack, &[name.into()])?;
    let (Some(package), Some(spec)) = (plan.get(name), stack.spec_path(name)) else {
        return Err(stack.unknown_package(name).refuse().into());
    };
    let recipe = &package.recipe;
    if recipe.sources.is_empty() || recipe.system.is_none_or(System::is_prebuilt) {
        return Err(refusal(
            format!("{name} is not built from sources"),
            "edit its spec, and build",
        ));
    }
    let earlier = root.dev_trees()?.into_iter().find(|tree| tree.name == *name);
    if let Some(other) = earlier.as_ref().filter(|tree| tree.dir != dir) {
        let message = format!("{name} is already built from {}", other.dir.display());
        return Err(refusal(message, format!("run `gpudist dev stop {name}` first")));
    }
    if let Some(area) = root.area_of(&dir) {
        let message = format!("{} is gpudist's own", root.path(area).display());
        return Err(refusal(message, "put the work tree outside the root"));
    }
    if root.dir().starts_with(&dir) {
        let message = format!("the work tree would hold the root, {}", root.dir().display());
        return Err(refusal(message, "name a new directory"));
    }
    Git::require()?;
    root.claim()?;
    let is_vacant = !dir.exists() || files::is_empty_dir(&dir);
    if is_vacant {
        create(context, recipe, &dir)?;
    } else if WorkTree::at(&dir).series()?.is_none_or(|series| series.package != *name) {
        let message = format!("{} is not empty, and is no work tree of {name}", dir.display());
        return Err(refusal(message, "name a new directory"));
    }
    let (name, spec) = (recipe.name.clone(), files::resolve(&spec)?);
    root.save_dev_tree(&DevTree {
        format: DevTree::FORMAT,
        name,
        dir: dir.clone(),
        spec,
        packages: earlier.map(|tree| tree.packages).unwrap_or_default(),
    })?;
    Ok(dir)
}

fn create(context: &Context, recipe: &Recipe, dir: &Path) -> Result<()> {
    fs_err::create_dir_all(dir)?;
    // Made aside, so that a patch that fails leaves no half of a tree.
    let staging = tempfile::Builder::new().prefix(".gpudist").tempdir_in(dir)?;
    let staged = staging.path();
    context.fetcher().stage(recipe, staged, &placeholder::of(&recipe.name))?;
    source::fix_times(staged)?;
    let tree = WorkTree::init(staged)?;
    let upstream = tree.commit_all(&format!("{} {}", recipe.name, recipe.version))?;
    let patches = recipe.patches.iter().map(|it| tree.commit_patch(it)).collect::<Result<_>>()?;
    let (package, sources) = (recipe.name.clone(), recipe.sources_digest());
    let format = PatchSeries::FORMAT;
    tree.save(&PatchSeries { format, package, upstream, sources, patches, exporting: None })?;
    for entry in fs_err::read_dir(staged)? {
        let entry = entry?;
        fs_err::rename(entry.path(), dir.join(entry.file_name()))?;
    }
    Ok(())
}

fn find(root: &Root, name: &str) -> Result<DevTree> {
    let found = root.dev_trees()?.into_iter().find(|tree| tree.name == *name);
    found.ok_or_else(|| {
        refusal(
            format!("{name} has no work tree in this root"),
            format!("make one with `gpudist dev start {name} DIR`"),
        )
    })
}

/// Builds the package from its spec again. The work tree stays as it is, and its path is returned.
pub fn stop(context: &Context, name: &str) -> Result<PathBuf> {
    let root = context.root()?;
    let DevTree { name, dir, .. } = find(&root, name)?;
    root.lock(&context.events)?.forget_dev_tree(&name)?;
    if WorkTree::at(&dir).has_unexported_work().unwrap_or(false) {
        let warning = Diagnostic::warning(format!(
            "{} holds work that the spec of {name} lacks",
            dir.display()
        ));
        context
            .events
            .report(warning.help("`gpudist dev start` takes the tree up again, for `dev export`"));
    }
    Ok(dir)
}
