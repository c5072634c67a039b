//! `plan`: what a build would do.

use std::{cell::OnceCell, path::PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::{
    build::{
        needs,
        needs::{Policy, State, Supply},
    },
    exec::Isolation,
    model::{Events, Mark, Name, PackageHash, Version},
    schedule::forecast::Forecast,
    sys::limits::Budget,
    workspace::{
        Context, Selection,
        previous::{Baselines, Change},
    },
};

pub struct Outlook {
    pub selection: Selection,
    pub packages: Vec<PlannedPackage>,
    pub budget: Budget,
    pub forecast: Option<Forecast>,
}

#[derive(Debug, Serialize)]
pub struct PlannedPackage {
    pub name: Name,
    pub version: Version,
    pub hash: PackageHash,
    pub prefix: PathBuf,
    pub state: State,
    /// For what is not installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
    /// The fields of a direct change, or the dependencies of an inherited one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<String>,
}

pub fn plan(
    context: &Context,
    selection: Selection,
    supply: Option<&dyn Supply>,
) -> Result<Outlook> {
    let unsandboxed = OnceCell::new();
    let detect = || {
        matches!(Isolation::detect(context.site.sandbox, &Events::ignored()), Ok(Isolation::None))
    };
    let tolerates = |mark| mark == Mark::Unsandboxed && *unsandboxed.get_or_init(detect);
    let states =
        needs::states(&selection, &Policy { tolerates: &tolerates, supply, compile_cache: true })?;
    let baselines = Baselines::new(&selection)?;
    let mut packages = Vec::with_capacity(states.len());
    let mut to_build = Vec::new();
    for (package, state) in selection.plan.packages().iter().zip(states) {
        let Some(state) = state else { continue };
        to_build.extend((state == State::Build).then_some(&*package.recipe));
        let change = (state != State::Installed).then(|| baselines.change(package)).transpose()?;
        let (change, changed) = change.unzip();
        packages.push(PlannedPackage {
            name: package.recipe.name.clone(),
            version: package.recipe.version.clone(),
            hash: package.hash,
            prefix: selection.prefix(package),
            state,
            change,
            changed: changed.unwrap_or_default(),
        });
    }
    selection.root.check_room(packages.iter().map(|package| &*package.prefix))?;
    let budget = context.budget();
    let forecast = context.forecast(&to_build, &budget)?;
    Ok(Outlook { selection, packages, budget, forecast })
}
