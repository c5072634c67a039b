//! `why`: how a package differs from the one that was built before.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anyhow::Result;
use serde::Serialize;

use crate::{
    model::{FieldChange, Mark, Name, PackageHash, Record},
    plan::Planned,
    workspace::{Context, Selection},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    /// This root holds no earlier build of it.
    New,
    /// Its own recipe changed.
    Direct,
    /// Only dependencies changed.
    Inherited,
    /// It is built from a work tree.
    Dev,
    /// It is there, with a mark that a clean build does not take.
    Marked,
}

#[derive(Debug, Serialize)]
pub struct Why {
    pub name: Name,
    pub hash: PackageHash,
    pub installed: bool,
    pub marks: BTreeSet<Mark>,
    pub causes: Vec<Cause>,
}

#[derive(Debug, Serialize)]
pub struct Cause {
    pub package: Name,
    pub change: Change,
    /// From `package` to the one asked about.
    pub path: Vec<Name>,
    pub fields: Vec<FieldChange>,
}

/// What each package is compared with: what this stack last built, or else the newest in the root.
pub struct Baselines<'a> {
    selection: &'a Selection,
    last_built: BTreeMap<Name, PackageHash>,
    root_is_new: bool,
}

impl<'a> Baselines<'a> {
    pub fn new(selection: &'a Selection) -> Result<Self> {
        let (root, platform) = (&selection.root, &selection.plan.platform);
        let known =
            selection.stack_dir.as_ref().map(|dir| root.known_stack(dir, platform)).transpose()?;
        Ok(Self {
            selection,
            last_built: known.flatten().map(|known| known.packages).unwrap_or_default(),
            root_is_new: root.lacks(platform),
        })
    }

    pub fn of(&self, name: &Name) -> Result<Option<Record>> {
        match self.selection.installed(name.as_str()) {
            Some(installed) => installed.record().map(Some),
            None => self.nearest(name, self.last_built.get(name)),
        }
    }

    fn nearest(&self, name: &Name, hash: Option<&PackageHash>) -> Result<Option<Record>> {
        if self.root_is_new {
            return Ok(None);
        }
        let installs = self.selection.root.installs_of(&self.selection.plan.platform, name);
        let wanted = installs.iter().find(|install| Some(&install.hash) == hash);
        let clean = || installs.iter().find(|install| !install.marks.contains(&Mark::Dev));
        wanted.or_else(clean).map(|install| install.record()).transpose()
    }

    /// The dependencies that `before` was built with under another hash.
    fn moved<'b>(
        &self,
        package: &Planned,
        before: &'b Record,
    ) -> Vec<(&'a Planned, &'b PackageHash)> {
        let pairs = package.recipe.all_dependencies().filter_map(|name| {
            Some((self.selection.plan.get(name.as_str())?, before.dependencies.get(name)?))
        });
        pairs.filter(|(now, then)| now.hash != **then).collect()
    }

    /// The kind of change, with the fields or the dependencies that changed.
    pub fn change(&self, package: &Planned) -> Result<(Change, Vec<String>)> {
        let name = &package.recipe.name;
        if self.selection.work_tree(name).is_some() {
            return Ok((Change::Dev, Vec::new()));
        }
        let Some(before) = self.of(name)? else { return Ok((Change::New, Vec::new())) };
        let fields: Vec<_> = package
            .recipe
            .changes_since(&before.recipe)
            .into_iter()
            .map(|change| change.field)
            .collect();
        let moved = self.moved(package, &before).into_iter().map(|(now, _)| &now.recipe.name);
        let on_dev =
            package.recipe.all_dependencies().filter(|name| self.selection.on_dev.contains(*name));
        let moved: BTreeSet<_> = moved.chain(on_dev).map(Name::to_string).collect();
        Ok(if !fields.is_empty() {
            (Change::Direct, fields)
        } else if !moved.is_empty() {
            (Change::Inherited, moved.into_iter().collect())
        } else {
            (Change::Marked, before.marks.iter().map(Mark::to_string).collect())
        })
    }
}

pub fn why(context: &Context, name: &str) -> Result<Why> {
    let selection = context.select(&[name.into()])?;
    let target = selection.target()?;
    let (name, installed) = (target.recipe.name.clone(), selection.installed(name));
    let marks = installed.map(|installed| installed.marks.clone()).unwrap_or_default();
    let baselines = Baselines::new(&selection)?;
    let mut causes = Vec::new();
    // Breadth first, so that each cause comes with its shortest path.
    let mut pending = VecDeque::from([(target, baselines.of(&name)?, vec![name.clone()])]);
    let mut seen = BTreeSet::new();
    while let Some((package, before, path)) = pending.pop_front() {
        let mut cause = |change, fields| {
            causes.push(Cause { package: path[0].clone(), change, path: path.clone(), fields })
        };
        let mut next: Vec<_> =
            before.iter().flat_map(|before| baselines.moved(package, before)).collect();
        match &before {
            _ if selection.work_tree(&path[0]).is_some() => cause(Change::Dev, Vec::new()),
            None => cause(Change::New, Vec::new()),
            Some(before) => {
                let fields = package.recipe.changes_since(&before.recipe);
                if !fields.is_empty() {
                    cause(Change::Direct, fields);
                }
            }
        }
        let on_dev =
            package.recipe.all_dependencies().filter(|name| selection.on_dev.contains(*name));
        next.extend(
            on_dev.filter_map(|name| selection.plan.get(name.as_str())).map(|now| (now, &now.hash)),
        );
        for (now, then) in next.into_iter().filter(|(now, _)| seen.insert(now.hash)) {
            let name = &now.recipe.name;
            pending.push_back((
                now,
                baselines.nearest(name, Some(then))?,
                [std::slice::from_ref(name), &path].concat(),
            ));
        }
    }
    Ok(Why { name, hash: target.hash, installed: installed.is_some(), marks, causes })
}
