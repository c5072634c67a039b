//! Fills the virtual environment in which a wheel's commands run, so that they need no variable.
//!
//! The install step has written its files. This adds only links, which an assembly can describe.

use std::path::Path;

use anyhow::Result;

use super::build::PackageBuild;
use crate::{
    finish::python,
    model::{Name, placeholder},
    store::{
        environment::PrefixContents,
        merge::{Merge, ViewLayer},
    },
};

/// `tree` is canonical.
pub fn fill(build: &PackageBuild<'_>, tree: &Path) -> Result<()> {
    let venv = tree.join(python::commands_venv(&build.recipe.name));
    if !venv.is_dir() {
        return Ok(());
    }
    let layer = |name: &Name, dir| ViewLayer {
        package: name.clone(),
        path: placeholder::of(name).into(),
        dir,
    };
    let mut layers = vec![layer(&build.recipe.name, tree.into())];
    for (input, contents) in build.inputs.iter().rev() {
        if input.at_run_time && !contents.python_sites.is_empty() {
            layers.push(layer(&input.name, build.input_dir(&input.name)));
        }
    }
    let sites = PrefixContents::of(tree).python_sites;
    let mut merge = Merge::with_real_dirs(sites.into_iter().map(Into::into));
    merge.add(Path::new(""), &layers)?;
    merge.write(&venv)
}
