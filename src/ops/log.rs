//! `log`.

use std::path::PathBuf;

use anyhow::Result;

use crate::{model::Diagnostic, workspace::Context};

/// The log of the package's present hash, or else its newest: a reused package was built under another.
pub fn log(context: &Context, name: &str) -> Result<PathBuf> {
    let selection = context.select(&[name.into()])?;
    let (root, package) = (&selection.root, selection.target()?);
    let own = root.log(&package.recipe.name, package.hash);
    let relative = own.strip_prefix(root.dir())?;
    let in_layers = || root.layers().map(|layer| layer.join(relative));
    if let Some(exact) = in_layers().find(|log| log.exists()) {
        return Ok(exact);
    }
    let others =
        in_layers().filter_map(|log| std::fs::read_dir(log.parent()?).ok()).flatten().flatten();
    let newest = others.max_by_key(|log| log.metadata().and_then(|found| found.modified()).ok());
    let none = || {
        Diagnostic::error(format!("{name} has no log in this root"))
            .help(format!("run `gpudist build {name}`"))
    };
    let newest = newest.ok_or_else(none)?.path();
    context
        .events
        .note(format!("{name} has not been built under its present hash: this is its newest log"));
    Ok(newest)
}
