//! What an install must add to a root: its prefixes, and the trees that they are made from.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;

use crate::{
    model::{Mark, Name, Record, ReleaseName},
    plan::Plan,
    remote::{InstalledRelease, Manifest, ManifestPackage, Remake},
    store::Root,
    workspace::{Selection, release::plan_of},
};

pub struct Wanted {
    /// The packages that have been asked for, now or before. `None` for the whole release.
    pub chosen: Option<Vec<Name>>,
    /// Of those packages, or of the release's targets.
    pub plan: Plan,
    /// Each package as it is or will be installed, whole or trimmed.
    pub packages: Vec<ManifestPackage>,
    /// Those without such a prefix. One that was built here, with other bytes, gives way.
    pub new: Vec<ManifestPackage>,
    /// The trees to download or make, dependencies first. Some only serve to make others.
    pub trees: Vec<ManifestPackage>,
    /// Each trimmed package that is cut out of its whole tree here, after that whole one.
    pub to_trim: Vec<(Record, Record)>,
}

impl Wanted {
    pub fn of(
        root: &Root,
        name: &ReleaseName,
        manifest: &Manifest,
        named: &[String],
    ) -> Result<Self> {
        let chosen = choose(root, name, manifest, named)?;
        let targets: Vec<_> = chosen.iter().flatten().map(Name::to_string).collect();
        let selection = Selection::of_release(plan_of(manifest, root, &targets)?, root.clone())?;
        let plan = &selection.plan;
        let to_run: HashSet<_> = plan.run_closure(&plan.targets).iter().map(|it| it.hash).collect();
        let (mut packages, mut new, mut trees, mut to_trim) = (vec![], vec![], vec![], vec![]);
        for whole @ ManifestPackage { record, .. } in &manifest.packages {
            if chosen.is_some() && !to_run.contains(&record.hash) {
                continue;
            }
            let recipe = &record.recipe;
            let found = root.find(&manifest.platform, recipe, record.hash)?;
            let may_trim = chosen
                .as_ref()
                .is_some_and(|it| !recipe.about.stays_whole(it.contains(&recipe.name)));
            let runtime = manifest.stack()?.runtimes.get(&recipe.name).filter(|part| {
                // Whoever installed other files there may need them, and the whole serves both.
                may_trim && found.as_ref().is_none_or(|found| found.tree == part.tree)
            });
            let mut package = whole.clone();
            if let Some(part) = runtime {
                (package.archive, package.record.tree) = (part.archive, part.tree);
                package.record.marks.insert(Mark::Trimmed);
            }
            let Record { tree, marks, .. } = &package.record;
            let serves = found.is_some_and(|it| it.tree == *tree && it.marks.is_subset(marks));
            if root.tree(*tree).is_none() {
                let is_cut_here = package.archive.is_none() || root.tree(record.tree).is_some();
                if runtime.is_some() && is_cut_here {
                    to_trim.push((record.clone(), package.record.clone()));
                    trees.push(whole.clone());
                } else {
                    trees.push(package.clone());
                }
            }
            if !serves
                || selection.lost_prefix(&recipe.name).is_some()
                || root.tree(*tree).is_none()
            {
                new.push(package.clone());
            }
            packages.push(package);
        }
        let trees = with_tools(root, manifest, plan, trees);
        Ok(Self { chosen, plan: plan.clone(), packages, new, trees, to_trim })
    }
}

/// A release that is installed whole stays so.
fn choose(
    root: &Root,
    name: &ReleaseName,
    manifest: &Manifest,
    named: &[String],
) -> Result<Option<Vec<Name>>> {
    if named.is_empty() {
        return Ok(None);
    }
    let named = plan_of(manifest, root, named)?.targets;
    let mut earlier = InstalledRelease::read(root.dir(), name)?;
    earlier.retain(|it| it.manifest.platform == manifest.platform);
    let before = earlier.pop().map_or(Some(Vec::new()), |it| it.chosen);
    Ok(before.map(|it| Vec::from_iter(BTreeSet::from_iter(it.into_iter().chain(named)))))
}

/// Adds the whole trees of all that the steps of `trees` see, and drops those that the root has.
fn with_tools(
    root: &Root,
    manifest: &Manifest,
    plan: &Plan,
    mut trees: Vec<ManifestPackage>,
) -> Vec<ManifestPackage> {
    let is_absent = |package: &ManifestPackage| root.tree(package.record.tree).is_none();
    trees.retain(is_absent);
    let runs_steps = |it: &&ManifestPackage| {
        it.archive.is_none()
            && !matches!(it.remake, Some(Remake::Assemble { runs_steps: false, .. }))
    };
    let tools =
        plan.build_closure(trees.iter().filter(runs_steps).map(|it| &it.record.recipe.name));
    let tools: HashSet<_> = tools.iter().map(|package| package.hash).collect();
    // What is remade is whole, and follows its dependencies in the manifest.
    let wanted: HashSet<_> = trees.iter().map(|it| (it.record.hash, it.record.tree)).collect();
    let whole = manifest.packages.iter().filter(|it| {
        tools.contains(&it.record.hash) || wanted.contains(&(it.record.hash, it.record.tree))
    });
    trees.retain(|package| package.record.marks.contains(&Mark::Trimmed));
    trees.extend(whole.filter(|package| is_absent(package)).cloned());
    trees
}
