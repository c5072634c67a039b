//! `why`: how a package differs from the one that was built before.

use std::collections::{BTreeSet, VecDeque};

use anyhow::Result;
use serde::Serialize;

use crate::{
    build::host_files::{self, OutdatedBy},
    model::{FieldChange, Mark, Name, PackageHash},
    workspace::{
        Context,
        previous::{PackageChange, PreviousBuilds},
    },
};

#[derive(Debug, Serialize)]
pub struct Why {
    pub name: Name,
    pub hash: PackageHash,
    pub installed: bool,
    pub marks: BTreeSet<Mark>,
    /// Why it must be built again although it is installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outdated: Option<OutdatedBy>,
    pub causes: Vec<RebuildCause>,
}

#[derive(Debug, Serialize)]
pub struct RebuildCause {
    pub package: Name,
    pub change: PackageChange,
    /// From `package` to the one asked about.
    pub path: Vec<Name>,
    pub fields: Vec<FieldChange>,
}

pub fn why(context: &Context, name: &str) -> Result<Why> {
    let selection = context.select(&[name.into()])?;
    let target = selection.target()?;
    let (name, installed) = (target.recipe.name.clone(), selection.installed(name));
    let marks = installed.map(|installed| installed.marks.clone()).unwrap_or_default();
    let baselines = PreviousBuilds::new(&selection)?;
    let mut causes = Vec::new();
    // Breadth first, so that each cause comes with its shortest path.
    let mut pending = VecDeque::from([(target, baselines.of(&name)?, vec![name.clone()])]);
    let mut seen = BTreeSet::new();
    while let Some((package, before, path)) = pending.pop_front() {
        let mut cause = |change, fields| {
            causes.push(RebuildCause {
                package: path[0].clone(),
                change,
                path: path.clone(),
                fields,
            })
        };
        let mut next: Vec<_> =
            before.iter().flat_map(|before| baselines.moved(package, before)).collect();
        match &before {
            _ if selection.work_tree(&path[0]).is_some() => cause(PackageChange::Dev, Vec::new()),
            None => cause(PackageChange::New, Vec::new()),
            Some(before) => {
                let fields = package.recipe.changes_since(&before.recipe);
                if !fields.is_empty() {
                    cause(PackageChange::Direct, fields);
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
    let outdated = host_files::outdated(&selection)?.remove(&name);
    Ok(Why { name, hash: target.hash, installed: installed.is_some(), marks, outdated, causes })
}
